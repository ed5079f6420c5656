"""One pass of the archiver, on request. It needs no worker."""

from wakeline.client.connection import Connection
from wakeline.kernel.types.definition import ARCHIVE_AFTER_MS
from wakeline.kernel.types.errors import SetupError
from wakeline.store.archive import location, uploads
from wakeline.store.shared import agents
from wakeline.workers.background.archiving import Archived, Archiver


async def archive_idle(
    connection: Connection, url: str | None, idle_ms: float | None, tally: Archived
) -> None:
    """With no `idle_ms`, each agent's `archive_after` holds. `url` is recorded if the namespace has none."""
    store = await connection.store()
    if (bucket := await location.attach(store, url)) is None:
        raise SetupError(
            f"The namespace {connection.namespace!r} has no archive. "
            "Give it one with --archive URL or WAKELINE_ARCHIVE."
        )
    waits_ms = await agents.archive_waits_ms(store) if idle_ms is None else {}
    default_ms = ARCHIVE_AFTER_MS if idle_ms is None else idle_ms
    await store.catch_up_clock()
    async for _ in Archiver(store, bucket, connection.limits, tally).walk(waits_ms, default_ms):
        pass
    await uploads.sweep(store, bucket, store.keys.partitions)
