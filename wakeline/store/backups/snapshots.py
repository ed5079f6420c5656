"""Reads a session's parts, a page at a time. It writes nothing, and workers may run meanwhile."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Collection
from typing import Any, NamedTuple

import msgspec

from wakeline.kernel.log.commands import Decision, OutboxMessage, Prompt, Signal
from wakeline.kernel.log.commits import Position, Sealed, damaged_log, require_known, unseal
from wakeline.kernel.log.events import Event, RunStarted
from wakeline.kernel.log.formats import FORMAT, is_newer
from wakeline.kernel.step import Due
from wakeline.kernel.types.errors import NewerFormat
from wakeline.kernel.types.plans import Parent
from wakeline.kernel.types.times import time_of
from wakeline.store.archive.segments import Stub
from wakeline.store.backups import parts
from wakeline.store.keys import SessionKeys
from wakeline.store.scheduling.queues import agent_of
from wakeline.store.scripts import Script
from wakeline.store.sessions import log
from wakeline.store.sessions.outbox import DeletedOutcome, decode_addresses
from wakeline.store.store import Store, to_dict

_SUMMARY = Script("shared/summary")
_READ_PAGE = Script("shared/read_page")
_FIELDS = ("format", "seq", "commit", "agent", "run", "due", "ephemeral", "posted", "interrupter", "deleted")
_PAGE = 256
_PAGE_BYTES = 256 << 10


class Outboxes(NamedTuple):
    """`refusals` counts the outcomes that are not exported: those of refused prompts and deleted sessions."""

    by_session: dict[str, list[parts.Undelivered]]
    refusals: int
    newer: Collection[str] = ()
    """The sessions with an entry that a newer release wrote."""


async def summary(store: Store, keys: SessionKeys, *, is_rough: bool = False) -> parts.Summary | None:
    """The part of the summary that the head gives. Here `live` means leased; a deleted `parent` is None.

    A rough one does not need the archive. It has no `parent`, and `updated` may be a second late.
    """
    partition = keys.partition
    names = (keys.head, keys.log, keys.inbox, partition.leases, partition.asking, keys.delayed_times)
    (stored_stub, *values), is_leased, is_asking, first, last, queued, delay = await store.link.run(
        _SUMMARY, names, (keys.name, "archive", *_FIELDS)
    )
    head = {name: value.decode() for name, value in zip(_FIELDS, values, strict=True) if value}
    if "format" not in head:
        if first:
            raise damaged_log(keys.session, "its head is gone")
        fields = await store.link.call("HKEYS", keys.head) if "deleted" in head else []
        leaves = sorted(field[6:].decode() for field in fields if field.startswith(b"child:"))
        return parts.Summary(session=keys.session, leaves=tuple(leaves)) if leaves else None
    if int(head["format"]) > FORMAT:
        raise NewerFormat(f"Session {keys.session!r}")
    posted, due, at_ms = int(head.get("posted", 0)), None, 0
    if queue := head.get("due"):
        # The score is the lease's end while the session is leased, and negative while it waits for a slot.
        at_ms = int(float(await store.link.call("ZSCORE", partition.due(queue), keys.name) or 0))
        due = Due(agent_of(queue), 0 if is_leased else max(at_ms, 0))
    stub, seq = Stub.read(stored_stub), int(head.get("seq", 0))
    ends = [_events_of(keys, first), _events_of(keys, last)]
    if stub.last and not is_rough:
        pages = await asyncio.gather(*(log.commits(store, keys, at, seq, hollow=True) for at in (1, seq)))
        ends = [unseal(keys.session, page[0]) if page else [] for page in pages]
    times = [time_of(ms) for ms in (posted, is_rough * stub.seconds * 1000) if ms]
    times += [event.at for event in ends[1][-1:] if event.at]
    parent = None if is_rough else _parent_in(ends[0], queued)
    has_parent = parent and await _is_child(store, keys.session, parent)
    return parts.Summary(
        session=keys.session,
        agent=head.get("agent"),
        parent=parent.session if parent and has_parent else None,
        updated=max(times, default=None),
        seq=seq,
        commit=head.get("commit", ""),
        live=bool(is_leased) and at_ms > store.clock.now_ms(),
        run=head.get("run"),
        asking=bool(is_asking),
        due=due,
        delayed=Due(_delay_in(delay[0])[2], int(float(delay[1]))) if delay else None,
        waits_turn=at_ms < 0,
        ephemeral="ephemeral" in head,
        posted=posted,
        interrupter=head.get("interrupter"),
    )


async def commits(
    store: Store, keys: SessionKeys, until: Position
) -> AsyncIterator[tuple[parts.Committed, list[Event]]]:
    """The log's commits with their events, checked against the hash chain."""
    position = Position()
    while position.seq < until.seq and (
        page := await log.commits(store, keys, position.seq + 1, until.seq, hollow=True)
    ):
        for sealed in page:
            require_known(events := unseal(keys.session, sealed, position))
            position = sealed.position
            yield (
                parts.Committed(keys.session, position.seq, position.commit, msgspec.Raw(sealed.body)),
                events,
            )
    if position != until:
        raise damaged_log(keys.session, f"it does not reach its last commit, at {until.seq}")


