"""The step function.

A session is idle or has one run. A run gets a plan (`resolving.py`), then goes round between a model call
(`reasoning.py`) and the calls of its reply (`calls.py`) until it ends (`runs.py`); then the next prompt
starts. A call may wait for a person (`approvals.py`) or for a child (`delegation.py`). Before its first
model call a run may be routed (`routing.py`) or try variants (`variants.py`). Both work through branches,
each of which goes round in the same way on a state of its own (`lanes.py`). So does the summary that shortens
a long history (`compaction.py`).

`decide` takes in what has happened, then does all that can be done without waiting.

The host's duties:

1. Store the step's events and letters in one commit, which also takes its prompts from the inbox, and its
   signals unless `state.given` still needs them.
2. Start its effects only once that commit is stored.
3. Stop any effect whose key has left `state.wanted`.
4. Feed each effect's result back, and call again at `next_timer`.
5. If the rules do not meet `need_of`, call again with ones that do, where it has them.
6. When nothing is wanted, give the session up until `next_due`.
"""

from collections.abc import Callable, Sequence
from typing import Any

from msgspec.structs import replace

from wakeline.kernel import inputs
from wakeline.kernel.branches import progress, routing, variants
from wakeline.kernel.log.commands import (
    Cancel,
    ChildAsks,
    ChildEnds,
    ChildSettled,
    Choice,
    Decision,
    QueueReady,
    ToolReport,
)
from wakeline.kernel.model_calls import answers, compaction, deferrals, reasoning
from wakeline.kernel.run import (
    approvals,
    branch_status,
    delegation,
    lifecycle,
    planning,
    remote_tasks,
    tool_calls,
)
from wakeline.kernel.run.needs import is_met, need_of
from wakeline.kernel.state.state import State
from wakeline.kernel.step import BranchStep, Rules, Step
from wakeline.kernel.types.branch_kinds import ROUTING

_OF_MODEL_CALLS = (
    inputs.Composed,
    inputs.ModelReplied,
    inputs.ModelFailed,
    inputs.ModelDeferred,
    inputs.QueueChecked,
)


def decide(
    state: State, happened: Sequence[inputs.Input], rules: Rules, now_ms: int, *, gives_way: bool = False
) -> Step:
    """With `gives_way`, the next prompt stays queued."""
    step = Step(state, rules, now_ms)
    step.gives_way = gives_way
    for each in sorted(happened, key=_rank) if len(happened) > 1 else happened:
        _HANDLERS[type(each)](progress.owner(step, _key_of(each)) if step.state.branches else step, each)
    while _advance(step):
        pass
    wanted = step.state.wanted
    step.effects = [effect for effect in step.effects if effect.key in wanted]
    if step.state.given:
        _forget_what_is_logged(step)
    return step


def _advance(step: Step) -> bool:
    """Make one move with the run and one with each branch. True if there may be another."""
    logged = len(step.events)
    _advance_run(step)
    if not step.state.branches:
        return len(step.events) > logged and not step.state.pending
    for branch in step.state.branches:
        progress.advance(BranchStep(step, branch))
    return len(step.events) > logged


def _advance_run(step: Step) -> None:
    state, run = step.state, step.state.run
    if run is None:
        _take_next(step)
    elif state.damage:
        lifecycle.fail(step, "storage", state.damage)
    elif step.is_overdue:
        lifecycle.fail(
            step, "deadline", "The run's deadline passed. Resume it, or send a later deadline next time."
        )
    elif run.failure:
        if not state.pending:
            lifecycle.fail(step, run.failure.kind, run.failure.message)
    elif run.handoffs > step.rules.limits.max_handoffs:
        message = f"The run was handed off {run.handoffs} times, past max_handoffs. Look for a loop."
        lifecycle.fail(step, "limit", message)
    elif not run.version:
        if _may_go_on(step):
            planning.advance(step)
    elif state.draining or run.version != step.rules.version:
        pass
    elif state.conversation.calls:
        _take_calls(step)
    elif not state.pending:
        _take_turn(step)


