"""`apply`, which folds one event into a session's state."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from wakeline.kernel.log import events
from wakeline.kernel.state import fold_branches, fold_calls, fold_models
from wakeline.kernel.state.conversation import converse
from wakeline.kernel.state.state import AbandonedTask, Answer, RunState, State
from wakeline.kernel.state.turn import Turn
from wakeline.kernel.types.plans import RunOptions, RunPlan
from wakeline.kernel.types.times import ms_of

_NEW_TURN = Turn()
_NO_OPTIONS = RunOptions()


def apply(state: State, event: events.Event) -> State:
    if event.branch is not None:
        return fold_branches.apply(state, event, _FOLDS)
    fold = _FOLDS.get(type(event))
    return fold(state, event) if fold else state


def _user_message(state: State, event: events.UserMessage) -> State:
    conversation, run = converse(state.conversation, event), state.run
    if run is None:
        context = event.context or ({} if event.run else state.context)
        return replace(state, conversation=conversation, answer=None, context=context, turn=_NEW_TURN)
    run = replace(
        run,
        joined=(*run.joined, event.prompt) if event.prompt else run.joined,
        corrections=run.corrections + event.correction,
        finished=False,
    )
    turn = state.turn.replace(step=event.step) if event.step else state.turn
    return replace(state, conversation=conversation, answer=None, run=run, turn=turn)


def _run_started(state: State, event: events.RunStarted) -> State:
    run = RunState(
        event.run or "",
        event.agent,
        event.run or "",
        ms_of(event.deadline) if event.deadline else None,
        wishes=event.wishes or _NO_OPTIONS,
        parent=event.parent,
        traceparent=event.traceparent,
        tenant=event.tenant,
        priority=event.priority,
        resumed=event.resumed,
        variants=event.variants,
    )
    context = state.context if event.context is None else event.context
    turn = state.turn if state.turn is _NEW_TURN else state.turn.replace(failure=None, has_speculated=False)
    state = replace(state, run=run, turn=turn, context=context, asked_budget=run.wishes.budget)
    return _with_plan(state, event.plan) if event.plan else state


def _run_resolved(state: State, event: events.RunResolved) -> State:
    return _with_plan(state, event.plan)


def _with_plan(state: State, plan: RunPlan) -> State:
    run = state.run and replace(
        state.run,
        agent=plan.agent,
        version=plan.version,
        replayable=plan.replayable,
        backend=plan.backend,
        overrides=plan.overrides,
        budget=plan.budget,
    )
    return replace(
        state, run=run, turn=state.turn if state.turn.agent == plan.agent else Turn(agent=plan.agent)
    )


def _handed_off(state: State, event: events.HandedOff) -> State:
    run = state.run and replace(state.run, agent=event.agent, version="", handoffs=state.run.handoffs + 1)
    return replace(state, run=run, turn=_NEW_TURN)


def _remote_task(state: State, event: events.RemoteTask) -> State:
    run = state.run
    if run is None:
        return state
    contexts = state.remote_contexts | {run.agent: event.context_id}
    return replace(state, run=replace(run, remote_task=event.task_id), remote_contexts=contexts)


def _remote_cancelled(state: State, event: events.RemoteCancelled) -> State:
    return replace(state, abandoned=None)


def _guards_checked(state: State, event: events.GuardsChecked) -> State:
    return replace(state, turn=state.turn.with_verdict("guards", is_after=event.check == "after"))


def _state_changed(state: State, event: events.StateChanged) -> State:
    run = state.run
    if run is None:
        return state
    return replace(
        state,
        run=replace(run, finished=False, corrections=0),
        turn=state.turn.after_move(),
        states=state.states | {run.agent: event.state},
    )


def _plan_made(state: State, event: events.PlanMade) -> State:
    return replace(state, turn=state.turn.replace(plan=event.steps))


def _run_waiting(state: State, event: events.RunWaiting) -> State:
    expires_ms = ms_of(event.until) if event.until else 0
    return replace(state, run=state.run and replace(state.run, waiting=True, expires_ms=expires_ms))


def _session_forked(state: State, event: events.SessionForked) -> State:
    return replace(state, context=event.context, states=event.states)


def _run_succeeded(state: State, event: events.RunSucceeded) -> State:
    return replace(state, run=None, answer=Answer(event.text or "", event.output))


def _run_stopped(state: State, event: events.Event) -> State:
    run = state.run
    if run and run.backend == "a2a" and (run.tries or run.remote_task):
        return replace(
            state, run=None, abandoned=AbandonedTask(run.agent, run.id, run.message_id, run.remote_task)
        )
    return replace(state, run=None)


_FOLDS: dict[type[events.Event], Callable[[State, Any], State]] = {
    events.UserMessage: _user_message,
    events.RunStarted: _run_started,
    **fold_models.FOLDS,
    **fold_calls.FOLDS,
    events.RunResolved: _run_resolved,
    events.HandedOff: _handed_off,
    events.RemoteTask: _remote_task,
    events.RemoteCancelled: _remote_cancelled,
    events.GuardsChecked: _guards_checked,
    events.StateChanged: _state_changed,
    events.PlanMade: _plan_made,
    events.RunWaiting: _run_waiting,
    events.SessionForked: _session_forked,
    events.RunSucceeded: _run_succeeded,
    events.RunFailed: _run_stopped,
    events.RunCancelled: _run_stopped,
}
