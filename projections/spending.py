"""Reads the stored usage and run counts, and counts those of sessions that are about to be removed.

The projector adds to the sums in the same write that updates a session's row, so each call counts once.
"""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Sequence
from datetime import date

from wakeline.kernel.log.formats import BASE_FORMAT
from wakeline.kernel.types.errors import WakelineError
from wakeline.projections import projector, run_counts, usage
from wakeline.projections.feed import AT_ONCE
from wakeline.store.shared import views
from wakeline.store.store import Store

# A Redis that takes no write must still be read.
_PATIENCE_SECONDS = 2


async def list_usage(store: Store, *, agent: str | None, since: date | None) -> list[usage.DayUsage]:
    """Usage by day, oldest first. Sessions that the projector has not reached are projected first."""
    await project_all(store)
    rows = usage.rows_of(await _sums(store))
    return [row for row in rows if agent in (None, row.agent) and row.day >= (since or date.min)]


async def count_runs(store: Store) -> dict[str, Counter[str]]:
    """For each version, its ended runs by status. A projector that is far behind is not waited for."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_PATIENCE_SECONDS):
            if store.format >= BASE_FORMAT:
                await project_all(store)
    return run_counts.by_version(await _sums(store))


async def project_all(store: Store) -> bool:
    """Bring the built-in view up to date. False if Redis failed or timed out."""
    is_done = True
    for partition in store.keys.partitions:
        async with contextlib.aclosing(views.unprojected(store, partition, projector.VIEW)) as pages:
            async for sessions in pages:
                if not await catch_up(store, sessions):
                    is_done = False
                    break
    return is_done


async def _sums(store: Store) -> list[dict[bytes, bytes]]:
    reads = (views.read_sums(store, each, projector.VIEW) for each in store.keys.partitions)
    return [each for pair in await asyncio.gather(*reads) for each in pair]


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
