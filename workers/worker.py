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
    """Runs agents while its `async with` block lasts. Leaving the block drains it.

    A setting that is left out comes from its variable, such as `WAKELINE_CONCURRENCY`.

    Args:
        agents: The agents to serve. Other pools may serve others on the same namespace.
        url: `redis://`, `rediss://`, `unix://`, `redis+cluster://`, `redis+sentinel://` or `memory://`.
        namespace: The prefix of all keys. The default is `wakeline`.
        deps: A function that returns a context manager. Tools and hooks get what it yields as `ctx.deps`.
        concurrency: The sessions advanced at once. The default is 64.
        threads: The plain-function tools that run at once. The default is twice `concurrency`.
        lease: Seconds after a worker's death until others take its sessions over. The default is 5.
        drain: Seconds that a stopping worker waits for model calls and tools. The default is 25.
        partitions: For a new namespace, how many partitions it has for good. The default is 16.
        durability: With `replicated`, tools with effects and results wait for the replicas. Default `master`.
        limits: Limits on what the worker accepts.
        resolvers: By the name that senders give. One named `default` takes the built-in one's place.
        policy: `persistent` refuses runs that could not survive this worker; `embedded` takes them.
        intake: Whether this worker may be the one that reads the prompts stream.
        outbox: Whether to deliver to the results streams and the dead stream.
        projectors: Whether to keep the lists of sessions and branches up to date.
        projections: Views of your own to keep up to date.
        schedules: Each sends a prompt at the ticks of a cron line.
        webhooks: Each posts the results of one `reply_to` name to a URL.
        archive: An `s3://`, `gs://`, `az://` or `file://` URL for idle sessions and large files. The
            namespace records it, and its other workers then use it too.
        credential_provider: One of redis-py's, for a login that expires. The default is the one that
            `WAKELINE_CREDENTIAL_PROVIDER` names.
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
