"""A worker's life: what it opens, what it keeps running, and how it stops."""

import asyncio
import contextlib
import secrets
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from functools import partial
from typing import Any, Self, get_args

from prometheus_client import CollectorRegistry

from wakeline.kernel.admission.resolution import Policy
from wakeline.kernel.step import Host
from wakeline.kernel.types.errors import SetupError, WakelineError
from wakeline.kernel.types.limits import Limits
from wakeline.projections import projector
from wakeline.projections.own_views import Projection, own_views
from wakeline.store.shared import agents as published
from wakeline.store.store import MAX_PARTITIONS, Store
from wakeline.workers import tracing
from wakeline.workers.agents.agent import Agent
from wakeline.workers.agents.resolvers import Resolver, checked_resolvers
from wakeline.workers.background import deleting, delivery, maintenance, retention
from wakeline.workers.background.intake import forward_prompts
from wakeline.workers.common import settings
from wakeline.workers.common.logs import log
from wakeline.workers.metrics.of_worker import Metrics
from wakeline.workers.runtime.accounts import Accounts
from wakeline.workers.runtime.deps import open_deps
from wakeline.workers.runtime.model_health import ModelHealth
from wakeline.workers.runtime.services import Services
from wakeline.workers.sessions.pool import Pool
from wakeline.workers.sessions.renewal import renewing
from wakeline.workers.tools.threads import Threads
from wakeline.workers.versions.bound_agent import Connections, open_agent
from wakeline.workers.versions.catalog import Catalog

DEFAULT_CONCURRENCY = 64
DEFAULT_LEASE_SECONDS = 5.0
DEFAULT_DRAIN_SECONDS = 25.0
_LAST_WORDS_SECONDS = 2
_RESTART_SECONDS = 1


