"""What a running tool stores outside the log: progress for viewers, and a checkpoint for its rerun."""

from collections.abc import AsyncIterator, Sequence

from wakeline.store.keys import SessionKeys
from wakeline.store.scheduling.leases import Lease
from wakeline.store.scripts import Script
from wakeline.store.sessions import paging
from wakeline.store.store import Store

_PROGRESS = Script("sessions/progress")
_CHECKPOINT = Script("sessions/call_checkpoint")
_OVERTAKEN = 2
PROGRESS_SECONDS = 60
"""Progress outlasts its run by up to this long, for viewers that are a little behind."""


async def add_progress(
    store: Store, lease: Lease, call: str, values: Sequence[bytes], dropped: bytes
) -> list[bytes]:
    """Returns the values' ids, and removes the entry `dropped`. It is not resent, which would repeat them."""
    keys = lease.keys
    ids: list[bytes] = await store.link.run(
        _PROGRESS,
        (keys.progress, keys.partition.leases, keys.head, keys.partition.index),
        (keys.name, lease.token, store.topics(keys.partition), PROGRESS_SECONDS, call, dropped, *values),
        resend=False,
    )
    return ids


async def progress(
    store: Store, keys: SessionKeys, after: str, last_seq: int
) -> AsyncIterator[tuple[str, str, bytes]]:
    """Each entry's id, call and JSON. An id is `SEQ-N`, where SEQ ends the commit that the value follows."""
    is_full = True
    while is_full:
        entries, is_full, *_ = await paging.read(
            store.link, keys.progress, f"({after}", last_seq, is_extra=True
        )
        for entry_id, fields in entries:
            yield (after := entry_id.decode()), fields[1].decode(), fields[3]


async def save_checkpoint(store: Store, lease: Lease, call: str, value: bytes, crashes: int) -> bool:
    """False if the lease is lost."""
    keys = lease.keys
    names = (keys.call_checkpoints, keys.partition.leases, keys.head)
    while True:
        lease.checkpoints += 1
        arguments = (keys.name, lease.token, call, value, crashes, lease.checkpoints)
        # Another call's checkpoint can overtake this one while it is being resent.
        if (answer := await store.link.run(_CHECKPOINT, names, arguments)) != _OVERTAKEN:
            return bool(answer)


async def checkpoint(store: Store, keys: SessionKeys, call: str) -> bytes | None:
    found: bytes | None = await store.link.call("HGET", keys.call_checkpoints, call)
    return found
