"""Folds a session's events into the entries of its chat. An entry names its events by seq."""

import itertools
import re
from collections.abc import Iterable, Iterator

import msgspec

from wakeline.gateway.session_page import markdown
from wakeline.kernel.history.repairs import described
from wakeline.kernel.log import events
from wakeline.kernel.types.messages import JsonObject, Text, Thinking, ToolUse, text_of
from wakeline.projections.timeline_steps import status_after_block, status_after_wait

_UNSAID = (
    events.RunStarted,
    events.RunResolved,
    events.GuardsChecked,
    events.RemoteTask,
    events.RemoteCancelled,
    events.ChildEnded,
    events.RecordChecked,
    events.RecordRequested,
    events.RepairKept,
    events.WaitForwarded,
)
"""The timeline has these."""
_VOIDING = (events.ReasoningStarted, events.ReasoningDeferred, events.ReasoningFailed, events.RunEnded)
_COPIED_BLOCK = re.compile(r"This call was blocked by (.+?) and did not run: ")
"""A fork has its source's blocked calls only as the results that the model read."""


class Entry(msgspec.Struct, kw_only=True, omit_defaults=True, tag="said"):
    """The event at `seq`, shown as its type calls for. A later entry replaces the one with its `key`."""

    key: str
    seq: int
    text: str = ""


class Reply(Entry, kw_only=True, tag="reply"):
    """It is live while `blocks` is None. One with the tag `block` names a block that is not text."""

    request: int = 0
    blocks: Iterable[markdown.Element] | None = None
    """They are parsed only if the entry is sent."""


class Void(Entry, tag="void"):
    """A reply that came to nothing."""


class Branches(Entry, tag="branches"):
    """All of a run's branches, above the reply that they lead to."""


class Call(Entry, kw_only=True, tag="call"):
    """`events` has the seq of the latest event of each type, and so the call's decision, wait and result."""

    call: str
    tool: str
    arguments: JsonObject
    unparsed: str | None
    status: str
    events: dict[str, int]


class Chat:
    """It keeps only the reply and the calls that are open."""

    def __init__(self) -> None:
        self._reply: Reply | None = None
        self._calls: dict[str, Call] = {}
        self._branched: str | None = None

    def see(self, event: events.Event) -> Iterator[Entry]:
        """Yields the entries that the event makes or changes."""
        key = f"event {event.seq}"
        if event.branch:
            if type(event) is events.BranchScheduled and event.run != self._branched:
                self._branched = event.run
                yield Branches(key=key, seq=event.seq)
            return
        if isinstance(event, _VOIDING) and self._reply:
            yield Void(key=self._reply.key, seq=event.seq)
            self._reply = None
        if isinstance(event, events.RunEnded):
            self._calls.clear()
        match event:
            case events.ReasoningStarted():
                self._reply = Reply(key=key, seq=event.seq, request=event.seq)
                yield self._reply
            case events.AssistantMessage():
                reply, self._reply = self._reply or Reply(key=key, seq=0), None
                yield msgspec.structs.replace(reply, seq=event.seq, blocks=_shown(event))
                yield from (self._open(each, event) for each in event.blocks if type(each) is ToolUse)
            case events.RepairTried():
                yield Entry(key=key, seq=event.seq, text=described(event.repair))
            case _ if status := _status_after(event):
                yield self._move(event, status)
            case _ if not isinstance(event, _UNSAID):
                yield Entry(key=key, seq=event.seq)

    def _open(self, use: ToolUse, event: events.Event) -> Call:
        call = self._calls[use.call] = Call(
            key=f"call {event.seq} {use.call}",
            seq=event.seq,
            call=use.call,
            tool=use.tool,
            arguments=use.arguments,
            unparsed=use.unparsed,
            status="pending",
            events={},
        )
        return call

    def _move(self, event: events.Event, status: str) -> Call:
        """A step, or a delegate's call that waits, is in no reply of this session."""
        id, tool, arguments = (getattr(event, name, None) for name in ("call", "tool", "arguments"))
        call = self._calls.get(str(id)) or self._open(ToolUse(tool or "", {}, str(id)), event)
        call.events[event.type] = event.seq
        call.arguments = call.arguments if arguments is None else arguments
        # The model is told of a cancel or an expiry as of an error or a denial.
        if not (call.status in ("cancelled", "expired") and status in ("error", "denied")):
            call.status = status
        if isinstance(event, events.ToolExecuted | events.ToolBlocked):
            del self._calls[call.call]
        return call


def _status_after(event: events.Event) -> str | None:
    """None unless the event is about a call."""
    match event:
        case events.StepScheduled():
            return "pending"
        case events.StepCancelled():
            return "cancelled"
        case events.ToolStarted() | events.ChildStarted():
            return "running"
        case events.ToolRetrying():
            return "retrying"
        case events.WaitOpened():
            return "waiting"
        case events.WaitEnded() | events.ApprovalDecided():
            return status_after_wait(event)
        case events.ToolBlocked():
            return status_after_block(event.hook)
        case events.ToolExecuted(run=None, outcome="error"):
            copied = _COPIED_BLOCK.match(text_of(event.content))
            return status_after_block(copied[1]) if copied else "error"
        case events.ToolExecuted():
            return event.outcome
    return None


def _shown(reply: events.AssistantMessage) -> Iterator[markdown.Element]:
    # A provider cuts a sentence into several blocks where it cites a source.
    for kind, run in itertools.groupby(enumerate(reply.blocks), lambda each: type(each[1])):
        if kind is Text:
            yield from markdown.blocks_of(text_of([block for _, block in run]))
        elif kind not in (Thinking, ToolUse):
            yield from (markdown.Element("block", [], str(place)) for place, _ in run)
