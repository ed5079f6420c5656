"""How much memory a random sample of the sessions takes."""

import asyncio

from wakeline.store.archive.segments import Stub
from wakeline.store.keys import SessionKeys
from wakeline.store.store import Store

# A session's index entry, its row in the list of sessions, and Redis's overhead for its two keys.
_ELSEWHERE_BYTES = 300
ARCHIVED_BYTES = _ELSEWHERE_BYTES + 200


async def sample(store: Store, count: int) -> list[SessionKeys]:
    partitions = store.keys.partitions
    share = -(-count // len(partitions))
    found = await asyncio.gather(*(store.link.call("ZRANDMEMBER", each.index, share) for each in partitions))
    return [store.keys.of(name.decode()) for names in found for name in names]


async def stub_of(store: Store, keys: SessionKeys) -> Stub:
    return Stub.read(await store.link.call("HGET", keys.head, "archive"))


async def size_of(store: Store, keys: SessionKeys) -> int:
    names = [keys.head, keys.log, keys.inbox, keys.checkpoint, keys.files]
    names += (keys.signals, keys.delayed_times, keys.delayed_prompts, keys.call_checkpoints)
    sizes = [await store.link.call("MEMORY", "USAGE", key) for key in names]
    return _ELSEWHERE_BYTES + sum(size or 0 for size in sizes)
