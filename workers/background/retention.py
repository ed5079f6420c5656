"""Deletes the sessions of agents that have a `retention`, once they have been idle for that long."""

import asyncio
from collections.abc import Mapping

from wakeline.store.deleting import ages, remnants
from wakeline.store.deleting.tombstones import Order
from wakeline.store.sessions import index
from wakeline.store.shared import agents
from wakeline.workers.background import deleting
from wakeline.workers.common import logs
from wakeline.workers.runtime.services import Services

_LOOKS_PER_RETENTION = 10
_SHORTEST_PAUSE_SECONDS = 1
_LONGEST_PAUSE_SECONDS = 600
_LOOKED_AT_A_SECOND = 5000
_BATCH = 4096


async def expire_sessions(services: Services) -> None:
    """One worker looks in each pause. The turn only saves work: two that look at once do no harm."""
    store = services.store
    while True:
        pause: float = _LONGEST_PAUSE_SECONDS
        if retentions := await agents.retentions_ms(store):
            shortest_ms = min(retentions.values())
            pause = min(max(shortest_ms / 1000 / _LOOKS_PER_RETENTION, _SHORTEST_PAUSE_SECONDS), pause)
            pause = max(pause, await index.session_count(store) / _LOOKED_AT_A_SECOND)
            if await ages.hold_turn(store, shortest_ms, services.worker_id, pause):
                await sweep(services, retentions)
        await asyncio.sleep(pause)


async def sweep(services: Services, retentions: Mapping[str, int]) -> None:
    old: dict[str, str] = {}
    for partition in services.store.keys.partitions:
        async for page in ages.expired(services.store, partition, retentions):
            old |= page
            if len(old) >= _BATCH:
                await _expire(services, old)
                old = {}
    if old:
        await _expire(services, old)


async def _expire(services: Services, agent_of: Mapping[str, str]) -> None:
    """The script looks again, so one that has got a prompt meanwhile is spared."""
    store, limits = services.store, services.limits
    retentions, through = await agents.retentions_ms(store), await remnants.last_prompt(store)
    queued = {each.session async for each in deleting.unforwarded(store, through, limits)}
    orders = [
        Order(session, "idle", through, agent, retentions[agent])
        for session, agent in agent_of.items()
        if agent in retentions and session not in queued
    ]
    verdicts = await deleting.carry_out(store, orders)
    deleted = [order for order, verdict in zip(orders, verdicts, strict=True) if verdict == "deleted"]
    for order in deleted:
        services.metrics.sessions_expired.labels(order.agent).inc()
    await deleting.finish(store, [each.session for each in deleted], limits)
    if deleted:
        logs.log.info("Sessions deleted, as they were past their agent's retention: %d.", len(deleted))
