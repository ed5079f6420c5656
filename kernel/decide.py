"""The step function.

A session is idle or has one run. A run gets a plan, then alternates between a model call and the tool calls
of its reply until it ends; then the next prompt starts. Whatever it waits for is in its wait table. Before
its first model call it may be routed, or try variants. Both use branches, each of which runs the same
loop on its own copy of the state. In a workflow's run, a function takes the model's place.

`decide` handles the inputs that have arrived, then does all that can be done without waiting.

The worker that holds the lease must:

1. Store the step's `events`, `marks` and `messages` in one commit, which also takes its prompts from the
   inbox, and its signals unless `state.given` still needs them. With `release`, that commit ends the lease.
2. Start its `effects` and `cleanups` only once that commit is stored.
3. Stop any effect whose key has left `state.wanted`.
4. Feed each effect's result back, and call again at `wake_ms`.
5. If the step has a `need`, call again with rules that meet it, or with an input that says why none do.
6. If the step `awaits_workflow`, run the workflow's function, and pass what it says to `go_on` before the
   commit. If the step still does after that, call again at once.
7. If the step `awaits_inbox`, read the inbox after the commit, and call again at once.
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
    ChildWoken,
    Choice,
    ToolReport,
)
from wakeline.kernel.model_calls import answers, compaction, rate_limit_waits, reasoning, retries
from wakeline.kernel.rules import Rules
from wakeline.kernel.run import (
    approvals,
    branch_status,
    deadlines,
    delegation,
    lifecycle,
    needs,
    planning,
    records,
    remote_tasks,
    tool_calls,
    tool_retries,
    tool_waits,
)
from wakeline.kernel.state.state import PassedOn, State
from wakeline.kernel.state.waits import CHOICE, OpenWait
from wakeline.kernel.step import BranchStep, Step, Table, follow, otherwise, run_and_branches
from wakeline.kernel.types.branch_kinds import ROUTING
from wakeline.kernel.workflows import progress as workflows

WAIT_KINDS = (
    approvals.WAITS
    | tool_waits.WAITS
    | tool_retries.WAITS
    | delegation.WAITS
    | records.WAITS
    | deadlines.WAITS
    | retries.WAITS
    | rate_limit_waits.WAITS
    | variants.WAITS
)


def decide(
    state: State,
    happened: Sequence[inputs.Input],
    rules: Rules,
    now_ms: int,
    *,
    gives_way: bool = False,
    inbox_read_ms: int | None = None,
) -> Step:
    """With `gives_way`, no new run starts, so that the worker can give its slot to another session."""
    step = Step(state, rules, now_ms, WAIT_KINDS)
    step.gives_way, step.inbox_read_ms = gives_way, inbox_read_ms
    for each in sorted(happened, key=_rank) if len(happened) > 1 else happened:
        _HANDLERS[type(each)](progress.owner(step, _key_of(each)) if step.state.branches else step, each)
    while _advance(step):
        pass
    _finish(step)
    return step


def go_on(step: Step, happened: inputs.Input) -> None:
    """Add to a step that is not stored yet. It starts no other run, since that may have to give way."""
    _HANDLERS[type(happened)](step, happened)
    while step.state.run and _advance(step):
        pass
    _finish(step)


def _finish(step: Step) -> None:
    if step.state.given:
        _drop_logged_results(step)
    _schedule_next(step)


def _advance(step: Step) -> bool:
    """Make one transition of the run and one of each branch. True if another may follow."""
    logged = len(step.events)
    for wait in step.run.waits.open.values() if step.state.run else ():
        kind = WAIT_KINDS[wait.kind]
        if kind.watch and _is_open(step, wait):
            kind.watch(step, wait)
        if kind.expire and wait.is_due(step.now_ms) and _is_open(step, wait):
            kind.expire(step, wait)
    follow(_RUN if step.state.run else _IDLE, step)
    if not step.state.branches:
        return len(step.events) > logged and not step.state.pending
    for branch in step.state.branches:
        progress.advance(BranchStep(step, branch))
    return len(step.events) > logged


def _is_open(step: Step, wait: OpenWait) -> bool:
    """What was done for an earlier wait may have ended this one, or the run."""
    return step.state.run is not None and wait.id in step.run.waits.open


def _schedule_next(step: Step) -> None:
    state, wanted = step.state, step.state.wanted
    step.effects = [effect for effect in step.effects if effect.key in wanted]
    step.awaits_workflow = state.workflow is not None and workflows.is_due(step)
    if step.awaits_workflow or step.awaits_inbox:
        return
    need = None if state.pending or state.draining else needs.need_of(state, step.rules)
    if need and not needs.is_met(need, step.rules) and not needs.is_passed_on(state, need):
        step.need = need
    elif wanted:
        step.wake_ms = needs.next_timer(state, step.now_ms)
    else:
        step.release = needs.release(state, step.rules, step.now_ms)


def _is_need_met(step: Step) -> bool:
    need = needs.need_of(step.state, step.rules)
    return need is not None and needs.is_met(need, step.rules)


def _has_task(step: Step) -> bool:
    return step.rules.task_to_cancel(step.state) is not None


def _is_late_with_no_worker(step: Step) -> bool:
    deadline_ms = step.state.queue[0].deadline_ms
    is_late = deadline_ms is not None and deadline_ms <= step.now_ms
    return is_late and needs.is_passed_on(step.state, needs.need_of(step.state, step.rules))


def _end_unstarted(step: Step) -> None:
    """End a damaged, cancelled or late prompt. A late one fails by its deadline, in the next pass."""
    prompt = step.state.queue[0]
    lifecycle.start(step)
    if prompt.damage:
        lifecycle.fail(step, "storage", prompt.damage)
    elif prompt.cancelled:
        lifecycle.cancel(step, prompt.cancelled)


def _may_compact(step: Step) -> bool:
    return bool(step.rules.definition.compact_at_tokens or step.run.repair.trial or step.state.branches)


def _fail_for_handoffs(step: Step) -> None:
    message = f"The run was handed off {step.run.handoffs} times, past max_handoffs. Look for a loop."
    lifecycle.fail(step, "limit", message)


def _advance_calls(step: Step) -> None:
    logged = len(step.events)
    tool_calls.advance(step)
    lifecycle.park_if_idle(step, logged)


_IDLE: Table[Step] = (
    (lambda step: step.state.draining, None),
    (lambda step: _has_task(step) and _is_need_met(step), remote_tasks.cancel_abandoned),
    (lambda step: _has_task(step) or not step.state.queue, None),
    (lambda step: step.state.queue[0].damage or step.state.queue[0].cancelled, _end_unstarted),
    (_is_late_with_no_worker, _end_unstarted),
    (lambda step: _is_need_met(step) and not step.gives_way, planning.start),
)
_RUN: Table[Step] = (
    (lambda step: step.state.damage, lambda step: lifecycle.fail(step, "storage", step.state.damage or "")),
    (lambda step: step.run.failure, lifecycle.fail_when_idle),
    (lambda step: step.run.handoffs > step.rules.limits.max_handoffs, _fail_for_handoffs),
    (lambda step: step.state.draining, None),
    (lambda step: not step.run.plan.version and _is_need_met(step), planning.advance),
    (lambda step: step.run.plan.version != step.rules.version, None),
    (lambda step: step.rules.is_workflow, workflows.advance),
    (lambda step: step.state.conversation.calls, _advance_calls),
    (lambda step: step.state.pending, None),
    (lambda step: CHOICE in step.run.waits.open, variants.advance),
    (lambda step: step.state.branches and branch_status.open_among(step, ROUTING), routing.settle),
    (lambda step: step.run.replies.is_final and answers.conclude(step), None),
    (lambda step: step.run.replies.is_final, routing.after_reply),
    (lambda step: _may_compact(step) and compaction.advance(step), None),
    (lambda step: step.rules.routes and routing.before_reply(step), None),
    (lambda step: step.run.variants.requested, variants.start),
    (otherwise, reasoning.advance),
)


def _drop_logged_results(step: Step) -> None:
    states = [step.state, *(branch.state for branch in step.state.branches.values())]
    still_open = {call.use.call for each in states for call in each.conversation.open_calls}
    _update(step, given={call: result for call, result in step.given.items() if call in still_open})


def _key_of(happened: inputs.Input) -> str:
    """The key of the effect or the call that this input is the result of, if any."""
    if isinstance(happened, ToolReport | inputs.CallChecked | ChildEnds):
        return happened.call
    return getattr(happened, "key", "")


def _update(step: Step, **changes: Any) -> None:
    step.state = replace(step.state, **changes)


def _on_draining(step: Step, draining: inputs.Draining) -> None:
    _update(step, draining=True, rest_ms=max(draining.rest_ms, step.state.rest_ms))
    if draining.abandons:
        for each in run_and_branches(step):
            _update(each, pending=frozenset())


# Inputs that arrive together are handled in this order. A result is logged before a cancel can close
# its call, and a cancel comes before anything that would start work.
_HANDLERS: dict[type, Callable[[Step, Any], None]] = {
    inputs.Queued: lambda step, queued: _update(step, queue=step.state.queue + queued.prompts),
    inputs.Newest: lambda step, newest: _update(step, newest=step.state.newest | newest.versions),
    PassedOn: lambda step, passed: _update(step, passed_on=passed),
    inputs.LogDamaged: lambda step, damaged: _update(step, damage=damaged.message),
    inputs.Streamed: lambda step, streamed: step.streamed.update({streamed.key: streamed}),
    inputs.Draining: _on_draining,
    inputs.TakenOver: lifecycle.on_taken_over,
    ToolReport: tool_calls.on_report,
    inputs.AttemptFailed: tool_retries.on_attempt_failed,
    inputs.RemoteTaskReported: remote_tasks.on_task_reported,
    inputs.RemoteStopped: remote_tasks.on_stopped,
    inputs.ModelReplied: reasoning.on_replied,
    inputs.ModelFailed: reasoning.on_failed,
    inputs.ModelDeferred: rate_limit_waits.on_deferred,
    inputs.QueueChecked: rate_limit_waits.on_checked,
    **{signal: handler for kind in WAIT_KINDS.values() for signal, handler in kind.settle.items()},
    Cancel: lifecycle.on_cancel,
    inputs.Resolved: planning.on_resolved,
    inputs.Unresolvable: planning.on_unresolvable,
    inputs.Composed: reasoning.on_composed,
    inputs.GuardsAnswered: routing.on_guards_answered,
    inputs.CallChecked: tool_calls.on_checked,
    inputs.WorkflowAdvanced: workflows.on_advanced,
    inputs.NobodyServes: lifecycle.on_nobody_serves,
}
_RANKS: dict[type, float] = {kind: rank for rank, kind in enumerate(_HANDLERS)}
# A child's requests and their outcomes stay in the order sent. A choice starts work, so it follows a cancel.
_RANKS |= dict.fromkeys((ChildSettled, ChildWoken), _RANKS[ChildAsks]) | {Choice: _RANKS[Cancel] + 0.5}


def _rank(happened: inputs.Input) -> float:
    return _RANKS[type(happened)]
