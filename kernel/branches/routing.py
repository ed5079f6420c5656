"""Routing: the questions that come before a turn's answer, and the one that may come after it.

They have a fixed order: guards, transition, skill, reasoning mode, then the notes or the answer itself.
Their results are always used in that order. Speculation only starts later questions early, which is why it
cannot change the answer.
"""

from typing import Literal

from wakeline.kernel.effects import CheckGuards
from wakeline.kernel.inputs import GuardsAnswered
from wakeline.kernel.log.events import GuardsChecked, PlanMade, StateChanged
from wakeline.kernel.model_calls import answers, shadows
from wakeline.kernel.requests import branch_prompts, strategies
from wakeline.kernel.requests.call_config import current_state
from wakeline.kernel.run import branch_status, lifecycle, steering
from wakeline.kernel.state.state import Branch, without_failed_reply
from wakeline.kernel.step import Step
from wakeline.kernel.types.branch_kinds import LABELS, ROUTERS, ROUTING, SERIAL, Purpose
from wakeline.kernel.types.definition import Check


def before_reply(step: Step) -> bool:
    """Do the next piece of routing. False if there is none, and the model may be asked for the answer."""
    run, history = step.run, without_failed_reply(step.state).history
    if run.call.is_running or run.replies.pauses or not history or answers.has_answer(step):
        return False
    turn, definition = step.state.turn, step.rules.definition
    if "guards" not in turn.asked and _ask_guards(step, "before"):
        return True
    purposes = [*_open_questions(step), strategies.first_call(definition, turn)]
    if turn.failure and len(purposes) == 1:
        lifecycle.fail(step, turn.failure.kind, turn.failure.message)
        return True
    if purposes == ["draft"]:
        return False
    steering.steer(step)
    if run.variants.requested and purposes[-1] == "draft":
        purposes.pop()
    at_once = purposes[: 1 if turn.has_speculated else definition.max_calls]
    for purpose in at_once:
        optimization = LABELS[purpose].optimization or LABELS[at_once[0]].optimization
        branch_status.schedule(step, purpose, optimization if len(at_once) > 1 else SERIAL)
    return True


def after_reply(step: Step) -> None:
    """Check the transitions that wait for the reply. `answers.conclude` has found that there are some."""
    if "guards" in step.state.turn.asked_after or not _ask_guards(step, "after"):
        branch_status.schedule(step, "transition", SERIAL)


def settle(step: Step) -> None:
    """Stop the branches that can no longer win, then commit or discard the first one if it is ready."""
    first, *_ = rivals = branch_status.open_among(step, ROUTING)
    hit = next((place for place, each in enumerate(rivals) if each.purpose in ROUTERS and each.result), None)
    if hit is not None:
        for loser in rivals[hit + 1 :]:
            branch_status.drop(step, loser, "outranked")
    if first.is_running and first.purpose != "draft":
        return
    turn = step.state.turn
    saved_ms = max(min(first.completed_ms or step.now_ms, turn.settled_ms) - first.started_ms, 0)
    if first.purpose in ROUTERS and not first.result:
        branch_status.discard(step, first, "miss", saved_ms)
    else:
        _commit(step, first, saved_ms)


def on_guards_answered(step: Step, guarded: GuardsAnswered) -> None:
    if not step.settle(guarded.key):
        return
    step.log_acts(guarded.acts)
    if guarded.to:
        _change_state(step, guarded.to, "guard")
    elif not step.run.failure:
        step.log(GuardsChecked(state=_state_name(step), check=_check(step)))


def _commit(step: Step, branch: Branch, saved_ms: int) -> None:
    if branch.purpose == "draft":
        shadows.start(step)
    branch_status.commit(step, branch, saved_ms)
    if branch.purpose == "transition":
        _change_state(step, branch.result, "router")
    elif branch.purpose == "plan":
        step.log(PlanMade(steps=strategies.steps_in(branch.result)))
        if step.state.turn.plan:
            answers.ask_for_next_step(step)


def _open_questions(step: Step) -> list[Purpose]:
    state, definition = step.state, step.rules.definition
    applies: dict[Purpose, bool] = {
        "transition": answers.may_change_state(step),
        "skill": True,
        "reasoning": state.turn.skill is None,
    }
    unasked = [purpose for purpose in applies if applies[purpose] and purpose not in state.turn.asked]
    return [each for each in unasked if branch_prompts.options(definition, state, each, is_after=False)]


def _ask_guards(step: Step, check: Check) -> bool:
    agent_state = current_state(step.rules.definition, step.state)
    has_guard = agent_state and any(each.guard and each.check == check for each in agent_state.transitions)
    if not (agent_state and has_guard and answers.may_change_state(step)):
        return False
    steering.steer(step)
    conversation = step.state.conversation if check == "after" else without_failed_reply(step.state)
    step.ask(CheckGuards(step.run.key, *step.origin, agent_state.name, check, conversation.history))
    return True


def _change_state(step: Step, to: str, cause: Literal["guard", "router"]) -> None:
    step.log(StateChanged(state=to, previous=_state_name(step), cause=cause))


def _state_name(step: Step) -> str:
    agent_state = current_state(step.rules.definition, step.state)
    return agent_state.name if agent_state else ""


def _check(step: Step) -> Check:
    return "after" if step.run.replies.is_final else "before"
