"""Starts a worker, keeps its background loops running, and stops it."""

import asyncio
import contextlib
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from wakeline.kernel.log.schedules import ScheduleSpec
from wakeline.kernel.rules import WorkerRules
from wakeline.kernel.types.errors import WakelineError
from wakeline.kernel.types.limits import Limits
from wakeline.projections import projector
from wakeline.projections.custom_views import CustomView
from wakeline.store.shared import agents as published
from wakeline.store.store import CredentialProvider, Store
from wakeline.workers import tracing
from wakeline.workers.agents.agent import Agent
from wakeline.workers.agents.resolvers import Resolver
from wakeline.workers.agents.webhook import Webhook
from wakeline.workers.background import (
    archiving,
    delays,
    deleting,
    delivery,
    maintenance,
    retention,
    upgrade,
    webhooks,
)
from wakeline.workers.background.app_schedules import AppSchedules
from wakeline.workers.background.intake import forward_prompts, until_caught_up
from wakeline.workers.background.schedules import Ticker
from wakeline.workers.common.error_groups import first_error
from wakeline.workers.common.logs import log
from wakeline.workers.metrics.worker_metrics import Metrics
from wakeline.workers.runtime import loop_guard
from wakeline.workers.runtime.accounts import Accounts
from wakeline.workers.runtime.deps import open_deps
from wakeline.workers.runtime.model_health import ModelHealth
from wakeline.workers.runtime.services import Services
from wakeline.workers.sessions.pool import Pool
from wakeline.workers.sessions.renewal import renewing
from wakeline.workers.tools.threads import Threads
from wakeline.workers.versions.bound_agent import Connections, open_agent
from wakeline.workers.versions.catalog import Catalog

_GRACE_SECONDS = 2
"""The longest wait for an optional step of starting or stopping."""
_RESTART_SECONDS = 1
_CATCH_UP_SECONDS = 1

fixture_workers: dict[str, list[tuple[Services, Ticker]]] = {}
"""For each URL of the pytest fixture, the workers to wake when it skips time."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Config:
    """A `Worker`'s validated arguments, and its metrics."""

    agents: list[Agent]
    url: str
    credential_provider: CredentialProvider | None
    namespace: str
    deps: Any
    concurrency: int
    threads: int
    lease: float
    drain: float
    partitions: int | None
    replicated: bool
    limits: Limits
    resolvers: Mapping[str, Resolver]
    host: WorkerRules
    intake: bool
    outbox: bool
    projectors: bool
    runs_seconds: float
    own_views: list[CustomView]
    schedules: list[ScheduleSpec]
    webhooks: list[Webhook]
    archive: str | None
    metrics: Metrics


@contextlib.asynccontextmanager
async def running(config: Config) -> AsyncIterator[None]:
    async with contextlib.AsyncExitStack() as stack:
        stack.enter_context(loop_guard.guarding())
        # A missing key must stop the worker before it has claimed anything.
        connections = Connections(stack)
        opened = [(agent, *await open_agent(agent, connections)) for agent in config.agents]
        for hook in config.webhooks:
            await webhooks.check_settings(hook)
        services = await _open_services(config, stack)
        # A clean-up that still waits for Redis must not outlive the connection.
        stack.push_async_callback(_cancel, services.tasks)
        catalog = Catalog(services, connections, config.resolvers)
        stack.push_async_callback(catalog.close)
        for each in opened:
            catalog.add(*each)
        pool = Pool(services, catalog, config.concurrency)
        stack.callback(pool.parked_functions.drop)
        if older := await upgrade.older_workers(services.store):
            await stack.enter_async_context(_serving_later(config, services, catalog, pool, older))
        else:
            await stack.enter_async_context(_serving(config, services, catalog, pool))
        yield


@contextlib.asynccontextmanager
async def _serving_later(
    config: Config, services: Services, catalog: Catalog, pool: Pool, older: list[str]
) -> AsyncIterator[None]:
    """Serve once the older workers are gone. It counts as started, or a rolling update would never end."""
    log.warning(
        "Worker %s waits, since it cannot share a pool with workers of release 0.1 (%s). "
        "Stop those; it then upgrades the namespace and takes over.",
        services.worker_id,
        ", ".join(older),
    )
    services.store.link.patience = None
    # With no gauges, the worker would report that Redis is away.
    await _read_gauges(services)
    measuring = asyncio.create_task(_keep_running("Measuring", partial(maintenance.refresh_gauges, services)))
    async with contextlib.AsyncExitStack() as stack:

        async def start() -> None:
            await upgrade.wait_for_older_workers(services.store)
            await stack.enter_async_context(_serving(config, services, catalog, pool))
            measuring.cancel()

        starting = asyncio.create_task(_keep_running("Starting", start))
        try:
            yield
        finally:
            await _cancel([starting, measuring])


