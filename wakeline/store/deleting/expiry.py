"""Finds the sessions that are past their retention. It scans the index, so runs need no bookkeeping."""

from collections.abc import AsyncIterator, Mapping
from itertools import chain

from wakeline.store.keys import Partition
from wakeline.store.scripts import Script
from wakeline.store.store import Store

_EXPIRED = Script("deleting/expired")
_LOCK = Script("scheduling/lock")
_PAGE = 256


async def expired(
    store: Store, partition: Partition, retentions_ms: Mapping[str, int]
) -> AsyncIterator[dict[str, str]]:
    """Yields the partition's idle, expired sessions a page at a time, each mapped to its agent."""
    first, arguments = b"-", [str(each) for each in chain(*retentions_ms.items())]
    while names := await store.link.call("ZRANGEBYLEX", partition.index, first, "+", "LIMIT", 0, _PAGE):
        sessions = [name.decode() for name in names]
        keys = [partition.key(kind, session) for session in sessions for kind in (b"head", b"log")]
        found = await store.link.run(_EXPIRED, keys, arguments)
        yield {sessions[place]: agent.decode() for place, agent in found}
        first = b"(" + names[-1]


async def lock_sweep(store: Store, shortest_ms: int, worker: str, seconds: float) -> bool:
    """Lock the sweep. Each shortest retention has its own lock, so a deploy that changes it need not wait."""
    lock = store.keys.retention_lock(shortest_ms)
    return bool(await store.link.run(_LOCK, (lock,), (worker, int(seconds * 1000))))
