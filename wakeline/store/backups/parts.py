"""The parts of an exported session. Each is one line of the export, and names no Redis key or partition.

Whatever can be derived from the log, such as where runs start and end, is not exported.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import TypeAlias

import msgspec

from wakeline.kernel.log.commits import Position, Sealed, files_of, kept_by
from wakeline.kernel.log.events import Event
from wakeline.kernel.step import Due
from wakeline.kernel.types.messages import StoredFile, Value
from wakeline.store.sessions.outbox import Address, DeletedOutcome


class Line(Value, frozen=True, forbid_unknown_fields=True):
    """One line of an export. An unknown field is refused, because dropping it would lose data."""


class Summary(Line, frozen=True, kw_only=True, tag="session"):
    """A session's first line. `lines` parts follow, and `digest` is the hash of them all.

    `run` is the open run. `open_calls` maps the unanswered calls of a supplied history to their tools.
    `live`: a worker was up, so an `unfinished` session may have advanced since. `waits_turn`: the session
    is only waiting for a slot, to start its first queued prompt. `delayed` is for its first delayed prompt.
    """

    session: str
    agent: str | None = None
    parent: str | None = None
    updated: datetime | None = None
    seq: int = 0
    commit: str = ""
    unfinished: bool = False
    live: bool = False
    run: str | None = None
    open_calls: dict[str, str] = {}
    asking: bool = False
    due: Due | None = None
    delayed: Due | None = None
    waits_turn: bool = False
    ephemeral: bool = False
    leaves: tuple[str, ...] = ()
    """Set only for a removed ephemeral child: the ids of its own children, which are all that it keeps."""
    posted: int = 0
    interrupter: str | None = None
    versions: tuple[str, ...] = ()
    lines: int = 0
    digest: str = ""

    @property
    def position(self) -> Position:
        return Position(self.seq, self.commit)


class Committed(Line, frozen=True, tag="commit"):
    session: str
    seq: int
    id: str
    body: msgspec.Raw

    @property
    def sealed(self) -> Sealed:
        return Sealed(Position(self.seq, self.id), bytes(self.body))


class Attached(Line, frozen=True, tag="file"):
    """A file that an earlier part refers to. `name` is the hash of `data`."""

    session: str
    name: str
    data: bytes


class Queued(Line, frozen=True, tag="prompt"):
    session: str
    id: int
    run: str
    at: int
    agent: str
    prompt: msgspec.Raw


class Delayed(Line, frozen=True, tag="delayed"):
    """A prompt that joins the queue at its `at_ms`. `id` orders those of one time."""

    session: str
    id: int
    run: str
    prompt: msgspec.Raw
    to: tuple[Address, ...] = ()


class Dropped(Line, frozen=True, tag="dropped"):
    """The outcome of a delayed prompt that never joined the queue."""

    session: str
    run: str
    reason: str


class Signalled(Line, frozen=True, tag="signal"):
    """A pending signal. If it is the first decision on a call, `decides` is that call."""

    session: str
    id: int
    signal: msgspec.Raw
    decides: str | None = None


class Keyed(Line, frozen=True, tag="key"):
    """A prompt's idempotency key. `key` and `content` are hashes."""

    session: str
    run: str
    key: str
    content: str
    at: int


class SignalKey(Line, frozen=True, tag="signal_key"):
    """`key` and `content` are hashes."""

    session: str
    key: str
    content: str
    at: int


class CallCheckpoint(Line, frozen=True, tag="checkpoint"):
    session: str
    call: str
    value: msgspec.Raw


class Awaited(Line, frozen=True, tag="reply"):
    """The addresses that get a run's outcome."""

    session: str
    run: str
    to: tuple[Address, ...]


class Cancelled(Line, frozen=True, tag="cancel"):
    session: str
    run: str
    reason: str


class Undelivered(Line, frozen=True, tag="outbox"):
    """An outbox entry: an outcome (at `seq`, or `dropped`), a `letter`, or an ephemeral child's removal."""

    session: str
    to: tuple[Address, ...] = ()
    seq: int = 0
    letter: msgspec.Raw = msgspec.Raw(b"null")
    dropped: DeletedOutcome | None = None

    @property
    def is_message(self) -> bool:
        return bytes(self.letter) != b"null"


Note: TypeAlias = Keyed | SignalKey | Awaited | Cancelled | Dropped
Part: TypeAlias = Committed | Attached | Queued | Delayed | Signalled | Note | CallCheckpoint | Undelivered


class _Report(msgspec.Struct):
    kept: tuple[StoredFile, ...] = ()


def files_needed(part: Part, events: Sequence[Event] = ()) -> dict[str, int]:
    """The size of each file that a part refers to. A commit comes with its `events`."""
    if type(part) is Signalled:
        return {file.name: file.size for file in msgspec.json.decode(part.signal, type=_Report).kept}
    return files_of(part.sealed) | kept_by(events) if type(part) is Committed else {}
