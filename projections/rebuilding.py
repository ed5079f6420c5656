"""Drops the stored views and folds them again from the logs. Workers may run meanwhile."""

import asyncio
from collections.abc import AsyncIterator, Sequence

from wakeline.projections import projector
from wakeline.projections.custom_views import CustomView
from wakeline.projections.feed import AT_ONCE
from wakeline.store.archive import location
from wakeline.store.connection.bucket import ArchiveAway
from wakeline.store.sessions import index
from wakeline.store.shared import views
from wakeline.store.store import Store


async def rebuild(store: Store, own: Sequence[CustomView] = ()) -> AsyncIterator[int]:
    """Yields the number of sessions in each finished batch. Rows in a user's database are overwritten."""
    names = [projector.VIEW, *(each.view for each in own)]
    if bucket := await location.bucket_of(store):
        await bucket.check()
    # A full Redis refuses this, before anything is dropped.
    await views.note_rebuilding(store, True)
    for view in names:
        await views.drop_rows(store, view)
    after = None
    while ids := await index.session_ids(store, after=after, limit=4 * AT_ONCE):
        await views.note_rebuilt(store, names)
        for keys in map(store.keys.of, ids):
            for own_view in own:
                await own_view.update(store, keys, afresh=True)
        batches = store.keys.by_partition(ids).items()
        left = await asyncio.gather(*(projector.refresh(store, *batch) for batch in batches))
        if any(left) and bucket and bucket.fault:
            raise ArchiveAway(f"{bucket.fault} The views are not whole: rebuild them again when it is back.")
        yield len(ids)
        after = ids[-1]
    await views.note_rebuilding(store, False)
