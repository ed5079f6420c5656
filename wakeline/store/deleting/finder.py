"""Finds entries of the public streams by the value of a field, which Redis cannot do.

Writers keep no index. Instead a search stores a 4-byte checksum for each entry that it reads, in blocks,
and later searches read only the blocks with a matching checksum. So each entry is read about once.
"""

import struct
import zlib
from collections.abc import AsyncIterator, Collection, Sequence
from typing import TypeAlias

from wakeline.store.connection.link import CommandError
from wakeline.store.scripts import Script
from wakeline.store.shared.streams import id_of
from wakeline.store.store import Store

Row: TypeAlias = list[bytes]
"""An entry's id, then the values of the requested fields. A missing field is empty."""

START = b"0-0"
_READ = Script("deleting/read_fields")
_NOTE = Script("deleting/note_block")
_BLOCKS_PER_PAGE = 256
_ENTRIES_PER_STEP = 16


async def pages(
    store: Store,
    stream: bytes,
    fields: Sequence[str],
    after: bytes,
    last: bytes,
    step: int = _ENTRIES_PER_STEP,
) -> AsyncIterator[tuple[list[Row], bool]]:
    """Yields pages of the entries after one id and up to another, each with whether it is full."""
    is_full = True
    while is_full:
        is_full, rows = await store.link.run(_READ, (stream,), (after, last, step, *fields))
        if rows:
            yield rows, bool(is_full)
            after = rows[-1][0]


async def find(store: Store, stream: bytes, fields: Sequence[str], values: Collection[bytes]) -> list[Row]:
    """The entries in which the first of `fields` has one of `values`."""
    oldest = await _end_of(store, stream, "XRANGE", "-", "+")
    if oldest == START:
        return []
    finder, labels = store.keys.finder(stream), set(map(zlib.crc32, values))
    found: list[Row] = []

    async def read(after: bytes, last: bytes) -> None:
        async for rows, is_full in pages(store, stream, fields, after, last):
            found.extend(row for row in rows if row[1] in values)
            if is_full and last == b"+":
                packed = struct.pack(f"<{len(rows)}I", *(zlib.crc32(row[1]) for row in rows))
                await store.link.run(_NOTE, (finder,), (oldest, after, rows[-1][0], packed))
            after = rows[-1][0]

    known = START
    while blocks := await store.link.call("XRANGE", finder, b"(" + known, "+", "COUNT", _BLOCKS_PER_PAGE):
        for last, (_, after, _, packed) in blocks:
            is_candidate = not labels.isdisjoint(struct.unpack(f"<{len(packed) // 4}I", packed))
            if is_candidate or is_after(after, known):
                await read(known, last if is_candidate else after)
            known = last
    await read(known, b"+")
    return found


async def last_id(store: Store, stream: bytes) -> bytes:
    return await _end_of(store, stream, "XREVRANGE", "+", "-")


async def _end_of(store: Store, stream: bytes, command: str, *bounds: str) -> bytes:
    try:
        entries = await store.link.call(command, stream, *bounds, "COUNT", 1)
    except CommandError:  # The key is not a stream.
        return START
    return bytes(entries[0][0]) if entries else START


def is_after(entry: bytes, other: bytes) -> bool:
    return id_of(entry) > id_of(other)
