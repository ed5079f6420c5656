"""The fold of events that have a `branch`. A branch's steps change only that branch's own state."""

from collections.abc import Callable, Mapping
from typing import Any

from msgspec.structs import replace

from wakeline.kernel.history import summaries
from wakeline.kernel.history.summaries import Part
from wakeline.kernel.log.events import (
    AssistantMessage,
    BranchCommitted,
    BranchCompleted,
    BranchDiscarded,
    BranchEnded,
    BranchFailed,
    BranchScheduled,
    ChildEnded,
    Event,
    ReasoningFailed,
)
from wakeline.kernel.state.conversation import Conversation
from wakeline.kernel.state.state import Branch, RunState, State, awaits_summary
from wakeline.kernel.state.turn import Turn
from wakeline.kernel.types.branch_kinds import ADOPTABLE, NOTES, ROUTERS, ROUTING, SERIAL
from wakeline.kernel.types.failures import Failure
from wakeline.kernel.types.messages import Usage
from wakeline.kernel.types.times import ms_of

_UNPAID = ("budget", "invalid_prompt")
_SMALLEST_PART_TOKENS = 16


def apply(state: State, event: Event, folds: Mapping[type[Event], Callable[[State, Any], State]]) -> State:
    """`folds` are those of a run's own events."""
    if type(event) is BranchScheduled:
        return _scheduled(state, event)
    branch = state.branches.get(event.branch or "")
    if branch is None:
        return state
    if isinstance(event, BranchEnded):
        return _ended(state, branch, event)
    if type(event) is BranchCompleted:
        changed = branch.replace(optimization=event.optimization, result=event.result or "")
        return state.with_branch(changed.replace(completed_ms=_ms(event)))
    fold = folds.get(type(event))
    return state.with_branch(
        branch.replace(
            state=fold(branch.state, event) if fold else branch.state,
            has_reply=branch.has_reply or type(event) is AssistantMessage,
            events=(*branch.events, _as_adopted(event)) if branch.purpose in ADOPTABLE else (),
        )
    )


def _scheduled(state: State, event: BranchScheduled) -> State:
    run, turn, name = state.run, state.turn, event.branch or ""
    if run is None:
        return state
    own_run = RunState(
        run.id,
        run.agent,
        name,
        None if event.purpose == "shadow" else run.deadline_ms,
        steps=run.steps,
        corrections=run.corrections,
        budget=run.budget,
        wishes=run.wishes,
        parent=run.parent,
        traceparent=run.traceparent,
        tenant=run.tenant,
        priority=run.priority,
        version=run.version,
        replayable=run.replayable,
        overrides=run.overrides,
        purpose=event.purpose,
        reviews=run.finished or event.part is not None,
        part=event.part,
    )
    if run.trial and event.purpose in ROUTING - ROUTERS:
        own_run = _with_trial_of(run, own_run).replace(summarised=run.summarised)
    own_turn = turn.replace(variant=event.variant or turn.variant)
    own = State(
        state.conversation,
        own_run,
        state.context,
        state.edited,
        turn=own_turn,
        refused_settings=state.refused_settings,
        states=state.states,
        measure=state.measure,
    )
    if event.part:
        told = summaries.to_summarise(state.conversation.history, run.summarised, event.part)
        own = own.replace(conversation=Conversation(told))
    elif event.purpose == "variant":
        run = run.replace(variants=(), is_choosing=True)
    elif event.purpose == "shadow":
        turn = turn.replace(has_shadow=True)
    elif event.optimization != SERIAL:
        turn = turn.replace(has_speculated=True)
    state = state.replace(run=run, turn=turn, branch_count=state.branch_count + 1)
    return state.with_branch(Branch(name, event.purpose, event.optimization, own, _ms(event)))


