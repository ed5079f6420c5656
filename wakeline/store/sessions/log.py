"""Reads logs and heads. `log_pages` says where commits come from, and what `hollow` means."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import NamedTuple

from wakeline.kernel.log.commits import Position, Sealed, damaged_log, unseal
from wakeline.kernel.log.events import Commit, Event, RunEnded, RunWaiting, UnknownEvent
from wakeline.kernel.types.errors import NewerFormat, NotFound, StorageError
from wakeline.store.archive import segments
from wakeline.store.archive.segments import Stub
from wakeline.store.connection.link import CommandError
from wakeline.store.keys import SessionKeys
from wakeline.store.scheduling.queues import agent_of
from wakeline.store.scripts import Script
from wakeline.store.sessions import log_pages
from wakeline.store.store import Store, to_dict

_FORGET = Script("deleting/forget")


class Head(NamedTuple):
    """A session's head. `agent` is the last run's agent, and `due` the agent whose due set it is in.

    `format` is the oldest storage format whose workers can advance the session. Any release may read it.
    """

    position: Position
    agent: str | None
    due: str | None
    run: str | None
    format: int


class RunMarks(NamedTuple):
    """The seqs of a prompt's first event and of its outcome; 0 for one that is not logged yet."""

    start: int
    end: int
    waiting: int = 0
    """The seq of the run's `run_waiting` event, while it still waits."""


async def head(store: Store, keys: SessionKeys) -> Head | None:
    stored_format, seq, *texts = await store.link.call(
        "HMGET", keys.head, "format", "seq", "commit", "agent", "due", "run"
    )
    if stored_format is None:
        return None
    commit, agent, due, run = (text.decode() if text else None for text in texts)
    return Head(Position(int(seq or 0), commit or ""), agent, due and agent_of(due), run, int(stored_format))


async def end(store: Store, keys: SessionKeys) -> Position | None:
    """The position of the last commit. None if the head is missing or damaged."""
    try:
        found = await head(store, keys)
    except (StorageError, ValueError, CommandError):
        return None
    return found and found.position


async def waiting(store: Store, keys: SessionKeys) -> tuple[int, str | None]:
    """How many prompts are queued, and for which agent the session needs a worker."""
    count = await store.link.call("XLEN", keys.inbox)
    agent = await store.link.call("HGET", keys.head, "due") if count else None
    return count, agent and agent_of(agent.decode())


async def run_marks(store: Store, keys: SessionKeys, run: str, *, confirm: bool = False) -> RunMarks | None:
    fields = ("HMGET", keys.head, f"start:{run}", f"end:{run}", "wait", "archive")
    start, end, waiting, stub = await store.link.call(*fields, confirm=confirm)
    if start is None and store.link.replicated:
        # A delayed prompt that is dropped has no marks, and a failover could still undo that.
        start, end, waiting, stub = await store.link.call(*fields, confirm=True)
    if waiting:
        # A decision or a cancel that no worker has logged yet is about to end the wait.
        has_signals = await store.link.call("EXISTS", keys.signals)
        start, end, waiting, stub = await store.link.call(*fields)
        waiting = 0 if has_signals else waiting
    if start is None:
        start, end = await _archived_marks(store, keys, stub, f"start:{run}", f"end:{run}")
        return RunMarks(start, end) if start else None
    return RunMarks(int(start), int(end or 0), int(waiting or 0) if int(start) and not end else 0)


def unknown_run(session: str, run: str) -> NotFound:
    return NotFound(f"Session {session!r} has no run {run!r}. Check both ids and the namespace.")


async def has_asked(store: Store, keys: SessionKeys, call: str) -> bool:
    mark, stub = await store.link.call("HMGET", keys.head, f"ask:{call}", "archive")
    return bool(mark or (await _archived_marks(store, keys, stub, f"ask:{call}"))[0])


async def _archived_marks(store: Store, keys: SessionKeys, stored: bytes | None, *fields: str) -> list[int]:
    stub = Stub.read(stored)
    return await segments.marks(store, keys.session, stub, fields) if stub.last else [0] * len(fields)


