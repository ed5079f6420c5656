"""Checks the archive: its URL, the rights to it, and whether workers keep up. It records nothing."""

import contextlib
import os
import secrets

from wakeline.admin.doctor.server_checks import Check
from wakeline.admin.wording import counted
from wakeline.kernel.types.definition import ARCHIVE_AFTER_MS
from wakeline.kernel.types.errors import SetupError
from wakeline.store.archive import location
from wakeline.store.connection.bucket import MARKER, NO_EXTRA, ArchiveAway, Bucket, has_extra
from wakeline.store.connection.objects import root_of
from wakeline.store.inspection import gauges
from wakeline.store.shared import agents
from wakeline.store.store import Store
from wakeline.workers.background.archiving import archive_from

_LATE_MS = 600_000
_AWAY = "Bring it back. Until then, work on archived sessions waits."
_NONE = "None is set: all history stays in Redis, and long results are cut. WAKELINE_ARCHIVE sets one."


async def archive_checks(store: Store) -> list[Check]:
    try:
        given, bucket = archive_from(None), await location.bucket_of(store)
        if (given or bucket) and not has_extra():
            return [Check("archive", "broken", NO_EXTRA)]
        if not bucket:
            return [await _try_new(given) if given else Check("archive", "ok", _NONE)]
        if given and given != bucket.url:
            message = f"WAKELINE_ARCHIVE is {given}, but the namespace has its archive at {bucket.url}."
            advice = (
                f"Give that URL or none. A worker takes a new one only if {bucket.folder} has moved there."
            )
            return [Check("archive", "broken", message, advice)]
        await location.try_rights(bucket)
    except (ArchiveAway, SetupError) as error:
        is_outage = isinstance(error, ArchiveAway) and not error.is_refused
        return [Check("archive", "broken", str(error), _AWAY if is_outage else None)]
    works = f"{bucket.url}/{bucket.folder} can be read, written, listed and deleted from."
    return [Check("archive", "ok", works), *await backlog_checks(store)]


async def backlog_checks(store: Store) -> list[Check]:
    wait_ms = max([ARCHIVE_AFTER_MS, *(await agents.archive_waits_ms(store)).values()])
    sweeps, overdue = await gauges.archive_backlog(store, wait_ms + _LATE_MS)
    advice = "Any worker sees to that. If it stays so, start one, or read the workers' logs."
    backlogs = (
        (sweeps, f"{counted(sweeps, 'delete')} still to reach the archive."),
        (overdue, f"{counted(overdue, 'idle session')} overdue for archiving."),
    )
    return [Check("archive", "warning", message, advice) for count, message in backlogs if count]


async def _try_new(url: str) -> Check:
    """In a folder of its own, which it removes."""
    if (root := root_of(url)) and not os.access(root, os.F_OK):
        above = next(each for each in root.parents if os.access(each, os.F_OK))
        if not (above.is_dir() and os.access(above, os.W_OK)):
            raise SetupError(f"The archive's folder {root} is not there, and cannot be made in {above}.")
    else:
        folder = f"trial-{secrets.token_hex(8)}"
        with location.trying("write"):
            await Bucket(url, folder).create(b"{}")
        try:
            await location.try_rights(Bucket(url, folder))
        finally:
            with contextlib.suppress(ArchiveAway):
                await Bucket(url, folder).delete([MARKER])
    return Check("archive", "ok", f"{url} can be used. The first worker that is given it records it.")
