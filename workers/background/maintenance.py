"""A worker's periodic chores."""

import asyncio
import contextlib
import socket
from collections.abc import Mapping
from itertools import count

from wakeline.kernel.inputs import NobodyServes
from wakeline.kernel.types.errors import Unavailable
from wakeline.kernel.types.json_values import storable_text
from wakeline.projections import feed
from wakeline.store.scheduling import leases, queues
from wakeline.store.scheduling.leases import Backlog
from wakeline.store.shared import agents, streams
from wakeline.workers.common.logs import log
from wakeline.workers.runtime.services import Services
from wakeline.workers.sessions.pool import Pool
from wakeline.workers.versions.catalog import Catalog

_ROUND_SECONDS = 1
_MEASURE_SECONDS = 10
_ROUNDS_PER_REPORT = 5
_ROUNDS_PER_SWEEP = 15
_ROUNDS_PER_MENDING = 30
_STRAYS_AT_ONCE = 16
_RESULTS_ALERT = 0.9


async def keep_up(services: Services, pool: Pool, catalog: Catalog, stamp: int) -> None:
    """`stamp` is that of this worker's deploy."""
    store, metrics = services.store, services.metrics
    for number in count(1):
        newest = await agents.newest(store)
        if not catalog.own.keys() <= newest.keys():
            if await store.restore_format():
                log.error("Redis has lost this namespace's data. Sessions and prompts from before are gone.")
            else:
                log.warning(
                    "Redis has lost this worker's agents, and perhaps more. They are published again."
                )
            await agents.publish(store, catalog.definitions, stamp)
            continue
        backlog, pressing = await leases.survey(store)
        by_version = [queue for queue in backlog if queues.version_of(queue)]
        pool.also_claim_from([queue for queue in by_version if await catalog.can_serve(queue, newest)])
        await metrics.pool.set_backlog(store, backlog, newest)
        pool.look_into(pressing)
        await _fail_strays(services, pool, backlog, sorted(newest))
        if by_version or number % _ROUNDS_PER_REPORT == 0:
            await report_presence(services, pool, catalog)
        if number % _ROUNDS_PER_SWEEP == 1:
            await store.sync_clock()
            await _trim_results(services)
        if number % _ROUNDS_PER_MENDING == 0:
            await agents.publish(store, catalog.definitions, stamp)
            await agents.workers(store, forget_absent=True)
        await asyncio.sleep(_ROUND_SECONDS)


async def report_presence(services: Services, pool: Pool, catalog: Catalog) -> None:
    now_ms, versions = (
        services.store.clock.now_ms(),
        (tuple(catalog.definitions), tuple(catalog.other_versions)),
    )
    presence = agents.Presence(now_ms, storable_text(socket.gethostname()), *versions, pool.is_draining)
    await agents.report_presence(services.store, services.worker_id, presence)


async def keep_measuring(services: Services) -> None:
    """Apart from `keep_up`, which writes, and so stands still while Redis is full."""
    while True:
        await asyncio.sleep(_MEASURE_SECONDS)
        # Questions to every master do not wait an outage out. The link reports it, and the gauges go stale.
        with contextlib.suppress(Unavailable):
            await services.metrics.pool.read(services.store)


async def keep_view(view: str, refresh: feed.Refresh, services: Services) -> None:
    for number in count():
        for abandoned in (False, True) if number % _ROUNDS_PER_SWEEP == 0 else (False,):
            while await feed.follow(services.store, view, refresh, abandoned=abandoned):
                pass
        await asyncio.sleep(_ROUND_SECONDS)


async def _fail_strays(
    services: Services, pool: Pool, backlog: Mapping[str, Backlog], known: list[str]
) -> None:
    store, wait_seconds = services.store, services.limits.unknown_agent_seconds
    for agent, waiting in backlog.items():
        if agent in known or queues.version_of(agent) or waiting.oldest_seconds < wait_seconds:
            continue
        news = [NobodyServes(agent, tuple(known), store.clock.now_ms() - int(wait_seconds * 1000))]
        for partition in store.keys.partitions:
            claimed = await leases.claim_strays(
                store,
                partition,
                agent,
                worker=services.worker_id,
                count=_STRAYS_AT_ONCE,
                seconds=services.lease_seconds,
                age=wait_seconds,
            )
            for lease in claimed:
                pool.hold(lease, news)


async def _trim_results(services: Services) -> None:
    lengths = await streams.trim_results(services.store, services.limits)
    name = max(lengths, key=lengths.__getitem__)
    fill = lengths[name] / services.limits.max_results
    services.metrics.pool.set(results_fill_ratio=fill)
    if fill >= _RESULTS_ALERT:
        log.error(
            "The stream %r holds %d results. At %d (max_results) the oldest are dropped, read or not.",
            services.store.keys.results(name).decode(),
            lengths[name],
            services.limits.max_results,
        )
