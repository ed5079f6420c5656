"""A session's files: large content under its hash. They are in the archive, or in Redis after an import."""

import asyncio
import contextlib
import re
from collections.abc import Mapping, Sequence
from itertools import islice

from wakeline.kernel.log import stored_files
from wakeline.kernel.log.commits import Sealed, damaged_log, files_of, with_files_apart
from wakeline.kernel.types.errors import NotFound
from wakeline.store.archive import location, uploads
from wakeline.store.archive.segments import Stub, folder_of
from wakeline.store.connection.bucket import ArchiveAway, Bucket
from wakeline.store.keys import SessionKeys
from wakeline.store.scheduling.leases import Lease
from wakeline.store.store import Store

_AT_ONCE = 16
_PAGE_BYTES = 4 << 20
_LARGEST_BYTES = 64 << 20
_SHOWN = 12
"""An error gives only the start of a name, since a limited token could fetch the file by the whole."""


async def put(store: Store, bucket: Bucket, lease: Lease, files: Mapping[str, bytes]) -> bool:
    """False if the lease is lost, or the session gone. Raises ArchiveAway."""
    await bucket.ready()
    if (upload := await uploads.begin(store, lease.keys, None, token=lease.token, life=lease.life)) is None:
        return False
    lease.life = upload.life
    await bucket.put(objects_of(upload.life, files))
    return await uploads.end(store, lease.keys, upload)


async def put_large_content(store: Store, lease: Lease, sealed: Sealed) -> Sealed:
    """The commit to store. While the archive is away, that is the one with its content in it."""
    apart = with_files_apart(sealed)
    with contextlib.suppress(ArchiveAway):
        if apart.files and await put(store, await location.required(store), lease, apart.files):
            return apart
    return sealed


async def move_out(store: Store, bucket: Bucket, keys: SessionKeys) -> None:
    """Move the files that an import has left in Redis."""
    for name in map(bytes.decode, await store.link.call("HKEYS", keys.files)):
        # The life comes first, so that the data is not a deleted session's.
        if (upload := await uploads.begin(store, keys, None)) is None:
            return
        data = await store.link.call("HGET", keys.files, name)
        await bucket.put(objects_of(upload.life, {name: data} if data else {}))
        await uploads.end(store, keys, upload, name if data else "")


def objects_of(life: str, files: Mapping[str, bytes]) -> dict[str, bytes]:
    return {folder_of(life) + name: data for name, data in files.items()}


async def read(store: Store, keys: SessionKeys, name: str) -> bytes:
    """For a name that someone has given. Raises NotFound, or StorageError if the file has been altered."""
    is_name = isinstance(name, str) and re.fullmatch("[0-9a-f]{32}", name)
    if data := is_name and await _find(store, keys, name, _LARGEST_BYTES):
        return data
    raise NotFound(f"Session {keys.session!r} has no file of that name. Take one from an event's `kept`.")


async def required(store: Store, keys: SessionKeys, name: str, size: int) -> bytes:
    """A file that the log refers to."""
    if data := await _find(store, keys, name, size):
        return data
    raise damaged_log(keys.session, f"its file {name[:_SHOWN]}... is missing from the archive")


async def all_of(store: Store, keys: SessionKeys, sizes: Mapping[str, int]) -> dict[str, bytes]:
    found, left = list[bytes](), iter(sizes.items())
    while batch := list(islice(left, _AT_ONCE)):
        found += await asyncio.gather(*(required(store, keys, *each) for each in batch))
    return dict(zip(sizes, found, strict=True))


def needed_by(commits: Sequence[Sealed]) -> tuple[list[dict[str, int]], int]:
    """The files of as many of the commits as make a page, and their size."""
    listings, size = list[dict[str, int]](), 0
    for each in commits:
        listing = files_of(each)
        if listings and listing and size + sum(listing.values()) > _PAGE_BYTES:
            break
        listings.append(listing)
        size += sum(listing.values())
    return listings, size


async def attached(
    store: Store, keys: SessionKeys, commits: Sequence[Sealed], listings: Sequence[Mapping[str, int]]
) -> list[Sealed]:
    data = await all_of(store, keys, {name: size for listing in listings for name, size in listing.items()})
    return [
        each.replace(files={name: data[name] for name in listing}) if listing else each
        for each, listing in zip(commits, listings, strict=False)
    ]


async def _find(store: Store, keys: SessionKeys, name: str, size: int) -> bytes | None:
    # In this order, since files move from Redis to the archive.
    data: bytes | None = await store.link.call("HGET", keys.files, name)
    if data is None and (life := Stub.read(await store.link.call("HGET", keys.head, "archive")).life):
        data = await (await location.required(store)).get(folder_of(life) + name, size)
    if data is not None and stored_files.name_of(data) != name:
        raise damaged_log(keys.session, f"its file {name[:_SHOWN]}... in the archive has been altered")
    return data