@contextlib.asynccontextmanager
async def _serving(config: Config, services: Services, catalog: Catalog, pool: Pool) -> AsyncIterator[None]:
    await upgrade.upgrade(services.store)
    await archiving.attach(services, config.archive)
    await services.accounts.look()
    await services.health.look()
    app_schedules = AppSchedules(services, catalog.own, config.schedules)
    await app_schedules.check_names()
    loops = await maintenance.start(services, pool, catalog)
    await app_schedules.start()
    ticker = Ticker(services, catalog.own, (each.name for each in config.schedules))
    loops |= {"Declaring schedules": app_schedules.keep_declaring, "Firing schedules": ticker.keep_firing}
    services.store.link.patience = None
    loops["Limiting tenants"] = pool.tenant_limits.watch
    loops |= {name: partial(loop, services) for name, loop in _loops(config).items()}
    async with renewing(services, pool.runners):
        claiming = asyncio.create_task(_keep_running("Claiming", pool.claim_until_drained))
        tasks = [asyncio.create_task(_keep_running(*each)) for each in loops.items()]
        try:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(pool.is_listening.wait(), _GRACE_SECONDS)
            await _read_gauges(services)
            # A signal, decision or cancel that came while no worker was up must be in before timers fire.
            with contextlib.suppress(TimeoutError, WakelineError):
                await asyncio.wait_for(until_caught_up(services.store), _CATCH_UP_SECONDS)
            log.info("Worker %s serves: %s.", services.worker_id, ", ".join(catalog.own))
            pool.may_claim.set()
            fixture_workers.get(config.url, []).append((services, ticker))
            queueing = partial(delays.queue_when_due, services, config.agents[0].name)
            tasks.append(asyncio.create_task(_keep_running("Queueing delayed prompts", queueing)))
            yield
            await _drain(config, services, pool, claiming)
        finally:
            running = [claiming, *tasks, *services.tasks]
            # Or else a job would take its cancellation for an error of the user's code.
            for runner in pool.runners.values():
                runner.abandon_jobs()
            await _cancel(running)
            if services.tasks:  # Runners report their last tool results as they end.
                await asyncio.wait(services.tasks, timeout=_GRACE_SECONDS)
        await _sign_off(services, delivers=config.outbox)


async def _read_gauges(services: Services) -> None:
    with contextlib.suppress(TimeoutError, WakelineError):
        await asyncio.wait_for(services.metrics.pool.read(services.store), _GRACE_SECONDS)


def _loops(config: Config) -> dict[str, Callable[[Services], Awaitable[None]]]:
    loops: dict[str, Callable[[Services], Awaitable[None]]] = {
        "Measuring": maintenance.refresh_gauges,
        "Trimming the list of runs": partial(maintenance.trim_runs, config.runs_seconds),
        "Keeping limits": lambda services: services.accounts.watch(),
        "Watching models": lambda services: services.health.watch(),
        "Archiving": archiving.archive_idle,
        "Sweeping the archive": partial(archiving.keep_sweeping, url=config.archive),
    }
    if config.intake:
        loops["Intake"] = forward_prompts
    if config.outbox:
        loops["Delivery"] = delivery.deliver_results
        loops["Deleting"] = lambda each: deleting.finish_abandoned(each.store, each.limits)
    if any(agent._definition.retention_ms for agent in config.agents):
        loops["Retention"] = retention.expire_sessions
    if config.projectors:
        loops["Projecting"] = partial(maintenance.maintain_view, projector.VIEW, projector.refresh)
    for each in config.own_views:
        loops[f"Projection `{each.name}`"] = partial(maintenance.maintain_view, each.view, each.refresh)
    for hook in config.webhooks:
        loops[f"Webhook `{hook.name}`"] = partial(webhooks.keep_posting, hook)
    return loops


async def _open_services(config: Config, stack: contextlib.AsyncExitStack) -> Services:
    store = await Store.open(
        config.url,
        config.namespace,
        patience=0,
        partitions=config.partitions,
        replicated=config.replicated,
        credential_provider=config.credential_provider,
    )
    stack.push_async_callback(store.close)
    deps = await open_deps(config.deps, stack)
    threads = Threads(config.threads, config.concurrency)
    stack.callback(threads.close)
    config.metrics.stuck_threads.set_function(lambda: len(threads.stuck))
    return Services(
        secrets.token_hex(4),
        store,
        config.limits,
        config.lease,
        config.metrics,
        threads,
        config.host,
        Accounts(store, config.metrics),
        ModelHealth(store),
        deps,
        tracing.session_traces(),
        config.intake,
    )


async def _drain(config: Config, services: Services, pool: Pool, claiming: asyncio.Task[None]) -> None:
    """Let the steps in flight finish and release the sessions, so that no lease has to expire."""
    if pool.runners:
        log.info("Draining %d sessions, for up to %g s.", len(pool.runners), config.drain)
    pool.drain()
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(config.drain):
            await asyncio.wait([claiming])
            while services.tasks:
                await asyncio.wait(services.tasks)
    if pool.runners:
        log.warning("%d sessions were still busy, and are handed on as they are.", len(pool.runners))
    for runner in pool.runners.values():
        runner.leave()
    await asyncio.wait([claiming], timeout=_GRACE_SECONDS)


async def _keep_running(name: str, loop: Callable[[], Awaitable[None]]) -> None:
    """Restart a loop whenever it fails. An error that repeats is logged once."""
    last_fault = ""
    while True:
        try:
            return await loop()
        except Exception as raised:
            error = first_error(raised)
            if str(error) != last_fault:
                is_explained = isinstance(error, WakelineError)
                log.error("%s is held up: %s", name, error, exc_info=None if is_explained else error)
            last_fault = str(error)
        await asyncio.sleep(_RESTART_SECONDS)


async def _cancel(tasks: Collection[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()
    if tasks:
        await asyncio.wait(tasks, timeout=_GRACE_SECONDS)


async def _sign_off(services: Services, *, delivers: bool) -> None:
    """Remove the heartbeat and empty the outboxes, since this may be the pool's last worker."""
    with contextlib.suppress(WakelineError, TimeoutError):
        async with asyncio.timeout(_GRACE_SECONDS):
            await published.report_presence(services.store, services.worker_id, None)
            partitions = services.store.keys.partitions if delivers else ()
            await asyncio.gather(*(delivery.empty_outbox(services, each) for each in partitions))
