"""What follows a reply that calls no tool: a steering prompt, the plan's next step, or the end."""

from wakeline.kernel.log.events import UserMessage
from wakeline.kernel.requests import strategies
from wakeline.kernel.requests.call_config import current_state
from wakeline.kernel.run import lifecycle, steering
from wakeline.kernel.state.turn import MAX_STATE_CHANGES
from wakeline.kernel.step import Step
from wakeline.kernel.types.messages import Text


def has_answer(step: Step) -> bool:
    """Whether the conversation already ends in a usable answer, as it may when a run is resumed."""
    answer = step.state.answer
    return answer is not None and (answer.output is not None or step.rules.definition.output_schema is None)


def conclude(step: Step) -> bool:
    """Act on a final reply. False, with nothing done, if a transition has to be checked first."""
    if steering.can_steer(step):
        steering.steer(step)
    elif step.state.turn.is_in_plan:
        ask_for_next_step(step)
    elif step.rules.routes and not step.run.branch.purpose and _awaits_check(step):
        return False
    else:
        lifecycle.succeed(step, step.run.replies.text, step.run.replies.output)
    return True


def ask_for_next_step(step: Step) -> None:
    turn = step.state.turn
    text = strategies.request_for_step(turn.plan, turn.step + 1)
    step.log(UserMessage(blocks=(Text(text),), step=turn.step + 1))


def may_change_state(step: Step) -> bool:
    """Whether the agent may change state. A reply must follow, so a run with no steps left may not."""
    return (
        step.state.turn.state_changes < MAX_STATE_CHANGES
        and step.run.replies.count < step.rules.definition.max_steps
    )


def _awaits_check(step: Step) -> bool:
    agent_state, asked = current_state(step.rules.definition, step.state), step.state.turn.asked_after
    return may_change_state(step) and any(
        each.check == "after" and ("guards" if each.guard else "transition") not in asked
        for each in (agent_state.transitions if agent_state else ())
    )
