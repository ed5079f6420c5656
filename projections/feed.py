"""Follows the feed for one view: each session that has changed is refreshed, then acknowledged."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Sequence
from typing import TypeAlias

from wakeline.store.keys import Partition
from wakeline.store.shared import views
from wakeline.store.store import Store

Refresh: TypeAlias = Callable[[Store, Partition, Sequence[str]], Awaitable[Collection[str]]]
"""Brings some sessions' rows up to date. Returns those that failed, which are tried again later."""

AT_ONCE = 64


async def follow(store: Store, view: str, refresh: Refresh, *, abandoned: bool = False) -> bool:
    """Take one page from each partition's feed. True if there may be more."""
    partitions = store.keys.partitions
    pages = await asyncio.gather(*(views.read_feed(store, p, view, abandoned=abandoned) for p in partitions))
    for partition, moved in zip(partitions, pages, strict=True):
        sessions, failed = list(dict.fromkeys(moved.values())), set[str]()
        for first in range(0, len(sessions), AT_ONCE):
            failed.update(await refresh(store, partition, sessions[first : first + AT_ONCE]))
        if done := [entry for entry, session in moved.items() if session not in failed]:
            await views.acknowledge(store, partition, view, done)
    return any(len(moved) == views.PAGE for moved in pages)
