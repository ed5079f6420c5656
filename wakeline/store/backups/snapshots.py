"""Reads a session's parts, a page at a time. It writes nothing, and workers may run meanwhile."""

from collections import defaultdict
from collections.abc import AsyncIterator, Collection
from typing import Any, NamedTuple

import msgspec

from wakeline.kernel.log.commands import Decision, OutboxMessage, Prompt, Signal
from wakeline.kernel.log.commits import Position, Sealed, damaged_log, unseal
from wakeline.kernel.log.events import Event, RunStarted
from wakeline.kernel.run.needs import Due
from wakeline.kernel.types.errors import StorageError
from wakeline.kernel.types.plans import Parent
from wakeline.kernel.types.times import time_of
from wakeline.store.backups.parts import (
    Awaited,
    Cancelled,
    Committed,
    Keyed,
    Queued,
    Signalled,
    Summary,
    Undelivered,
)
from wakeline.store.keys import SessionKeys
from wakeline.store.scheduling.queues import agent_of
from wakeline.store.scripts import Script
from wakeline.store.sessions.outbox import decode_addresses
from wakeline.store.store import FORMAT, Store

_SUMMARY = Script("shared/summary")
_READ_PAGE = Script("shared/read_page")
_FIELDS = ("format", "seq", "commit", "agent", "run", "due", "ephemeral", "posted", "interrupter", "deleted")
_PAGE = 256
_PAGE_BYTES = 256 << 10


class Outboxes(NamedTuple):
    """`refusals` counts the outcomes that are of no session, or of a deleted one."""

    by_session: dict[str, list[Undelivered]]
    refusals: int


async def summary(store: Store, keys: SessionKeys) -> Summary | None:
    """What the head can tell. `live` says here that it is leased, and `parent` is one that still exists."""
    partition = keys.partition
    names = (keys.head, keys.log, keys.inbox, partition.leases, partition.asking)
    values, is_leased, is_asking, first, last, queued = await store.link.run(
        _SUMMARY, names, (keys.name, *_FIELDS)
    )
    head = {name: value.decode() for name, value in zip(_FIELDS, values, strict=True) if value}
    if "format" not in head:
        if first:
            raise damaged_log(keys.session, "its head is gone")
        fields = await store.link.call("HKEYS", keys.head) if "deleted" in head else []
        leaves = sorted(field[6:].decode() for field in fields if field.startswith(b"child:"))
        return Summary(session=keys.session, leaves=tuple(leaves)) if leaves else None
    if int(head["format"]) > FORMAT:
        raise StorageError(f"Session {keys.session!r} was written by a newer release. Upgrade Wakeline.")
    posted, due, at_ms = int(head.get("posted", 0)), None, 0
    if queue := head.get("due"):
        # While it is leased, this is the end of the lease. While it waits its turn, it is below 0.
        at_ms = int(float(await store.link.call("ZSCORE", partition.due(queue), keys.name) or 0))
        due = Due(agent_of(queue), 0 if is_leased else max(at_ms, 0))
    times = [time_of(posted)] if posted else []
    times += [event.at for event in _events_of(keys, last)[-1:] if event.at]
    parent = _parent_in(_events_of(keys, first), queued)
    ties = (f"start:{parent.run}", f"child:{keys.session}") if parent else ()
    has_parent = parent and any(await store.link.call("HMGET", store.keys.of(parent.session).head, *ties))
    return Summary(
        session=keys.session,
        agent=head.get("agent"),
        parent=parent.session if parent and has_parent else None,
        updated=max(times, default=None),
        seq=int(head.get("seq", 0)),
        commit=head.get("commit", ""),
        live=bool(is_leased) and at_ms > store.clock.now_ms(),
        run=head.get("run"),
        asking=bool(is_asking),
        due=due,
        waits_turn=at_ms < 0,
        ephemeral="ephemeral" in head,
        posted=posted,
        interrupter=head.get("interrupter"),
    )


async def commits(
    store: Store, keys: SessionKeys, until: Position
) -> AsyncIterator[tuple[Committed, list[Event]]]:
    """Checked against the chain."""
    position = Position()
    async for number, fields in _entries(store, keys.log, until.seq):
        part = Committed(keys.session, number, fields[b"commit"].decode(), msgspec.Raw(fields[b"body"]))
        sealed = part.sealed
        yield part, unseal(keys.session, sealed, position)
        position = sealed.position
    if position != until:
        raise damaged_log(keys.session, f"it does not reach its last commit, at {until.seq}")


