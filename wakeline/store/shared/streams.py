"""The prompts stream and the dead stream, which other services use."""

import contextlib
from collections.abc import Sequence
from typing import NamedTuple

from wakeline.kernel.types.errors import SetupError
from wakeline.kernel.types.limits import Limits
from wakeline.store.connection.link import CommandError
from wakeline.store.keys import Partition
from wakeline.store.scripts import Script
from wakeline.store.store import Store

_READ_HEADERS = Script("shared/read_headers")
_POST_DEAD = Script("shared/post_dead")
_READ_PAGE = Script("shared/read_page")
_DELETE_IF = Script("shared/delete_if")
_PAGE_BYTES = 4 << 20


class Entry(NamedTuple):
    """`fields` alternate between names and values, as Redis gives them; a name may repeat."""

    id: str
    fields: list[bytes]


class Header(NamedTuple):
    """An entry of the prompts stream, with only the fields that say whose it is. A missing one is empty."""

    id: bytes
    size: int
    session: bytes
    agent: bytes
    tenant: bytes
    key: bytes
    reply_to: bytes
    op: bytes


HEADER_FIELDS = Header._fields[2:]
"""Those that the sender writes: all but `id` and `size`."""


async def read_prompts(store: Store, count: int, wait_seconds: float) -> list[Entry]:
    """The oldest entries. Forwarded ones are dropped, so the stream's start is the only cursor."""
    entries = await _read_page(store, count, confirm=False)
    if not entries:
        wait_ms, stream = int(wait_seconds * 1000), store.keys.prompts
        found = await store.link.call("XREAD", "COUNT", 1, "BLOCK", wait_ms, "STREAMS", stream, "0")
        entries = [Entry(entry_id.decode(), fields) for entry_id, fields in found[0][1]] if found else []
    return await _read_page(store, count) if entries and store.link.replicated else entries


async def read_prompts_after(store: Store, entry: str, count: int) -> list[Entry]:
    return await _read_page(store, count, f"({entry}")


async def read_prompt(store: Store, entry: str) -> Entry | None:
    return next((each for each in await _read_page(store, 1, entry) if each.id == entry), None)


async def _read_page(store: Store, count: int, start: str = "-", *, confirm: bool = True) -> list[Entry]:
    """Forward only what the replicas have confirmed. After a failover, another entry could get its id."""
    arguments = (count, _PAGE_BYTES, start)
    found = await store.link.run(_READ_PAGE, (store.keys.prompts,), arguments, confirm=confirm)
    return [Entry(entry_id.decode(), fields) for entry_id, fields in found]


def is_full_page(entries: Sequence[Entry]) -> bool:
    return sum(len(field) for entry in entries for field in entry.fields) >= _PAGE_BYTES


async def read_ahead(store: Store, after: bytes) -> tuple[list[Header], bool]:
    """The next entries after an id, and whether more may follow."""
    has_more, flat = await store.link.run(_READ_HEADERS, (store.keys.prompts,), (after, *HEADER_FIELDS))
    width = len(Header._fields)
    return [Header._make(flat[at : at + width]) for at in range(0, len(flat), width)], bool(has_more)


async def drop_prompts(store: Store, entries: Sequence[bytes | str]) -> None:
    if entries:
        await store.link.call("XDEL", store.keys.prompts, *entries)


async def prompts_bytes_beside(store: Store, partition: Partition) -> int:
    """About how much of the memory of a partition's server the prompts stream takes. 0 if it will not say."""
    nodes = store.link.nodes
    with contextlib.suppress(CommandError, SetupError):
        if nodes.master_of(store.keys.prompts) == nodes.master_of(partition.index):
            return int(await store.link.call("MEMORY", "USAGE", store.keys.prompts, "SAMPLES", 256) or 0)
    return 0


async def reset_stale_forwarded_id(store: Store, partition: Partition) -> bool:
    """Reset the partition's last forwarded id, if it is in the future and from a prompts stream that is gone.

    Otherwise the new stream's entries would count as repeats until the clock caught up. True if it was reset.
    """
    mark = await store.link.call("GET", partition.forwarded)
    is_in_future = mark is not None and id_of(mark)[0] > store.clock.now_ms()
    if not is_in_future or not await store.link.call("EXISTS", store.keys.prompts):
        return False
    facts = await store.link.call("XINFO", "STREAM", store.keys.prompts)
    if id_of(mark) <= id_of(facts[facts.index(b"last-generated-id") + 1]):
        return False
    await store.link.run(_DELETE_IF, (partition.forwarded,), (mark,))
    return True


async def unread_prompts(store: Store) -> int:
    return int(await store.link.call("XLEN", store.keys.prompts))


async def post_dead(
    store: Store, fields: Sequence[bytes | str], limits: Limits, *, may_evict: bool = True
) -> bytes:
    """Returns the entry's id, which is empty if there was no room for it."""
    arguments = (limits.max_dead_entries, int(may_evict), *fields)
    return await store.link.run(_POST_DEAD, (store.keys.dead,), arguments, confirm=True) or b""


async def read_dead(
    store: Store, *, after: str | None = None, limit: int, newest_first: bool = False
) -> list[Entry]:
    if newest_first and after and id_of(after.encode()) == (0, 0):
        return []  # Redis refuses a range that ends below its least id.
    command, start, end = ("XREVRANGE", "+", "-") if newest_first else ("XRANGE", "-", "+")
    start = f"({after}" if after else start
    found = await store.link.call(command, store.keys.dead, start, end, "COUNT", limit)
    return [Entry(entry_id.decode(), fields) for entry_id, fields in found]


async def dead_count(store: Store) -> int:
    return int(await store.link.call("XLEN", store.keys.dead))


def id_of(entry: bytes | str) -> tuple[int, ...]:
    return tuple(map(int, (entry if isinstance(entry, str) else entry.decode()).split("-")))
