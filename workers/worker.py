"""The public `Worker` class and its settings. `lifecycle` runs it."""

import contextlib
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, Self, get_args

from prometheus_client import CollectorRegistry

from wakeline.kernel.admission.resolution import Policy
from wakeline.kernel.rules import WorkerRules
from wakeline.kernel.types.errors import SetupError
from wakeline.kernel.types.limits import Limits
from wakeline.projections.custom_views import Projection, own_views
from wakeline.store.store import MAX_PARTITIONS, CredentialProvider
from wakeline.workers import lifecycle
from wakeline.workers.agents.agent import Agent
from wakeline.workers.agents.resolvers import Resolver, checked_resolvers
from wakeline.workers.agents.webhook import Webhook, checked_webhooks
from wakeline.workers.backends.a2a import A2ABackend
from wakeline.workers.background.archiving import archive_from
from wakeline.workers.common import settings
from wakeline.workers.metrics.worker_metrics import Metrics
from wakeline.workers.schedules.schedule import Schedule, checked_schedules

DEFAULT_CONCURRENCY = 64
DEFAULT_RUNS_SECONDS = 30 * 86400
DEFAULT_LEASE_SECONDS = 5.0
DEFAULT_DRAIN_SECONDS = 25.0


class Worker:
    """Runs agents and workflows inside your own program, for as long as its `async with` block lasts.

    ```python
    from wakeline import Agent, Client, Worker

    support, url = Agent("support", model="openai:gpt-6.2-sol"), "redis://localhost:6379"
    async with Worker([support], url), Client(url) as client:
        run = await client.send("support", "Where is order 7?")
        await run.result()
    ```

    Leaving the block drains the worker: it takes no more sessions, waits for the calls in flight, and hands
    its sessions to other workers. Once it has started, it waits out a Redis outage of any length.

    A setting that is left out comes from its variable, such as `WAKELINE_CONCURRENCY`, or else has its
    default.

    The worker starts a child process, the keeper, which renews its leases while a tool holds the GIL. There
    is none with `memory://`, in a frozen executable, or without `sys.executable`.

    `wakeline worker` guards its process against tools in ways that a `Worker` in your program cannot:

    - A tool can cancel the worker's tasks through `asyncio.all_tasks()`, or replace your signal handlers.
    - A tool's `SystemExit` or `KeyboardInterrupt` still ends your program if it comes from an `add_reader`,
      `add_writer` or protocol callback. So does any `KeyboardInterrupt` while SIGINT has Python's default
      handler, as under `run_until_complete`.
    - A process that a tool forks gets the default handlers of SIGTERM and SIGINT. Other forks keep yours, and
      so do those from a thread that a tool starts without its `contextvars`.

    Args:
        agents: The agents and workflows to serve. Other workers may serve others in the same namespace.
        url: The Redis URL: `redis://`, `rediss://`, `unix://`, `redis+cluster://`, `redis+sentinel://` or
            `memory://`. It is required, here or as `WAKELINE_URL`.
        namespace: The prefix of all keys: 1 to 64 letters, digits, `_`, `.` or `-`. The default is
            `wakeline`.
        deps: What tools and hooks get as `ctx.deps`: a value, a context manager, or a function that returns
            one, plain or async. The worker opens it as it starts, and closes it as it stops.
        concurrency: How many sessions the worker advances at once. The default is 64.
        threads: How many plain-function tools run at once. The default is twice `concurrency`. A free thread
            goes to the tenant, and then the session, that has the fewest, and some are kept for sessions that
            have none. A call's time-out starts when it gets its thread. A thread that is stuck past its
            time-out frees its place, until four times `threads` are stuck. A session gets no more threads
            while it has over twice `threads` stuck, and a tenant while it has more stuck than remain for
            others. Such a call fails as not run, after its time-out.
        lease: Seconds after the worker's death until others take its sessions over. The default is 5.
        drain: Seconds that a stopping worker waits for model calls and tools. The default is 25. A call that
            takes longer is treated as if the worker had crashed.
        partitions: How many partitions a new namespace gets, up to 256. The default is 16. It cannot be
            changed later, and a Cluster can use at most that many masters for the namespace.
        durability: `master`, the default, or `replicated`. With `replicated`, results and tools that have
            effects wait until Redis's replicas have the log.
        limits: The bounds on what the worker accepts and keeps.
        resolvers: Each `Resolver` under the name that senders give. One named `default` replaces the built-in
            one. Give all workers of a pool the same.
        policy: What to do with a run that could not survive this worker, because a resolver built its agent.
            `persistent` refuses it. `embedded` runs it, and it fails if this process is lost.
        intake: Whether this worker may read the prompts stream. If not, another worker must.
        outbox: Whether it delivers to the results streams and the dead stream. If not, another worker must.
        projectors: Whether it keeps the stored views, such as the list of sessions, up to date. If not,
            another worker must.
        projections: Views of your own to keep up to date.
        schedules: Schedules to serve. Each sends a prompt at the ticks of a cron line.
        webhooks: Webhooks to serve. Each posts the results of one `reply_to` name to a URL.
        archive: An `s3://`, `gs://`, `az://` or `file://` URL for idle sessions and large files. The
            namespace records it, and its other workers and its clients then use it too.
        credential_provider: A redis-py credential provider, for a login that expires. The default is the one
            that `WAKELINE_CREDENTIAL_PROVIDER` names. `get_credentials` is called in a thread, and a
            provider's own `get_credentials_async` is awaited. If it gives only a password, the user comes
            from the URL, which may have no password. If it raises or takes over 15 s, that counts as an
            outage, and the message names only the exception's type. Sentinels do not get its login.

    Raises:
        SetupError: A setting is not valid. Entering the block also raises it for a missing provider key, and
            for a server or an archive that Wakeline cannot use.
    """

    def __init__(
        self,
        agents: Agent | Iterable[Agent],
        url: str | None = None,
        *,
        namespace: str | None = None,
        deps: Any = None,
        concurrency: int | None = None,
        threads: int | None = None,
        lease: float | None = None,
        drain: float | None = None,
        partitions: int | None = None,
        durability: settings.Durability | None = None,
        limits: Limits | None = None,
        resolvers: Mapping[str, Resolver] | None = None,
        policy: Policy = "persistent",
        intake: bool = True,
        outbox: bool = True,
        projectors: bool = True,
        projections: Iterable[Projection] = (),
        schedules: Iterable[Schedule] = (),
        webhooks: Iterable[Webhook] = (),
        archive: str | None = None,
        credential_provider: CredentialProvider | None = None,
    ) -> None:
        agents = checked_agents(agents)
        if not (url := url or settings.variable("url")):
            raise SetupError("A worker needs a Redis URL. Pass one, or set WAKELINE_URL.")
        namespace = settings.namespace_from(namespace)
        concurrency = settings.number("concurrency", concurrency, int, 1) or DEFAULT_CONCURRENCY
        threads = settings.number("threads", threads, int, 1) or 2 * concurrency
        lease = settings.number("lease", lease, float, 0.1, 86400) or DEFAULT_LEASE_SECONDS
        drain = settings.number("drain", drain, float, 0)
        self._config = lifecycle.Config(
            agents=agents,
            url=url,
            credential_provider=credential_provider,
            namespace=namespace,
            deps=deps,
            concurrency=concurrency,
            threads=threads,
            lease=lease,
            drain=DEFAULT_DRAIN_SECONDS if drain is None else drain,
            partitions=settings.number("partitions", partitions, int, 1, MAX_PARTITIONS),
            replicated=settings.is_replicated(durability),
            limits=(limits := settings.limits_from(limits)),
            resolvers=(resolvers := checked_resolvers(resolvers)),
            host=WorkerRules(_checked_policy(policy), "default" in resolvers, frozenset({A2ABackend._kind})),
            intake=intake,
            outbox=outbox,
            projectors=projectors,
            runs_seconds=settings.number("runs_seconds", None, float, 1) or DEFAULT_RUNS_SECONDS,
            own_views=own_views(projections),
            schedules=checked_schedules(schedules, limits),
            webhooks=checked_webhooks(webhooks),
            archive=archive_from(archive),
            metrics=Metrics(),
        )
        self._running: contextlib.AbstractAsyncContextManager[None] | None = None

    @property
    def metrics(self) -> CollectorRegistry:
        """The worker's Prometheus metrics, for `prometheus_client.start_http_server(port, registry=...)`."""
        return self._config.metrics.registry

    async def __aenter__(self) -> Self:
        if self._running is not None:
            raise SetupError("This worker is running already. Make another for a second `async with`.")
        running = lifecycle.running(self._config)
        await running.__aenter__()
        self._running = running
        return self

    async def __aexit__(self, *_: object) -> None:
        running, self._running = self._running, None
        if running is not None:
            await running.__aexit__(None, None, None)


def checked_agents(agents: Agent | Iterable[Agent]) -> list[Agent]:
    listed = list(dict.fromkeys(agents)) if isinstance(agents, Iterable) else [agents]
    if not listed or not all(isinstance(agent, Agent) for agent in listed):
        raise SetupError("A worker takes a list of one or more Agent objects.")
    for name, count in Counter(agent.name for agent in listed).items():
        if count > 1:
            raise SetupError(f"Two agents are named {name!r}. Rename one.")
    return listed


def _checked_policy(policy: Policy) -> Policy:
    if policy not in get_args(Policy):
        raise SetupError(f'`policy` is {policy!r}. Use "persistent" or "embedded".')
    return policy
