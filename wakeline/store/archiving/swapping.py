"""Moves one idle session's log to the archive, a segment at a time, and leaves a stub.

Each segment is in the store before one script lets go of its commits. A log is its segments and then what
Redis has, so a session that gets a prompt half-way is whole, and nothing is ever copied back.
"""

import contextlib
from typing import NamedTuple

from wakeline.kernel.log.commits import Position, Sealed, damaged_log, require_known, unseal
from wakeline.kernel.log.formats import FORMAT
from wakeline.kernel.log.marks import marks_of
from wakeline.kernel.types.errors import NewerFormat
from wakeline.kernel.types.limits import Limits
from wakeline.kernel.types.times import ms_of
from wakeline.store.archive import files, segments, uploads
from wakeline.store.archive.segments import Name, Stub
from wakeline.store.connection.bucket import Bucket
from wakeline.store.connection.link import CommandError
from wakeline.store.keys import SessionKeys
from wakeline.store.scripts import Script
from wakeline.store.sessions import log
from wakeline.store.store import Store

_LOOK = Script("archive/look")
_SWAP = Script("archive/swap")
_SHRINK = Script("archive/shrink")
_DELIVERY_MS = 3_600_000
"""How long after its run a result is taken to have reached its stream."""


class Idle(NamedTuple):
    """The head of a session that has no run and no command."""

    keys: SessionKeys
    end: Position
    agent: str | None
    stub: Stub
    posted: int
    has_files_in_redis: bool


class Moved(NamedTuple):
    """`size` is the bytes of commits that have left Redis, and `children` the sessions that they started."""

    size: int
    children: list[str]


class _Stretch(NamedTuple):
    commits: list[Sealed]
    marks: dict[str, int]
    children: list[str]
    at_ms: int


async def look(store: Store, keys: SessionKeys) -> Idle | None:
    """None if the session is busy, gone or ephemeral. Raises StorageError, or NewerFormat."""
    names = keys.head, keys.partition.leases, keys.partition.resting, keys.files
    try:
        if (found := await store.link.run(_LOOK, names, (keys.name,))) is None:
            return None
        stored_format, seq, commit, agent, stub, posted, has_files = found
        if int(stored_format) > FORMAT:
            raise NewerFormat(f"Session {keys.session!r}")
        end = Position(int(seq), (commit or b"").decode())
        return Idle(keys, end, agent and agent.decode(), Stub.read(stub), int(posted or 0), bool(has_files))
    except (CommandError, ValueError):
        raise damaged_log(keys.session, "its head cannot be read") from None


async def archive(store: Store, bucket: Bucket, idle: Idle, limits: Limits) -> Moved | None:
    """None if something else has come between: a command, a delete, a failover or another archiver."""
    keys, stub, moved = idle.keys, idle.stub, Moved(0, [])
    if idle.has_files_in_redis:
        await files.move_out(store, bucket, keys)
    earlier = [*await segments.names_of(store, keys.session, stub)] if stub.seq < idle.end.seq else []
    parent = None if stub.seq else Position()
    while stub.seq < idle.end.seq:
        stretch = await _next_stretch(store, idle, stub.seq, parent)
        name, data = segments.packed(keys.session, idle.agent, earlier, stretch.marks, stretch.commits)
        if (swapped := await _swap(store, bucket, keys, stub, name, data, stretch)) is None:
            return None
        stub, parent = swapped, stretch.commits[-1].position
        moved = Moved(moved.size + name.size, moved.children + stretch.children)
        earlier.append(name)
    await _shrink(store, idle._replace(stub=stub), limits)
    return moved


async def _next_stretch(store: Store, idle: Idle, after: int, parent: Position | None) -> _Stretch:
    """Damage stays in Redis, where it can be mended."""
    keys, found, size = idle.keys, _Stretch([], {}, [], 0), 0
    while after < idle.end.seq and size < segments.BYTES:
        if not (page := await log.commits(store, keys, after + 1, idle.end.seq, hollow=True)):
            raise damaged_log(keys.session, f"it does not reach its last commit, at {idle.end.seq}")
        for sealed in page:
            require_known(events := unseal(keys.session, sealed, parent))
            if events[0].seq != after + 1:
                raise damaged_log(keys.session, f"the commit after {after} is gone")
            for mark, name, value in marks_of(events, after):
                if mark == "child":
                    found.children.append(name)
                elif mark in ("start", "end"):
                    found.marks[f"{mark}:{name}"] = int(value)
                elif mark == "ask":
                    found.marks[f"ask:{name}"] = 1
            found.commits.append(sealed)
            parent, after, size = sealed.position, sealed.position.seq, size + len(sealed.body)
            if size >= segments.BYTES:
                break
        found = found._replace(at_ms=ms_of(events[-1].at) if events[-1].at else 0)
    return found


async def _swap(
    store: Store,
    bucket: Bucket,
    keys: SessionKeys,
    stub: Stub,
    name: Name,
    data: bytes,
    stretch: _Stretch,
) -> Stub | None:
    if (upload := await uploads.begin(store, keys, name)) is None:
        return None
    await bucket.put({segments.folder_of(upload.life) + str(name): data})
    before = stub._replace(life=stub.life or upload.life)
    after, last = Stub(upload.life, name, -(-stretch.at_ms // 1000)), stretch.commits[-1].position
    partition = keys.partition
    names = keys.head, keys.log, partition.leases, partition.sweeping, partition.tenant_bytes
    arguments = (
        keys.name,
        upload.record,
        upload.until,
        str(before),
        str(after),
        last.seq,
        last.commit,
        name.size,
    )
    return after if await store.link.run(_SWAP, names, arguments) else None


async def _shrink(store: Store, idle: Idle, limits: Limits) -> None:
    keys, partition, now_ms = idle.keys, idle.keys.partition, store.clock.now_ms()
    changed_ms = max(idle.posted, idle.stub.seconds * 1000)
    memory_ms = int(max(limits.key_seconds, limits.results_seconds) * 1000)
    is_old = changed_ms + memory_ms <= now_ms
    forgets = is_old and not await _may_have_results(store, keys, changed_ms)
    names = keys.head, partition.leases, partition.resting, keys.checkpoint, keys.live, keys.progress
    arguments = (
        *(keys.name, int(limits.key_seconds * 1000), f"{idle.end.seq} {idle.posted}" if forgets else ""),
        (now_ms if is_old else changed_ms) + memory_ms,
    )
    await store.link.run(_SHRINK, names, arguments)


async def _may_have_results(store: Store, keys: SessionKeys, changed_ms: int) -> bool:
    """A reader that lags keeps results past their time, and a delete must still find them by their runs."""
    for field in await store.link.call("HKEYS", keys.head):
        if field.startswith(b"to:"):
            stream = store.keys.results(field[3:].decode())
            with contextlib.suppress(CommandError):
                if await store.link.call("XRANGE", stream, "-", changed_ms + _DELIVERY_MS, "COUNT", 1):
                    return True
    return False
