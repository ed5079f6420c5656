"""The fold of a rewind, and of the use of its records.

The event holds the earlier history as slices of the current one, so the fold still takes one event at a time,
and caches and checkpoints need no second path. Readers of a whole conversation need only its `to`.
"""

from collections.abc import Callable
from typing import Any

from wakeline.kernel.history.edits import Changes, Edited, patched
from wakeline.kernel.history.history import History
from wakeline.kernel.log import events
from wakeline.kernel.state.conversation import Conversation, converse
from wakeline.kernel.state.records import Records
from wakeline.kernel.state.state import Answer, State, TokenCount
from wakeline.kernel.state.turn import Turn
from wakeline.kernel.state.waits import RECORD, OpenWait
from wakeline.kernel.types.messages import Message, Text


def planned(state: State) -> State:
    """The first run after a rewind tells the model of the records, just before what it is to answer."""
    records, history = state.records, state.conversation.history
    if records is None or state.answer or not history:
        return state
    if records.note:
        at = len(history)
        while at and history[at - 1].role == "assistant":
            at -= 1
        at -= bool(at and history[at - 1].role == "user")
        history = History([*history[:at], Message("user", (Text(records.note),)), *history[at:]])
        state = state.replace(conversation=Conversation(history))
    return state.replace(records=records.replace(note="", has_run=True))


def without_records(state: State, spared: tuple[str, ...] = ()) -> State:
    """The signals that came back with them go too, or one could be used a second time with no record."""
    over = set(state.records.signals if state.records else ()).difference(spared)
    kept = tuple(each for each in state.signals.kept if each.id not in over)
    return state.replace(records=None, signals=state.signals.replace(kept=kept))


def decided(state: State, event: events.ApprovalDecided) -> State:
    records = state.records
    if records and event.call in records.asking and event.decision in ("approve", "answer"):
        return state.replace(records=records.claimed(event.tool, *records.asking[event.call]))
    return state


def _rewound(state: State, event: events.SessionRewound) -> State:
    edited = patched(Edited(), Changes(messages=event.messages), state.conversation.history)
    history, by_tool = History(edited.messages or ()), dict[str, list[events.CallRecord]]()
    for record in event.records:
        by_tool.setdefault(record.tool, []).append(record)
    unclaimed = {tool: tuple(records) for tool, records in by_tool.items()}
    last = history.last
    records = Records(event.session, unclaimed, event.note, event.signals)
    return without_records(state, event.signals).replace(
        conversation=Conversation(history),
        context=state.context if event.context is None else event.context,
        states=event.states,
        answer=Answer(last.text) if last and last.role == "assistant" and not last.incomplete else None,
        records=records if unclaimed or event.signals else None,
        edited=Edited(),
        turn=Turn(),
        token_count=TokenCount(),
        workflow=None,
    )


def _requested(state: State, event: events.RecordRequested) -> State:
    return state.with_run(waits=state.run.waits.plus(OpenWait(RECORD, event.call))) if state.run else state


def _checked(state: State, event: events.RecordChecked) -> State:
    if records := state.records:
        if event.child:
            records = records.replace(answered=records.answered.plus(event.call))
        if event.record and event.warning:
            records = records.replace(asking=records.asking | {event.call: (event.record, event.digest)})
        elif event.record:
            records = records.claimed(event.tool, event.record, event.digest)
    if state.run and not event.child:
        state = state.with_run(waits=state.run.waits.minus(event.call))
    return state.replace(records=records, conversation=converse(state.conversation, event))


FOLDS: dict[type[events.Event], Callable[[State, Any], State]] = {
    events.SessionRewound: _rewound,
    events.RecordRequested: _requested,
    events.RecordChecked: _checked,
}
