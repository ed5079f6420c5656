"""Turns recorded events back into what the kernel was told before it logged them."""

from wakeline.kernel.history.repairs import Refusal
from wakeline.kernel.inputs import AttemptFailed, Input, ModelFailed
from wakeline.kernel.log import commands, events
from wakeline.kernel.log.events import Event
from wakeline.kernel.run.budgets import RAISED_CAP
from wakeline.kernel.state.run_state import RunState
from wakeline.kernel.state.waits import CHILD, OpenWait
from wakeline.kernel.types.failures import backoff_ms
from wakeline.kernel.types.limits import Limits
from wakeline.kernel.types.messages import Content, Reply, Text
from wakeline.kernel.types.times import ms_of
from wakeline.replay.timeline import RecordedCall, Timeline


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
        retry_after_ms=event.retry_at and ms_of(event.retry_at) - at_ms,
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


def attempt_of(key: str, event: events.ToolRetrying) -> AttemptFailed:
    pause_ms = ms_of(event.retry_at) - ms_of(event.at or event.retry_at)
    return AttemptFailed(key, event.message, jitter=2 * ((pause_ms + 0.5) / backoff_ms(event.attempt, 0) - 1))


def opening_of(kind: str, record: RecordedCall) -> events.WaitOpened | None:
    return record.first(events.WaitOpened, where=lambda each: each.kind == kind)


def ending_of(wait: OpenWait, record: RecordedCall) -> events.WaitClosed | events.ChildEnded | None:
    """What ended the wait. One that was withdrawn needs nothing, since the kernel does that again."""
    if wait.kind == CHILD:
        return record.first(events.ChildEnded)
    opened = opening_of(wait.kind, record)
    closed = opened and record.first(events.WaitClosed, where=lambda each: each.seq > opened.seq)
    return None if how_ended(closed) == "withdrawn" else closed


def how_ended(closed: Event | None) -> str:
    return str(getattr(closed, "decision", None) or getattr(closed, "reason", ""))


def signal_of(
    call: str, ended: Event, record: RecordedCall, timeline: Timeline, limits: Limits
) -> Input | None:
    """None for a wait that the clock ended, or a signal that the session had."""
    match ended:
        case events.ChildEnded():
            content = _given(record, limits, is_ok=ended.status == "succeeded")
            return commands.ChildEnds(call, ended.status, content, ended.usage, ended.failure)
        case events.ApprovalDecided(decision="approve" | "deny" | "answer" as decision):
            content = _given(record, limits, is_ok=True) if decision == "answer" else ()
            return commands.Decision(call, decision, ended.by, ended.arguments, ended.reason, content)
        case events.WaitEnded() if ended.reason == "steered" or ended.signal in timeline.lent:
            return commands.Wake(call, timeline.lent.get(ended.signal))
    return None


def _given(record: RecordedCall, limits: Limits, *, is_ok: bool) -> tuple[Content, ...]:
    result = record.first(events.ToolExecuted)
    if result and (result.kept or result.outcome != ("ok" if is_ok else "error")):
        # It was too long. The kernel hands such a result to a job, and that job has the whole record.
        return (Text(" " * (limits.max_tool_result_bytes + 1)),)
    return result.content if result else ()
