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
    """One step of a session. The manual's `events.schema.json` describes each type and its fields.

    Attributes:
        session: The session's id.
        seq: The event's place in the session's log, from 1.
        at: When it was logged.
        run: The run that it belongs to, if any.
        branch: An event with a branch is no part of the conversation.
        adopted_from: When a branch is committed as the answer, its steps are logged again as the run's own,
            with its id here and without their usage.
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
        """The event's type, such as `run_failed`."""
        return str(self.__struct_config__.tag)


class Commit(Event, kw_only=True, tag="commit"):
    """The end of one atomic batch. `id` is its hash, and `parent` that of the batch before, if any."""

    _may_be_outside_run = True

    id: Public[str]
    parent: Public[str]


class UnknownEvent(Event):
    """An event of a newer release. `type` is its own, and it has an attribute for each of its fields."""


class Wait(Value, frozen=True):
    """One thing that a parked run waits for.

    Attributes:
        kind: `approval`, `client_tool`, `question`, `branch`, `sleep` or `signal`.
        id: The id of the call or the branch.
        tool: The tool's name.
        arguments: The arguments of a call that waits for a person.
        reason: Why a hook asked for approval, or the question of `flow.approval`.
        until: When the wait ends by itself.
        version: The version of the agent that has the tool.
        name: The signal's name.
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
        """The same as `id`."""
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
