"""The fold of the events about a reply's calls: their results, approvals and children."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from wakeline.kernel.log import events
from wakeline.kernel.state.conversation import converse
from wakeline.kernel.state.state import State
from wakeline.kernel.state.waits import CHILD, OpenWait
from wakeline.kernel.types.failures import Failure
from wakeline.kernel.types.times import ms_of


def _call_changed(state: State, event: events.Event) -> State:
    run = state.run
    if run and run.waits.is_parked:
        run = replace(run, waits=run.waits.replace(is_parked=False))
    return replace(state, conversation=converse(state.conversation, event), run=run)


def _call_ended(state: State, event: events.ToolExecuted | events.WaitClosed | events.ChildEnded) -> State:
    if state.run and event.call in state.run.waits.open:
        state = state.with_run(waits=state.run.waits.minus(event.call))
    return _call_changed(state, event)


def _tool_executed(state: State, event: events.ToolExecuted) -> State:
    if event.outcome == "unknown":
        state = replace(state, unknown_calls=state.unknown_calls | {event.call})
    return _call_ended(state, event)


def _tool_reported_late(state: State, event: events.ToolReportedLate) -> State:
    return replace(state, unknown_calls=state.unknown_calls - {event.call})


def _hook_acted(state: State, event: events.HookActed) -> State:
    run = state.run
    if event.action == "asked":
        return _call_changed(state, event)
    if event.action != "raised" or run is None or run.id != event.run or run.failure:
        return state
    return replace(state, run=replace(run, failure=Failure("hook", event.description)))


def _wait_opened(state: State, event: events.WaitOpened) -> State:
    if state.run is None:
        return state
    # A child's wait expires in the child.
    due_ms = ms_of(event.until) if event.until and not event.child else None
    waits = state.run.waits.plus(OpenWait(event.kind, event.call, due_ms, event.child or "", event.wait))
    state = replace(state.with_run(waits=waits), asked_calls=state.asked_calls | {event.call})
    return _call_changed(state, event)


def _wait_closed(state: State, event: events.WaitClosed) -> State:
    if state.run is None or (wait := state.run.waits.open.get(event.call)) is None:
        return state
    if wait.source:
        closed = state.run.waits.closed_in_children | {(wait.id, wait.kind)}
        state = state.with_run(waits=state.run.waits.replace(closed_in_children=closed))
    return _call_ended(state, event)


def _child_started(state: State, event: events.ChildStarted) -> State:
    if state.run:
        state = state.with_run(waits=state.run.waits.plus(OpenWait(CHILD, event.call, source=event.child)))
    return _call_changed(state, event)


def _child_ended(state: State, event: events.ChildEnded) -> State:
    if state.run:
        state = state.with_run(spending=state.run.spending.plus(event.usage))
    return _call_ended(state, event)


FOLDS: dict[type[events.Event], Callable[[State, Any], State]] = {
    events.ToolStarted: _call_changed,
    events.ToolExecuted: _tool_executed,
    events.ToolBlocked: _call_changed,
    events.ToolReportedLate: _tool_reported_late,
    events.HookActed: _hook_acted,
    events.WaitOpened: _wait_opened,
    events.WaitClosed: _wait_closed,
    events.ChildStarted: _child_started,
    events.ChildEnded: _child_ended,
}
