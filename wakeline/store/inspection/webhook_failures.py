"""Which webhooks have posts that have failed, and are still being tried."""

import asyncio

from wakeline.store.shared.webhooks import Failures, Posts
from wakeline.store.store import Store

MOST_COUNTED = 10_000
_STREAMS = 200


async def by_webhook(store: Store) -> dict[str, list[Failures]]:
    """It looks at the longest results streams, since one with undelivered results is not trimmed."""
    longest = await store.link.call("ZRANGE", store.keys.reply_lengths, -_STREAMS, -1)
    names = [each.decode() for each in longest]
    found = await asyncio.gather(*(Posts(store, name).all_failures(MOST_COUNTED) for name in names))
    return {name: failures for name, failures in zip(names, found, strict=True) if failures}
