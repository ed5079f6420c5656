"""A session's latest checkpoint. It repeats the conversation, so that of an idle session expires."""

import contextlib
import hashlib
from collections.abc import Iterator
from importlib import resources
from importlib.resources.abc import Traversable

from wakeline.kernel.log import stored_files
from wakeline.kernel.log.commits import Position
from wakeline.kernel.state.checkpoints import Checkpoint, decode, unpack
from wakeline.kernel.types.errors import StorageError, WakelineError
from wakeline.store.archive import files
from wakeline.store.keys import SessionKeys
from wakeline.store.scripts import Script
from wakeline.store.store import Store

_SAVE = Script("sessions/checkpoint")
_KEEP_SECONDS = 24 * 3600


def _sources(folder: Traversable) -> Iterator[bytes]:
    for each in sorted(folder.iterdir(), key=lambda each: each.name):
        if each.name != "__pycache__":
            yield from _sources(each) if each.is_dir() else [each.read_bytes()]


FOLD = hashlib.sha256(b"".join(_sources(resources.files("wakeline.kernel")))).digest()
"""Identifies the code that made a checkpoint. It hashes the kernel's source, so nobody has to bump it."""


async def save(
    store: Store, keys: SessionKeys, position: Position, encoded: bytes, *, is_compacted: bool
) -> None:
    """A failure is ignored: a cold load then reads more of the log, until the next checkpoint is saved."""
    with contextlib.suppress(WakelineError):
        arguments = (position.seq, position.commit, encoded, 0 if is_compacted else _KEEP_SECONDS)
        await store.link.run(_SAVE, (keys.checkpoint, keys.log), arguments)


async def latest(store: Store, keys: SessionKeys) -> Checkpoint | None:
    # Unlike GET, it reads a key of the wrong type as none.
    plain = unpack((await store.link.call("MGET", keys.checkpoint))[0] or b"", FOLD)
    if plain and stored_files.has_files(plain):
        try:
            plain = stored_files.joined(plain, await files.all_of(store, keys, stored_files.listed(plain)))
        except StorageError:  # Its commit may hold that content itself. If not, the log will show the damage.
            return None
    return decode(plain) if plain else None
