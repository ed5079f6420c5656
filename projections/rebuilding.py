"""Drops the stored views and folds them again from the logs. Workers may run meanwhile."""

import asyncio
from collections.abc import AsyncIterator, Sequence

from wakeline.projections import projector
from wakeline.projections.feed import AT_ONCE
from wakeline.projections.own_views import OwnView
from wakeline.store.keys import Partition
from wakeline.store.sessions import index
from wakeline.store.shared import views
from wakeline.store.store import Store


async def rebuild(store: Store, own: Sequence[OwnView] = ()) -> AsyncIterator[int]:
    """Yields how many sessions each batch has done. A user's own database has its rows written over."""
    names = [projector.VIEW, *(each.view for each in own)]
    for view in names:
        await views.drop_rows(store, view)
    after = None
    while ids := await index.session_ids(store, after=after, limit=4 * AT_ONCE):
        await views.note_rebuilt(store, names)
        by_partition: dict[Partition, list[str]] = {}
        for keys in map(store.keys.of, ids):
            by_partition.setdefault(keys.partition, []).append(keys.session)
            for view_of_own in own:
                await view_of_own.update(store, keys, afresh=True)
        await asyncio.gather(*(projector.refresh(store, *batch) for batch in by_partition.items()))
        yield len(ids)
        after = ids[-1]
