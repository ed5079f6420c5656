"""Lists session ids, by merging the partitions' indexes."""

import asyncio
import heapq
from collections.abc import Sequence
from itertools import islice

from wakeline.store.store import Store


async def session_ids(store: Store, *, prefix: str = "", after: str | None = None, limit: int) -> list[str]:
    """A page of all sessions, in the order of their ids' bytes."""
    return await _ids(store, [each.index for each in store.keys.partitions], prefix, after, limit)


async def asking_ids(store: Store, *, prefix: str, after: str | None, limit: int) -> list[str]:
    """A page of the sessions with calls that wait for a person."""
    return await _ids(store, [each.asking for each in store.keys.partitions], prefix, after, limit)


async def delaying_ids(store: Store, *, prefix: str, after: str | None, limit: int) -> list[str]:
    """A page of the sessions with delayed prompts."""
    return await _ids(store, [each.delaying for each in store.keys.partitions], prefix, after, limit)


async def session_count(store: Store) -> int:
    counts = (store.link.call("ZCARD", each.index) for each in store.keys.partitions)
    return sum(await asyncio.gather(*counts))


async def _ids(
    store: Store, indexes: Sequence[bytes], prefix: str, after: str | None, limit: int
) -> list[str]:
    first = b"(" + after.encode() if after and after.encode() >= prefix.encode() else b"[" + prefix.encode()
    # No UTF-8 text holds the byte FF.
    last = b"(" + prefix.encode() + b"\xff"
    pages = await asyncio.gather(
        *(store.link.call("ZRANGEBYLEX", key, first, last, "LIMIT", 0, limit) for key in indexes)
    )
    return [name.decode() for name in islice(heapq.merge(*pages), limit)]
