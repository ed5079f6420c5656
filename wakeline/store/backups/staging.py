"""Imports a session atomically: its parts go into temporary keys, which the last batch renames."""

import secrets
from collections.abc import Sequence
from typing import Literal, NamedTuple

import msgspec

from wakeline.kernel.log.commands import NamedSignal, Prompt, Signal
from wakeline.kernel.log.events import Event, RunStarted, SignalReceived
from wakeline.kernel.log.formats import BASE_FORMAT
from wakeline.kernel.log.marks import kept_mark, marks_of
from wakeline.kernel.types.times import ms_of
from wakeline.store.backups import parts
from wakeline.store.connection.channel import Argument
from wakeline.store.keys import SessionKeys
from wakeline.store.scheduling.tenant_queues import place_of
from wakeline.store.scripts import Script
from wakeline.store.sessions import posting
from wakeline.store.sessions.outbox import Address
from wakeline.store.store import Store

_STAGE = Script("sessions/stage")


class StoredSession(NamedTuple):
    """What Redis has under a session id: its last seq and command id, or a tombstone."""

    seq: int
    posted: int
    tombstone: Literal["deleted", "removed"] | None
    """An ephemeral child leaves `removed`."""


class Staging:
    """One session's import. `send` returns `exists` if the id is taken, `lost` if earlier batches vanish."""

    def __init__(self, store: Store, summary: parts.Summary, *, over_tombstone: bool) -> None:
        self._store, self._summary, self._over_tombstone = store, summary, over_tombstone
        self._keys = store.keys.of(summary.session)
        self._nonce = secrets.token_hex(8)
        self._waits_at = self._tenant = ""
        self._bytes = self._last_signal = 0
        self._writes: list[Argument] = []
        self._batches = self._entries = self._entries_sent = 0
        if summary.leaves:
            self._set("deleted", 1)
            for child in summary.leaves:
                self._set(f"child:{child}", 1)
            return
        self._set("format", store.format, "posted", summary.posted)
        if summary.run:
            self._set("run", summary.run)
        given = {"agent": summary.agent, "interrupter": summary.interrupter, "ephemeral": +summary.ephemeral}
        for field, value in given.items():
            if value:
                self._set(field, value)

    def add(self, part: parts.Part, events: Sequence[Event] = ()) -> None:
        """Add a part to the next batch. A commit comes with its `events`."""
        match part:
            case parts.Committed():
                self._append("log", f"{part.seq}-0", "commit", part.id, "body", bytes(part.body))
                self._set("commit", part.id, "seq", part.seq)
                self._count(len(part.body), *(each.tenant for each in events if type(each) is RunStarted))
                for mark in marks_of(events, part.seq - len(events)):
                    self._writes += ("mark", 3, *mark)
                numbers = [each.number for each in events if type(each) is SignalReceived]
                self._last_signal = max([self._last_signal, *numbers])
            case parts.Attached():
                self._append("file", part.name, part.data)
            case parts.Queued():
                fields = ("run", part.run, "at", part.at, "prompt", bytes(part.prompt), "agent", part.agent)
                self._append("inbox", f"{part.id}-0", *fields)
                self._set(f"start:{part.run}", 0)
                prompt = msgspec.json.decode(part.prompt, type=Prompt)
                self._count(len(part.prompt), prompt.tenant)
                if self._summary.waits_turn and not self._waits_at:
                    self._waits_at = f"at {place_of(prompt)}"
            case parts.Delayed():
                self._add_delayed(part)
            case parts.Dropped():
                self._set(f"dropped:{part.run}", part.reason)
            case parts.CallCheckpoint():
                self._append("outbox", "*", "checkpoint", part.call, "value", bytes(part.value))
            case parts.SignalKey():
                self._set(f"signal:{part.key}", f"{part.content} {part.at}")
            case parts.Signalled():
                self._append("signals", f"{part.id}-0", "signal", bytes(part.signal))
                if part.decides:
                    self._set(f"ask:{part.decides}", f"posted {self._nonce}")
                signal = msgspec.json.decode(part.signal, type=Signal)
                # One that is in the log too has its marks from there, and may be used up.
                if type(signal) is NamedSignal and part.id > self._last_signal:
                    self._writes += ("mark", 3, "kept", signal.id, kept_mark(signal.sent_ms, signal.data))
                    self._writes += ("mark", 3, "hears", signal.name, "posted")
            case parts.Keyed():
                self._set(f"key:{part.key}", f"{part.run} {part.content} {part.at}")
            case parts.Awaited():
                self._set(f"reply:{part.run}", _joined(part.to))
                self._note_streams(part.to)
            case parts.Cancelled():
                self._set(f"cancel:{part.run}", part.reason)
            case parts.Undelivered():
                self._append(
                    "outbox", "*", "session", part.session, "to", _joined(part.to), *_outbox_fields(part)
                )
                self._note_streams(part.to)

    async def send(self, *, is_last: bool) -> Literal["stored", "exists", "lost"]:
        store, keys, partition, due = self._store, self._keys, self._keys.partition, self._summary.due
        names = (
            *(*staged_keys(keys), keys.head, keys.log, keys.inbox, keys.signals, keys.files),
            *(partition.index, partition.feed, partition.outbox, partition.asking, partition.wanted),
            partition.deleting,
            *(partition.due(due.agent if due else ""), partition.tenant_queue(due.agent if due else "")),
            *(partition.tenant_bytes, keys.call_checkpoints, *posting.delay_keys(keys), partition.resting),
        )
        arguments = (
            *(keys.name, store.topics(partition), partition.number, self._nonce),
            *(self._batches, self._entries_sent),
            *("1" if each else "" for each in (is_last, self._over_tombstone, self._summary.asking)),
            *((due.agent, due.at_ms) if due else ("", 0)),
            *(self._waits_at, self._tenant, self._bytes),
            ms_of(self._summary.updated) if self._summary.updated else 0,
            *self._writes,
        )
        self._writes, self._batches, self._entries_sent = [], self._batches + 1, self._entries
        answer = await store.link.run(_STAGE, names, arguments, confirm=is_last)
        return "stored" if answer == b"stored" else "exists" if answer == b"exists" else "lost"

    async def give_up(self) -> None:
        """Free the staged keys now. They expire in any case."""
        link, staged = self._store.link, staged_keys(self._keys)
        nonce = self._nonce.encode()
        if self._batches and await link.call("HGET", staged[0], "creator", resend=False) == nonce:
            await link.call("UNLINK", *staged, resend=False)

    def _add_delayed(self, part: parts.Delayed) -> None:
        prompt = msgspec.json.decode(part.prompt, type=Prompt)
        member = f"{part.id:013} {part.run} {prompt.on_busy} {prompt.agent}\0{place_of(prompt)}"
        self._append("outbox", "*", "delayed", member, "at", prompt.at_ms or 0, part.run, bytes(part.prompt))
        self._set(f"start:{part.run}", 0)
        self._count(len(part.prompt), prompt.tenant)
        if part.to:
            self.add(parts.Awaited(part.session, part.run, part.to))

    def _count(self, size: int, *tenants: str | None) -> None:
        self._bytes += size
        if self._store.format >= BASE_FORMAT and not self._summary.ephemeral:
            self._tenant = next(filter(None, reversed(tenants)), self._tenant)

    def _set(self, *fields: Argument) -> None:
        self._writes += ("head", len(fields), *fields)

    def _note_streams(self, addresses: Sequence[Address]) -> None:
        for mark in filter(None, (each.mark for each in addresses)):
            self._set(mark, 1)

    def _append(self, stream: str, *words: Argument) -> None:
        self._writes += (stream, len(words), *words)
        self._entries += 1


