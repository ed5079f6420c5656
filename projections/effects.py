"""The calls in a log that may have changed something outside it, and what is known of each."""

from collections.abc import Iterable
from dataclasses import dataclass

from wakeline.kernel.log import events
from wakeline.kernel.run.call_results import leaves_doubt
from wakeline.kernel.run.lifecycle import RESTORED
from wakeline.kernel.run.records import caller_of
from wakeline.kernel.state.fold import apply
from wakeline.kernel.state.state import State
from wakeline.kernel.types.messages import Content, JsonObject, Outcome, ToolUse, text_of
from wakeline.kernel.types.steps import WORKFLOW, task_of


@dataclass(slots=True)
class Effect:
    """`call` is the call that ran, and `seq` is that of the result, which may have come from a record.

    With `is_assumed` the log does not say that the tool has an effect: the call is a delegate's, which ran
    as the session `child`, came with a supplied history, or was answered from outside.
    """

    call: str
    tool: str
    arguments: JsonObject
    asked_seq: int
    task: str = ""
    """The task of a workflow that has asked for it."""
    seq: int = 0
    outcome: Outcome = "unknown"
    content: tuple[Content, ...] = ()
    child: str = ""
    is_assumed: bool = False
    caller: str = ""
    starts: int = 0
    is_idempotent: bool = False
    is_error_in_doubt: bool = False
    """An `error` would not mean that nothing was done."""
    is_overruled: bool = False
    """A hook has changed the outcome."""

    @property
    def record(self) -> events.CallRecord:
        is_in_doubt = self.is_error_in_doubt or self.child or leaves_doubt(text_of(self.content))
        outcome = (
            "unknown" if self.is_overruled or (self.outcome == "error" and is_in_doubt) else self.outcome
        )
        content = self.content if outcome == "ok" else ()
        return events.CallRecord(self.call, self.tool, self.arguments, outcome, content, self.caller)


def effects_in(log: Iterable[events.Event]) -> dict[str, Effect]:
    """By the id that the call has in this log. Every run in it must have ended."""
    calls, state, caller = dict[str, Effect](), State(), ""
    for event in log:
        state = apply(state, event)
        if event.branch:
            continue
        if isinstance(event, events.RunStarted | events.RunResolved):
            caller = caller_of(state)
        elif type(event) is events.AssistantMessage:
            for use in (each for each in event.blocks if type(each) is ToolUse):
                calls[use.call] = Effect(use.call, use.tool, use.arguments, event.seq, caller=caller)
        elif type(event) is events.StepScheduled:
            step = Effect(
                event.call, event.tool, event.arguments, event.seq, task_of(event.step), caller=caller
            )
            calls.setdefault(event.call, step)
        elif call := calls.get(getattr(event, "call", None) or ""):
            _follow(call, event)
    return {name: each for name, each in calls.items() if each.seq and each.starts}


def unlogged_work_in(log: Iterable[events.Event], after: int = 0) -> str | None:
    """Why the log may lack effects after this seq, if it may."""
    remote = None
    for event in log:
        if isinstance(event, events.RunStarted | events.RunResolved):
            plan = event.plan
            remote = plan.agent if plan and plan.backend not in ("local", WORKFLOW) else None
        elif remote and type(event) is events.ReasoningStarted and event.seq > after:
            return f"the remote agent {remote!r} has been called"
        elif type(event) is events.RunCancelled and event.reason == RESTORED and event.seq > after:
            return "an unfinished run has been restored from a backup"
    return None


def _follow(call: Effect, event: events.Event) -> None:
    match event:
        case events.ApprovalDecided(decision="approve") if event.arguments is not None:
            call.arguments = event.arguments
        case events.ToolStarted() if event.effect != "read":
            call.starts += 1
            call.is_error_in_doubt |= call.starts > 1
            call.is_idempotent = event.effect == "idempotent"
        case events.ChildStarted():
            call.child, call.is_assumed = event.child, True
        case events.WaitStarted():
            call.is_error_in_doubt = True
        case events.HookActed(point="after_tool"):
            call.is_overruled |= event.action == "edited" and "outcome" in event.description
            # Only its words tell an exception from a `ToolError`, and the hook may have changed those.
            call.is_error_in_doubt |= call.is_idempotent
        case events.ToolExecuted():
            call.seq, call.outcome, call.content = event.seq, event.outcome, event.content
            if not call.starts and (event.record or event.run is None or event.outcome == "unknown"):
                call.call, call.starts, call.is_assumed = event.record or call.call, 1, not event.record
        case events.ToolReportedLate():
            call.outcome, call.content = event.outcome, event.content
