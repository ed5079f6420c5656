"""The fold of the events about a reply's calls: their results, approvals and children."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from wakeline.kernel.log import events
from wakeline.kernel.state.conversation import converse
from wakeline.kernel.state.state import Ask, State
from wakeline.kernel.types.failures import Failure
from wakeline.kernel.types.times import ms_of


def _call_moved(state: State, event: events.Event) -> State:
    run = state.run
    if run and run.waiting:
        run = replace(run, waiting=False)
    return replace(state, conversation=converse(state.conversation, event), run=run)


def _tool_executed(state: State, event: events.ToolExecuted) -> State:
    if event.outcome == "unknown":
        state = replace(state, unknown_calls=state.unknown_calls | {event.call})
    return _call_moved(state, event)


def _tool_reported_late(state: State, event: events.ToolReportedLate) -> State:
    return replace(state, unknown_calls=state.unknown_calls - {event.call})


def _hook_acted(state: State, event: events.HookActed) -> State:
    run = state.run
    if event.action == "asked":
        return _call_moved(state, event)
    if event.action != "raised" or run is None or run.id != event.run or run.failure:
        return state
    return replace(state, run=replace(run, failure=Failure("hook", event.description)))


def _approval_requested(state: State, event: events.ApprovalRequested) -> State:
    run = state.run
    if run is None:
        return state
    # A child's request expires in the child.
    ask = Ask(event.wait, ms_of(event.until) if event.until and not event.child else 0, event.child)
    run = replace(run, asks=run.asks | {event.call: ask}, waiting=False)
    return replace(state, run=run, asked_calls=state.asked_calls | {event.call})


def _approval_decided(state: State, event: events.ApprovalDecided) -> State:
    run = state.run
    if run is None or event.call not in run.asks:
        return state
    ask = run.asks[event.call]
    run = replace(
        run,
        asks={call: each for call, each in run.asks.items() if each is not ask},
        settled_below=run.settled_below | {(event.call, ask.wait.kind)} if ask.child else run.settled_below,
    )
    return _call_moved(replace(state, run=run), event)


def _child_ended(state: State, event: events.ChildEnded) -> State:
    if state.run and event.usage:
        state = replace(state, run=replace(state.run, usage=state.run.usage + event.usage))
    return _call_moved(state, event)


FOLDS: dict[type[events.Event], Callable[[State, Any], State]] = {
    events.ToolStarted: _call_moved,
    events.ToolExecuted: _tool_executed,
    events.ToolBlocked: _call_moved,
    events.ToolReportedLate: _tool_reported_late,
    events.HookActed: _hook_acted,
    events.ApprovalRequested: _approval_requested,
    events.ApprovalDecided: _approval_decided,
    events.ChildStarted: _call_moved,
    events.ChildEnded: _child_ended,
}