def staged_keys(keys: SessionKeys) -> list[bytes]:
    kinds = (b"head", b"log", b"inbox", b"signals", b"files", b"outbox")
    return [keys.partition.key(b"staged-" + kind, keys.session) for kind in kinds]


async def stored_session(store: Store, keys: SessionKeys) -> StoredSession | None:
    fields = ("format", "seq", "posted", "deleted")
    stored, seq, posted, deleted = await store.link.call("HMGET", keys.head, *fields)
    if stored is None:
        return deleted and StoredSession(0, 0, "removed" if deleted == b"1" else "deleted")
    return StoredSession(int(seq or 0), int(posted or 0), None)


async def moves(store: Store) -> list[tuple[str, str]]:
    """The exports whose unfinished sessions were continued here, each with the prefix that selected them."""
    members = await store.link.call("SMEMBERS", store.keys.moves)
    return [(export, prefix) for export, _, prefix in (each.decode().partition(" ") for each in members)]


async def note_move(store: Store, export: str, prefix: str) -> None:
    await store.link.call("SADD", store.keys.moves, f"{export} {prefix}", confirm=True)


def _joined(addresses: Sequence[Address]) -> bytes:
    return b"".join(each.encode() for each in addresses)


def _outbox_fields(part: parts.Undelivered) -> tuple[str, Argument]:
    if part.is_message:
        return "letter", bytes(part.letter)
    if part.dropped:
        return "blank", msgspec.json.encode(part.dropped)
    return ("seq", part.seq) if part.seq else ("forget", "")
