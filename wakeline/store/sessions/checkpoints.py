"""A session's latest checkpoint, kept in its head."""

import contextlib

from wakeline.kernel.state import checkpoints
from wakeline.kernel.state.checkpoints import Checkpoint
from wakeline.kernel.types.errors import WakelineError
from wakeline.store.keys import SessionKeys
from wakeline.store.scheduling.leases import Lease
from wakeline.store.scripts import Script
from wakeline.store.store import Store

_SAVE = Script("sessions/checkpoint")


async def save(store: Store, lease: Lease, checkpoint: Checkpoint) -> None:
    """If it fails, the next holder reads more of the log, and saves it then."""
    keys = lease.keys
    with contextlib.suppress(WakelineError):
        arguments = keys.name, lease.token, checkpoints.encode(checkpoint)
        await store.link.run(_SAVE, (keys.head, keys.partition.leases), arguments)


async def latest(store: Store, keys: SessionKeys) -> Checkpoint | None:
    return checkpoints.decode(await store.link.call("HGET", keys.head, "checkpoint") or b"")