async def kind_asked(store: Store, keys: SessionKeys, call: str) -> str:
    """The kind of a call's open wait. Any other word says that it has none."""
    return str((await store.link.call("HGET", keys.head, f"ask:{call}") or b"").decode().partition(" ")[0])


async def undecided(store: Store, keys: SessionKeys, calls: Sequence[str]) -> list[str]:
    marks = await store.link.call("HMGET", keys.head, *(f"ask:{call}" for call in calls)) if calls else []
    decided = (b"posted", b"decided")
    return [call for call, mark in zip(calls, marks, strict=True) if mark and not mark.startswith(decided)]


async def prompts(store: Store, keys: SessionKeys) -> dict[str, RunMarks]:
    """The prompts that the session has accepted, by id, but for those whose runs are archived."""
    fields = to_dict(await store.link.call("HGETALL", keys.head))
    return {
        field[6:].decode(): RunMarks(int(start), int(fields.get(b"end:" + field[6:], 0)))
        for field, start in fields.items()
        if field.startswith(b"start:")
    }


async def next_page(store: Store, keys: SessionKeys, after: Position) -> list[Event]:
    """The events of the next few whole commits, checked against the chain. It waits for the replicas."""
    return _unsealed(keys, await log_pages.read(store, keys, after.seq + 1, confirm=True), after)


async def pages(
    store: Store, keys: SessionKeys, after: Position, until: Position | None = None, *, hollow: bool = False
) -> AsyncIterator[list[Event]]:
    """The rest of the log. With `until`, it must reach that point."""
    page = log_pages.Page([], is_full=True)
    while until is None or after.seq < until.seq:
        page = await log_pages.read(
            store,
            keys,
            after.seq + 1,
            until.seq if until else None,
            first_bytes=page.next_bytes,
            hollow=hollow,
        )
        if events := _unsealed(keys, page, after):
            yield events
            after = end_of(events)
        if not (events and page.is_full):
            break
    if until is not None and after != until:
        raise damaged_log(keys.session, f"it does not reach its last commit, at {until.seq}")


async def commits(
    store: Store, keys: SessionKeys, first: int, last: int, *, hollow: bool = False
) -> list[Sealed]:
    """A page of stored commits, from the one that holds seq `first`. They are not checked yet."""
    return (await log_pages.read(store, keys, first, last, hollow=hollow)).commits


async def events(
    store: Store, keys: SessionKeys, until: Position, after: int, limit: int | None
) -> list[Event]:
    """Up to `limit` events, from the one after seq `after`."""
    if after >= until.seq:
        return []
    try:
        first = await commit_holding(store, keys, after) if after else []
        found = [event for event in first if event.seq > after]
        async for page in pages(store, keys, end_of(first) if first else Position(), until):
            found += page
            if limit is not None and len(found) >= limit:
                break
    except StorageError:
        if not await was_rewound(store, keys, until):
            raise
        return await events(store, keys, await end(store, keys) or Position(), after, limit)
    return found[:limit]


async def was_rewound(store: Store, keys: SessionKeys, former_end: Position) -> bool:
    """Whether a failover has taken both the head and the log back. Damage leaves the head where it was."""
    found = await head(store, keys)
    has_moved = found is None or found.position != former_end
    return has_moved and not await passes_through(store, keys, former_end)


def end_of(events: Sequence[Event]) -> Position:
    """The position after whole commits."""
    last = events[-1]
    assert type(last) is Commit
    return Position(last.seq, last.id)


async def commit_holding(store: Store, keys: SessionKeys, seq: int, *, hollow: bool = False) -> list[Event]:
    """The events of the commit that `seq` is part of; none if the log is shorter."""
    return _unsealed(keys, await log_pages.read(store, keys, seq, count=1, confirm=True, hollow=hollow), None)


async def passes_through(
    store: Store, keys: SessionKeys, position: Position, *, confirm: bool = False
) -> bool:
    page = await log_pages.read(store, keys, position.seq, count=1, confirm=confirm, hollow=True)
    return [each.position for each in page.commits] == [position]


