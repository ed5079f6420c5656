"""Readings for the pool-wide gauges. Their cost does not grow with the number of sessions or entries."""

import asyncio
from collections.abc import Iterable
from typing import NamedTuple

from wakeline.store.connection import server
from wakeline.store.scripts import Script
from wakeline.store.store import Store

_STREAM_SIZE = Script("shared/stream_size")
_FEED_LAG = Script("shared/feed_lag")


class StreamSize(NamedTuple):
    entries: int
    oldest_seconds: float


class Memory(NamedTuple):
    """`limit_bytes` is 0 if there is none."""

    used_bytes: int
    limit_bytes: int

    @property
    def fill(self) -> float:
        return self.used_bytes / self.limit_bytes if self.limit_bytes else 0


async def stream_size(store: Store, stream: bytes) -> StreamSize:
    entries, age_ms = await store.link.run(_STREAM_SIZE, (stream,), ())
    return StreamSize(entries, age_ms / 1000)


async def asking_count(store: Store) -> int:
    """The number of sessions with a call that waits for a person."""
    counts = (store.link.call("ZCARD", each.asking) for each in store.keys.partitions)
    return sum(await asyncio.gather(*counts))


async def deleting_count(store: Store) -> int:
    counts = (store.link.call("ZCARD", each.deleting) for each in store.keys.partitions)
    return sum(await asyncio.gather(*counts))


async def overdue_count(store: Store, seconds: int, owners: Iterable[str] = ()) -> int:
    """The sessions with a delayed prompt, and these owners' schedules, that have been due for so long."""
    keys = [each.delays for each in store.keys.partitions] + [*map(store.keys.schedules_due, owners)]
    counts = (store.link.call("ZCOUNT", key, "-inf", store.clock.now_ms() - seconds * 1000) for key in keys)
    return sum(await asyncio.gather(*counts))


async def archive_backlog(store: Store, idle_ms: int) -> tuple[int, int]:
    """How many sweeps are due, and how many sessions have waited so long to be archived."""
    now_ms, count, partitions = store.clock.now_ms(), store.link.call, store.keys.partitions
    sweeps = await asyncio.gather(*(count("ZCOUNT", each.sweeping, 0, now_ms) for each in partitions))
    idle = await asyncio.gather(*(count("ZCOUNT", each.resting, 0, now_ms - idle_ms) for each in partitions))
    return sum(sweeps), sum(idle)


async def lag_seconds(store: Store, built_in: str) -> dict[str, float]:
    """For each view, the age of the oldest commit that it lacks. The `built_in` view is always included."""
    lags = {built_in: 0.0}
    readings = (store.link.run(_FEED_LAG, (each.feed,), (built_in,)) for each in store.keys.partitions)
    for found in await asyncio.gather(*readings):
        for name, age_ms in found:
            view = name.decode(errors="replace")
            lags[view] = max(lags.get(view, 0), age_ms / 1000)
    return lags


async def memory(store: Store) -> Memory | None:
    """The memory of the master nearest its limit (with none, the largest). None if `INFO` is refused."""
    found = [
        # Redis leaves the buffers for replicas and for the append-only file out when it checks the limit.
        Memory(
            int(facts["used_memory"]) - int(facts.get("mem_not_counted_for_evict", 0)),
            int(facts.get("maxmemory", 0)),
        )
        for facts in (master.facts for master in await server.masters(store.link))
        if "used_memory" in facts
    ]
    return max(found, key=lambda each: (each.fill, each.used_bytes), default=None)
