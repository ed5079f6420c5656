"""Which webhooks have posts that have failed, and are still being tried."""

import asyncio

from wakeline.store.shared.webhooks import Failures, Posts
from wakeline.store.store import Store

MOST_COUNTED = 10_000
_STREAMS = 200


class _FailedPosts(Posts):
    async def all_failures(self) -> list[Failures]:
        found, cursor = dict[bytes, bytes](), b"0"
        while True:
            scan = ("HSCAN", self._state, cursor, "MATCH", "failures:*", "COUNT", 1000)
            cursor, flat = await self._store.link.call(*scan)
            found.update(zip(flat[::2], flat[1::2], strict=True))
            if not int(cursor) or len(found) >= MOST_COUNTED:
                return [Failures(*map(int, each.split())) for each in found.values()][:MOST_COUNTED]


async def by_webhook(store: Store) -> dict[str, list[Failures]]:
    """It looks at the longest results streams, since one with undelivered results is not trimmed."""
    longest = await store.link.call("ZRANGE", store.keys.reply_lengths, -_STREAMS, -1)
    names = [each.decode() for each in longest]
    found = await asyncio.gather(*(_FailedPosts(store, name).all_failures() for name in names))
    return {name: failures for name, failures in zip(names, found, strict=True) if failures}
