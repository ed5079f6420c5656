"""A worker's periodic tasks. Each has a loop of its own, so that a slow one holds up no other."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import count

from wakeline.kernel.types.errors import Unavailable
from wakeline.projections import feed
from wakeline.store.connection.link import CommandError
from wakeline.store.connection.wakeup import Wakeup
from wakeline.store.scheduling import backlog, leases, queues
from wakeline.store.sessions import inbox
from wakeline.store.shared import agents, results, run_index
from wakeline.workers.background import unknown_agents
from wakeline.workers.background.presence import Heartbeat
from wakeline.workers.background.steering import Steering
from wakeline.workers.common.logs import log
from wakeline.workers.runtime.services import Services
from wakeline.workers.sessions.pool import Pool
from wakeline.workers.versions.catalog import Catalog

_ROUND_SECONDS = 1
_MEASURE_SECONDS = 10
_ROUNDS_PER_SWEEP = 15
_TRIM_SECONDS = 5
_RUNS_TRIM_SECONDS = 30
_TRIM_PAUSE_SECONDS = 0.05
_TIMERS_AT_ONCE = 64
_RESULTS_ALERT = 0.9


async def start(services: Services, pool: Pool, catalog: Catalog) -> dict[str, Callable[[], Awaitable[None]]]:
    """Publish this worker's deploy. Returns the loops that must then be kept running, by name."""
    stamp = await agents.next_stamp(services.store)
    heartbeat, steering = Heartbeat(services, pool, catalog, stamp), Steering(services, pool, catalog, stamp)
    await agents.publish(services.store, catalog.definitions, stamp)
    await heartbeat.report()
    await steering.start()
    has_unknown, has_versions = Wakeup(), Wakeup()
    return {
        "Presence": heartbeat.keep_reporting,
        "Steering": steering.keep_steering,
        "Upkeep": partial(_watch_backlog, services, pool, catalog, steering, has_unknown, has_versions),
        "Failing unknown agents": partial(unknown_agents.fail_overdue, services, pool, has_unknown),
        "Firing timers": partial(_fire_timers, services, has_versions),
        "Trimming": partial(_trim_results, services),
    }


async def refresh_gauges(services: Services) -> None:
    while True:
        await asyncio.sleep(_MEASURE_SECONDS)
        # Commands to all masters fail at once in an outage. The link reports it, and the gauges go stale.
        with contextlib.suppress(Unavailable):
            await services.metrics.pool.read(services.store)


async def maintain_view(view: str, refresh: feed.Refresh, services: Services) -> None:
    for number in count():
        for abandoned in (False, True) if number % _ROUNDS_PER_SWEEP == 0 else (False,):
            while await feed.follow(services.store, view, refresh, abandoned=abandoned):
                pass
        await asyncio.sleep(_ROUND_SECONDS)


async def trim_runs(kept_seconds: float, services: Services) -> None:
    store = services.store
    while True:
        await run_index.trim(store, store.keys.run_indexes, store.clock.now_ms() - int(kept_seconds * 1000))
        await asyncio.sleep(min(kept_seconds, _RUNS_TRIM_SECONDS))


async def _watch_backlog(
    services: Services,
    pool: Pool,
    catalog: Catalog,
    steering: Steering,
    has_unknown: Wakeup,
    has_versions: Wakeup,
) -> None:
    store, survey = services.store, backlog.Survey(services.store)
    while True:
        known = steering.published
        measured = await survey.take(known)
        waiting = backlog.by_queue(measured)
        by_version = [queue for queue in waiting if queues.version_of(queue)]
        if by_version:
            has_versions.set()
        if unknown_agents.overdue(services, measured, known):
            has_unknown.set()
        pool.recheck((each.queue, each.partition) for each in measured if each.is_urgent)
        pool.also_claim_from(await catalog.servable(by_version))
        await services.metrics.pool.set_backlog(store, waiting, known)
        await asyncio.sleep(_ROUND_SECONDS)


async def _fire_timers(services: Services, has_versions: Wakeup) -> None:
    """A deadline or an expiry must not wait for a worker that has the run's code."""
    store = services.store
    while await has_versions.wait():
        for partition in store.keys.partitions:
            for session in await leases.expired_timers(store, partition, _TIMERS_AT_ONCE):
                with contextlib.suppress(CommandError):  # Damaged keys are reported when it is claimed.
                    await inbox.fire_timer(store, session)


async def _trim_results(services: Services) -> None:
    store, limits, was_full = services.store, services.limits, False
    while True:
        has_more = await results.trim_expired(store, limits)
        name, length = await results.trim_longest(store, limits)
        services.metrics.pool.set(results_fill_ratio=length / limits.max_results)
        if (is_full := length >= limits.max_results * _RESULTS_ALERT) and not was_full:
            message = "Stream %r holds %d results. At %d (max_results) the oldest are dropped, read or not."
            log.error(message, store.keys.results(name).decode(), length, limits.max_results)
        was_full = is_full
        await asyncio.sleep(_TRIM_PAUSE_SECONDS if has_more else _TRIM_SECONDS)
