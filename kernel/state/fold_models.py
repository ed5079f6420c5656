"""The fold of the events about a model call: its start, its reply, its failures and their repairs."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from wakeline.kernel.history import repairs, summaries
from wakeline.kernel.history.edits import Edited, patched
from wakeline.kernel.history.repairs import Repair, Trial
from wakeline.kernel.log import events
from wakeline.kernel.state.conversation import Conversation, converse
from wakeline.kernel.state.state import (
    NO_RETRIES,
    Announced,
    Answer,
    Retries,
    RunState,
    State,
    TokenCount,
    history_to_send,
    without_failed_reply,
)
from wakeline.kernel.types.failures import RETRIED, Failure
from wakeline.kernel.types.messages import text_of
from wakeline.kernel.types.times import ms_of

_CUT_BY_BUDGET = Failure("budget", "The run's budget ran out during a reply. Resume it with a larger one.")
_CUT_OFF = {
    "length": Failure("truncated", "The reply hit the length limit. Raise `max_output_tokens` and resume."),
    "content_filter": Failure(
        "content_filter", "The model refused, or the provider's filter stopped the reply."
    ),
}


def _reasoning_started(state: State, event: events.ReasoningStarted) -> State:
    if state.run is None:
        return state
    run = replace(
        state.run,
        reasoning=True,
        deferred_on="",
        announced=Announced(event.model, event.slot, event.temperature, event.reasoning_effort),
        tries=state.run.tries + 1,
        reserved=event.reserved,
        is_capped=event.capped,
    )
    conversation = without_failed_reply(state)
    history = history_to_send(state) if run.trial else conversation.history
    return replace(
        state, conversation=conversation, edited=patched(state.edited, event.changes, history), run=run
    )


def _assistant_message(state: State, event: events.AssistantMessage) -> State:
    conversation = converse(state.conversation, replace(event, blocks=()) if event.withheld else event)
    run, turn, text = state.run, state.turn, text_of(event.blocks)
    if run is None:
        supplied_answer = Answer(text) if event.stop_reason == "stop" else None
        return replace(state, conversation=conversation, answer=supplied_answer)
    is_spent = run.is_capped and event.stop_reason == "length" and not _is_far_from_cap(run, event)
    run = replace(
        run,
        usage=run.usage + event.usage if event.usage else run.usage,
        steps=run.steps + (event.stop_reason != "cancelled"),
        reasoning=False,
        failed_attempts=0,
        retries=NO_RETRIES,
        trial=None,
        too_long="",
        pauses=run.pauses + 1 if event.stop_reason == "pause" else 0,
        answer=run.answer + text if run.pauses else text,
        output=event.output,
        tries=run.tries if event.stop_reason == "cancelled" else 0,
        remote_task="" if event.stop_reason == "stop" else run.remote_task,
        finished=event.stop_reason == "stop",
        failure=run.failure or (_CUT_BY_BUDGET if is_spent else _CUT_OFF.get(event.stop_reason)),
    )
    measure, usage = state.measure, event.usage
    if usage and not usage.estimated:
        measure = TokenCount(len(state.conversation.history), usage.input_tokens, usage.output_tokens)
    if turn.asked_after:
        turn = turn.replace(asked_after=frozenset())
    return replace(state, conversation=conversation, run=run, turn=turn, answer=None, measure=measure)


def _is_far_from_cap(run: RunState, event: events.AssistantMessage) -> bool:
    """Then the end of the model's context has cut the reply off, and a larger budget would not help."""
    usage, cap = event.usage, run.reserved.output_tokens if run.reserved else 0
    return usage is not None and not usage.estimated and usage.output_tokens * 2 < cap


def _reasoning_failed(state: State, event: events.ReasoningFailed) -> State:
    run = state.run
    if run is None:
        return state
    # A backup's lasting failure rules out only that backup.
    is_ruled_out = event.kind == "provider_permanent" and event.retry_at is not None
    is_attempt = event.kind in RETRIED or is_ruled_out
    run = replace(
        run,
        usage=run.usage + event.usage if event.usage else run.usage,
        reasoning=False,
        failed_attempts=run.failed_attempts + (is_attempt and event.fallback is None),
        retries=_retries_after(run, event, is_attempt),
        retry_ms=ms_of(event.retry_at) if event.retry_at else 0,
        refusal=event.message,
        too_long=event.message if event.too_long else "",
        # What one model has refused, the next may accept.
        trial=None if is_ruled_out or event.fallback is not None else run.trial,
    )
    return replace(state, run=run)


def _retries_after(run: RunState, event: events.ReasoningFailed, is_attempt: bool) -> Retries:
    retries = run.retries
    if not is_attempt:
        return retries.replace(empty_replies=retries.empty_replies + (event.kind == "empty_reply"))
    if event.retry_until:
        retries = retries.replace(until_ms=ms_of(event.retry_until))
    if event.fallback is not None:
        failed = (*retries.failed_slots, run.announced.slot)
        return retries.replace(failed_slots=failed, met_outage=event.retry_until is not None)
    return retries.replace(failed_slots=(), met_outage=False, faults=retries.faults + (not event.retry_until))


def _reasoning_deferred(state: State, event: events.ReasoningDeferred) -> State:
    return replace(state, run=state.run and replace(state.run, reasoning=False, deferred_on=event.account))


def _repair_tried(state: State, event: events.RepairTried) -> State:
    run = state.run
    if run is None:
        return state
    last = run.trial or Trial(event.repair, event.suspect, ())
    trial = last.replace(
        repair=event.repair,
        suspect=event.suspect,
        refusals=(*last.refusals, repairs.wording(run.refusal)),
        base=event.base,
        tried=(*last.tried, event.repair),
    )
    return replace(state, run=replace(run, trial=trial))


def _repair_kept(state: State, event: events.RepairKept) -> State:
    refused = state.refused_settings
    if state.run and event.repair.settings:
        model = state.run.announced.model
        refused = refused | {model: refused.get(model, {}) | event.repair.settings}
    history = repairs.repaired(state.conversation.history, event.repair)
    return replace(state, conversation=Conversation(history), refused_settings=refused)


def _image_withheld(state: State, event: events.ImageWithheld) -> State:
    history = state.conversation.history
    numbers = event.images or tuple(
        number for number, (at, _) in enumerate(repairs.images_in(history)) if at >= event.first
    )
    return replace(state, conversation=Conversation(repairs.repaired(history, Repair(images=numbers))))


def _context_compacted(state: State, event: events.ContextCompacted) -> State:
    history = without_failed_reply(state).history
    return replace(
        state,
        conversation=Conversation(
            summaries.compacted(history, event.summary, event.message_count, event.kept_prompt)
        ),
        run=state.run and replace(state.run, too_long="", trial=None, summarised=summaries.Progress()),
        edited=Edited(),
        measure=TokenCount(),
    )


FOLDS: dict[type[events.Event], Callable[[State, Any], State]] = {
    events.ReasoningStarted: _reasoning_started,
    events.AssistantMessage: _assistant_message,
    events.ReasoningFailed: _reasoning_failed,
    events.ReasoningDeferred: _reasoning_deferred,
    events.RepairTried: _repair_tried,
    events.RepairKept: _repair_kept,
    events.ImageWithheld: _image_withheld,
    events.ContextCompacted: _context_compacted,
}
