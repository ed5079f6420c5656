"""The one event that ends an AG-UI run, and the interrupts in it."""

from ag_ui import core

from wakeline.gateway.agui.thread import Thread
from wakeline.gateway.chat.state import VARIANTS, ask_id, is_front_end_call
from wakeline.kernel.log import events
from wakeline.kernel.types.steps import APPROVAL

APPROVAL_SCHEMA = {
    "type": "object",
    "properties": {
        "approved": {"type": "boolean"},
        "editedArgs": {"type": "object", "description": "They replace the call's arguments."},
        "reason": {"type": "string", "description": "Why it is denied. The model reads this."},
    },
    "required": ["approved"],
}
_YES_OR_NO = APPROVAL_SCHEMA | {"properties": {"approved": {"type": "boolean"}, "reason": {"type": "string"}}}


def final_event(thread: Thread, thread_id: str, run_id: str) -> core.BaseEvent:
    finished = core.RunFinishedEvent(
        thread_id=thread_id, run_id=run_id, outcome=core.RunFinishedSuccessOutcome()
    )
    asks = list(thread.asks.values())
    interrupts = [_interrupt(each, each.call in thread.steps) for each in asks if not is_front_end_call(each)]
    match thread.wait or thread.outcome:
        case events.RunWaiting() if interrupts:
            finished.outcome = core.RunFinishedInterruptOutcome(interrupts=interrupts)
        case events.RunWaiting() if asks:
            finished.outcome = core.RunFinishedSuccessOutcome(pending_tool_call_ids=list(thread.asks))
        case events.RunWaiting() if not thread.tool_waits:
            return core.RunErrorEvent(code="busy", message=VARIANTS)
        case events.RunFailed(kind=kind, message=message):
            return core.RunErrorEvent(code=kind, message=message)
        case events.RunCancelled():
            finished.outcome = core.RunFinishedCancelledOutcome()
        case events.RunSucceeded(output=output):
            finished.result = output
    return finished


def _interrupt(ask: events.ApprovalRequested, is_step: bool) -> core.Interrupt:
    """A step or a child's call is not among the thread's messages, so no `toolCallId` can point to it."""
    call = None if ask.child or is_step else ask.call
    if ask.kind == "approval":
        reason = "tool_call" if call else "confirmation"
        message = ask.reason or f"Allow {ask.tool}?"
        schema = _YES_OR_NO if ask.tool == APPROVAL else APPROVAL_SCHEMA
    else:
        reason, schema = "input_required", {"type": "string"}
        message = str(ask.arguments.get("question") or ask.tool)
    return core.Interrupt(
        id=ask_id(ask),
        reason=reason,
        message=message,
        tool_call_id=call,
        response_schema=schema,
        expires_at=ask.until.isoformat() if ask.until else None,
        metadata={"tool": ask.tool, "arguments": ask.arguments} | ({"child": ask.child} if ask.child else {}),
    )