def _ended(state: State, branch: Branch, event: BranchEnded) -> State:
    state = state.replace(
        branches={name: each for name, each in state.branches.items() if each is not branch}
    )
    run, turn = state.run, state.turn
    if run is None or run.id != event.run:  # A shadow may outlive its run.
        return state
    run = run.replace(usage=run.usage + (event.usage or Usage()))
    if type(event) is not BranchCommitted:
        run = run.replace(forfeited=run.forfeited + branch.state.conversation.shares)
    if type(event) is BranchFailed and event.kind in _UNPAID and branch.purpose in ROUTERS:
        # Taken for a miss, it would change the answer.
        run = run.replace(failure=run.failure or Failure(event.kind, event.message))
    elif branch.run.part:
        run = _with_part_ended(run, branch, branch.run.part, event)
    elif branch.purpose in ROUTING - ROUTERS and _needs_summary(branch.run, event):
        run = _with_trial_of(branch.run, run)
    elif branch.purpose in ROUTING:
        turn = _with_verdict(turn, branch, event)
    elif branch.purpose == "variant":
        run = _with_variant_ended(run, event)
    if type(event) is BranchCommitted and branch.purpose in ADOPTABLE:
        run, turn = run.replace(key=branch.id), turn.replace(variant=branch.state.turn.variant)
        state = state.replace(measure=branch.state.measure)
    refused = state.refused_settings | branch.state.refused_settings
    return state.replace(run=run, turn=turn, refused_settings=refused)


def _needs_summary(run: RunState, event: BranchEnded) -> bool:
    # Format 1 logged no repair, and only the refusal.
    is_refused = type(event) is BranchFailed and event.kind == "provider_permanent"
    return awaits_summary(run) or bool(run.too_long and is_refused)


def _with_trial_of(source: RunState, run: RunState) -> RunState:
    """A branch cannot make a summary, so the run makes it, and the branch's successor goes on with it."""
    return run.replace(
        trial=source.trial, refusal=source.refusal, too_long=source.too_long, announced=source.announced
    )


def _with_verdict(turn: Turn, branch: Branch, event: BranchEnded) -> Turn:
    purpose, is_hit = branch.purpose, type(event) is BranchCommitted
    if is_hit or (type(event) is BranchDiscarded and event.reason == "miss"):
        turn = turn.replace(settled_ms=_ms(event))
    elif type(event) is not BranchFailed:
        return turn
    elif purpose not in ROUTERS:
        return turn.replace(failure=Failure(event.kind, event.message))
    if purpose in NOTES:
        return turn.replace(notes=branch.result)
    if is_hit and purpose == "skill":
        turn = turn.replace(skill=branch.result, failure=None)
    elif is_hit and purpose == "reasoning":
        turn = turn.replace(strategy=branch.result, failure=None)
    return turn.with_verdict(purpose, is_after=branch.run.reviews) if purpose in ROUTERS else turn


def _with_part_ended(run: RunState, branch: Branch, part: Part, event: BranchEnded) -> RunState:
    if type(event) is BranchCommitted:
        return run.replace(summarised=run.summarised.replace(stop=part.stop, summary=branch.result))
    if type(event) is not BranchFailed:
        return run
    # A request that just fits the context leaves no room for its reply.
    is_too_long = branch.run.too_long or event.kind == "truncated"
    if is_too_long and part.tokens >= 2 * _SMALLEST_PART_TOKENS:
        return run.replace(summarised=run.summarised.replace(part_tokens=part.tokens // 2))
    if run.trial and not run.too_long and event.kind not in _UNPAID:
        # That the history is too long was only a guess, so the other repairs get their turn.
        return run.replace(trial=run.trial.replace(repair=run.trial.base, may_summarise=False))
    kind = "compaction" if is_too_long else event.kind
    why = (
        "Each try was cut off. Give `Compaction` another `model`."
        if event.kind == "truncated"
        else event.message
    )
    return run.replace(
        failure=run.failure or Failure(kind, f"The conversation could not be summarised. {why}")
    )


def _with_variant_ended(run: RunState, event: BranchEnded) -> RunState:
    if type(event) is BranchFailed:
        return run.replace(variant_failure=run.variant_failure or Failure(event.kind, event.message))
    if type(event) is BranchCommitted:
        return run.replace(is_choosing=False, waiting=False, expires_ms=0)
    return run.replace(has_discarded=True, waiting=False)


def _as_adopted(event: Event) -> Event:
    copy = replace(event, session="", seq=0, at=None, branch=None, adopted_from=event.branch)
    if isinstance(copy, AssistantMessage | ReasoningFailed | ChildEnded):
        copy.usage = None
    return copy


def _ms(event: Event) -> int:
    return ms_of(event.at) if event.at else 0
