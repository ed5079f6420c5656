"""All that a session is, in a form that owes nothing to keys or partitions. Each part is a line of an export.

What follows from the log, such as where runs start and end, has no part: it is worked out again.
"""

from datetime import datetime
from typing import TypeAlias

import msgspec

from wakeline.kernel.log.commits import Position, Sealed
from wakeline.kernel.run.needs import Due
from wakeline.kernel.types.messages import Value
from wakeline.store.sessions.outbox import Address


class Line(Value, frozen=True, forbid_unknown_fields=True):
    """A field that this release does not know is refused, since to drop it would lose something."""


class Summary(Line, frozen=True, kw_only=True, tag="session"):
    """Comes first. `lines` parts follow, and `digest` is the hash of them all.

    `run` is the open one. `open_calls` are those of a supplied history that its first run is to make, with
    their tools. `live`: a worker was up, so an `unfinished` session may have gone on. `waits_turn`: it is
    due only to start its first queued prompt, behind others.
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
    waits_turn: bool = False
    ephemeral: bool = False
    leaves: tuple[str, ...] = ()
    """Of an ephemeral child that has been removed, nothing is left but the way to these children."""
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


class Queued(Line, frozen=True, tag="prompt"):
    session: str
    id: int
    run: str
    at: int
    agent: str
    prompt: msgspec.Raw


class Signalled(Line, frozen=True, tag="signal"):
    """`decides` is the call that this is the first decision on."""

    session: str
    id: int
    signal: msgspec.Raw
    decides: str | None = None


class Keyed(Line, frozen=True, tag="key"):
    """`key` and `content` are hashes."""

    session: str
    run: str
    key: str
    content: str
    at: int


class Awaited(Line, frozen=True, tag="reply"):
    """Who is to be told the outcome of a run."""

    session: str
    run: str
    to: tuple[Address, ...]


class Cancelled(Line, frozen=True, tag="cancel"):
    session: str
    run: str
    reason: str


class Undelivered(Line, frozen=True, tag="outbox"):
    """The outcome at `seq`, or a letter. With neither, the session is an ephemeral child that is done."""

    session: str
    to: tuple[Address, ...] = ()
    seq: int = 0
    letter: msgspec.Raw = msgspec.Raw(b"null")

    @property
    def is_letter(self) -> bool:
        return bytes(self.letter) != b"null"


Part: TypeAlias = Committed | Queued | Signalled | Keyed | Awaited | Cancelled | Undelivered
