"""The fold of the events about a model call: its start, its reply, its failures and their repairs."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from wakeline.kernel.history import repairs, summaries
from wakeline.kernel.history.edits import Edited, patched
from wakeline.kernel.history.repairs import Repair, Trial
from wakeline.kernel.log import events
from wakeline.kernel.state.conversation import Conversation, converse
from wakeline.kernel.state.run_state import ModelCall, RepairState, Replies, Retries, RunState
from wakeline.kernel.state.state import Answer, State, TokenCount, history_to_send, without_failed_reply
from wakeline.kernel.state.waits import RATE_LIMIT, RETRY, OpenWait
from wakeline.kernel.types.failures import RETRIED, Failure
from wakeline.kernel.types.messages import text_of
from wakeline.kernel.types.times import ms_of

_NO_RETRIES, _NO_REPAIR = Retries(), RepairState()
_CUT_BY_BUDGET = Failure("budget", "The run's budget ran out during a reply. Resume it with a larger one.")
_CUT_OFF = {
    "length": Failure("truncated", "The reply hit the length limit. Raise `max_output_tokens` and resume."),
    "content_filter": Failure(
        "content_filter", "The model refused, or the provider's filter stopped the reply."
    ),
}


def _reasoning_started(state: State, event: events.ReasoningStarted) -> State:
    if (run := state.run) is None:
        return state
    settings = event.model, event.slot, event.temperature, event.reasoning_effort
    call = ModelCall(True, *settings, event.reserved, event.capped, run.call.tries + 1, run.call.remote_task)
    run = replace(run, call=call, waits=run.waits.minus(RETRY, RATE_LIMIT) if run.waits.open else run.waits)
    conversation = without_failed_reply(state)
    edited = state.edited
    if event.changes or edited.messages is not None:
        edited = patched(edited, event.changes, history_to_send(state))
    return replace(state, conversation=conversation, edited=edited, run=run)


def _assistant_message(state: State, event: events.AssistantMessage) -> State:
    conversation = converse(state.conversation, replace(event, blocks=()) if event.withheld else event)
    run, turn, text = state.run, state.turn, text_of(event.blocks)
    if run is None:
        supplied_answer = Answer(text) if event.stop_reason == "stop" else None
        return replace(state, conversation=conversation, answer=supplied_answer)
    is_spent = run.call.is_capped and event.stop_reason == "length" and not _is_far_from_cap(run, event)
    is_cancelled, is_final = event.stop_reason == "cancelled", event.stop_reason == "stop"
    replies, tries = run.replies, run.call.tries if is_cancelled else 0
    remote_task = "" if is_final else run.call.remote_task
    run = replace(
        run,
        spending=run.spending.plus(event.usage),
        call=replace(run.call, is_running=False, tries=tries, remote_task=remote_task),
        retries=_NO_RETRIES,
        repair=_NO_REPAIR,
        replies=Replies(
            count=replies.count + (not is_cancelled),
            pauses=replies.pauses + 1 if event.stop_reason == "pause" else 0,
            corrections=replies.corrections,
            text=replies.text + text if replies.pauses else text,
            output=event.output,
            is_final=is_final,
        ),
        failure=run.failure or (_CUT_BY_BUDGET if is_spent else _CUT_OFF.get(event.stop_reason)),
    )
    token_count, usage = state.token_count, event.usage
    if usage and not usage.estimated:
        token_count = TokenCount(len(state.conversation.history), usage.input_tokens, usage.output_tokens)
    if turn.asked_after:
        turn = turn.replace(asked_after=frozenset())
    return replace(state, conversation=conversation, run=run, turn=turn, answer=None, token_count=token_count)


def _is_far_from_cap(run: RunState, event: events.AssistantMessage) -> bool:
    """Whether the reply stopped far below its cap. Then the context was full, and more budget is no help."""
    usage, cap = event.usage, run.call.reserved.output_tokens if run.call.reserved else 0
    return usage is not None and not usage.estimated and usage.output_tokens * 2 < cap


def _reasoning_failed(state: State, event: events.ReasoningFailed) -> State:
    if (run := state.run) is None:
        return state
    # A backup's lasting failure rules out only that backup.
    is_ruled_out = event.kind == "provider_permanent" and event.retry_at is not None
    is_attempt = event.kind in RETRIED or is_ruled_out
    # What one model has refused, the next may accept.
    trial = None if is_ruled_out or event.fallback is not None else run.repair.trial
    since_ms = ms_of(event.at) if event.at else 0
    pause = event.retry_at and OpenWait(RETRY, RETRY, ms_of(event.retry_at), since_ms=since_ms)
    return state.with_run(
        spending=run.spending.plus(event.usage),
        call=run.call.replace(is_running=False),
        retries=_retries_after(run, event, is_attempt),
        waits=run.waits.plus(pause) if pause else run.waits,
        repair=RepairState(trial, event.message, event.message if event.too_long else ""),
    )


def _retries_after(run: RunState, event: events.ReasoningFailed, is_attempt: bool) -> Retries:
    retries = run.retries
    if not is_attempt:
        return retries.replace(empty_replies=retries.empty_replies + (event.kind == "empty_reply"))
    if event.retry_until:
        retries = retries.replace(until_ms=ms_of(event.retry_until))
    if event.fallback is not None:
        failed = (*retries.failed_slots, run.call.slot)
        return retries.replace(failed_slots=failed, met_outage=event.retry_until is not None)
    faults = retries.faults + (not event.retry_until)
    return retries.replace(attempts=retries.attempts + 1, failed_slots=(), met_outage=False, faults=faults)


def _reasoning_deferred(state: State, event: events.ReasoningDeferred) -> State:
    if (run := state.run) is None:
        return state
    queued = OpenWait(RATE_LIMIT, RATE_LIMIT, 0, event.account)
    return state.with_run(call=run.call.replace(is_running=False), waits=run.waits.plus(queued))


def _repair_tried(state: State, event: events.RepairTried) -> State:
    if (run := state.run) is None:
        return state
    last = run.repair.trial or Trial(event.repair, event.suspect, ())
    trial = last.replace(
        repair=event.repair,
        suspect=event.suspect,
        refusals=(*last.refusals, repairs.error_pattern(run.repair.refusal)),
        base=event.base,
        tried=(*last.tried, event.repair),
    )
    return state.with_run(repair=run.repair.replace(trial=trial))


def _repair_kept(state: State, event: events.RepairKept) -> State:
    refused = state.refused_settings
    if state.run and event.repair.settings:
        model = state.run.call.model
        refused = refused | {model: refused.get(model, {}) | event.repair.settings}
    history = repairs.repaired(state.conversation.history, event.repair)
    return replace(state, conversation=Conversation(history), refused_settings=refused)


def _image_withheld(state: State, event: events.ImageWithheld) -> State:
    history = state.conversation.history
    numbers = event.images or tuple(
        number for number, (at, _) in enumerate(repairs.images_in(history)) if at >= event.first
    )
    if state.run:
        state = state.with_run(withheld=state.run.withheld + len(numbers))
    return replace(state, conversation=Conversation(repairs.repaired(history, Repair(images=numbers))))


def _context_compacted(state: State, event: events.ContextCompacted) -> State:
    history = without_failed_reply(state).history
    history = summaries.compacted(history, event.summary, event.message_count, event.kept_prompt)
    state = state.with_run(repair=_NO_REPAIR, summarised=summaries.Progress())
    return replace(state, conversation=Conversation(history), edited=Edited(), token_count=TokenCount())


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
