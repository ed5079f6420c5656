"""Maintains the built-in view (sessions, runs, branches and totals), and lists sessions and branches.

All four share one position, so a log is read once. A session's row holds its unsettled branches;
each settled one is written once, beside it.
"""

import asyncio
import contextlib
import sys
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import msgspec

from wakeline.kernel.log.commits import Position, has_unknown
from wakeline.kernel.log.events import Event, ToolReportedLate
from wakeline.kernel.log.formats import BASE_FORMAT
from wakeline.kernel.types.errors import StorageError
from wakeline.projections import run_counts, stored_rows, stored_runs, usage
from wakeline.projections.branches import Branch, BranchRow, described
from wakeline.projections.runs import RunInfo
from wakeline.projections.sessions import Row, Session, fold
from wakeline.store.connection.bucket import ArchiveAway
from wakeline.store.keys import Partition, SessionKeys
from wakeline.store.sessions import index, log
from wakeline.store.shared import run_index, views
from wakeline.store.store import Store

VIEW = views.BUILT_IN
# A long log is stored in steps, so that no script keeps Redis busy.
_RUNS_A_STEP = 128


class Folded(NamedTuple):
    row: Row
    settled: list[BranchRow]
    sums: Mapping[str, int]
    is_left: bool
    runs: Mapping[str, RunInfo] = {}
    is_whole: bool = False
    has_more: bool = False


_encode = msgspec.json.Encoder().encode
_decode_branch = msgspec.json.Decoder(BranchRow).decode


async def refresh(store: Store, partition: Partition, sessions: Sequence[str]) -> Sequence[str]:
    """Returns the sessions that are left for later: to a newer worker, or until the archive is back."""
    left: list[str] = []
    while sessions:
        # The namespace may be upgraded at any moment, and a fold for format 1 lacks the earlier runs.
        format, stored = store.format, await views.read_rows(store, partition, VIEW, sessions)
        keys = [SessionKeys(partition, session) for session in sessions]
        folded = await asyncio.gather(*map(partial(_caught_up_if_possible, store), keys, stored))
        if newer := [session for session, each in zip(sessions, folded, strict=True) if each.is_left]:
            left += newer
            sessions = [each for each in sessions if each not in newer]
            continue
        if store.link.replicated and not await _are_durable(store, partition, sessions, folded):
            continue
        changes = [
            views.Change(
                session,
                old,
                stored_rows.encode(new.row, format, session),
                {each.id: _encode(each) for each in new.settled},
                new.sums,
                stored_runs.encode(new.runs.values()) if format >= BASE_FORMAT else {},
                new.is_whole,
            )
            for session, old, new in zip(sessions, stored, folded, strict=True)
        ]
        # Rows that another projector wrote first, perhaps from a shorter log, are refreshed again.
        stale = await views.write_rows(store, partition, VIEW, changes)
        sessions = [each for each, new in zip(sessions, folded, strict=True) if new.has_more or each in stale]
    return left


async def _are_durable(
    store: Store, partition: Partition, sessions: Sequence[str], folded: Sequence[Folded]
) -> bool:
    """A row can be folded again after a failover, but the sums count nothing again up to its position."""
    checks = [
        log.is_durable(store, SessionKeys(partition, session), row.position)
        for session, (row, *_) in zip(sessions, folded, strict=True)
        if row.status != "damaged"
    ]
    return all(await asyncio.gather(*checks))


async def behind(store: Store, partition: Partition, sessions: Sequence[str]) -> list[str]:
    """The sessions whose row has not reached the end of their log."""
    stored = await views.read_rows(store, partition, VIEW, sessions)
    ends = await asyncio.gather(*(log.end(store, SessionKeys(partition, each)) for each in sessions))
    return [
        session
        for session, row, end in zip(sessions, stored, ends, strict=True)
        if end and not stored_rows.is_at(row, end)
    ]


async def list_sessions(store: Store, *, prefix: str, after: str | None, limit: int) -> list[Session]:
    """A page of sessions. It is exact even while the projector lags, since newer events are folded in."""
    ids = await index.session_ids(store, prefix=prefix, after=after, limit=limit)
    return await asyncio.gather(*(listed(store, store.keys.of(session)) for session in ids))


async def list_branches(
    store: Store, keys: SessionKeys, after: int, limit: int | None, *, confirm: bool = False
) -> list[Branch]:
    """A session's branches (`b1`, `b2` and so on) after number `after`."""
    row, settled = await exact_row(store, keys)
    while confirm and not await log.is_durable(store, keys, row.position):
        row, settled = await exact_row(store, keys)
    ids = [f"b{number}" for number in range(after + 1, row.branch_count + 1)[:limit]]
    rows = {each.id: each for each in (*row.branches, *settled)}
    try:
        stored = await views.read_parts(store, keys, VIEW, [each for each in ids if each not in rows])
        rows |= {each.id: each for each in map(_decode_branch, stored)}
    except msgspec.DecodeError:  # The view has been dropped since its row was read.
        row, settled, *_ = await _caught_up(store, keys, b"")
        rows = {each.id: each for each in (*row.branches, *settled)}
    found: list[Branch] = []
    for first in range(0, len(ids), views.PAGE):
        page = [rows[each] for each in ids[first : first + views.PAGE] if each in rows]
        found += await asyncio.gather(*(_with_texts(store, keys, each) for each in page))
    return found


