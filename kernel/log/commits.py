"""The stored form of a log: one sealed body per commit, each naming the hash of the one before."""

import functools
import hashlib
from collections.abc import Sequence
from typing import Any, Generic, TypeVar, cast

import msgspec
from msgspec.structs import replace

from wakeline.kernel.log import stored_files
from wakeline.kernel.log.events import (
    STORED,
    AssistantMessage,
    BranchCompleted,
    Commit,
    Event,
    RunEnded,
    RunSucceeded,
    SessionForked,
    StoredEvent,
    ToolExecuted,
    ToolReportedLate,
    UnknownEvent,
)
from wakeline.kernel.log.formats import is_newer
from wakeline.kernel.types.errors import NewerFormat, StorageError
from wakeline.kernel.types.messages import Value, artifacts_of, text_of
from wakeline.kernel.types.times import time_of


class Position(Value, frozen=True):
    """A point in a log, after a commit. The commit's id shows whether a failover has rewritten the log."""

    seq: int = 0
    commit: str = ""


class Sealed(Value, frozen=True):
    """A batch of events as stored. `position` is that of its closing `commit` event.

    `files` has the large content that is stored apart. Without it, such a block holds only its file's name.
    """

    position: Position
    body: bytes
    files: dict[str, bytes] | None = None

    @property
    def size(self) -> int:
        return len(self.body) + (sum(map(len, self.files.values())) if self.files else 0)


_Stored = TypeVar("_Stored")


class _Body(msgspec.Struct, Generic[_Stored]):
    parent: str
    at: int
    run: str | None
    events: list[_Stored]


_NO_REPLY = AssistantMessage(blocks=(), stop_reason="stop")
_MAY_REPEAT_A_REPLY = frozenset({*RunEnded.__subclasses__(), BranchCompleted})
_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(_Body[StoredEvent]).decode


def seal(events: Sequence[Event], parent: Position, at_ms: int) -> Sealed:
    """Encode a batch without what a reader can put back: the shared run, and an answer's second copy."""
    run = events[0].run
    reply = _NO_REPLY
    stored = []
    for event in events:
        event = replace(event, at=None, run=None if event.run == run else event.run)
        if type(event) is AssistantMessage:
            reply = event
        elif type(event) in _MAY_REPEAT_A_REPLY:
            _leave_out(event, reply)
        stored.append(event)
    body = _encode(_Body(parent.commit, at_ms, run, stored))
    return Sealed(Position(parent.seq + len(events) + 1, _hash(body)), body)


def with_files_apart(sealed: Sealed) -> Sealed:
    """Another commit of the same events, whose large content is in `files`."""
    if len(sealed.body) < stored_files.LARGE_BYTES:
        return sealed
    body, files = stored_files.split(sealed.body)
    return Sealed(Position(sealed.position.seq, _hash(body)), body, files or None)


def files_of(sealed: Sealed) -> dict[str, int]:
    """The size of each file that a commit refers to. A damaged one has none, and `unseal` refuses it."""
    is_listed = stored_files.has_files(sealed.body) and _hash(sealed.body) == sealed.position.commit
    return stored_files.listed(sealed.body) if is_listed else {}


def kept_by(events: Sequence[Event]) -> dict[str, int]:
    """The size of each whole result that the events keep in a file."""
    keepers = (each for each in events if isinstance(each, ToolExecuted | ToolReportedLate | SessionForked))
    return {file.name: file.size for each in keepers for file in each.kept}


