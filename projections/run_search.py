"""Lists runs by their start, and sessions by their latest activity. Both go from the newest back."""

import asyncio
import heapq
import sys
from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from typing import NamedTuple
from urllib.parse import unquote

from wakeline.kernel.log.formats import BASE_FORMAT
from wakeline.kernel.types.errors import NotFound
from wakeline.kernel.types.times import ms_of, time_of
from wakeline.projections import projector, spending, stored_rows, stored_runs
from wakeline.projections.runs import Place, RunFilter, RunInfo, place_of
from wakeline.projections.sessions import Session
from wakeline.store.keys import RunKeys
from wakeline.store.sessions import index
from wakeline.store.shared import run_index, views
from wakeline.store.store import Store

# A prefix's sessions are read one by one if they are this many, or this share of all.
# So a limited token's listing costs in proportion to what is its own.
_FEW_SESSIONS, _FEW_IS_ONE_IN = 1000, 50
_CHAINED_AT_ONCE = 100
_CHILD_PREFIX = "c_"


class _Link(NamedTuple):
    """A run to read, which started no later than `-negated_ms`. A heap has the newest first."""

    negated_ms: int
    session: str
    id: str
    before_seq: int


def span_of(wanted: RunFilter) -> tuple[int, int]:
    return ms_of(wanted.since) if wanted.since else 0, ms_of(
        wanted.until
    ) if wanted.until else run_index.LAST_MS


async def search(
    store: Store, wanted: RunFilter, after: Place | str | None
) -> AsyncGenerator[tuple[list[RunInfo], int], None]:
    """Yields the matches a few at a time, each time with the number of runs that were looked at."""
    await store.require_format(BASE_FORMAT, "Listing runs")
    unstored = {row.run: row for each in (await _lagging(store)).values() for row in each.runs.values()}
    if isinstance(after, str):
        last = unstored.get(after) or await _run_by_id(store, after)
        # A limited token must not learn of another's run.
        if not (last and RunFilter(session=wanted.session, prefix=wanted.prefix).matches(last)):
            raise NotFound(
                f"No run {after[:60]!r} is listed. For `after`, give a listed run's id, or its cursor."
            )
        after = place_of(last)
    first_ms, last_ms = span_of(wanted)
    span = first_ms, min(last_ms, after[0]) if after else last_ms
    sessions = [wanted.session] if wanted.session else await _few_sessions(store, wanted.prefix)
    if sessions is None:
        batches = by_timelines(store, store.keys.run_indexes, wanted, *span)
    else:
        batches = _by_sessions(store, sessions, first_ms)
        if _CHILD_PREFIX.startswith((wanted.session or wanted.prefix)[: len(_CHILD_PREFIX)]):
            ephemeral = [each.ephemeral_runs for each in store.keys.partitions]
            async for rows in by_timelines(store, ephemeral, wanted, *span):
                unstored |= {row.run: row for row in rows}

    def chosen(rows: list[RunInfo]) -> list[RunInfo]:
        found = (row for row in rows if wanted.matches(row) and (after is None or place_of(row) < after))
        return sorted(found, key=place_of, reverse=True)

    others = sorted(unstored.values(), key=place_of)
    async for rows in batches:
        oldest, found = min(map(place_of, rows)), [row for row in rows if row.run not in unstored]
        while others and place_of(others[-1]) >= oldest:
            found.append(others.pop())
        yield chosen(found), len(rows)
    yield chosen(others), len(others)


async def recent_sessions(
    store: Store, prefix: str, after: tuple[int, str] | None, limit: int
) -> list[Session]:
    """A page of sessions, by the time of their last commit and then by id."""
    await store.require_format(BASE_FORMAT, "Listing sessions by activity")
    lagging = {
        name: ms_of(each.row.updated) for name, each in (await _lagging(store)).items() if each.row.updated
    }
    after = after or (run_index.LAST_MS, "")
    if (sessions := await _few_sessions(store, prefix)) is not None:
        times = {name: time_ms for name, (time_ms, _) in (await _marks(store, sessions)).items()}
    else:
        times, indexes = {}, [each.runs for each in store.keys.partitions]
        async for lines in run_index.lines(store, indexes, [run_index.ACTIVE], 0, after[0], merge=True):
            found = ((each.time_ms, unquote(each.name)) for each in lines)
            times |= {name: ms for ms, name in found if name.startswith(prefix) and (ms, name) < after}
            if len(times.keys() - lagging.keys()) >= limit:
                break
    places = ((ms, name) for name, ms in (times | lagging).items() if name.startswith(prefix))
    page = heapq.nlargest(limit, (each for each in places if each < after))
    return await asyncio.gather(*(projector.listed(store, store.keys.of(name)) for _, name in page))


