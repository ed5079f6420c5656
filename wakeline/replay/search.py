"""Finds a namespace's runs by a filter. Unlike a listing, it never brings the index up to date."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable

from wakeline.admin.maintenance import session_batches
from wakeline.client.connection import Connection
from wakeline.kernel.log.commits import Position
from wakeline.kernel.log.formats import BASE_FORMAT
from wakeline.kernel.types.errors import StorageError
from wakeline.projections import projector, run_search
from wakeline.projections.runs import RunFilter, RunInfo, follow
from wakeline.store.sessions import log
from wakeline.store.shared import views
from wakeline.store.store import Store


async def matching(
    connection: Connection, wanted: RunFilter, limit: int, on_damage: Callable[[str, str], None]
) -> AsyncGenerator[list[RunInfo], None]:
    """The newest `limit` are among them. `on_damage` takes a session whose log cannot be read, and why."""
    store, seen = await connection.store(), set[str]()
    has_index = store.format >= BASE_FORMAT and not wanted.session
    async for sessions in _unindexed(store, wanted):
        for session in sessions:
            rows: dict[str, RunInfo] = {}
            try:
                async for page in log.pages(store, store.keys.of(session), Position(), hollow=True):
                    for event in page:
                        follow(rows, event)
            except StorageError as error:  # The runs before the damage can still be replayed.
                on_damage(session, str(error))
            yield list(filter(wanted.matches, rows.values()))
        seen.update(sessions if has_index else ())
    if not has_index:
        return
    span = run_search.span_of(wanted)
    async for indexed in run_search.by_timelines(store, store.keys.run_indexes, wanted, *span):
        yield (found := [each for each in indexed if each.session not in seen and wanted.matches(each)])
        if (limit := limit - len(found)) <= 0:
            return


async def _unindexed(store: Store, wanted: RunFilter) -> AsyncIterator[list[str]]:
    if wanted.session:
        yield [wanted.session]
    elif store.format < BASE_FORMAT:
        async for sessions in session_batches(store, 1, wanted.prefix):
            yield sessions
    else:
        for partition in store.keys.partitions:
            async for moved in views.unprojected(store, partition, projector.VIEW):
                yield await projector.behind(store, partition, moved)
