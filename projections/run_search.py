"""Searches the runs, newest first."""

from collections.abc import AsyncGenerator

from wakeline.kernel.log.commits import Position
from wakeline.projections.runs import Place, RunFilter, RunInfo, place_of, runs_in
from wakeline.store.sessions import index, log
from wakeline.store.store import Store


async def search(
    store: Store, wanted: RunFilter, after: Place | None
) -> AsyncGenerator[tuple[list[RunInfo], int], None]:
    """Yields the matches a few at a time, each time with the number of runs that were looked at."""
    rows: list[RunInfo] = []
    last = None
    while ids := await index.session_ids(store, prefix=wanted.prefix, after=last, limit=256):
        for keys in map(store.keys.of, ids):
            pages = log.pages(store, keys, Position(), hollow=True)
            rows += runs_in([event async for page in pages for event in page])
        last = ids[-1]
    found = [row for row in rows if wanted.matches(row) and (after is None or place_of(row) < after)]
    yield sorted(found, key=place_of, reverse=True), len(rows)