class Worker:
    """Runs agents while its `async with` block lasts. Leaving the block drains it.

    A setting that is left out comes from its variable, such as `WAKELINE_CONCURRENCY`.

    Args:
        agents: The agents to serve. Other pools may serve others on the same namespace.
        url: `redis://`, `rediss://`, `unix://`, `redis+cluster://`, `redis+sentinel://` or `memory://`.
        namespace: The prefix of all keys. The default is `wakeline`.
        deps: A function that returns a context manager. Tools and hooks get what it yields as `ctx.deps`.
        concurrency: The sessions advanced at once. The default is 64.
        threads: The plain-function tools that run at once. The default is `concurrency`.
        lease: Seconds after a worker's death until others take its sessions over. The default is 5.
        drain: Seconds that a stopping worker waits for model calls and tools. The default is 25.
        partitions: For a new namespace, how many partitions it has for good. The default is 16.
        durability: With `replicated`, tools with effects and results wait for the replicas. Default `master`.
        limits: Bounds on what is taken in.
        resolvers: By the name that senders give. One named `default` takes the built-in one's place.
        policy: `persistent` refuses runs that could not survive this worker; `embedded` takes them.
        intake: Whether to take a turn at reading the prompts stream.
        outbox: Whether to deliver to the results streams and the dead stream.
        projectors: Whether to keep the lists of sessions and branches up to date.
        projections: Views of your own to keep up to date.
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
    ) -> None:
        self._agents = _checked(agents)
        self._url = url or settings.variable("url") or ""
        if not self._url:
            raise SetupError("A worker needs a Redis URL. Pass one, or set WAKELINE_URL.")
        self._namespace = settings.namespace_from(namespace)
        self._deps = deps
        self._concurrency = settings.number("concurrency", concurrency, int, 1) or DEFAULT_CONCURRENCY
        self._threads = settings.number("threads", threads, int, 1) or self._concurrency
        self._lease = settings.number("lease", lease, float, 0.1, 86400) or DEFAULT_LEASE_SECONDS
        drain = settings.number("drain", drain, float, 0)
        self._drain = DEFAULT_DRAIN_SECONDS if drain is None else drain
        self._partitions = settings.number("partitions", partitions, int, 1, MAX_PARTITIONS)
        self._replicated = settings.is_replicated(durability)
        self._limits = settings.limits_from(limits)
        self._intake, self._outbox, self._projectors = intake, outbox, projectors
        self._resolvers = checked_resolvers(resolvers)
        if policy not in get_args(Policy):
            raise SetupError(f'`policy` is {policy!r}. Use "persistent" or "embedded".')
        self._host = Host(policy, "default" in self._resolvers)
        self._own_views = own_views(projections)
        self._metrics = Metrics()
        self._life: contextlib.AbstractAsyncContextManager[None] | None = None

    @property
    def metrics(self) -> CollectorRegistry:
        """The worker's Prometheus metrics, for `prometheus_client.start_http_server(port, registry=...)`."""
        return self._metrics.registry

    async def __aenter__(self) -> Self:
        if self._life is not None:
            raise SetupError("This worker is running already. Make another for a second `async with`.")
        life = self._live()
        await life.__aenter__()
        self._life = life
        return self

    async def __aexit__(self, *_: object) -> None:
        life, self._life = self._life, None
        if life is not None:
            await life.__aexit__(None, None, None)

    @contextlib.asynccontextmanager
    async def _live(self) -> AsyncIterator[None]:
        async with contextlib.AsyncExitStack() as stack:
            # A missing key must stop the worker before it has claimed anything.
            connections = Connections(stack)
            opened = [(agent, *await open_agent(agent, connections)) for agent in self._agents]
            services = await self._open_services(stack)
            catalog = Catalog(services, connections, self._resolvers)
            stack.push_async_callback(catalog.close)
            for each in opened:
                catalog.add(*each)
            await services.accounts.look()
            await services.health.look()
            pool = Pool(services, catalog, self._concurrency)
            stamp = await published.next_stamp(services.store)
            await published.publish(services.store, catalog.definitions, stamp)
            await maintenance.report_presence(services, pool, catalog)
            services.store.link.patience = None
            await stack.enter_async_context(renewing(services, pool.runners))

            claiming = asyncio.create_task(_keep_running("Claiming", pool.claim_until_drained))
            chores = [
                asyncio.create_task(
                    _keep_running("Upkeep", partial(maintenance.keep_up, services, pool, catalog, stamp))
                )
            ]
            for name, duty in self._duties().items():
                chores.append(asyncio.create_task(_keep_running(name, partial(duty, services))))
            try:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(pool.is_listening.wait(), _LAST_WORDS_SECONDS)
                with contextlib.suppress(TimeoutError, WakelineError):
                    await asyncio.wait_for(self._metrics.pool.read(services.store), _LAST_WORDS_SECONDS)
                log.info("Worker %s serves: %s.", services.worker_id, ", ".join(catalog.own))
                pool.may_claim.set()
                yield
                await self._finish(services, pool, claiming)
            finally:
                await _cancel([claiming, *chores, *services.tasks])
                if services.tasks:  # Holders hand their last results in as they end.
                    await asyncio.wait(services.tasks, timeout=_LAST_WORDS_SECONDS)
            await _say_last_words(services, delivers=self._outbox)

    def _duties(self) -> dict[str, Callable[[Services], Awaitable[None]]]:
        duties: dict[str, Callable[[Services], Awaitable[None]]] = {
            "Measuring": maintenance.keep_measuring,
            "Keeping limits": lambda services: services.accounts.watch(),
            "Watching models": lambda services: services.health.watch(),
        }
        if self._intake:
            duties["Intake"] = forward_prompts
        if self._outbox:
            duties["Delivery"] = delivery.deliver_results
            duties["Deleting"] = lambda each: deleting.finish_for_others(each.store, each.limits)
        if any(agent._definition.retention_ms for agent in self._agents):
            duties["Retention"] = retention.expire_sessions
        if self._projectors:
            duties["Projecting"] = partial(maintenance.keep_view, projector.VIEW, projector.refresh)
        for each in self._own_views:
            duties[f"Projection `{each.name}`"] = partial(maintenance.keep_view, each.view, each.refresh)
        return duties

    async def _open_services(self, stack: contextlib.AsyncExitStack) -> Services:
        store = await Store.open(
            self._url, self._namespace, patience=0, partitions=self._partitions, replicated=self._replicated
        )
        stack.push_async_callback(store.close)
        deps = await open_deps(self._deps, stack)
        threads = Threads(self._threads)
        stack.callback(threads.close)
        self._metrics.stuck_threads.set_function(lambda: len(threads.stuck))
        return Services(
            secrets.token_hex(4),
            store,
            self._limits,
            self._lease,
            self._metrics,
            threads,
            self._host,
            Accounts(store, self._metrics),
            ModelHealth(store),
            deps,
            tracing.session_traces(),
        )

    async def _finish(self, services: Services, pool: Pool, claiming: asyncio.Task[None]) -> None:
        """Let the steps in flight end and hand the sessions on, so that nobody waits for a lease."""
        if pool.runners:
            log.info("Draining %d sessions, for up to %g s.", len(pool.runners), self._drain)
        pool.drain()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._drain):
                await asyncio.wait([claiming])
                while services.tasks:
                    await asyncio.wait(services.tasks)
        if pool.runners:
            log.warning("%d sessions were still busy, and are handed on as they are.", len(pool.runners))
        for runner in pool.runners.values():
            runner.leave()
        await asyncio.wait([claiming], timeout=_LAST_WORDS_SECONDS)


def _checked(agents: Agent | Iterable[Agent]) -> list[Agent]:
    listed = list(dict.fromkeys(agents)) if isinstance(agents, Iterable) else [agents]
    if not listed or not all(isinstance(agent, Agent) for agent in listed):
        raise SetupError("A worker takes a list of one or more Agent objects.")
    for name, count in Counter(agent.name for agent in listed).items():
        if count > 1:
            raise SetupError(f"Two agents are named {name!r}. Rename one.")
    return listed


async def _keep_running(name: str, duty: Callable[[], Awaitable[None]]) -> None:
    """A duty that fails is started again. A fault that lasts is logged once."""
    last_fault = ""
    while True:
        try:
            return await duty()
        except Exception as raised:
            error = raised.exceptions[0] if isinstance(raised, ExceptionGroup) else raised
            if str(error) != last_fault:
                is_explained = isinstance(error, WakelineError)
                log.error("%s is held up: %s", name, error, exc_info=None if is_explained else error)
            last_fault = str(error)
        await asyncio.sleep(_RESTART_SECONDS)


async def _cancel(tasks: list[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks, timeout=_LAST_WORDS_SECONDS)


async def _say_last_words(services: Services, *, delivers: bool) -> None:
    """This may be the pool's last worker."""
    with contextlib.suppress(WakelineError, TimeoutError):
        async with asyncio.timeout(_LAST_WORDS_SECONDS):
            await published.report_presence(services.store, services.worker_id, None)
            partitions = services.store.keys.partitions if delivers else ()
            await asyncio.gather(*(delivery.empty_outbox(services, each) for each in partitions))