async def ends_at(store: Store, keys: SessionKeys, position: Position) -> bool:
    """Unlike `passes_through`, it reads no commit, and so costs the same however large that is."""
    found, has_log = await asyncio.gather(end(store, keys), store.link.call("EXISTS", keys.log))
    return found == position and bool(has_log or await store.link.call("HEXISTS", keys.head, "archive"))


async def is_durable(store: Store, keys: SessionKeys, position: Position) -> bool:
    """Waits for the replicas, if durability asks for that. False if a failover has undone `position`."""
    if not (store.link.replicated and position.seq):
        return True
    return await passes_through(store, keys, position, confirm=True)


def read_notice(notice: bytes) -> tuple[int, Sealed | None]:
    """The seq of a run's outcome, and its commit if the notice carries it."""
    seq, *sealed = notice.split(b" ", 3)
    return int(seq), Sealed(Position(int(sealed[0]), sealed[1].decode()), sealed[2]) if sealed else None


async def outcome_at(
    store: Store, keys: SessionKeys, seq: int, from_notice: Sealed | None = None
) -> RunEnded | RunWaiting:
    """The outcome at `seq`. Its commit `from_notice` saves a read unless replicas must confirm it."""
    is_known = from_notice and not store.link.replicated
    for event in (
        unseal(keys.session, from_notice)
        if from_notice and is_known
        else await commit_holding(store, keys, seq, hollow=True)
    ):
        if event.seq == seq and isinstance(event, RunEnded | RunWaiting):
            return event
        if event.seq == seq and isinstance(event, UnknownEvent):
            raise NewerFormat(f"The outcome of this run of session {keys.session!r}")
    raise damaged_log(keys.session, f"the outcome at {seq} is gone")


async def last_seq(store: Store, keys: SessionKeys) -> int:
    """The highest id that the log's stream has held. Only damage puts it past the head."""
    try:
        facts = await store.link.call("XINFO", "STREAM", keys.log)
    except CommandError as error:
        if "no such key" in str(error):  # It has no commit yet, or all are archived.
            return 0
        raise
    return int(facts[facts.index(b"last-generated-id") + 1].partition(b"-")[0])


async def writable_end(store: Store, keys: SessionKeys, position: Position) -> Position:
    """Where a damaged log can still be appended to, so that its runs get an outcome."""
    await set_aside(store, keys)
    return Position(max(position.seq, await last_seq(store, keys)), position.commit)


async def set_aside(store: Store, keys: SessionKeys) -> None:
    """Rename each of the session's stream keys that holds another type of value."""
    for kind, key in ((b"log", keys.log), (b"inbox", keys.inbox), (b"signals", keys.signals)):
        if await store.link.call("TYPE", key) not in (b"stream", b"none"):
            await store.link.call("RENAME", key, keys.partition.key(b"damaged-" + kind, keys.session))


async def is_ephemeral(store: Store, keys: SessionKeys) -> bool:
    return bool(await store.link.call("HEXISTS", keys.head, "ephemeral"))


async def forget(store: Store, keys: SessionKeys, sums: Mapping[str, int]) -> None:
    """Remove a finished ephemeral child, and add its usage (`sums`) to the partition's totals."""
    streams = (keys.log, keys.inbox, keys.signals, keys.live, keys.checkpoint, keys.call_checkpoints)
    names = (
        keys.head,
        keys.partition.leases,
        keys.partition.gone_sums,
        keys.partition.sweeping,
        *streams,
        keys.progress,
        keys.files,
    )
    amounts = (word for name, amount in sums.items() for word in (name, str(amount)))
    # Unconfirmed, a failover could undo this and keep the removal of its entry from the outbox.
    await store.link.run(_FORGET, names, (keys.name, store.topics(keys.partition), *amounts), confirm=True)


def _unsealed(keys: SessionKeys, page: log_pages.Page, after: Position | None) -> list[Event]:
    events: list[Event] = []
    for sealed in page.commits:
        events += unseal(keys.session, sealed, after)
        after = sealed.position
    return events
