"""Starts a session's log from a supplied history or a fork."""

import contextlib
import secrets
from collections.abc import Callable, Mapping, Sequence

import msgspec
from msgspec.structs import replace

from wakeline.kernel.log.commits import Position, Sealed, seal, with_files_apart
from wakeline.kernel.log.events import Event, SessionForked
from wakeline.kernel.types.errors import Unavailable
from wakeline.store.archive import files, location, uploads
from wakeline.store.archive.uploads import Upload
from wakeline.store.connection.bucket import ArchiveAway
from wakeline.store.connection.channel import Argument
from wakeline.store.keys import SessionKeys
from wakeline.store.scripts import Script
from wakeline.store.sessions.posting import no_room
from wakeline.store.store import Store

_CREATE = Script("sessions/create")
_FIRST_COMMIT_BYTES = 12 << 20
"""A commit is read whole. So a fork is cut into commits that are no larger than a prompt can be."""


async def create(
    store: Store,
    keys: SessionKeys,
    events: Sequence[Event],
    agent: str | None = None,
    kept: Mapping[str, bytes] = {},
) -> bool:
    """False if the session exists already. `agent` is the one that `resume` would use.

    `kept` has the long results that a fork's first event names.
    """
    now_ms, upload = store.clock.now_ms(), None
    commits = _commits(events, now_ms, with_files_apart)
    if large := {name: data for each in commits for name, data in (each.files or {}).items()} | dict(kept):
        with contextlib.nullcontext() if kept else contextlib.suppress(ArchiveAway):
            upload = await _upload(store, keys, large)
        if upload is None:
            plain = [replace(each, kept=()) if type(each) is SessionForked else each for each in events]
            commits = _commits(plain, now_ms, lambda sealed: sealed)
    *earlier, last = commits
    partition = keys.partition
    names = (keys.head, keys.log, partition.index, partition.feed, partition.resting)
    arguments: list[Argument] = [keys.name, secrets.token_hex(8), store.format]
    arguments += (last.position.commit, last.position.seq, last.body, agent or "")
    arguments += (upload.life, upload.until) if upload else ("", "")
    arguments += (word for each in earlier for word in (each.position.commit, each.position.seq, each.body))
    answer = await store.link.run(_CREATE, names, arguments, confirm=True)
    if upload:
        await uploads.end(store, keys, upload)
    if answer is None:
        raise no_room()
    if answer < 0:
        raise Unavailable("The session's files took too long to reach the archive. Nothing was stored.")
    return bool(answer)


async def _upload(store: Store, keys: SessionKeys, large: Mapping[str, bytes]) -> Upload | None:
    """None if there is no archive."""
    bucket = await location.bucket_of(store)
    if bucket and (upload := await uploads.begin(store, keys, None, is_new=True)):
        await bucket.put(files.objects_of(upload.life, large))
        return upload
    return None


def _commits(events: Sequence[Event], now_ms: int, as_stored: Callable[[Sealed], Sealed]) -> list[Sealed]:
    batches: list[list[Event]] = []
    room = 0
    for event in events:
        if (size := len(msgspec.json.encode(event))) > room:
            batches.append([])
            room = _FIRST_COMMIT_BYTES
        batches[-1].append(event)
        room -= size
    sealed = [Sealed(Position(), b"")]
    for batch in batches:
        sealed.append(as_stored(seal(batch, sealed[-1].position, now_ms)))
    return sealed[1:] or sealed