def _take_next(step: Step) -> None:
    state = step.state
    front = state.queue[0] if state.queue and not (state.abandoned or state.draining) else None
    if front and front.damage:
        lifecycle.start(step)
        lifecycle.fail(step, "storage", front.damage)
    elif front and front.cancelled:
        lifecycle.start(step)
        lifecycle.cancel(step, front.cancelled)
    elif _may_go_on(step) and not (front and step.gives_way):
        (planning.start if front else remote_tasks.cancel_abandoned)(step)


def _may_go_on(step: Step) -> bool:
    need = need_of(step.state, step.rules)
    return need is not None and is_met(need, step.rules) and not step.state.draining


def _take_calls(step: Step) -> None:
    logged = len(step.events)
    approvals.expire(step)
    tool_calls.advance(step)
    if len(step.events) == logged:
        approvals.park(step)


def _forget_what_is_logged(step: Step) -> None:
    states = [step.state, *(branch.state for branch in step.state.branches.values())]
    given = {
        call: result
        for call, result in step.given.items()
        if any(each.conversation.open_call(call) for each in states)
    }
    step.state = replace(step.state, given=given)


def _take_turn(step: Step) -> None:
    run = step.run
    if run.is_choosing:
        variants.advance(step)
    elif step.state.branches and branch_status.open_among(step, ROUTING):
        routing.settle(step)
    elif run.finished:
        if not answers.conclude(step):
            routing.after_reply(step)
    elif compaction.advance(step) or (step.rules.routes and routing.before_reply(step)):
        pass
    elif run.variants:
        variants.start(step)
    else:
        reasoning.advance(step)


def _key_of(happened: inputs.Input) -> str:
    """That of the effect that this is the result of, if any."""
    if isinstance(happened, ToolReport | inputs.Vetted | ChildEnds):
        return happened.call
    return happened.key if isinstance(happened, _OF_MODEL_CALLS) else ""


def _on_queued(step: Step, queued: inputs.Queued) -> None:
    step.state = replace(step.state, queue=step.state.queue + queued.prompts)


def _on_newest(step: Step, newest: inputs.Newest) -> None:
    step.state = replace(step.state, newest=step.state.newest | newest.versions)


def _on_streamed(step: Step, streamed: inputs.Streamed) -> None:
    step.streamed[streamed.key] = streamed


def _on_draining(step: Step, _: inputs.Draining) -> None:
    step.state = replace(step.state, draining=True)


def _on_log_damaged(step: Step, damaged: inputs.LogDamaged) -> None:
    step.state = replace(step.state, damage=damaged.message)


# Inputs that arrive together are taken in this order. A result that is in hand is kept before a
# cancel closes its call, and a cancel comes before the verdict that would start something.
_HANDLERS: dict[type, Callable[[Step, Any], None]] = {
    inputs.Queued: _on_queued,
    inputs.Newest: _on_newest,
    inputs.Streamed: _on_streamed,
    inputs.Draining: _on_draining,
    inputs.LogDamaged: _on_log_damaged,
    inputs.TakenOver: lifecycle.on_taken_over,
    ToolReport: tool_calls.on_report,
    inputs.RemoteNoted: remote_tasks.on_noted,
    inputs.RemoteStopped: remote_tasks.on_stopped,
    Decision: approvals.on_decision,
    ChildAsks: approvals.on_child_asks,
    ChildSettled: approvals.on_child_settled,
    ChildEnds: delegation.on_child_ends,
    inputs.ModelReplied: reasoning.on_replied,
    inputs.ModelFailed: reasoning.on_failed,
    inputs.ModelDeferred: deferrals.on_deferred,
    inputs.QueueChecked: deferrals.on_checked,
    QueueReady: deferrals.on_call,
    Cancel: lifecycle.on_cancel,
    Choice: variants.on_choice,
    inputs.Resolved: planning.on_resolved,
    inputs.Unresolvable: planning.on_unresolvable,
    inputs.Composed: reasoning.on_composed,
    inputs.Guarded: routing.on_guarded,
    inputs.Vetted: tool_calls.on_vetted,
    inputs.NobodyServes: lifecycle.on_nobody_serves,
}
_RANKS = {kind: rank for rank, kind in enumerate(_HANDLERS)}
# A child's news keeps its own order.
_RANKS[ChildSettled] = _RANKS[ChildAsks]


def _rank(happened: inputs.Input) -> int:
    return _RANKS[type(happened)]