def unseal(session: str, sealed: Sealed, parent: Position | None = None) -> list[Event]:
    """The batch's events, ending in its `commit`. With `parent`, also check that it follows that point."""
    end = sealed.position
    if _hash(sealed.body) != end.commit:
        raise _damaged(session, end.seq, "does not match its hash")
    try:
        body = _read(stored_files.joined(sealed.body, sealed.files) if sealed.files else sealed.body)
    except (TypeError, ValueError, RecursionError, msgspec.DecodeError) as error:
        raise _damaged(session, end.seq, f"cannot be read ({error})") from None
    seq = end.seq - len(body.events) - 1
    if parent is not None and (parent.seq != seq or parent.commit != body.parent):
        raise _damaged(session, end.seq, f"does not follow the commit at {parent.seq}")
    reply, run, at = _NO_REPLY, body.run, time_of(body.at)
    for event in body.events:
        seq += 1
        event.session, event.seq, event.at = session, seq, at
        event.run = run = event.run or body.run
        if type(event) is AssistantMessage:
            reply = event
        elif type(event) in _MAY_REPEAT_A_REPLY:
            _put_back(event, reply)
    commit = Commit(session=session, seq=end.seq, at=at, run=run, id=end.commit, parent=body.parent)
    return [*body.events, commit]


def has_unknown(events: Sequence[Event]) -> bool:
    return any(isinstance(event, UnknownEvent) for event in events)


def require_known(events: Sequence[Event]) -> None:
    """For a reader that must not pass over an event of a newer release."""
    if has_unknown(events):
        raise NewerFormat(f"Session {events[0].session!r}")


def _read(stored: bytes) -> _Body[Event]:
    try:
        body: _Body[Event] = _decode(stored)
        return body
    except msgspec.ValidationError as error:
        if not is_newer(error):
            raise
    plain = msgspec.json.decode(stored, type=_Body[dict[str, Any]])
    events: list[Event] = []
    for fields in plain.events:
        kind = STORED.get(fields.get("type", ""))
        # An outcome's text may be stored only in the reply before it.
        if kind in _MAY_REPEAT_A_REPLY and any(map(_is_unknown_reply, events)):
            kind = None
        events.append(_event(fields, kind))
    return _Body(plain.parent, plain.at, plain.run, events)


def _is_unknown_reply(event: Event) -> bool:
    return isinstance(event, UnknownEvent) and event.type == _NO_REPLY.type


def _event(fields: dict[str, Any], kind: type[Event] | None) -> Event:
    try:
        if kind:
            return msgspec.convert(fields, kind)
    except msgspec.ValidationError as error:
        if not is_newer(error):
            raise
    own = tuple(name for name in fields if name not in Event.__struct_fields__ and name != "type")
    return msgspec.convert(fields, _unknown_kind(fields.get("type"), own))


@functools.lru_cache(maxsize=256)
def _unknown_kind(tag: str, names: tuple[str, ...]) -> type[Event]:
    fields = [(name, Any, None) for name in names]
    kind = msgspec.defstruct("UnknownEvent", fields, bases=(UnknownEvent,), tag=tag, kw_only=True)
    return cast("type[Event]", kind)


def _leave_out(event: Event, reply: AssistantMessage) -> None:
    answer = text_of(reply.blocks)
    if isinstance(event, RunEnded) and event.text == answer:
        if type(event) is not RunSucceeded:
            event.text = None
        elif event.output is reply.output and event.artifacts == artifacts_of(reply.blocks):
            event.text, event.output, event.artifacts = None, None, ()
    elif type(event) is BranchCompleted and event.result == answer:
        event.result = None


def _put_back(event: Event, reply: AssistantMessage) -> None:
    if isinstance(event, RunEnded) and event.text is None:
        event.text = text_of(reply.blocks)
        if type(event) is RunSucceeded:
            event.output, event.artifacts = reply.output, artifacts_of(reply.blocks)
    elif type(event) is BranchCompleted and event.result is None:
        event.result = text_of(reply.blocks)


def _hash(body: bytes) -> str:
    return hashlib.sha256(body).hexdigest()[:16]


def _damaged(session: str, seq: int, fault: str) -> StorageError:
    return damaged_log(session, f"the commit at {seq} {fault}")


def damaged_log(session: str, fault: str) -> StorageError:
    return StorageError(
        f"The log of session {session!r} is damaged: {fault}. "
        "Restore it from a backup, or go on in a new session."
    )