async def exact(store: Store, keys: SessionKeys) -> Folded:
    [stored] = await views.read_rows(store, keys.partition, VIEW, [keys.session])
    return await _caught_up(store, keys, stored, await log.end(store, keys))


async def exact_row(store: Store, keys: SessionKeys) -> tuple[Row, list[BranchRow]]:
    return (await exact(store, keys))[:2]


async def _caught_up_if_possible(store: Store, keys: SessionKeys, stored: bytes) -> Folded:
    counted = 0
    if store.format >= BASE_FORMAT and stored.startswith(b"["):  # Format 1 indexed no runs.
        with contextlib.suppress(ValueError):
            stored, counted = b"", stored_rows.decode(stored).seq
    try:
        return await _caught_up(store, keys, stored, counted=counted, most_runs=_RUNS_A_STEP)
    except ArchiveAway:
        return Folded(Row(), [], {}, is_left=True)


async def _caught_up(
    store: Store,
    keys: SessionKeys,
    stored: bytes,
    until: Position | None = None,
    counted: int = 0,
    most_runs: int = sys.maxsize,
) -> Folded:
    """The updated row, the branches and runs that new events change, and the usage after seq `counted`."""
    try:
        row = stored_rows.decode(stored) if stored else Row()
    except ValueError:
        row, counted = Row(), sys.maxsize
    start, runs = row.position, dict[str, RunInfo]()
    settled: list[BranchRow] = []
    spent, ended, is_newer, has_more = usage.Spent(), run_counts.Ended(), False, False
    try:
        async for events in log.pages(store, keys, start, until, hollow=True):
            if has_more := len(runs) >= most_runs and row.seq >= counted:
                break
            if start.seq:
                runs |= await _reported_late(store, keys, events, runs)
            row, is_newer = fold(row, events, settled, spent, ended, runs), is_newer or has_unknown(events)
        # With no new commit, the hash chain has not confirmed that the row belongs to this log.
        if stored and until is None and row.position == start:
            end = await log.end(store, keys)
            if end not in (None, start):
                return await _caught_up(store, keys, stored, end)
    except StorageError:
        # A row may be ahead of a log that a failover rewound, so only a fold from the start can tell.
        if stored:
            return await _caught_up(store, keys, b"", counted=max(start.seq, counted))
        for run in row.open_runs:
            runs[run.run] = run.replace(status="failed", failure_kind="storage", ended=row.updated)
        row = row.replace(status="damaged", open_runs=())
    sums = usage.increments(spent, counted)
    if store.format >= BASE_FORMAT:  # Release 0.1 would take these for usage.
        sums |= run_counts.increments(ended, counted)
    return Folded(row, settled, sums, is_newer, runs, not start.seq, has_more)


async def _reported_late(
    store: Store, keys: SessionKeys, events: Sequence[Event], known: Mapping[str, RunInfo]
) -> dict[str, RunInfo]:
    """The stored rows of earlier runs that these events change."""
    late = (each.run for each in events if type(each) is ToolReportedLate)
    ids = [stored_runs.short_id(keys.session, run) for run in late if run and run not in known]
    records = await run_index.read(store, keys.partition.runs, ids)
    return {row.run: row for row in (stored_runs.decode(*each) for each in records.items())}


async def _with_texts(store: Store, keys: SessionKeys, row: BranchRow) -> Branch:
    seqs = [seq for seq in (row.variant_seq, row.result_seq) if seq]
    texts = [
        each
        for seq in seqs
        for each in await log.commit_holding(store, keys, seq, hollow=True)
        if each.seq == seq
    ]
    return described(row, texts)


async def listed(store: Store, keys: SessionKeys) -> Session:
    try:
        queued, waits_for = await log.waiting(store, keys)
    except StorageError:
        queued, waits_for, row = 0, None, Row(status="damaged")
    else:
        row, _ = await exact_row(store, keys)
    is_queued = queued and row.status not in ("running", "damaged")
    return Session(
        session=keys.session,
        agent=waits_for if is_queued else row.agent,
        status="queued" if is_queued else row.status,
        failure_kind=row.failure_kind,
        run=row.run,
        runs=row.runs,
        queued=queued,
        events=row.seq,
        created=row.created,
        updated=row.updated,
    )
