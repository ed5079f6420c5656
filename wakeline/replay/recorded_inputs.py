"""Turns recorded events back into what the kernel was told before it logged them."""

from wakeline.kernel.effects import Effect, RunAfterToolHooks, RunTool
from wakeline.kernel.history.repairs import Refusal
from wakeline.kernel.inputs import AttemptFailed, Input, ModelFailed
from wakeline.kernel.log import commands, events
from wakeline.kernel.log.events import Event
from wakeline.kernel.run.budgets import RAISED_CAP
from wakeline.kernel.run.call_results import INVALID_ARGUMENTS, UNFIT_ARGUMENTS
from wakeline.kernel.state.conversation import Call
from wakeline.kernel.state.run_state import RunState
from wakeline.kernel.state.waits import CHILD, RECORD, OpenWait
from wakeline.kernel.types.failures import backoff_ms
from wakeline.kernel.types.limits import Limits
from wakeline.kernel.types.messages import Content, Reply, Text, text_of
from wakeline.kernel.types.times import ms_of
from wakeline.replay.timeline import Track


def reply_of(event: events.AssistantMessage | events.ReasoningFailed) -> Reply | None:
    if isinstance(event, events.ReasoningFailed):
        return Reply((), usage=event.usage) if event.kind == "empty_reply" else None
    return Reply(event.blocks, event.stop_reason, event.provider, event.model, event.response_id, event.usage)


def failure_of(
    key: str, event: events.ReasoningFailed, following: Event | None, run: RunState
) -> ModelFailed:
    at_ms = ms_of(event.at) if event.at else 0
    return ModelFailed(
        key=key,
        kind=event.kind,  # type: ignore[arg-type]
        message=event.message,
        retry_after_ms=ms_of(event.retry_at) - at_ms if event.retry_at else None,
        is_outage=bool(event.retry_until) or 0 < run.retries.until_ms <= at_ms,
        refusal=_refusal(event, following),
        usage=event.usage,
    )


def _refusal(event: events.ReasoningFailed, following: Event | None) -> Refusal:
    """The suspects are not logged. These lead to one more try if there was one, and to the same summary."""
    length = ("length",) * event.too_long
    if type(following) is not events.RepairTried:
        is_short = (
            isinstance(following, events.RunFailed | events.BranchFailed) and following.kind == "budget"
        )
        return Refusal(length + ("short_cap",) * is_short)
    if following.suspect == "length":
        return Refusal(length) if length else Refusal(others=("length",))
    return Refusal((RAISED_CAP if following.suspect == RAISED_CAP else f"setting {event.seq}", *length))


def result_for(effect: Effect, record: Track, call: Call | None) -> Event | None:
    """What came of the call's next attempt. None if the tool never ran, or was stopped before it returned."""
    if type(effect) is RunAfterToolHooks:
        return record.first(events.ToolExecuted)
    ends = () if call and call.is_cancelled else (events.StepCancelled,)
    result = record.first(events.ToolExecuted, events.ToolRetrying, events.WaitStarted, *ends)
    if type(effect) is RunTool and (is_refused(result) or not record.first(events.ToolStarted)):
        return None
    return None if type(result) is events.StepCancelled else result


def is_refused(event: Event | None) -> bool:
    """Whether it is the result of a call whose arguments did not fit."""
    is_error = type(event) is events.ToolExecuted and event.outcome == "error"
    return is_error and text_of(getattr(event, "content", ())).startswith(
        (INVALID_ARGUMENTS, UNFIT_ARGUMENTS)
    )


def report_of(call: str, event: events.ToolExecuted) -> commands.ToolReport:
    run, tool, outcome, content = event.run or "", event.tool, event.outcome, event.content
    return commands.ToolReport(
        run=run, call=call, tool=tool, outcome=outcome, content=content, kept=event.kept
    )


def wait_of(event: events.WaitStarted) -> commands.ToolWait:
    at_ms = ms_of(event.until) if event.until else None
    return commands.ToolWait("sleep" if event.kind == "sleep" else "signal", event.name, at_ms=at_ms)


def attempt_of(key: str, event: events.ToolRetrying) -> AttemptFailed:
    pause_ms = ms_of(event.retry_at) - ms_of(event.at or event.retry_at)
    return AttemptFailed(key, event.message, jitter=2 * ((pause_ms + 0.5) / backoff_ms(event.attempt, 0) - 1))


def opening_of(kind: str, record: Track) -> events.WaitOpened | None:
    return record.first(events.WaitOpened, where=lambda each: each.kind == kind)


def ending_of(wait: OpenWait, record: Track) -> Event | None:
    """What ended the wait. One that was withdrawn needs nothing, since the kernel does that again."""
    if wait.kind in (CHILD, RECORD):
        return record.first(events.ChildEnded if wait.kind == CHILD else events.RecordChecked)
    if (opened := opening_of(wait.kind, record)) is None:
        return None
    closed = record.first(events.WaitClosed, where=lambda each: each.seq > opened.seq)
    return None if how_ended(closed) == "withdrawn" else closed


def how_ended(closed: Event | None) -> str:
    return str(getattr(closed, "decision", None) or getattr(closed, "reason", ""))


def signal_of(
    call: str, ended: Event, record: Track, lent: dict[str, commands.NamedSignal], limits: Limits
) -> Input | None:
    """None for a wait that the clock ended, or a signal that the session had."""
    match ended:
        case events.ChildEnded():
            content = _given(record, limits, is_ok=ended.status == "succeeded")
            return commands.ChildEnds(call, ended.status, content, ended.usage, ended.failure_kind)
        case events.ApprovalDecided(decision="approve" | "deny" | "answer" as decision):
            content = _given(record, limits, is_ok=True) if decision == "answer" else ()
            return commands.Decision(call, decision, ended.by, ended.arguments, ended.reason, content)
        case events.RecordChecked():
            result = record.first(events.ToolExecuted)
            content = result.content if result else ()
            return commands.RecordAnswer(call, ended.tool, ended.digest, ended.record, ended.warning, content)
        case events.WaitEnded() if ended.reason == "steered" or ended.signal in lent:
            return commands.Wake(call, lent.get(ended.signal))
    return None


def _given(record: Track, limits: Limits, *, is_ok: bool) -> tuple[Content, ...]:
    result = record.first(events.ToolExecuted)
    if result and (result.kept or result.outcome != ("ok" if is_ok else "error")):
        # It was too long. The kernel hands such a result to a job, and that job has the whole record.
        return (Text(" " * (limits.max_tool_result_bytes + 1)),)
    return result.content if result else ()
