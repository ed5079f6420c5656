"""How far a branch runs by itself.

A variant is a whole tool loop, up to its answer or to a tool that is not `read`. Every other branch is
one reply, whose calls wait for its commit.
"""

from wakeline.kernel.history.router_answers import picked
from wakeline.kernel.history.summaries import is_stub
from wakeline.kernel.model_calls import answers, reasoning
from wakeline.kernel.requests import router_prompts
from wakeline.kernel.run import branch_status, lifecycle, tool_calls
from wakeline.kernel.run.needs import is_met, need_of
from wakeline.kernel.step import BranchStep, Step
from wakeline.kernel.types.branch_kinds import ROUTERS
from wakeline.kernel.types.definition import is_harmless


def owner(step: Step, key: str) -> Step:
    """The lane that waits for this effect or child, or else the step itself."""
    for branch in step.state.branches.values():
        if key in branch.state.pending or branch.state.conversation.open_call(key):
            return BranchStep(step, branch.id)
    return step


def advance(lane: BranchStep) -> None:
    branch, run, state = lane.branch, lane.run, lane.state
    if not branch.is_running:
        return
    # A summary that is cut off at the model's own limit will do, unless it had hardly begun.
    is_spoilt = (
        run.part and run.failure and (run.failure.kind != "truncated" or is_stub(run.answer, run.part))
    )
    if branch.purpose != "variant" and branch.has_reply and not is_spoilt:
        _complete(lane)
    elif run.failure:
        if not state.pending:
            lifecycle.fail(lane, run.failure.kind, run.failure.message)
    elif branch.purpose == "shadow" and _is_unwanted(lane):
        branch_status.drop(lane.root, branch, "dropped")
    elif lane.is_draining or run.version != lane.rules.version:
        pass
    elif state.conversation.calls:
        if tool := _first_with_effects(lane) or _held_by_a_hook(lane):
            branch_status.complete(lane.root, branch, run.answer, tool)
        else:
            tool_calls.advance(lane)
    elif run.finished:
        answers.conclude(lane)
    elif not state.pending:
        reasoning.advance(lane)


def _complete(lane: BranchStep) -> None:
    root, branch, result = lane.root, lane.branch, lane.run.answer
    if branch.purpose in ROUTERS:
        offered = router_prompts.options(
            lane.rules.definition, lane.state, branch.purpose, is_after=lane.run.reviews
        )
        return branch_status.complete(root, branch, picked(result, offered))
    wanted = lane.state.conversation.calls
    branch_status.complete(root, branch, result, wanted[0].use.tool if wanted else None)
    if branch.purpose == "shadow":
        branch_status.discard(root, lane.branch, "shadow")
    return None


def _first_with_effects(lane: BranchStep) -> str | None:
    tools = lane.rules.call_config(lane.state).tools
    specs = (tools.get(call.use.tool) for call in lane.state.conversation.calls if call.result is None)
    return next((spec.name for spec in specs if spec and not is_harmless(spec)), None)


def _held_by_a_hook(lane: BranchStep) -> str | None:
    """A call that a hook wants approved, once nothing else is under way."""
    calls = [call for call in lane.state.conversation.calls if call.result is None]
    if lane.state.pending or any(call.child for call in calls):
        return None
    return next((call.use.tool for call in calls if call.approval_reason is not None), None)


def _is_unwanted(shadow: BranchStep) -> bool:
    """A shadow is never tried twice, and never keeps the session from a worker that is waited for."""
    session = shadow.root.state
    need = need_of(session, shadow.rules)
    is_lost = shadow.run.reasoning and not shadow.state.pending
    needs_another = need and not is_met(need, shadow.rules)
    return bool(is_lost or session.draining or needs_another or shadow.run.version != shadow.rules.version)
