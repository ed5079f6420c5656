"""Lists session ids, by merging the partitions' indexes."""

import asyncio
import heapq
from collections.abc import AsyncIterator, Sequence
from itertools import islice

from wakeline.store.keys import Partition
from wakeline.store.store import Store

_PAGE = 256


async def session_ids(store: Store, *, prefix: str = "", after: str | None = None, limit: int) -> list[str]:
    """A page of all sessions, in the order of their ids' bytes."""
    return await _ids(store, [each.index for each in store.keys.partitions], prefix, after, limit)


async def asking_ids(store: Store, *, prefix: str, after: str | None, limit: int) -> list[str]:
    """A page of the sessions with calls that wait for a person."""
    return await _ids(store, [each.asking for each in store.keys.partitions], prefix, after, limit)


async def delaying_ids(store: Store, *, prefix: str, after: str | None, limit: int) -> list[str]:
    """A page of the sessions with delayed prompts."""
    return await _ids(store, [each.delaying for each in store.keys.partitions], prefix, after, limit)


async def session_count(store: Store, prefix: str = "") -> int:
    counts = (store.link.call("ZLEXCOUNT", each.index, *_bounds(prefix)) for each in store.keys.partitions)
    return sum(await asyncio.gather(*counts))


async def with_keys(store: Store, partition: Partition) -> AsyncIterator[tuple[list[str], list[bytes]]]:
    """Yields a partition's sessions a page at a time, with the head key and the log key of each in turn."""
    first = b"-"
    while names := await store.link.call("ZRANGEBYLEX", partition.index, first, "+", "LIMIT", 0, _PAGE):
        sessions = [name.decode() for name in names]
        yield sessions, [partition.key(kind, session) for session in sessions for kind in (b"head", b"log")]
        first = b"(" + names[-1]


async def _ids(
    store: Store, indexes: Sequence[bytes], prefix: str, after: str | None, limit: int
) -> list[str]:
    first, last = _bounds(prefix)
    if after and after.encode() >= prefix.encode():
        first = b"(" + after.encode()
    pages = await asyncio.gather(
        *(store.link.call("ZRANGEBYLEX", key, first, last, "LIMIT", 0, limit) for key in indexes)
    )
    return [name.decode() for name in islice(heapq.merge(*pages), limit)]


def _bounds(prefix: str) -> tuple[bytes, bytes]:
    # No UTF-8 text holds the byte FF.
    return b"[" + prefix.encode(), b"(" + prefix.encode() + b"\xff"
