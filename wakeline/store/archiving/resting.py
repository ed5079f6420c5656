"""Finds the sessions to archive. Each partition has a set of those that are idle, by when they became so."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

from wakeline.store.keys import Partition, SessionKeys
from wakeline.store.scripts import Script
from wakeline.store.sessions import index
from wakeline.store.store import Store

_RESTING = Script("archive/resting")
_LIST = Script("archive/list_resting")
_LOCK = Script("scheduling/lock")
PRESSED_PERCENT = 75
"""From this share of `maxmemory` on, sessions are archived before their time. The reserve begins at 90."""
_PRESSED_IDLE_MS = 1000
_LISTING, _LISTED = 2**52, 2**53
"""Scores of the member with no name, which is last: whether sessions from before the set are in it."""


class Resting(NamedTuple):
    """`is_pressed`: its server is short of memory."""

    since_ms: int
    keys: SessionKeys
    is_pressed: bool


class Walk:
    """Goes through the sessions that went idle from `from_ms` to `before_ms`, the oldest of all first.

    Where memory is short it goes further, for as long as that lasts.
    """

    def __init__(self, store: Store, from_ms: int, before_ms: int) -> None:
        self._store, self._before_ms = store, before_ms
        self._pressed_ms = max(before_ms, store.clock.now_ms() - _PRESSED_IDLE_MS)
        self._places = dict.fromkeys(store.keys.partitions, (from_ms, 0))
        """For each partition a score, and how many sessions with that score have been passed."""

    async def next(self, count: int) -> list[Resting]:
        partitions = self._store.keys.partitions
        share = min(count, 3 * count // len(partitions) + 4)
        read = await asyncio.gather(*(self._page(each, share) for each in partitions))
        # Memory moves between two reads. If one server's partitions disagreed, newer sessions would go first.
        servers = [self._store.link.nodes.owner_of(each.resting) for each in partitions]
        pressed = {
            server for server, (percent, _) in zip(servers, read, strict=True) if percent >= PRESSED_PERCENT
        }
        pages = [
            self._due(each, flat, is_pressed=server in pressed)
            for each, server, (_, flat) in zip(partitions, servers, read, strict=True)
        ]
        # Past the end of a full page, that partition may have older sessions than the others' next.
        known_ms = min([page[-1].since_ms for page in pages if len(page) == share], default=_LISTED)
        found = [each for page in pages for each in page if each.since_ms <= known_ms]
        return sorted(found, key=lambda each: each.since_ms)[:count]

    async def pass_over(self, batch: Sequence[Resting]) -> None:
        for partition, last_ms in {each.keys.partition: each.since_ms for each in batch}.items():
            score, passed = self._places[partition]
            self._places[partition] = last_ms, passed if score == last_ms else 0
        tied = [each for each in batch if each.since_ms == self._places[each.keys.partition][0]]
        scores = (
            self._store.link.call("ZSCORE", each.keys.partition.resting, each.keys.name) for each in tied
        )
        for each, found in zip(tied, await asyncio.gather(*scores), strict=True):
            score, passed = self._places[each.keys.partition]
            self._places[each.keys.partition] = score, passed + (float(found or -1) == score)

    async def _page(self, partition: Partition, count: int) -> tuple[int, list[bytes]]:
        """How full its server is in percent, and names with their scores."""
        arguments = *self._places[partition], count
        percent, listed, flat = await self._store.link.run(_RESTING, (partition.resting,), arguments)
        if float(listed or 0) != _LISTED:
            await _list_earlier(self._store, partition)
            return await self._page(partition, count)
        return percent, flat

    def _due(self, partition: Partition, flat: list[bytes], *, is_pressed: bool) -> list[Resting]:
        return [
            Resting(int(float(score)), SessionKeys(partition, name.decode()), is_pressed)
            for name, score in zip(flat[::2], flat[1::2], strict=True)
            if float(score) <= (self._pressed_ms if is_pressed else self._before_ms)
        ]


async def leave(store: Store, keys: SessionKeys) -> None:
    """The session is looked at again only after its next run."""
    await store.link.call("ZREM", keys.partition.resting, keys.name)


async def hold_lock(store: Store, worker: str, seconds: float) -> bool:
    return bool(await store.link.run(_LOCK, (store.keys.archive_lock,), (worker, int(seconds * 1000))))


async def _list_earlier(store: Store, partition: Partition) -> None:
    """The set is started first, so a session that goes idle meanwhile adds itself."""
    own = partition.resting, partition.leases
    await store.link.run(_LIST, own, (_LISTING,))
    async for sessions, keys in index.with_keys(store, partition):
        await store.link.run(_LIST, (*own, *keys), (_LISTING, *sessions))
    await store.link.run(_LIST, own, (_LISTED,))
