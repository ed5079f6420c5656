"""What all events share, and the annotations that say who may see a field.

An event's class is its only declaration: it gives the JSON, the place in a commit, and who sees each field. A
field that is not marked `Public` or `Conversational` is hidden from limited tokens.
`tests/kernel/log/test_new_events.py` names each place that a new event still lacks, such as its fold.
"""

from datetime import datetime
from typing import Annotated, ClassVar, TypeAlias, TypeVar

import msgspec

from wakeline.kernel.log.formats import BASE_FORMAT
from wakeline.kernel.types.messages import JsonObject, Value

_T = TypeVar("_T")

# A field with neither annotation is hidden from limited tokens, and from the viewers of a branch.
Public: TypeAlias = Annotated[_T, "public"]
"""Shown to everyone who may read the session."""
Conversational: TypeAlias = Annotated[_T, "conversational"]
"""Conversation content: shown to everyone, unless the event belongs to a branch."""


class Event(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False, tag_field="type"):
    """One step of a session. `session`, `seq` and `at` are filled in when the log is read.

    An event with a `branch` is no part of the conversation. When a branch is committed as the answer, its
    steps are logged again as the run's own, with `adopted_from` and without their usage.
    """

    _format: ClassVar[int] = BASE_FORMAT
    """The oldest storage format whose workers can fold it."""
    _may_be_outside_run: ClassVar[bool] = False
    """Whether it may be logged while its run is not open. For other events, the audit calls that damage."""

    session: Public[str] = ""
    seq: Public[int] = 0
    at: Public[datetime | None] = None
    run: Public[str | None] = None
    branch: Public[str | None] = None
    adopted_from: Public[str | None] = None

    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)


class Commit(Event, kw_only=True, tag="commit"):
    """The end of one atomic batch. `parent` is empty for a session's first."""

    _may_be_outside_run = True

    id: Public[str]
    parent: Public[str]


class UnknownEvent(Event):
    """An event of a newer release. `type` is its own, and it has an attribute for each of its fields."""


class Wait(Value, frozen=True):
    """What a run waits for: an `approval`, `client_tool`, `question`, `branch`, `sleep` or `signal`.

    `id` is that of the call or the branch. `version` is that of the agent whose tool it is, and `name` the
    signal's.
    """

    kind: str
    id: str
    tool: str = ""
    arguments: JsonObject = {}
    reason: str = ""
    until: datetime | None = None
    version: str = ""
    name: str = ""

    @property
    def call(self) -> str:
        return self.id


class WaitOpened(Event, kw_only=True):
    """A call starts to wait. The fold and the marks treat every subclass alike."""

    call: Public[str]
    tool: Public[str]
    kind: Public[str]
    until: Public[datetime | None] = None
    child: Public[str | None] = None

    @property
    def wait(self) -> Wait:
        return Wait(self.kind, self.call, self.tool, until=self.until)


class WaitClosed(Event, kw_only=True):
    """A call's wait is over."""

    call: Public[str]
    tool: Public[str]
