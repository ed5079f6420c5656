"""No projector sees an ephemeral child. Its runs are listed only if a call's outcome was unknown."""

import contextlib

from wakeline.kernel.log.commits import Position, require_known
from wakeline.kernel.log.events import ToolExecuted
from wakeline.kernel.types.errors import NewerFormat, StorageError
from wakeline.projections import run_counts, stored_runs, usage
from wakeline.projections.runs import RunInfo
from wakeline.projections.sessions import Row, fold
from wakeline.store.connection.bucket import ArchiveAway
from wakeline.store.keys import SessionKeys
from wakeline.store.sessions import log
from wakeline.store.shared import run_index
from wakeline.store.store import Store


async def project(store: Store, keys: SessionKeys) -> dict[str, int]:
    """Index the child's runs if need be, and return the sums for its whole log. Raises NewerFormat."""
    row, spent, ended, runs = Row(), usage.Spent(), run_counts.Ended(), dict[str, RunInfo]()
    had_unknown = False
    try:
        async for events in log.pages(store, keys, Position(), hollow=True):
            require_known(events)
            row = fold(row, events, [], spent, ended, runs)
            had_unknown |= any(type(each) is ToolExecuted and each.outcome == "unknown" for each in events)
    except NewerFormat:
        raise
    except StorageError:
        pass
    if had_unknown:
        records = stored_runs.encode(runs.values(), run_index.session_term(keys.session))
        await run_index.write_ephemeral(store, keys, row.commit, records)
    return usage.increments(spent) | run_counts.increments(ended)


async def index_runs(store: Store, child: str) -> None:
    """Call before a parent hears that its child waits or has ended, so that the list is not behind that."""
    keys = store.keys.of(child)
    if await log.is_ephemeral(store, keys):
        with contextlib.suppress(NewerFormat, ArchiveAway):  # Its removal indexes it too.
            await project(store, keys)
