"""Where a namespace's archive is. Redis records that, so only the first worker has to be told."""

import contextlib
import secrets
from collections.abc import Iterator

import msgspec

from wakeline.kernel.log.formats import BASE_FORMAT
from wakeline.kernel.types.errors import SetupError, WakelineError
from wakeline.kernel.types.messages import Value
from wakeline.store.connection.bucket import MARKER, ArchiveAway, Bucket
from wakeline.store.keys import SessionKeys
from wakeline.store.scripts import Script
from wakeline.store.store import Store

_RECORD = Script("archive/record")


class Location(Value, frozen=True):
    """`folder` is the namespace's name and a random id, so that two Redis servers can share a bucket."""

    url: str
    folder: str


async def bucket_of(store: Store) -> Bucket | None:
    """It asks Redis each time, since a Redis that has come back empty gets a new folder."""
    recorded = await store.link.call("GET", store.keys.archive)
    if recorded is None:
        return None
    return _use(store, msgspec.json.decode(recorded, type=Location))


async def required(store: Store) -> Bucket:
    if bucket := await bucket_of(store):
        return bucket
    advice = "Start a worker with its URL in WAKELINE_ARCHIVE."
    raise ArchiveAway(f"The namespace {store.keys.namespace!r} has no record of an archive. {advice}", True)


async def attach(store: Store, url: str | None) -> Bucket | None:
    """Record `url`, unless the namespace has its archive already, and try each right that workers need.

    Raises SetupError for a wrong URL or right, and ArchiveAway if a recorded archive does not answer.
    """
    before, bucket = store.bucket, await bucket_of(store)
    try:
        if url and not bucket:
            await store.require_format(BASE_FORMAT, "An archive")
            if before and before.url == url:  # Redis has lost the record.
                bucket = await _record(store, Location(url, before.folder))
            else:
                bucket = await _create(store, url)
        if url and bucket and bucket.url != url:
            bucket = await _follow_move(store, bucket, Location(url, bucket.folder))
        if bucket:
            await try_rights(bucket)
    except ArchiveAway as fault:
        if fault.is_refused or not bucket:
            raise SetupError(str(fault)) from None
        raise
    return bucket


async def point_to(store: Store, old: Bucket, url: str) -> bool:
    """For an archive that is moved or copied with Redis's data. False if it was gone, and is made anew."""
    new = Bucket(url, old.folder)
    if not (is_there := await new.is_there()):
        await new.create(_marker(store))
    await _record(store, Location(url, old.folder), replaces=Location(old.url, old.folder))
    return is_there


async def try_rights(bucket: Bucket) -> None:
    """Listing is last, so that its refusal leaves no object behind."""
    folder = f"trial-{secrets.token_hex(8)}/"
    with trying("read"):
        await bucket.check()
    with trying("write"):
        await bucket.put({folder + "trial": b"Wakeline removes this object at once."})
    with trying("delete"):
        await bucket.delete([folder + "trial"])
    with trying("list"):
        await anext(bucket.paths(folder), None)


@contextlib.contextmanager
def trying(right: str) -> Iterator[None]:
    try:
        yield
    except ArchiveAway as fault:
        raise ArchiveAway(f"{fault} It was asked to {right}.", True) if fault.is_refused else fault from None


async def note_waiting(store: Store, fault: ArchiveAway, seconds: float) -> bool:
    """Tell senders why their prompts do not start. False if they have been told already."""
    with contextlib.suppress(WakelineError):  # A full Redis refuses it.
        arguments = store.keys.archive_fault, str(fault), "PX", int(seconds * 1000), "GET"
        return await store.link.call("SET", *arguments) is None
    return True


async def why_waiting(store: Store, keys: SessionKeys) -> str | None:
    """Why a worker has put this session off, if it is for the archive."""
    fault = await store.link.call("GET", store.keys.archive_fault)
    is_waiting = fault and all(await store.link.call("HMGET", keys.head, "archive", "due"))
    return f"It waits for the archive, and goes on by itself. {fault.decode()}" if is_waiting else None


def _use(store: Store, location: Location) -> Bucket:
    if store.bucket is None or Location(store.bucket.url, store.bucket.folder) != location:
        store.bucket = Bucket(location.url, location.folder, is_patient=store.waits_for_archive)
    return store.bucket


def _marker(store: Store) -> bytes:
    return msgspec.json.encode({"namespace": store.keys.namespace, "format": BASE_FORMAT})


def prefix_of(namespace: str) -> str:
    """What its folders start with. That has no dots, since a namespace may be named `..`."""
    return namespace.replace(".", "_") + "/"


async def _create(store: Store, url: str) -> Bucket:
    new = Bucket(url, prefix_of(store.keys.namespace) + secrets.token_hex(8))
    with trying("write"):
        await new.create(_marker(store))
    await try_rights(new)
    bucket = await _record(store, Location(url, new.folder))
    if bucket.folder != new.folder:  # Another worker was first.
        await new.delete([MARKER])
    return bucket


async def _follow_move(store: Store, old: Bucket, moved: Location) -> Bucket:
    """A copy is not followed: it may be out of date, and other workers may still write to the first."""
    if not await Bucket(moved.url, moved.folder).is_there() or await old.is_there():
        raise SetupError(
            f"The archive of the namespace {store.keys.namespace!r} is at {old.url}, not {moved.url}. "
            f"Give that URL or none. To move it, stop the workers, and move its folder {old.folder}."
        )
    return await _record(store, moved, replaces=Location(old.url, old.folder))


async def _record(store: Store, location: Location, replaces: Location | None = None) -> Bucket:
    arguments = (msgspec.json.encode(location), msgspec.json.encode(replaces) if replaces else b"")
    recorded = await store.link.run(_RECORD, (store.keys.archive,), arguments, confirm=True)
    return _use(store, msgspec.json.decode(recorded, type=Location))