async def prompts(store: Store, keys: SessionKeys) -> AsyncIterator[Queued]:
    async for number, fields in _entries(store, keys.inbox):
        run, at, agent = fields[b"run"].decode(), int(fields[b"at"]), fields[b"agent"].decode()
        yield Queued(keys.session, number, run, at, agent, msgspec.Raw(fields[b"prompt"]))


async def signals(store: Store, keys: SessionKeys) -> AsyncIterator[Signalled]:
    async for number, fields in _entries(store, keys.signals):
        signal, decides = msgspec.json.decode(fields[b"signal"], type=Signal), None
        if type(signal) is Decision:
            mark = await store.link.call("HGET", keys.head, f"ask:{signal.call}")
            decides = signal.call if mark and mark.startswith(b"posted ") else None
        yield Signalled(keys.session, number, msgspec.Raw(fields[b"signal"]), decides)


async def notes(
    store: Store, keys: SessionKeys, seq: int, queued: Collection[str]
) -> AsyncIterator[Keyed | Awaited | Cancelled]:
    """What senders have left in the head, for runs that are `queued` or had started by `seq`."""
    cursor = None
    while cursor != b"0":
        cursor, flat = await store.link.call("HSCAN", keys.head, cursor or 0, "COUNT", _PAGE)
        fields = zip(flat[::2], flat[1::2], strict=True)
        found = [note for field, value in fields if (note := _note(keys.session, field.decode(), value))]
        if found:
            starts = await store.link.call("HMGET", keys.head, *(f"start:{note.run}" for note in found))
            for note, start in zip(found, starts, strict=True):
                if note.run in queued or 0 < int(start or 0) <= seq:
                    yield note


async def outboxes(store: Store) -> Outboxes:
    found, refusals = defaultdict(list), 0
    for partition in store.keys.partitions:
        async for _, fields in _entries(store, partition.outbox):
            part = Undelivered(fields[b"session"].decode(), tuple(decode_addresses(fields[b"to"])))
            if b"failure" in fields or b"blank" in fields:
                refusals += 1
            elif b"letter" not in fields:
                found[part.session].append(part.replace(seq=int(fields.get(b"seq", 0))))
            elif not await _has_arrived(store, msgspec.json.decode(fields[b"letter"], type=OutboxMessage)):
                found[part.session].append(part.replace(letter=msgspec.Raw(fields[b"letter"])))
    return Outboxes(dict(found), refusals)


async def _has_arrived(store: Store, letter: OutboxMessage) -> bool:
    """A child's prompt must not be sent again where the child, or its tombstone, is not there to drop it."""
    if not isinstance(letter.command, Prompt):
        return False
    fields = (f"start:{letter.command.run}", "deleted")
    return any(await store.link.call("HMGET", store.keys.of(letter.to).head, *fields))


def _note(session: str, field: str, value: bytes) -> Keyed | Awaited | Cancelled | None:
    kind, _, name = field.partition(":")
    if kind == "key":
        run, content, at = value.decode().split()
        return Keyed(session, run, name, content, int(at))
    if kind == "reply":
        return Awaited(session, name, tuple(decode_addresses(value)))
    return Cancelled(session, name, value.decode()) if kind == "cancel" else None


def _events_of(keys: SessionKeys, entries: list[Any]) -> list[Event]:
    for entry_id, fields in entries:
        return unseal(keys.session, Sealed(Position(_number(entry_id), fields[1].decode()), fields[-1]))
    return []


def _parent_in(first_commit: list[Event], queued: list[Any]) -> Parent | None:
    if first_commit or not queued:
        return next((event.parent for event in first_commit if type(event) is RunStarted), None)
    return msgspec.json.decode(_named(queued[0][1])[b"prompt"], type=Prompt).parent


async def _entries(
    store: Store, stream: bytes, last: int | None = None
) -> AsyncIterator[tuple[int, dict[bytes, bytes]]]:
    first = b"-"
    while last != 0 and (page := await store.link.run(_READ_PAGE, (stream,), (_PAGE, _PAGE_BYTES, first))):
        for entry_id, fields in page:
            number = _number(entry_id)
            yield number, _named(fields)
            if last is not None and number >= last:
                return
        first = b"(" + page[-1][0]


def _named(fields: list[bytes]) -> dict[bytes, bytes]:
    return dict(zip(fields[::2], fields[1::2], strict=True))


def _number(entry_id: bytes) -> int:
    return int(entry_id.partition(b"-")[0])