async def _lagging(store: Store) -> dict[str, projector.Folded]:
    """Brings the index up to date. Where that fails, as for a read-only user, it returns what is missing."""
    found: dict[str, projector.Folded] = {}
    for partition in () if await spending.project_all(store) else store.keys.partitions:
        async for sessions in views.unprojected(store, partition, projector.VIEW):
            for session in await projector.behind(store, partition, sessions):
                found[session] = await projector.exact(store, store.keys.of(session))
    return found


async def _run_by_id(store: Store, run: str) -> RunInfo | None:
    ids = [stored_runs.short_id("", run)]
    found = await asyncio.gather(*(_rows(store, keys, ids) for keys in store.keys.run_indexes))
    return next((row for rows in found for row in rows), None)


async def by_timelines(
    store: Store, indexes: Sequence[RunKeys], wanted: RunFilter, first_ms: int, last_ms: int
) -> AsyncIterator[list[RunInfo]]:
    terms = stored_runs.terms_of(wanted)
    spans = run_index.lines(
        store, indexes, terms or stored_runs.STATUS_TERMS, first_ms, last_ms, merge=not terms
    )
    async for lines in spans:
        ids = defaultdict(list)
        for line in lines:
            ids[line.keys].append(line.name)
        found = await asyncio.gather(*(_rows(store, *each) for each in ids.items()))
        if rows := [row for each in found for row in each]:
            yield rows


async def _by_sessions(store: Store, sessions: Sequence[str], first_ms: int) -> AsyncIterator[list[RunInfo]]:
    """Merges the sessions' runs, each of which names the one before it."""
    marks = await _marks(store, sessions)
    unread = [_Link(-time_ms, session, id, sys.maxsize) for session, (time_ms, id) in marks.items()]
    heapq.heapify(unread)
    held: list[RunInfo] = []
    while unread and -unread[0].negated_ms >= first_ms:
        links = [heapq.heappop(unread) for _ in range(min(len(unread), _CHAINED_AT_ONCE))]
        for row, link in filter(None, await asyncio.gather(*(_followed(store, each) for each in links))):
            held.append(row)
            if link.id:
                heapq.heappush(unread, link)
        if unread and len(held) >= _CHAINED_AT_ONCE:
            known = time_of(-unread[0].negated_ms)
            if newer := [row for row in held if row.started > known]:
                yield newer
                held = [row for row in held if row.started <= known]
    if held:
        yield held


async def _followed(store: Store, link: _Link) -> tuple[RunInfo, _Link] | None:
    """The run, and the link to the one before it."""
    records = await run_index.read(store, store.keys.of(link.session).partition.runs, [link.id])
    if record := records.get(link.id):
        row = stored_runs.decode(link.id, record)
        if row.session == link.session and row.seq < link.before_seq:
            return row, _Link(-record.started_ms, row.session, record.previous, row.seq)
    return None


async def _few_sessions(store: Store, prefix: str) -> list[str] | None:
    """None if it is quicker to go through everyone's timelines."""
    if not prefix:
        return None
    own, total = await asyncio.gather(index.session_count(store, prefix), index.session_count(store))
    most = max(_FEW_SESSIONS, total // _FEW_IS_ONE_IN)
    return await index.session_ids(store, prefix=prefix, limit=most) if own <= most else None


async def _marks(store: Store, sessions: Sequence[str]) -> dict[str, tuple[int, str]]:
    marks: dict[str, tuple[int, str]] = {}
    for partition, names in store.keys.by_partition(sessions).items():
        for page in (names[first : first + views.PAGE] for first in range(0, len(names), views.PAGE)):
            rows = zip(page, await views.read_rows(store, partition, projector.VIEW, page), strict=True)
            marks |= {name: stored_rows.mark_of(row) for name, row in rows if stored_rows.is_indexed(row)}
    return marks


async def _rows(store: Store, keys: RunKeys, ids: Sequence[str]) -> list[RunInfo]:
    return [stored_runs.decode(*each) for each in (await run_index.read(store, keys, ids)).items()]
