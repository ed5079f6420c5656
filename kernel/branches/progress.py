"""How far a branch runs by itself.

A variant is a whole tool loop, up to its answer or to a tool that is not `read`, or waits. Every other
branch is one reply, whose calls wait for its commit.
"""

from wakeline.kernel.history.router_answers import picked_option
from wakeline.kernel.history.summaries import is_stub
from wakeline.kernel.model_calls import answers, reasoning
from wakeline.kernel.requests import branch_prompts
from wakeline.kernel.run import branch_status, lifecycle, tool_calls, tool_retries
from wakeline.kernel.run.needs import is_met, need_of
from wakeline.kernel.step import BranchStep, Step, Table, follow
from wakeline.kernel.types.branch_kinds import ROUTERS
from wakeline.kernel.types.definition import is_harmless


def owner(step: Step, key: str) -> Step:
    """The step of the branch that waits for this effect or child, or else the step itself."""
    for branch in step.state.branches.values():
        if key in branch.state.pending or branch.state.conversation.open_call(key):
            return BranchStep(step, branch.id)
    return step


def advance(step: BranchStep) -> None:
    follow(_BRANCH, step)


def _has_reply(step: BranchStep) -> bool:
    run, part = step.run, step.run.branch.part
    # A summary that is cut off at the model's own limit will do, unless it had hardly begun.
    is_unusable = (
        part and run.failure and (run.failure.kind != "truncated" or is_stub(run.replies.text, part))
    )
    return step.branch.purpose != "variant" and step.branch.has_reply and not is_unusable


def _advance_calls(step: BranchStep) -> None:
    if tool := _first_with_effects(step) or _first_waiting(step):
        branch_status.complete(step.root, step.branch, step.run.replies.text, tool)
    else:
        tool_calls.advance(step)


def _drop(step: BranchStep) -> None:
    branch_status.drop(step.root, step.branch, "dropped")


def _complete(step: BranchStep) -> None:
    root, branch, result = step.root, step.branch, step.run.replies.text
    if branch.purpose in ROUTERS:
        is_after = step.run.branch.sees_last_reply
        offered = branch_prompts.options(step.rules.definition, step.state, branch.purpose, is_after=is_after)
        return branch_status.complete(root, branch, picked_option(result, offered))
    wanted = step.state.conversation.calls
    branch_status.complete(root, branch, result, wanted[0].use.tool if wanted else None)
    if branch.purpose == "shadow":
        branch_status.discard(root, step.branch, "shadow")
    return None


def _first_with_effects(step: BranchStep) -> str | None:
    tools = step.rules.call_config(step.state).tools
    specs = (tools.get(call.use.tool) for call in step.state.conversation.open_calls)
    return next((spec.name for spec in specs if spec and not is_harmless(spec)), None)


def _first_waiting(step: BranchStep) -> str | None:
    """The tool of a call that waits, or that a hook wants approved, once nothing else is in flight."""
    calls = step.state.conversation.open_calls
    if step.state.pending or tool_retries.has_pause(step) or any(call.child for call in calls):
        return None
    waiting = (
        call for call in calls if call.approval_reason is not None or call.use.call in step.run.waits.open
    )
    return next((call.use.tool for call in waiting), None)


def _must_drop(shadow: BranchStep) -> bool:
    """Whether to drop a shadow. It is never retried, and never keeps a session from another worker."""
    session = shadow.root.state
    need = need_of(session, shadow.rules)
    is_lost = shadow.run.call.is_running and not shadow.state.pending
    needs_another = need and not is_met(need, shadow.rules)
    is_outdated = shadow.run.plan.version != shadow.rules.version
    return bool(is_lost or session.draining or needs_another or is_outdated)


_BRANCH: Table[BranchStep] = (
    (lambda step: not step.branch.is_running, None),
    (_has_reply, _complete),
    (lambda step: step.run.failure, lifecycle.fail_when_idle),
    (lambda step: step.branch.purpose == "shadow" and _must_drop(step), _drop),
    (lambda step: step.is_draining or step.run.plan.version != step.rules.version, None),
    (lambda step: step.state.conversation.calls, _advance_calls),
    (lambda step: step.run.replies.is_final, answers.conclude),
    (lambda step: not step.state.pending, reasoning.advance),
)
