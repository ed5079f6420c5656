"""Events about going back in a session, and about the calls that are made again after that."""

from wakeline.kernel.history.edits import Span
from wakeline.kernel.log.events.base import Event, Public
from wakeline.kernel.types.messages import Content, JsonObject, Message, Outcome, Value


class CallRecord(Value, frozen=True):
    """What came of a call with an effect. `error` is a definite failure, and only `ok` has `content`.

    `caller` is a hash of the agent and the context that it ran with, and is empty for a supplied history's.
    """

    call: str
    tool: str
    arguments: JsonObject
    outcome: Outcome
    content: tuple[Content, ...] = ()
    caller: str = ""


class SessionRewound(Event, kw_only=True, tag="session_rewound"):
    """The conversation goes on from seq `to`. The events since stay in the log, and are no part of it.

    `records` are the calls with effects in the part that is left, and `note` tells the model of them.
    `signals` were used there, and are kept again for as long as the records. `retried` is the run whose
    prompt is sent again. The rest is the state at `to`. Each of its `messages` is a slice of the current
    history, or else one that a summary or a repair has replaced since.
    """

    _may_be_outside_run = True

    to: Public[int]
    retried: Public[str | None] = None
    records: tuple[CallRecord, ...] = ()
    note: str = ""
    signals: Public[tuple[str, ...]] = ()
    messages: tuple[Span | Message, ...] = ()
    agent: Public[str | None] = None
    context: JsonObject | None = None
    states: Public[dict[str, str]] = {}

    @property
    def effects(self) -> list[CallRecord]:
        """The calls that stand, or may, without their results."""
        return [each.replace(content=(), caller="") for each in self.records if each.outcome != "error"]


class RecordRequested(Event, kw_only=True, tag="record_requested"):
    """A delegate's call waits until the session that was rewound has checked it against its records."""

    call: Public[str]
    tool: Public[str]


class RecordChecked(Event, kw_only=True, tag="record_checked"):
    """After a rewind, a call was compared with the earlier calls of its tool. It is `child`'s, if set.

    With a `warning` it needs an approval. Otherwise it gets the result of the call `record`, if set, and
    else it runs. `digest` is a hash of its tool and parsed arguments.
    """

    _may_be_outside_run = True

    call: Public[str]
    tool: Public[str]
    record: Public[str] = ""
    warning: Public[str] = ""
    digest: str = ""
    child: Public[str | None] = None
