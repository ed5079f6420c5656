"""The streams that other services use: prompts, results and dead."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from wakeline.kernel.types.limits import Limits
from wakeline.store.keys import Partition
from wakeline.store.scripts import Script
from wakeline.store.store import Store

_DROP_THROUGH = Script("shared/drop_through")
_TRIM = Script("shared/trim")
_READ_PAGE = Script("shared/read_page")
_DELETE_IF = Script("shared/delete_if")
_PAGE = 64
_PAGE_AHEAD = 1024
_HIGHEST_ID = (2**64 - 1, 2**64 - 1)
_PAGE_BYTES = 4 << 20


class Entry(NamedTuple):
    """`fields` alternate between names and values, as Redis gives them; a name may repeat."""

    id: str
    fields: list[bytes]


async def read_prompts(store: Store, wait_seconds: float) -> list[Entry]:
    """The oldest entries. Forwarded ones are dropped, so the stream's start is the only cursor."""
    link, stream = store.link, store.keys.prompts
    entries = await link.run(_READ_PAGE, (stream,), (_PAGE, _PAGE_BYTES))
    if not entries:
        found = await link.call(
            "XREAD", "COUNT", 1, "BLOCK", int(wait_seconds * 1000), "STREAMS", stream, "0"
        )
        entries = found[0][1] if found else []
    if entries and link.replicated:
        # A new master could give the id of an entry that it never got to another entry.
        entries = await link.run(_READ_PAGE, (stream,), (_PAGE, _PAGE_BYTES), confirm=True)
    return [Entry(entry_id.decode(), fields) for entry_id, fields in entries]


async def read_ahead(store: Store, after: str) -> list[Entry]:
    if id_of(after) == _HIGHEST_ID:
        return []
    found = await store.link.run(_READ_PAGE, (store.keys.prompts,), (_PAGE_AHEAD, _PAGE_BYTES, f"({after}"))
    return [Entry(entry_id.decode(), fields) for entry_id, fields in found]


async def read_prompt(store: Store, entry: str) -> Entry | None:
    """To be forwarded, so the replicas must have it."""
    found = await store.link.run(_READ_PAGE, (store.keys.prompts,), (1, _PAGE_BYTES, entry), confirm=True)
    return Entry(entry, found[0][1]) if found and found[0][0].decode() == entry else None


async def drop_prompt(store: Store, entry: str) -> None:
    await store.link.call("XDEL", store.keys.prompts, entry)


async def forget_void_mark(store: Store, partition: Partition) -> bool:
    """True if the partition's last entry came from a prompts stream that is gone, with an id in the future.

    Entries of the new stream would else be taken for repeats until the clock had caught up.
    """
    mark = await store.link.call("GET", partition.forwarded)
    if (
        mark is None
        or id_of(mark)[0] <= store.clock.now_ms()
        or not await store.link.call("EXISTS", store.keys.prompts)
    ):
        return False
    facts = await store.link.call("XINFO", "STREAM", store.keys.prompts)
    if id_of(mark) <= id_of(facts[facts.index(b"last-generated-id") + 1]):
        return False
    await store.link.run(_DELETE_IF, (partition.forwarded,), (mark,))
    return True


async def drop_prompts(store: Store, through: str) -> None:
    await store.link.run(_DROP_THROUGH, (store.keys.prompts,), (through,))


async def unread_prompts(store: Store) -> int:
    return int(await store.link.call("XLEN", store.keys.prompts))


async def post_result(store: Store, reply_to: str, fields: Mapping[str, str], limits: Limits) -> None:
    """It is not resent, since it could then land after a later result of its session."""
    adding = ("XADD", store.keys.results(reply_to), "MAXLEN", "~", limits.max_results, "*")
    await store.link.call(*adding, *chain(*fields.items()), confirm=True, resend=False)
    if reply_to:
        await store.link.call("SADD", store.keys.reply_names, reply_to)


async def trim_results(store: Store, limits: Limits) -> dict[str, int]:
    """Drop results that are old and read by every group. Returns each stream's length, by `reply_to`."""
    lengths = {}
    for name in ["", *(name.decode() for name in await store.link.call("SMEMBERS", store.keys.reply_names))]:
        stream = store.keys.results(name)
        lengths[name] = await store.link.run(_TRIM, (stream,), (int(limits.results_seconds * 1000),))
        if name and not lengths[name]:
            await store.link.call("SREM", store.keys.reply_names, name)
            # A result may have come in between.
            if await store.link.run(_TRIM, (stream,), (int(limits.results_seconds * 1000),)):
                await store.link.call("SADD", store.keys.reply_names, name)
    return lengths


async def post_dead(store: Store, fields: Sequence[bytes | str], limits: Limits) -> None:
    await store.link.call(
        "XADD", store.keys.dead, "MAXLEN", "~", limits.max_dead_entries, "*", *fields, confirm=True
    )


async def read_dead(
    store: Store, *, after: str | None = None, limit: int, newest_first: bool = False
) -> list[Entry]:
    if newest_first and after and id_of(after.encode()) == (0, 0):
        return []  # Redis refuses a range that ends below its least id.
    command, start, end = ("XREVRANGE", "+", "-") if newest_first else ("XRANGE", "-", "+")
    found = await store.link.call(
        command, store.keys.dead, f"({after}" if after else start, end, "COUNT", limit
    )
    return [Entry(entry_id.decode(), fields) for entry_id, fields in found]


async def dead_count(store: Store) -> int:
    return int(await store.link.call("XLEN", store.keys.dead))


def id_of(entry: bytes | str) -> tuple[int, ...]:
    return tuple(map(int, (entry if isinstance(entry, str) else entry.decode()).split("-")))
