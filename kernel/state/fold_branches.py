"""The fold of events that have a `branch`. A branch's steps change only that branch's own state."""

from collections.abc import Callable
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
from wakeline.kernel.state.run_state import BranchRole, Replies, RunState
from wakeline.kernel.state.state import Branch, State, awaits_summary
from wakeline.kernel.state.turn import Turn
from wakeline.kernel.state.waits import CHOICE, OpenWait
from wakeline.kernel.types.branch_kinds import ADOPTABLE, NOTES, ROUTERS, ROUTING, SERIAL
from wakeline.kernel.types.failures import Failure
from wakeline.kernel.types.times import ms_of

_BUDGET_FAILURES = ("budget", "invalid_prompt")
_SMALLEST_PART_TOKENS = 16


def apply(state: State, event: Event, fold: Callable[[State, Any], State]) -> State:
    """`fold` is what the event would do to a run."""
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
    has_reply = branch.has_reply or type(event) is AssistantMessage
    events = (*branch.events, _as_adopted(event)) if branch.purpose in ADOPTABLE else ()
    own = fold(branch.state, event)
    return state.with_branch(branch.replace(state=own, has_reply=has_reply, events=events))


def _scheduled(state: State, event: BranchScheduled) -> State:
    run, turn, name = state.run, state.turn, event.branch or ""
    if run is None:
        return state
    own_run = RunState(
        run.id,
        run.agent,
        name,
        sender=run.sender,
        plan=run.plan,
        replies=Replies(run.replies.count, corrections=run.replies.corrections),
        branch=BranchRole(event.purpose, run.replies.is_final or event.part is not None, event.part),
    )
    if run.repair.trial and event.purpose in ROUTING - ROUTERS:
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
        token_count=state.token_count,
    )
    if event.part:
        messages = summaries.to_summarise(state.conversation.history, run.summarised, event.part)
        own = own.replace(conversation=Conversation(messages))
    elif event.purpose == "variant":
        waits = run.waits.plus(OpenWait(CHOICE, CHOICE))
        run = run.replace(variants=run.variants.replace(requested=()), waits=waits)
    elif event.purpose == "shadow":
        turn = turn.replace(has_shadow=True)
    elif event.optimization != SERIAL:
        turn = turn.replace(has_speculated=True)
    state = state.replace(run=run, turn=turn, branch_count=state.branch_count + 1)
    return state.with_branch(Branch(name, event.purpose, event.optimization, own, _ms(event)))


def _ended(state: State, branch: Branch, event: BranchEnded) -> State:
    others = {name: each for name, each in state.branches.items() if each is not branch}
    state = state.replace(branches=others)
    run, turn = state.run, state.turn
    if run is None or run.id != event.run:  # A shadow may outlive its run.
        return state
    spending = run.spending.plus(event.usage)
    if type(event) is not BranchCommitted:
        spending = spending.replace(forfeited=spending.forfeited + branch.state.conversation.shares)
    run = run.replace(spending=spending)
    match branch.purpose, event:
        case purpose, BranchFailed() if event.kind in _BUDGET_FAILURES and purpose in ROUTERS:
            # Treating this failure as a miss would change the answer, so the run fails.
            run = run.replace(failure=run.failure or Failure(event.kind, event.message))
        case "summary", _ if branch.run.branch.part:
            run = _with_part_ended(run, branch, branch.run.branch.part, event)
        case "variant", _:
            run = _with_variant_ended(run, event)
        case purpose, _ if purpose in ROUTING - ROUTERS and _needs_summary(branch.run, event):
            run = _with_trial_of(branch.run, run)
        case purpose, _ if purpose in ROUTING:
            turn = _with_routing_result(turn, branch, event)
    if type(event) is BranchCommitted and branch.purpose in ADOPTABLE:
        run, turn = run.replace(key=branch.id), turn.replace(variant=branch.state.turn.variant)
        state = state.replace(token_count=branch.state.token_count)
    refused = state.refused_settings | branch.state.refused_settings
    return state.replace(run=run, turn=turn, refused_settings=refused)


def _needs_summary(run: RunState, event: BranchEnded) -> bool:
    # Format 1 logged no repair, and only the refusal.
    is_refused = type(event) is BranchFailed and event.kind == "provider_permanent"
    return awaits_summary(run) or bool(run.repair.too_long and is_refused)


def _with_trial_of(source: RunState, run: RunState) -> RunState:
    """Copy the repair trial to `run`. A branch cannot summarise, so its trial passes through its run."""
    own = run.call
    call = source.call.replace(
        is_running=own.is_running, tries=own.tries, reserved=own.reserved, is_capped=own.is_capped
    )
    return run.replace(repair=source.repair, call=call)


def _with_routing_result(turn: Turn, branch: Branch, event: BranchEnded) -> Turn:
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
    return (
        turn.with_asked(purpose, is_after=branch.run.branch.sees_last_reply) if purpose in ROUTERS else turn
    )


def _with_part_ended(run: RunState, branch: Branch, part: Part, event: BranchEnded) -> RunState:
    if type(event) is BranchCommitted:
        return run.replace(summarised=run.summarised.replace(stop=part.stop, summary=branch.result))
    if type(event) is not BranchFailed:
        return run
    # A request that just fits the context leaves no room for its reply.
    is_too_long = branch.run.repair.too_long or event.kind == "truncated"
    if is_too_long and part.tokens >= 2 * _SMALLEST_PART_TOKENS:
        return run.replace(summarised=run.summarised.replace(part_tokens=part.tokens // 2))
    if run.repair.trial and not run.repair.too_long and event.kind not in _BUDGET_FAILURES:
        # It was only a guess that the history is too long, so go on to the other repairs.
        trial = run.repair.trial.replace(repair=run.repair.trial.base, may_summarise=False)
        return run.replace(repair=run.repair.replace(trial=trial))
    kind = "compaction" if is_too_long else event.kind
    cut_off = "Each try was cut off. Give `Compaction` another `model`."
    why = cut_off if event.kind == "truncated" else event.message
    failure = Failure(kind, f"The conversation could not be summarised. {why}")
    return run.replace(failure=run.failure or failure)


def _with_variant_ended(run: RunState, event: BranchEnded) -> RunState:
    variants, waits = run.variants, run.waits.replace(is_parked=False)
    if type(event) is BranchFailed:
        failure = variants.failure or Failure(event.kind, event.message)
        return run.replace(variants=variants.replace(failure=failure))
    if type(event) is BranchCommitted:
        return run.replace(waits=waits.minus(CHOICE))
    return run.replace(variants=variants.replace(has_discarded=True), waits=waits)


def _as_adopted(event: Event) -> Event:
    copy = replace(event, session="", seq=0, at=None, branch=None, adopted_from=event.branch)
    if isinstance(copy, AssistantMessage | ReasoningFailed | ChildEnded):
        copy.usage = None
    return copy


def _ms(event: Event) -> int:
    return ms_of(event.at) if event.at else 0
