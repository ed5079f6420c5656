"""Prompts that are accepted, but join their session's queue only later. See `lua/lib/delays.lua`."""

from collections.abc import AsyncIterator

import msgspec

from wakeline.kernel.log.commands import Prompt
from wakeline.store.keys import Partition, SessionKeys
from wakeline.store.scripts import Script
from wakeline.store.sessions import paging, posting
from wakeline.store.store import Store

_CLAIM = Script("sessions/claim_delays")
_QUEUE = Script("sessions/queue_delayed")
_DROP = Script("sessions/drop_delayed")
_CLAIM_MS = 1000


async def claim_due(store: Store, partition: Partition, count: int) -> tuple[list[str], float | None]:
    """Sessions with a prompt that is due, which others leave alone for a moment; and when to ask again."""
    sessions, wait_ms = await store.link.run(_CLAIM, (partition.delays,), (count, _CLAIM_MS))
    return [each.decode() for each in sessions], None if wait_ms < 0 else wait_ms / 1000


async def queue_due(store: Store, session: str, agent: str) -> list[int]:
    """Queue the session's prompts whose time has come. Returns how many milliseconds late each is.

    `agent` is a guess at theirs. A wrong one costs a round trip.
    """
    keys, late_ms = posting.delay_keys(store.keys.of(session)), list[int]()
    while True:
        answer, *more = await posting.post(store, _QUEUE, session, agent, "", (), more_keys=keys)
        if answer == b"agent":
            agent = more[0].decode()
            continue
        late_ms += more[:1]
        if answer == b"none" or not more[1]:
            return late_ms


async def drop(store: Store, session: str, run: str) -> bool | None:
    """Cancel a delayed prompt. False if it was dropped before, and None if it is not delayed."""
    keys = posting.delay_keys(store.keys.of(session))
    [answer] = await posting.post(store, _DROP, session, "", "", (run,), more_keys=keys)
    return None if answer == b"missing" else bool(answer == b"dropped")


async def why_dropped(store: Store, keys: SessionKeys, run: str) -> str | None:
    """`cancel`, or `busy` for a prompt that was not to wait behind another."""
    reason: bytes | None = await store.link.call("HGET", keys.head, f"dropped:{run}")
    return reason.decode() if reason else None


async def runs(store: Store, keys: SessionKeys) -> list[str]:
    """The ids of a session's delayed prompts, in the order in which they will be queued."""
    return [
        each.split(b" ")[1].decode() for each in await store.link.call("ZRANGE", keys.delayed_times, 0, -1)
    ]


async def prompts(store: Store, keys: SessionKeys) -> AsyncIterator[Prompt]:
    """In the same order, one at a time, since each may be large."""
    for run in await runs(store, keys):
        async with paging.gate(store.link):
            stored = await store.link.call("HGET", keys.delayed_prompts, run)
        if stored:
            yield msgspec.json.decode(stored, type=Prompt)
