"""The fold of a workflow's events."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from wakeline.kernel.log import events
from wakeline.kernel.state.conversation import converse
from wakeline.kernel.state.state import State
from wakeline.kernel.state.waits import DEADLINE
from wakeline.kernel.state.workflow_state import Cancellation, WorkflowState
from wakeline.kernel.types.plans import RunPlan
from wakeline.kernel.types.steps import WORKFLOW


def planned(state: State, plan: RunPlan) -> WorkflowState | None:
    """A resumed run goes on with the session's workflow, if that is the one it names."""
    if state.run is None or plan.backend != WORKFLOW:
        return None
    if not state.run.sender.resumed:
        return WorkflowState(plan.agent, state.run.id)
    return state.workflow if state.workflow and state.workflow.name == plan.agent else None


def stopped(workflow: WorkflowState, event: events.RunEnded) -> WorkflowState:
    """A step after a failure or a cancel may have undone earlier ones, which rules out a resume."""
    cancellation = workflow.cancellation
    if type(event) is events.RunFailed and event.kind != "deadline":
        # A cancel stays in force, so that its compensation goes on after a fix.
        return workflow.replace(is_final=workflow.is_final or event.final)
    is_restored = type(event) is events.RunCancelled and event.reason == "restored"
    if is_restored or (cancellation and workflow.steps > cancellation.steps):
        return workflow.replace(is_final=True)
    if cancellation:
        return workflow.replace(cancellation=None, lifted=(*workflow.lifted, cancellation.run))
    return workflow


def _step_scheduled(state: State, event: events.StepScheduled) -> State:
    workflow = state.workflow and replace(state.workflow, steps=state.workflow.steps + 1)
    if event.reopened:
        state = replace(state, unknown_calls=state.unknown_calls - {event.call})
    return replace(state, conversation=converse(state.conversation, event), workflow=workflow)


def _workflow_cancelled(state: State, event: events.WorkflowCancelled) -> State:
    if state.run is None or (workflow := state.workflow) is None:
        return state
    cancellation = Cancellation(state.run.id, event.reason, event.id, workflow.steps)
    workflow = workflow.replace(cancellation=cancellation, updates=workflow.updates + 1)
    # The deadline must not cut the compensation short.
    waits = state.run.waits.minus(DEADLINE).replace(is_parked=False)
    calls = tuple(each.replace(predates_cancel=True) for each in state.conversation.calls)
    conversation = state.conversation.replace(calls=calls)
    return replace(state.with_run(waits=waits), workflow=workflow, conversation=conversation)


FOLDS: dict[type[events.Event], Callable[[State, Any], State]] = {
    events.StepScheduled: _step_scheduled,
    events.StepCancelled: lambda state, event: replace(
        state, conversation=converse(state.conversation, event)
    ),
    events.WorkflowCancelled: _workflow_cancelled,
}
