"""Marks are fields in a session's head (its Redis hash), so that scripts and clients need not read the log.

| Mark    | Name        | Value                                                         |
|---------|-------------|---------------------------------------------------------------|
| `start` | a prompt    | The seq of its first event                                    |
| `wait`  | a prompt    | The seq of a `run_waiting`; 0 when that no longer holds       |
| `end`   | a prompt    | The seq of its outcome                                        |
| `ask`   | a call      | The kind, expiry and child session of its wait; or `decided`  |
| `child` | a session   | 1                                                             |
| `hears` | a name      | 1 as a call starts to wait for that signal, and -1 as it ends |
| `kept`  | a signal    | When it was sent, and its size; 0 once it is used             |

`unwinding` names a workflow's run that has taken its cancel in, and goes on to undo its steps.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import msgspec

from wakeline.kernel.log import events
from wakeline.kernel.types.times import ms_of

Mark: TypeAlias = tuple[str, str, str | int]

_UNPARKED: Mark = "wait", "", 0
_NEVER_MS = 2**53
_UNMARKED = {
    events.ReasoningStarted,
    events.AssistantMessage,
    events.ToolStarted,
    events.ToolExecuted,
    events.StepScheduled,
}


def marks_of(logged: Sequence[events.Event], after_seq: int) -> list[Mark]:
    return [
        mark
        for seq, event in enumerate(logged, after_seq + 1)
        if type(event) not in _UNMARKED
        for mark in _marks(event, seq)
    ]


def kept_mark(sent_ms: int, data: Any) -> str:
    return f"{sent_ms}:{len(msgspec.json.encode(data))}"


def _marks(event: events.Event, seq: int) -> list[Mark]:
    match event:
        case events.RunStarted():
            return [("start", event.run or "", seq if event.resumed else seq - 1)]
        case events.UserMessage(prompt=str(prompt)):
            return [("start", prompt, seq)]
        case events.RunEnded():
            return [("end", prompt, seq) for prompt in (event.run or "", *event.joined)]
        case events.RunWaiting():
            return [("wait", prompt, seq) for prompt in (event.run or "", *event.joined)]
        case events.WaitStarted():
            # The mark of the call's approval stays, so that a second `approve` still learns that it is late.
            return [("ask-if-new", event.call, _ask(event)), *_hears(event.name, 1), _UNPARKED]
        case events.WaitEnded():
            used: list[Mark] = [("kept", event.signal, 0)] if event.signal else []
            return [("ask", event.call, "decided"), *_hears(event.name, -1), *used, _UNPARKED]
        case events.WaitOpened():
            return [("ask", event.call, _ask(event)), _UNPARKED]
        case events.SignalReceived():
            return [("kept", event.id, kept_mark(ms_of(event.sent), event.data))]
        case events.WaitClosed():
            return [("ask", event.call, "decided"), _UNPARKED]
        case events.WorkflowCancelled():
            return [("unwinding", event.run or "", 1), _UNPARKED]
        case events.ChildStarted():
            return [("child", event.child, 1)]
        case events.ChildEnded() | events.WaitForwarded() | events.BranchEnded(purpose="variant"):
            return [_UNPARKED]
    return []


def _ask(event: events.WaitOpened) -> str:
    return f"{event.kind} {ms_of(event.until) if event.until else _NEVER_MS} {event.child or ''}"


def _hears(name: str, value: int) -> list[Mark]:
    return [("hears", name, value)] if name else []
