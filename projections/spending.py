"""Reads the stored usage, and counts the usage of sessions that are about to be removed.

The projector adds to the sums in the same write that updates a session's row, so each call counts once.
"""

import asyncio
import contextlib
from collections.abc import Sequence
from datetime import date

from wakeline.kernel.log.commits import Position, require_known
from wakeline.kernel.types.errors import NewerFormat, StorageError, WakelineError
from wakeline.projections import projector, usage
from wakeline.projections.feed import AT_ONCE
from wakeline.projections.sessions import Row, fold
from wakeline.store.keys import SessionKeys
from wakeline.store.sessions import log
from wakeline.store.shared import views
from wakeline.store.store import Store

# A full Redis takes no write, and must still be read and deleted from.
_PATIENCE_SECONDS = 2


async def list_usage(store: Store, *, agent: str | None, since: date | None) -> list[usage.DayUsage]:
    """Usage by day, oldest first. Sessions that the projector has not reached are projected first."""
    for partition in store.keys.partitions:
        async with contextlib.aclosing(views.unprojected(store, partition, projector.VIEW)) as pages:
            async for sessions in pages:
                if not await catch_up(store, sessions):
                    break
    reads = (views.read_sums(store, each, projector.VIEW) for each in store.keys.partitions)
    sums = await asyncio.gather(*reads)
    rows = usage.rows_of(each for pair in sums for each in pair)
    return [row for row in rows if agent in (None, row.agent) and row.day >= (since or date.min)]


async def catch_up(store: Store, sessions: Sequence[str]) -> bool:
    """Bring these sessions' rows and usage up to date. False if Redis failed or timed out."""
    with contextlib.suppress(TimeoutError, WakelineError):
        for partition, names in store.keys.by_partition(sessions).items():
            for first in range(0, len(names), AT_ONCE):
                async with asyncio.timeout(_PATIENCE_SECONDS):
                    behind = await projector.behind(store, partition, names[first : first + AT_ONCE])
                    await projector.refresh(store, partition, behind)
        return True
    return False


async def of_whole_log(store: Store, keys: SessionKeys) -> dict[str, int]:
    """The usage in the log of an ephemeral child, which no projector sees. Raises NewerFormat."""
    row, spent = Row(), usage.Spent()
    try:
        async for events in log.pages(store, keys, Position()):
            require_known(events)
            row = fold(row, events, [], spent)
    except NewerFormat:
        raise
    except StorageError:
        pass
    return usage.increments(spent)
