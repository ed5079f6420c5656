"""Records each upload before it starts, and removes what deletes and unfinished uploads leave in the archive.

Nothing else is ever removed: after Redis has come back empty, the archive may be the only copy.

An upload is confirmed by finding the namespace's marker beside it. Each has a name of its own, so of two
archivers the loser removes only its own.
"""

import asyncio
import math
import secrets
from collections.abc import Collection
from typing import NamedTuple

from wakeline.kernel.types.errors import StorageError
from wakeline.store.archive.segments import SUFFIX, Name, Stub, folder_of, names_of
from wakeline.store.connection.bucket import Bucket
from wakeline.store.connection.link import CommandError
from wakeline.store.keys import Partition, SessionKeys
from wakeline.store.scripts import Script
from wakeline.store.store import Store

_BEGIN = Script("archive/begin_upload")
_END = Script("archive/end_upload")
_CLAIM = Script("deleting/claim_deletes")
UPLOAD_MS = 600_000
"""An upload that has not ended after this counts as abandoned."""
_CLAIM_MS = 5000
_AT_ONCE = 64


class Upload(NamedTuple):
    """`record` is its member of the `sweeping` set, and `until` the time from which it may be swept."""

    life: str
    record: bytes
    until: int


async def begin(
    store: Store,
    keys: SessionKeys,
    segment: Name | None,
    *,
    token: str = "",
    life: str = "",
    is_new: bool = False,
) -> Upload | None:
    """None if the session is gone, or the lease `token` is lost. A session with no life yet gets `life`.

    With `is_new` the session is still to be created, and that must give it the upload's life.
    """
    names = keys.head, keys.partition.leases, keys.partition.sweeping
    what, life = str(segment or secrets.token_hex(4)), life or secrets.token_urlsafe(8)
    arguments = keys.name, token, life, what, UPLOAD_MS, int(is_new)
    begun = await store.link.run(_BEGIN, names, arguments, confirm=True)
    return Upload(begun[0].decode(), *begun[1:]) if begun else None


async def end(store: Store, keys: SessionKeys, upload: Upload, moved: str = "") -> bool:
    """End an upload of files. False if their session is gone, and then they are swept at once.

    The file `moved` leaves Redis.
    """
    own = keys.head, keys.partition.sweeping, keys.files
    return bool(await store.link.run(_END, own, (upload.life, upload.record, moved)))


async def sweep(
    store: Store, bucket: Bucket, partitions: Collection[Partition], most: float = math.inf
) -> None:
    """Remove what is due, up to about `most` records of each partition.

    After a failure, those that are left are due again soon.
    """
    share = max(_AT_ONCE // len(partitions), 1)

    async def sweep_one(partition: Partition) -> None:
        count = 0
        while count < most and (
            records := await store.link.run(_CLAIM, (partition.sweeping,), (share, _CLAIM_MS))
        ):
            async with bucket.in_place():
                await asyncio.gather(*(_remove(store, bucket, partition, record) for record in records))
            await store.link.call("ZREM", partition.sweeping, *records)
            count += len(records)

    await bucket.ready()
    await asyncio.gather(*map(sweep_one, partitions))


async def _remove(store: Store, bucket: Bucket, partition: Partition, record: bytes) -> None:
    """Files have no name of their own to an upload, so they go only with their session."""
    life, what, session = record.decode().split(" ", 2)
    head = SessionKeys(partition, session).head
    try:
        # It waits for the replicas, or a failover could bring back what is removed here.
        stub = Stub.read(await store.link.call("HGET", head, "archive", confirm=True))
        if stub.life != life:
            await bucket.delete_folder(folder_of(life))
        elif what.endswith(SUFFIX) and what not in map(str, await names_of(store, session, stub)):
            await bucket.delete([folder_of(life) + what])
    except (CommandError, ValueError, StorageError):
        pass  # The session is damaged, and what it referred to may be needed to mend it.