async def prompts(store: Store, keys: SessionKeys) -> AsyncIterator[parts.Queued]:
    async for number, fields in _entries(store, keys.inbox):
        run, at, agent = fields[b"run"].decode(), int(fields[b"at"]), fields[b"agent"].decode()
        yield parts.Queued(keys.session, number, run, at, agent, msgspec.Raw(fields[b"prompt"]))


async def delayed(store: Store, keys: SessionKeys) -> AsyncIterator[parts.Delayed]:
    for number, run, _ in map(_delay_in, await store.link.call("ZRANGE", keys.delayed_times, 0, -1)):
        # In this order, a prompt that is still there has had its addresses.
        to = tuple(decode_addresses(await store.link.call("HGET", keys.head, f"reply:{run}") or b""))
        if prompt := await store.link.call("HGET", keys.delayed_prompts, run):
            yield parts.Delayed(keys.session, number, run, msgspec.Raw(prompt), to)


async def checkpoints(store: Store, keys: SessionKeys) -> AsyncIterator[parts.CallCheckpoint]:
    for call in await store.link.call("HKEYS", keys.call_checkpoints):
        if value := await store.link.call("HGET", keys.call_checkpoints, call):
            yield parts.CallCheckpoint(keys.session, call.decode(), msgspec.Raw(value))


async def signals(store: Store, keys: SessionKeys) -> AsyncIterator[parts.Signalled]:
    async for number, fields in _entries(store, keys.signals):
        signal, decides = msgspec.json.decode(fields[b"signal"], type=Signal), None
        if type(signal) is Decision:
            mark = await store.link.call("HGET", keys.head, f"ask:{signal.call}")
            decides = signal.call if mark and mark.startswith(b"posted ") else None
        yield parts.Signalled(keys.session, number, msgspec.Raw(fields[b"signal"]), decides)


async def notes(
    store: Store, keys: SessionKeys, seq: int, queued: Collection[str], last_signal: int
) -> AsyncIterator[parts.Note]:
    """The head's notes on runs that are `queued`, dropped or started by `seq`, and on signals so far."""
    # The first queued prompt may carry its address. A commit moves that to the head, so this is read first.
    first = await store.link.call("XRANGE", keys.inbox, "-", "+", "COUNT", 1) if queued else []
    carried = {each[b"run"]: each[b"to"] for each in (to_dict(flat) for _, flat in first) if b"to" in each}
    cursor = None
    while cursor != b"0":
        cursor, flat = await store.link.call("HSCAN", keys.head, cursor or 0, "COUNT", _PAGE)
        fields = to_dict(flat)
        for run in [run for run in carried if b"reply:" + run in fields or cursor == b"0"]:
            fields[b"reply:" + run] = carried.pop(run) + fields.get(b"reply:" + run, b"")
        found = [
            note for field, value in fields.items() if (note := _note(keys.session, field.decode(), value))
        ]
        for note in found:
            # The key of a signal that the file lacks would keep its sender from sending it again.
            if isinstance(note, parts.SignalKey) and note.at <= last_signal:
                yield note
        if of_runs := [note for note in found if not isinstance(note, parts.SignalKey)]:
            names = (f"{mark}:{note.run}" for note in of_runs for mark in ("start", "end", "dropped"))
            marks = await store.link.call("HMGET", keys.head, *names)
            for note, start, end, dropped in zip(of_runs, marks[::3], marks[1::3], marks[2::3], strict=True):
                is_held = note.run in queued or dropped or 0 < int(start or end or 0) <= seq
                # A run that was open at `seq` may have ended since, and been archived.
                archived = None if is_held or start else await log.run_marks(store, keys, note.run)
                if is_held or (archived and 0 < archived.start <= seq):
                    yield note


