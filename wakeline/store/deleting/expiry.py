"""Finds the sessions that are past their retention. It scans the index, so runs need no bookkeeping."""

from collections.abc import AsyncIterator, Mapping
from itertools import chain

from wakeline.store.keys import Partition
from wakeline.store.scripts import Script
from wakeline.store.sessions import index
from wakeline.store.store import Store

_EXPIRED = Script("deleting/expired")
_LOCK = Script("scheduling/lock")


async def expired(
    store: Store, partition: Partition, retentions_ms: Mapping[str, int]
) -> AsyncIterator[dict[str, str]]:
    """Yields the partition's idle, expired sessions a page at a time, each mapped to its agent."""
    arguments = [str(each) for each in chain(*retentions_ms.items())]
    async for sessions, keys in index.with_keys(store, partition):
        found = await store.link.run(_EXPIRED, keys, arguments)
        yield {sessions[place]: agent.decode() for place, agent in found}


async def lock_sweep(store: Store, shortest_ms: int, worker: str, seconds: float) -> bool:
    """Lock the sweep. Each shortest retention has its own lock, so a deploy that changes it need not wait."""
    lock = store.keys.retention_lock(shortest_ms)
    return bool(await store.link.run(_LOCK, (lock,), (worker, int(seconds * 1000))))
