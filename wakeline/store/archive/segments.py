"""A segment is a stretch of a log in the archive: a header and its commits, as JSON lines under zstd.

A session's head has a stub, which names the last segment. That one's header names all before it. A name ends
in a hash of the object, and so an altered one is noticed.

The head stays in Redis, so every script that takes a command works unchanged. Where runs start moves to the
headers. Where they end stays in the head while a resend or a delete could need it.
"""

import asyncio
import bisect
import hashlib
import secrets
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import msgspec

from wakeline.kernel.log.commits import Position, Sealed, damaged_log
from wakeline.kernel.log.formats import BASE_FORMAT, FORMAT
from wakeline.kernel.types.errors import NewerFormat
from wakeline.kernel.types.messages import Value
from wakeline.store.archive import location
from wakeline.store.connection.bucket import Bucket
from wakeline.store.store import Store

BYTES = 1 << 20
"""A segment ends with the commit that takes it past this. It is read whole."""
SUFFIX = ".jsonl.zst"
_KNOWN_CHAINS = 256
_AT_ONCE = 32


class Name(Value, frozen=True, array_like=True):
    """`seq` is that of the segment's last commit, and `size` the bytes of its commits, if that is known."""

    seq: int
    digest: str
    size: int = 0

    def __str__(self) -> str:
        return f"{self.seq:010}-{self.digest}{SUFFIX}"


class Stub(NamedTuple):
    """The field `archive` of a head; see `lua/lib/stub.lua`. `life` is the random id of the session's folder.

    With only a `life`, the session has files, and its whole log is in Redis. `seconds` is the time of the
    last archived commit.
    """

    life: str = ""
    last: Name | None = None
    seconds: int = 0

    def __str__(self) -> str:
        return f"{self.life} {self.last.seq} {self.last.digest} {self.seconds}" if self.last else self.life

    @classmethod
    def read(cls, stored: bytes | None) -> "Stub":
        life, *more = (stored or b"").decode().split(" ")
        if not more:
            return cls(life)
        seq, digest, seconds = more
        return cls(life, Name(int(seq), digest), int(seconds))

    @property
    def seq(self) -> int:
        return self.last.seq if self.last else 0


class Header(Value, frozen=True, kw_only=True, tag="segment"):
    """`marks` are the head's fields that the commits set. `nonce` gives each upload a name of its own."""

    format: int
    session: str
    agent: str | None
    earlier: tuple[Name, ...]
    marks: dict[str, int]
    nonce: str


class _Commit(Value, frozen=True, tag="commit"):
    session: str
    seq: int
    id: str
    body: msgspec.Raw


class Segment(NamedTuple):
    header: Header
    commits: list[Sealed]


_encode_lines = msgspec.json.Encoder().encode_lines
_decode_commits = msgspec.json.Decoder(_Commit).decode_lines


def folder_of(life: str) -> str:
    """Two levels, since a file system slows down with millions of entries in one folder."""
    return f"{life[:2]}/{life[2:]}/"


def packed(
    session: str, agent: str | None, earlier: Sequence[Name], marks: dict[str, int], commits: Sequence[Sealed]
) -> tuple[Name, bytes]:
    import zstandard

    nonce = secrets.token_hex(8)
    header = Header(
        format=BASE_FORMAT, session=session, agent=agent, earlier=tuple(earlier), marks=marks, nonce=nonce
    )
    lines = [
        _Commit(session, each.position.seq, each.position.commit, msgspec.Raw(each.body)) for each in commits
    ]
    data = zstandard.compress(_encode_lines([header, *lines]))
    return Name(commits[-1].position.seq, _digest(data), _size_of(commits)), data


async def fetch(bucket: Bucket, session: str, life: str, name: Name) -> Segment:
    path = folder_of(life) + str(name)
    data = await bucket.get(path, BYTES)
    if data is None or _digest(data) != name.digest:
        fault = "is missing or refused" if data is None else "has been altered"
        raise damaged_log(session, f"the object {bucket.folder}/{path} of the archive {fault}")
    import zstandard

    first, _, rest = zstandard.decompress(data).partition(b"\n")
    if msgspec.json.decode(first)["format"] > FORMAT:
        raise NewerFormat(f"Session {session!r}")
    commits = [Sealed(Position(each.seq, each.id), bytes(each.body)) for each in _decode_commits(rest)]
    return Segment(msgspec.json.decode(first, type=Header), commits)


async def commits_from(store: Store, session: str, stub: Stub, first: int, last: int | None) -> list[Sealed]:
    """From the commit that holds seq `first`: the rest of its segment, and any small ones that make a page.

    A session that goes idle after each turn has a small segment for each, so they are fetched side by side.
    """
    names, newest = await _chain(store, session, stub)
    start, stop = (
        bisect.bisect_left(names, seq, key=lambda each: each.seq) for seq in (first, last or stub.seq)
    )
    wanted = names[start : min(stop + 1, start + _AT_ONCE)]
    count = max(bisect.bisect([*accumulate(each.size for each in wanted)], BYTES), 1)

    async def read(name: Name) -> Segment:
        return newest if newest and name is names[-1] else await _read(store, session, stub.life, name)

    found = await asyncio.gather(*map(read, wanted[:count]))
    return [each for segment in found for each in segment.commits if each.position.seq >= first]


async def names_of(store: Store, session: str, stub: Stub) -> Sequence[Name]:
    return (await _chain(store, session, stub))[0] if stub.last else ()


async def marks(store: Store, session: str, stub: Stub, fields: Sequence[str]) -> list[int]:
    """Fields that have left the head, or 0. The search ends at the first field, which must be the oldest."""
    found: dict[str, int] = {}
    names, segment = await _chain(store, session, stub)
    for name in reversed(names):
        segment = segment or await _read(store, session, stub.life, name)
        found |= {field: segment.header.marks[field] for field in fields if field in segment.header.marks}
        if fields[0] in found:
            break
        segment = None
    return [found.get(field, 0) for field in fields]


_chains: dict[Stub, tuple[Name, ...]] = {}
_reads: dict[tuple[Bucket, str, Name], asyncio.Task[Segment]] = {}


async def _chain(store: Store, session: str, stub: Stub) -> tuple[Sequence[Name], Segment | None]:
    """The names of all segments, and the last one if it had to be read. Only names are cached, never text."""
    assert stub.last is not None
    if names := _chains.get(stub):
        return names, None
    last = await _read(store, session, stub.life, stub.last)
    if len(_chains) >= _KNOWN_CHAINS:
        _chains.clear()
    _chains[stub] = names = (*last.header.earlier, stub.last.replace(size=_size_of(last.commits)))
    return names, last


async def _read(store: Store, session: str, life: str, name: Name) -> Segment:
    """Readers that come together share one download, as those of a session's branches do."""
    bucket = await location.required(store)
    key = bucket, life, name

    def forget(task: asyncio.Task[Segment]) -> None:
        del _reads[key]
        if not task.cancelled():
            task.exception()  # Its readers may all have left.

    if key not in _reads:
        _reads[key] = asyncio.create_task(fetch(bucket, session, life, name))
        _reads[key].add_done_callback(forget)
    return await asyncio.shield(_reads[key])


def _size_of(commits: Sequence[Sealed]) -> int:
    return sum(each.size for each in commits)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:10]
