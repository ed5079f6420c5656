"""A workflow's steps. Each is a call, so hooks, approvals, budgets and the crash rule apply to it.

`step_scheduled` opens the call, as a model's reply would. A workflow declares no tools, so its function
brings each open step's tool to the lease holder. A call's id is a hash of the step's name and arguments:
after a failover, a count could give another step the same idempotency key.
"""

from collections.abc import Sequence

from wakeline.kernel.inputs import StepRequest
from wakeline.kernel.log.events import StepCancelled
from wakeline.kernel.run import approvals, delegation, tool_calls, tool_waits
from wakeline.kernel.state.conversation import Call
from wakeline.kernel.step import Step
from wakeline.kernel.types.steps import APPROVAL, APPROVED


def schedule(step: Step, requests: Sequence[StepRequest]) -> None:
    for request in requests:
        step.log(event := request.event)
        if request.wait:
            tool_waits.start(step, event.call, event.tool, request.wait)
        elif event.kind == "approval":
            approvals.request(step, event.use, "approval", event.arguments["question"])


def collect(step: Step) -> None:
    """Log the results that have come from waits, people and children, and close the cancelled steps."""
    for call in step.state.conversation.calls:
        if call.is_answered:
            if call.use.call not in step.state.pending:
                tool_calls.accept_given(step, call)
        elif call.is_approved and call.use.tool == APPROVAL:
            tool_calls.answer(step, call.use, "ok", APPROVED)
        elif call.is_cancelled and not _must_finish(step, call):
            _close(step, call)


def start(step: Step) -> None:
    """Start the steps that the function waits for. No effect overtakes a cancelled one that goes on."""
    calls, specs = step.state.conversation.calls, step.state.function.specs
    is_unwinding = any(each.is_cancelled for each in calls)
    ready = [
        (each, spec)
        for each in calls
        if (spec := specs.get(each.use.call)) and not (is_unwinding and spec.effect != "read")
    ]
    tool_calls.start(step, ready)


def cancel(step: Step, name: str) -> None:
    call = step.state.conversation.open_call(name)
    if call and not (call.is_cancelled or call.is_answered):
        if call.child:
            delegation.cancel_child(step, step.run.waits.open[name])
        step.log(StepCancelled(call=name, tool=call.use.tool))


def wind_down(step: Step, *, keeps_children: bool) -> bool:
    """Cancel the open steps of a run that is to end. True once none is left.

    With `keeps_children`, children and tools that wait go on to their end, so that a resume loses nothing.
    """
    for call in step.state.conversation.calls:
        is_under_way = call.child or (
            call.started not in (None, "read") and call.use.call in step.run.waits.open
        )
        if not (keeps_children and is_under_way):
            cancel(step, call.use.call)
    collect(step)
    return not step.state.conversation.calls


def _must_finish(step: Step, call: Call) -> bool:
    """A child may have its own steps to undo. Only the run's cancel interrupts a tool with an effect."""
    is_running = call.started not in (None, "read") and call.use.call in step.state.pending
    return bool(call.child) or (is_running and not call.predates_cancel)


def _close(step: Step, call: Call) -> None:
    step.settle(call.use.call)
    wait = step.run.waits.open.get(call.use.call)
    if wait and (withdraw := step.wait_kinds[wait.kind].cancel):
        withdraw(step, wait)
    tool_calls.close(step, call, "the step was cancelled")
