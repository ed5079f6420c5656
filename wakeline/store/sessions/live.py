"""The tokens of the reply in progress. They are a convenience: the logged reply holds them all."""

from typing import NamedTuple

from wakeline.store.keys import SessionKeys
from wakeline.store.scheduling.leases import Lease
from wakeline.store.scripts import Script
from wakeline.store.sessions import paging
from wakeline.store.store import Store

_LIVE = Script("sessions/live")
_PAGE = 256


class Tokens(NamedTuple):
    """`through` counts the attempt's characters, thinking and text together, up to the end of this chunk."""

    through: int
    thinking: str
    text: str


async def append(store: Store, lease: Lease, attempt: int, tokens: Tokens) -> None:
    """`attempt` is the seq of the `reasoning_started` event."""
    keys = lease.keys
    await store.link.run(
        _LIVE,
        (keys.live, keys.partition.leases, keys.head),
        (keys.name, lease.token, store.topics(keys.partition), attempt, *tokens),
    )


async def read(store: Store, keys: SessionKeys, attempt: int, after: int) -> tuple[list[Tokens], bool]:
    """A page of the attempt's chunks, and whether more may follow."""
    entries, is_full, *_ = await paging.read(store.link, keys.live, f"{attempt}-{after + 1}", attempt, _PAGE)
    return [
        Tokens(int(entry_id.partition(b"-")[2]), fields[1].decode(), fields[3].decode())
        for entry_id, fields in entries
    ], is_full
