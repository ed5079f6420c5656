"""Reads the stored usage, and counts that of sessions which are about to go.

The projector adds to the sums as it moves a session's row, in the same write, so each call counts once.
"""

import asyncio
import contextlib
from collections.abc import Sequence
from datetime import date

from wakeline.kernel.log.commits import Position
from wakeline.kernel.types.errors import StorageError, WakelineError
from wakeline.projections import projector, usage
from wakeline.projections.feed import AT_ONCE
from wakeline.projections.sessions import Row, fold
from wakeline.store.keys import Partition, SessionKeys
from wakeline.store.sessions import log
from wakeline.store.shared import views
from wakeline.store.store import Store

# A full Redis takes no write, and must still be read and deleted from.
_PATIENCE_SECONDS = 2


async def list_usage(store: Store, *, agent: str | None, since: date | None) -> list[usage.DayUsage]:
    """The oldest day first. What the projector has not reached is counted on the way."""
    for partition in store.keys.partitions:
        async with contextlib.aclosing(views.unprojected(store, partition, projector.VIEW)) as pages:
            async for sessions in pages:
                if not await catch_up(store, sessions):
                    break
    sums = await asyncio.gather(
        *(views.read_sums(store, each, projector.VIEW) for each in store.keys.partitions)
    )
    rows = usage.rows_of(each for pair in sums for each in pair)
    return [row for row in rows if agent in (None, row.agent) and row.day >= (since or date.min)]


async def catch_up(store: Store, sessions: Sequence[str]) -> bool:
    """False if Redis would not take it."""
    by_partition: dict[Partition, list[str]] = {}
    for keys in map(store.keys.of, sessions):
        by_partition.setdefault(keys.partition, []).append(keys.session)
    with contextlib.suppress(TimeoutError, WakelineError):
        for partition, names in by_partition.items():
            for first in range(0, len(names), AT_ONCE):
                async with asyncio.timeout(_PATIENCE_SECONDS):
                    behind = await projector.behind(store, partition, names[first : first + AT_ONCE])
                    await projector.refresh(store, partition, behind)
        return True
    return False


async def of_whole_log(store: Store, keys: SessionKeys) -> dict[str, int]:
    """For an ephemeral child, which no projector sees."""
    row, spent = Row(), usage.Spent()
    with contextlib.suppress(StorageError):
        async for events in log.pages(store, keys, Position()):
            row = fold(row, events, [], spent)
    return usage.increments(spent)
