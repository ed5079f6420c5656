"""What a workflow's run does next.

The function is not the kernel's. Whenever the log has a result or a cancel that the function has not seen,
`is_due` holds, and the worker runs it until it waits again. That has no effect outside the worker, so it
needs no commit first: a step's result is stored with the next step's start.

The function sees a cancel in its place among the results. The head then notes that the run is `unwinding`,
since a cancelled run could otherwise neither start children nor take decisions.
"""

from wakeline.kernel.inputs import WorkflowAdvanced
from wakeline.kernel.log.events import AssistantMessage
from wakeline.kernel.run import lifecycle
from wakeline.kernel.state.workflow_state import Ending, FunctionState, Returned, Stopped
from wakeline.kernel.step import Step
from wakeline.kernel.types.failures import Failure
from wakeline.kernel.types.messages import Text
from wakeline.kernel.workflows import steps

_NOTHING_TO_RESUME = (
    "This session has no stopped run of this workflow, so there is nothing to resume. "
    "Retry, or send a prompt."
)
_FINAL = (
    "This workflow cannot be resumed. Steps may have run since it failed or was cancelled, "
    "and have undone earlier ones. Send a new prompt to run all anew, or retry it to keep their results."
)


def is_due(step: Step) -> bool:
    state, run = step.state, step.state.run
    if (
        not (run and state.workflow)
        or run.plan.version != step.rules.version
        or state.draining
        or run.failure
    ):
        return False
    function = state.function
    return function.run != run.id or (function.updates != state.workflow.updates and not function.ending)


def advance(step: Step) -> None:
    state = step.state
    if state.answer:
        return lifecycle.succeed(step, state.answer.text, state.answer.output)
    if state.workflow is None or state.workflow.is_final:
        return lifecycle.fail(step, "invalid_prompt", _FINAL if state.workflow else _NOTHING_TO_RESUME)
    logged = len(step.events)
    steps.collect(step)
    if is_due(step):
        return None
    ending = step.state.function.ending
    if ending is None:
        steps.start(step)
    elif steps.wind_down(step, keeps_children=type(ending) is Stopped and not state.workflow.cancellation):
        return _end(step, ending)
    return lifecycle.park_if_idle(step, logged)


def on_advanced(step: Step, advanced: WorkflowAdvanced) -> None:
    assert step.state.workflow is not None
    ending, workflow = advanced.ending, step.state.workflow
    if workflow.steps + len(advanced.steps) > (most := step.rules.limits.max_workflow_steps):
        message = (
            f"The workflow asks for over {most:,} steps (max_workflow_steps). Look for a loop, or raise that."
        )
        ending = Stopped("limit", message)
    function = FunctionState(step.run.id, workflow.updates, advanced.specs, ending)
    step.state = step.state.replace(function=function)
    for call in advanced.cancelled:
        steps.cancel(step, call)
    if ending is None:
        steps.schedule(step, advanced.steps)


def _end(step: Step, ending: Ending) -> None:
    cancellation = step.state.workflow and step.state.workflow.cancellation
    if isinstance(ending, Stopped):
        lifecycle.fail(step, ending.kind, ending.message)
    elif isinstance(ending, Returned):
        if ending.text.strip():
            step.log(AssistantMessage(blocks=(Text(ending.text),), stop_reason="stop", output=ending.output))
        lifecycle.succeed(step, ending.text, ending.output)
    elif not (ending.is_cancel and cancellation):
        lifecycle.refuse(step, Failure("workflow", ending.message), is_final=ending.is_final)
    elif cancellation.reason == "deadline":
        lifecycle.fail(step, "deadline", "The run's deadline passed. Send a later deadline next time.")
    else:
        lifecycle.cancel(step, cancellation.reason)
