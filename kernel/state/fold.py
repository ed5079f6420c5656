"""`apply`, which folds one event into a session's state."""

import functools
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from wakeline.kernel.log import events
from wakeline.kernel.state import fold_branches, fold_calls, fold_models, fold_rewinds, fold_workflows
from wakeline.kernel.state.conversation import converse
from wakeline.kernel.state.run_state import RunState, Sender, Variants
from wakeline.kernel.state.state import AbandonedTask, Answer, State
from wakeline.kernel.state.turn import Turn
from wakeline.kernel.state.waits import CHOICE, DEADLINE, OpenWait
from wakeline.kernel.state.workflow_state import WorkflowState
from wakeline.kernel.types.plans import NO_OPTIONS, RunPlan
from wakeline.kernel.types.times import ms_of

_NEW_TURN = Turn()


def apply(state: State, event: events.Event) -> State:
    fold = fold_of(type(event))
    if event.branch is not None:
        return fold_branches.apply(state, event, fold)
    return fold(state, event)


@functools.lru_cache(maxsize=512)
def fold_of(kind: type[events.Event]) -> Callable[[State, Any], State]:
    """The fold of the event's class, or of its nearest base that has one."""
    return next((_FOLDS[base] for base in kind.__mro__ if base in _FOLDS), _unchanged)


def _unchanged(state: State, event: events.Event) -> State:
    return state


def _user_message(state: State, event: events.UserMessage) -> State:
    conversation, run = converse(state.conversation, event), state.run
    if run is None:
        context = event.context or ({} if event.run else state.context)
        if state.records and state.records.has_run:
            state = fold_rewinds.without_records(state)
        return replace(state, conversation=conversation, answer=None, context=context, turn=_NEW_TURN)
    run = replace(
        run,
        joined=(*run.joined, event.prompt) if event.prompt else run.joined,
        replies=replace(run.replies, corrections=run.replies.corrections + event.correction, is_final=False),
    )
    turn = state.turn
    if event.step:
        turn = turn.replace(step=event.step, is_in_plan=event.step <= len(turn.plan))
    return replace(state, conversation=conversation, answer=None, run=run, turn=turn)


def _run_started(state: State, event: events.RunStarted) -> State:
    options, name = event.wishes or NO_OPTIONS, event.run or ""
    if event.parent or (state.rewind_above and not event.resumed):
        state = replace(state, rewind_above=event.parent.rewind if event.parent else None)
    sender = Sender(options, event.parent, event.traceparent, event.tenant, event.priority, event.resumed)
    run = RunState(name, event.agent, name, sender=sender, variants=Variants(event.variants))
    if event.deadline:
        run = replace(run, waits=run.waits.plus(OpenWait(DEADLINE, DEADLINE, ms_of(event.deadline))))
    context = state.context if event.context is None else event.context
    turn = state.turn if state.turn is _NEW_TURN else state.turn.replace(failure=None, has_speculated=False)
    # A run with no plan may fail before it gets one. If it is a workflow's, a resume then starts that.
    workflow = state.workflow if event.resumed or event.plan else WorkflowState(event.agent, name)
    state = replace(
        state, run=run, turn=turn, context=context, requested_budget=options.budget, workflow=workflow
    )
    return _with_plan(state, event.plan) if event.plan else state


def _with_plan(state: State, plan: RunPlan) -> State:
    state = fold_rewinds.planned(state)
    turn = state.turn if state.turn.agent == plan.agent else Turn(agent=plan.agent)
    return replace(
        state.with_run(agent=plan.agent, plan=plan), turn=turn, workflow=fold_workflows.planned(state, plan)
    )


def _handed_off(state: State, event: events.HandedOff) -> State:
    if run := state.run:
        unresolved = run.plan.replace(version="")
        state = state.with_run(agent=event.agent, plan=unresolved, handoffs=run.handoffs + 1)
    return replace(state, turn=_NEW_TURN)


def _remote_task(state: State, event: events.RemoteTask) -> State:
    if (run := state.run) is None:
        return state
    contexts = state.remote_contexts | {run.agent: event.context_id}
    return replace(state.with_run(call=run.call.replace(remote_task=event.task_id)), remote_contexts=contexts)


def _guards_checked(state: State, event: events.GuardsChecked) -> State:
    return replace(state, turn=state.turn.with_asked("guards", is_after=event.check == "after"))


def _state_changed(state: State, event: events.StateChanged) -> State:
    if (run := state.run) is None:
        return state
    run = replace(run, replies=run.replies.replace(is_final=False, corrections=0))
    states = state.states | {run.agent: event.state}
    return replace(state, run=run, turn=state.turn.after_state_change(), states=states)


def _run_waiting(state: State, event: events.RunWaiting) -> State:
    if state.run is None:
        return state
    waits = state.run.waits.replace(is_parked=True)
    if event.until and CHOICE in waits.open:
        waits = waits.plus(OpenWait(CHOICE, CHOICE, ms_of(event.until)))
    return state.with_run(waits=waits)


def _run_succeeded(state: State, event: events.RunSucceeded) -> State:
    return replace(state, run=None, answer=Answer(event.text or "", event.output), workflow=None)


def _run_stopped(state: State, event: events.RunEnded) -> State:
    run = state.run
    if state.workflow:
        return replace(state, run=None, workflow=fold_workflows.stopped(state.workflow, event))
    if run and run.plan.backend != "local" and (run.call.tries or run.call.remote_task):
        task = AbandonedTask(run.plan.backend, run.agent, run.id, run.message_id, run.call.remote_task)
        return replace(state, run=None, abandoned=task)
    return replace(state, run=None)


_FOLDS: dict[type[events.Event], Callable[[State, Any], State]] = {
    events.UserMessage: _user_message,
    events.RunStarted: _run_started,
    events.RunResolved: lambda state, event: _with_plan(state, event.plan),
    events.HandedOff: _handed_off,
    **fold_models.FOLDS,
    **fold_calls.FOLDS,
    **fold_workflows.FOLDS,
    **fold_rewinds.FOLDS,
    events.RemoteTask: _remote_task,
    events.RemoteCancelled: lambda state, event: replace(state, abandoned=None),
    events.GuardsChecked: _guards_checked,
    events.StateChanged: _state_changed,
    events.PlanMade: lambda state, event: replace(
        state, turn=state.turn.replace(plan=event.steps, is_in_plan=bool(event.steps))
    ),
    events.RunWaiting: _run_waiting,
    events.SessionForked: lambda state, event: replace(
        state, context=event.context, states=event.states, kept=event.kept
    ),
    events.RunSucceeded: _run_succeeded,
    events.RunEnded: _run_stopped,
}
