"""The fold of the events about a reply's calls: their results, waits and children."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from wakeline.kernel.log import events
from wakeline.kernel.log.commands import TOOL_WAITS, NamedSignal
from wakeline.kernel.state import fold_rewinds
from wakeline.kernel.state.conversation import Woken, converse, with_woken
from wakeline.kernel.state.state import State
from wakeline.kernel.state.waits import CHILD, TOOL_RETRY, OpenWait, tool_retry_id
from wakeline.kernel.types.failures import Failure
from wakeline.kernel.types.times import ms_of


def _call_changed(state: State, event: Any) -> State:
    """Whatever happens to a call also ends its pause between two attempts."""
    run = state.run
    if run and run.waits.open and (pause := tool_retry_id(event.call)) in run.waits.open:
        run = replace(run, waits=run.waits.minus(pause))
    if run and run.waits.is_parked:
        run = replace(run, waits=run.waits.replace(is_parked=False))
    return replace(state, conversation=converse(state.conversation, event), run=run)


def _call_ended(state: State, event: events.ToolExecuted | events.WaitClosed | events.ChildEnded) -> State:
    if state.run and event.call in state.run.waits.open:
        state = state.with_run(waits=state.run.waits.minus(event.call))
    return _call_changed(state, event)


def _tool_retrying(state: State, event: events.ToolRetrying) -> State:
    state, since_ms = _call_changed(state, event), ms_of(event.at) if event.at else 0
    pause = OpenWait(TOOL_RETRY, tool_retry_id(event.call), ms_of(event.retry_at), since_ms=since_ms)
    return state.with_run(waits=state.run.waits.plus(pause)) if state.run else state


def _tool_executed(state: State, event: events.ToolExecuted) -> State:
    if event.outcome == "unknown":
        state = replace(state, unknown_calls=state.unknown_calls | {event.call})
    if event.kept:
        state = replace(state, kept=tuple(dict.fromkeys(state.kept + event.kept)))
    return _call_ended(_with_result(state), event)


def _with_result(state: State) -> State:
    workflow = state.workflow
    return replace(state, workflow=replace(workflow, updates=workflow.updates + 1)) if workflow else state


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
    opened_ms = ms_of(event.at) if event.at and type(event) is events.WaitStarted else 0
    wait = OpenWait(event.kind, event.call, due_ms, event.child or "", event.wait, opened_ms=opened_ms)
    waits = state.run.waits.plus(wait.replace(last_steered_by=state.run.waits.last_steered_by))
    # A workflow may sleep many thousands of times, and its state must not grow with that.
    asked = (
        state.asked_calls if state.workflow and event.kind in TOOL_WAITS else state.asked_calls | {event.call}
    )
    state = replace(state.with_run(waits=waits), asked_calls=asked)
    return _call_changed(state, event)


def _wait_closed(state: State, event: events.WaitClosed) -> State:
    if state.run is None or (wait := state.run.waits.open.get(event.call)) is None:
        return state
    if wait.source:
        closed = state.run.waits.closed_in_children | {(wait.source, wait.id, wait.kind)}
        state = state.with_run(waits=state.run.waits.replace(closed_in_children=closed))
    return _call_ended(state, event)


def _wait_forwarded(state: State, event: events.WaitForwarded) -> State:
    if state.run and (wait := state.run.waits.open.get(event.call)):
        state = state.with_run(waits=state.run.waits.plus(wait.replace(forwarded=event.signal)))
    return _call_changed(state, event)


def _wait_ended(state: State, event: events.WaitEnded) -> State:
    wait = state.run and state.run.waits.open.get(event.call)
    if wait and wait.listed and event.reason != "withdrawn":
        woken = Woken(wait.listed, event.reason, state.signals.data_of(event.signal))
        state = replace(state, conversation=with_woken(state.conversation, woken))
    if state.run and event.prompt:
        state = state.with_run(waits=state.run.waits.replace(last_steered_by=event.prompt))
    return _wait_closed(replace(state, signals=state.signals.minus(event.signal)), event)


def _signal_received(state: State, event: events.SignalReceived) -> State:
    signal = NamedSignal(event.id, event.name, ms_of(event.sent), event.data, event.number)
    return replace(state, signals=state.signals.plus(signal))


def _child_started(state: State, event: events.ChildStarted) -> State:
    if state.run:
        state = state.with_run(waits=state.run.waits.plus(OpenWait(CHILD, event.call, source=event.child)))
    return _call_changed(state, event)


def _child_ended(state: State, event: events.ChildEnded) -> State:
    if state.run:
        closed = frozenset(each for each in state.run.waits.closed_in_children if each[0] != event.child)
        waits = state.run.waits.replace(closed_in_children=closed)
        state = state.with_run(spending=state.run.spending.plus(event.usage), waits=waits)
    return _call_ended(state, event)


FOLDS: dict[type[events.Event], Callable[[State, Any], State]] = {
    events.ToolStarted: _call_changed,
    events.ToolRetrying: _tool_retrying,
    events.ToolExecuted: _tool_executed,
    events.ToolBlocked: lambda state, event: _call_changed(_with_result(state), event),
    events.ToolReportedLate: _tool_reported_late,
    events.HookActed: _hook_acted,
    events.WaitOpened: _wait_opened,
    events.WaitClosed: _wait_closed,
    events.ApprovalDecided: lambda state, event: _wait_closed(fold_rewinds.decided(state, event), event),
    events.WaitForwarded: _wait_forwarded,
    events.WaitEnded: _wait_ended,
    events.SignalReceived: _signal_received,
    events.ChildStarted: _child_started,
    events.ChildEnded: _child_ended,
}
