"""The fold from events to messages. A call and its result are always next to each other."""

from typing import Any

from msgspec.structs import replace

from wakeline.kernel.history.history import History
from wakeline.kernel.log.events import (
    ApprovalDecided,
    AssistantMessage,
    ChildEnded,
    ChildStarted,
    Event,
    HookActed,
    RecordChecked,
    SessionRewound,
    StepCancelled,
    StepScheduled,
    ToolBlocked,
    ToolExecuted,
    ToolRetrying,
    ToolStarted,
    UserMessage,
    Wait,
    WakeReason,
)
from wakeline.kernel.log.supplied_history import NO_RESULT
from wakeline.kernel.types.budget import Budget
from wakeline.kernel.types.definition import EffectClass
from wakeline.kernel.types.messages import JsonObject, Message, Text, ToolResult, ToolUse, Usage, Value

CUT_OFF = frozenset({"length", "content_filter", "cancelled"})


class Woken(Value, frozen=True):
    """Why a call's sleep or wait for a signal has ended. `data` is the signal's."""

    wait: Wait
    reason: WakeReason
    data: Any = None


class Call(Value, frozen=True):
    """A tool call of the last reply, or a workflow's step. `started` is the effect class it started under."""

    use: ToolUse
    started: EffectClass | None = None
    result: ToolResult | None = None
    approval_reason: str | None = None
    asked_by: str = ""
    """The two are set once a hook has asked for approval."""
    is_approved: bool = False
    is_edited: bool = False
    child: str = ""
    share: Budget | None = None
    is_answered: bool = False
    """A person, a child or the end of a wait has given its result, which the log does not have yet."""
    woken: Woken | None = None
    failed_attempts: int = 0
    is_step: bool = False
    is_cancelled: bool = False
    predates_cancel: bool = False
    """It was open when its workflow was cancelled, and so is no part of the compensation."""
    resumes: str = ""
    """The stopped child that it goes on with."""
    warning: str | None = None
    """Set once it is checked against a rewind's records. Unless it is empty, it needs an approval."""


class Conversation(Value, frozen=True):
    """`calls` are the last reply's, until all have results. User messages are `held` behind them.

    A workflow's steps are no part of the history, so each leaves `calls` with its result.
    """

    history: History = History()
    calls: tuple[Call, ...] = ()
    held: tuple[Message, ...] = ()

    def open_call(self, call: str) -> Call | None:
        for each in self.calls:
            if each.use.call == call and each.result is None:
                return each
        return None

    @property
    def open_calls(self) -> list[Call]:
        return [each for each in self.calls if each.result is None]

    @property
    def shares(self) -> Usage:
        """The part of the run's budget that its running children hold."""
        held = [each.share for each in self.calls if each.share and not (each.result or each.is_answered)]
        return sum((Usage(each.total_tokens or 0, usd=each.usd) for each in held), Usage())

    def messages(self) -> list[Message]:
        """While calls are open, their `tool` message holds the results so far."""
        results = tuple(call.result for call in self.calls if call.result)
        return [*self.history, *([Message("tool", results)] if results else []), *self.held]


def converse(conversation: Conversation, event: Event) -> Conversation:
    """Fold one event into a conversation. The caller must keep different branches' events apart."""
    match event:
        case AssistantMessage():
            reply = Message("assistant", event.blocks, event.provider, event.stop_reason in CUT_OFF)
            calls = tuple([Call(block) for block in event.blocks if type(block) is ToolUse])
            return Conversation(conversation.history.plus(reply), calls)
        case StepScheduled():
            step = Call(
                event.use, event.effect if event.reopened else None, is_step=True, resumes=event.child
            )
            return Conversation(conversation.history, (*conversation.calls, step))
        case StepCancelled():
            return _with_call(conversation, event.call, is_cancelled=True)
        case ToolStarted():
            return _with_call(conversation, event.call, started=event.effect)
        case ToolRetrying():
            return _with_call(conversation, event.call, failed_attempts=event.attempt)
        case ToolExecuted():
            result = ToolResult(event.call, event.content, event.outcome)
            return _with_call(conversation, event.call, result=result)
        case ToolBlocked():
            return _with_call(conversation, event.call, result=blocked_result(event))
        case HookActed(action="asked", call=str(call)):
            return _with_call(conversation, call, approval_reason=event.description, asked_by=event.hook)
        case ApprovalDecided(decision="approve"):
            return _approved(conversation, event.call, event.arguments)
        case ApprovalDecided(decision="answer") | ChildEnded():
            return _with_call(conversation, event.call, is_answered=True)
        case ChildStarted():
            return _with_call(conversation, event.call, child=event.child, share=event.budget)
        case RecordChecked():
            return _with_call(conversation, event.call, warning=event.warning)
        case SessionRewound():
            return with_calls_closed(conversation)
        case UserMessage() if conversation.calls:
            return conversation.replace(held=(*conversation.held, Message("user", event.blocks)))
        case UserMessage():
            return Conversation(conversation.history.plus(Message("user", event.blocks)))
    return conversation


def with_woken(conversation: Conversation, woken: Woken) -> Conversation:
    return _with_call(conversation, woken.wait.id, is_answered=True, woken=woken)


def with_calls_closed(conversation: Conversation) -> Conversation:
    for name in [each.use.call for each in conversation.open_calls]:
        conversation = _with_call(conversation, name, result=ToolResult(name, NO_RESULT, "error"))
    return conversation


def blocked_result(event: ToolBlocked) -> ToolResult:
    note = Text(f"This call was blocked by {event.hook} and did not run: {event.reason}")
    return ToolResult(event.call, (note,), "error")


def _approved(conversation: Conversation, call: str, arguments: JsonObject | None) -> Conversation:
    """The history shows edited arguments, so that the model knows what really ran."""
    approved, history = conversation.open_call(call), conversation.history
    if approved is None or arguments is None or history.last is None:
        return _with_call(conversation, call, is_approved=True)
    use = approved.use.replace(arguments=arguments)
    blocks = tuple(use if each == approved.use else each for each in history.last.blocks)
    edited = conversation.replace(history=History([*history[:-1], history.last.replace(blocks=blocks)]))
    return _with_call(edited, call, use=use, is_approved=True, is_edited=True)


def _with_call(conversation: Conversation, call: str, **changes: Any) -> Conversation:
    calls, results = [], []
    for each in conversation.calls:
        if each.use.call == call:
            each = replace(each, **changes)
        if each.result is None:
            calls.append(each)
        elif not each.is_step:
            calls.append(each)
            results.append(each.result)
    if len(results) < len(calls) or not calls:
        return Conversation(conversation.history, tuple(calls), conversation.held)
    return Conversation(conversation.history.plus(Message("tool", tuple(results)), *conversation.held))
