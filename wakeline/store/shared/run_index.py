"""The index of runs: a record for each, and timelines. `lua/lib/run_index.lua` has the layout."""

import asyncio
import hashlib
import zlib
from collections.abc import AsyncGenerator, Iterable, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from wakeline.store.keys import RunKeys, SessionKeys
from wakeline.store.scripts import Script
from wakeline.store.store import Store

_READ = Script("runs/read")
_TRIM = Script("runs/trim")
_WRITE_EPHEMERAL = Script("runs/write_ephemeral")
_BLOCKS_AT_ONCE = 2
LAST_MS = 16**11 - 1
ACTIVE = "active"
"""The timeline of sessions, whose ids are percent-encoded."""


class Record(NamedTuple):
    """A run as stored. It is on the timeline of each of its `terms`. The store sets `previous`."""

    started_ms: int
    ended_ms: int | None
    terms: Sequence[str]
    data: bytes
    previous: str = ""

    def encode(self) -> bytes:
        # Redis's clock may have stepped back.
        lasted = "" if self.ended_ms is None else f"{max(self.ended_ms - self.started_ms, 0):x}"
        return f"{self.started_ms:011x} {lasted} {' '.join(self.terms)}\n".encode() + self.data


class Line(NamedTuple):
    time_ms: int
    name: str
    keys: RunKeys


def term(field: str, value: str) -> str:
    """Two values may share a timeline, so a reader checks what it finds there."""
    return f"{zlib.crc32(f'{field}:{value}'.encode()) >> 12:05x}"


def session_term(session: str) -> str:
    """The timeline by which a delete finds an ephemeral child's runs. No other session shares it."""
    return hashlib.sha256(session.encode()).hexdigest()[:24]


def arguments_of(records: Mapping[str, Record]) -> list[str | bytes]:
    return [word for id, record in records.items() for word in (id, record.encode())]


async def read(store: Store, keys: RunKeys, ids: Sequence[str]) -> dict[str, Record]:
    """Those of the records that exist."""
    stored = await store.link.call("HMGET", keys.records, *ids) if ids else []
    return {id: _decoded(each) for id, each in zip(ids, stored, strict=True) if each}


async def lines(
    store: Store,
    indexes: Sequence[RunKeys],
    terms: Sequence[str],
    first_ms: int,
    last_ms: int,
    *,
    merge: bool,
) -> AsyncGenerator[list[Line], None]:
    """Yields all lines of one span of time after another, the newest span first.

    They are those of all the timelines if `merge`, and else those of the shortest.
    """
    first_ms, last_ms = max(first_ms, 0), min(last_ms, LAST_MS)
    while last_ms >= first_ms:
        arguments = (f"{last_ms:011x}", _BLOCKS_AT_ONCE, "all" if merge else "shortest", *terms)
        found = await asyncio.gather(
            *(store.link.run(_READ, (each.timelines,), arguments) for each in indexes)
        )
        # A timeline that has more blocks is known only back to the start of the oldest one read.
        oldest = (blocks[-1] for blocks in chain(*found) if len(blocks) == _BLOCKS_AT_ONCE)
        known_ms = max([first_ms, *(int(each.partition(b" ")[2][:11], 16) for each in oldest)])
        yield [
            Line(time_ms, line[11:], keys)
            for keys, timelines in zip(indexes, found, strict=True)
            for block in chain(*timelines)
            for line in block.decode().split("\n")[1:-1]
            if known_ms <= (time_ms := int(line[:11], 16)) <= last_ms
        ]
        last_ms = known_ms - 1


async def write_ephemeral(
    store: Store, keys: SessionKeys, commit: str, records: Mapping[str, Record]
) -> None:
    names = (keys.head, *keys.partition.ephemeral_runs)
    await store.link.run(_WRITE_EPHEMERAL, names, (commit, *arguments_of(records)), confirm=True)


async def trim(store: Store, indexes: Iterable[RunKeys], before_ms: int = 0) -> None:
    """Remove the runs that deletes have left, and all that ended or was last active before a time."""
    for keys in indexes:
        while await store.link.run(_TRIM, keys, (before_ms,)):
            pass


def _decoded(stored: bytes) -> Record:
    header, _, data = stored.partition(b"\n")
    previous, started, lasted, *terms = header.decode().split(" ")
    started_ms = int(started, 16)
    return Record(started_ms, started_ms + int(lasted, 16) if lasted else None, terms, data, previous)