async def outboxes(store: Store) -> Outboxes:
    found, refusals, newer = defaultdict(list), 0, set()
    for partition in store.keys.partitions:
        async for _, fields in _entries(store, partition.outbox):
            try:
                part = _undelivered(fields)
                message = msgspec.json.decode(part.letter, type=OutboxMessage | None)
            except (KeyError, ValueError, msgspec.DecodeError) as error:
                if is_newer(error):
                    newer.add(fields[b"session"].decode())
                else:
                    refusals += 1
                continue
            if not (message and await _has_arrived(store, message)):
                found[part.session].append(part)
    return Outboxes(dict(found), refusals, newer)


def _undelivered(fields: dict[bytes, bytes]) -> parts.Undelivered:
    """Raises KeyError for a kind of entry that an export cannot hold."""
    part = parts.Undelivered(fields[b"session"].decode(), tuple(decode_addresses(fields[b"to"])))
    if b"letter" in fields:
        return part.replace(letter=msgspec.Raw(fields[b"letter"]))
    if (outcome := msgspec.json.decode(fields.get(b"blank", b"{}"), type=DeletedOutcome)).is_dropped:
        return part.replace(dropped=outcome)
    return part if b"forget" in fields else part.replace(seq=int(fields[b"seq"]))


async def _has_arrived(store: Store, message: OutboxMessage) -> bool:
    """Whether this is a delivered child's prompt. An import without the child would run it a second time."""
    if not isinstance(message.command, Prompt):
        return False
    fields = (f"start:{message.command.run}", f"end:{message.command.run}", "deleted")
    return any(await store.link.call("HMGET", store.keys.of(message.to).head, *fields))


async def _is_child(store: Store, session: str, parent: Parent) -> bool:
    keys = store.keys.of(parent.session)
    is_named = await store.link.call("HEXISTS", keys.head, f"child:{session}")
    return bool(is_named or await log.run_marks(store, keys, parent.run))


def _note(session: str, field: str, value: bytes) -> parts.Note | None:
    kind, _, name = field.partition(":")
    if kind == "key":
        run, content, at = value.decode().split()
        return parts.Keyed(session, run, name, content, int(at))
    if kind == "signal":
        content, at = value.decode().split()
        return parts.SignalKey(session, name, content, int(at))
    if kind == "dropped":
        return parts.Dropped(session, name, value.decode())
    if kind == "reply":
        return parts.Awaited(session, name, tuple(decode_addresses(value)))
    return parts.Cancelled(session, name, value.decode()) if kind == "cancel" else None


def _delay_in(member: bytes) -> tuple[int, str, str]:
    """A delayed prompt's id, run and agent. See `lua/lib/delays.lua`."""
    number, run, _, agent = member.decode().partition("\0")[0].split(" ", 3)
    return int(number), run, agent


def _events_of(keys: SessionKeys, entries: list[Any]) -> list[Event]:
    for entry_id, fields in entries:
        return unseal(keys.session, Sealed(Position(_number(entry_id), fields[1].decode()), fields[-1]))
    return []


def _parent_in(first_commit: list[Event], queued: list[Any]) -> Parent | None:
    if first_commit or not queued:
        return next((event.parent for event in first_commit if type(event) is RunStarted), None)
    return msgspec.json.decode(to_dict(queued[0][1])[b"prompt"], type=Prompt).parent


async def _entries(store: Store, stream: bytes) -> AsyncIterator[tuple[int, dict[bytes, bytes]]]:
    first = b"-"
    while page := await store.link.run(_READ_PAGE, (stream,), (_PAGE, _PAGE_BYTES, first)):
        for entry_id, fields in page:
            yield _number(entry_id), to_dict(fields)
        first = b"(" + page[-1][0]


def _number(entry_id: bytes) -> int:
    return int(entry_id.partition(b"-")[0])
