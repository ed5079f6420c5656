"""What follows a reply that ends the model's turn: a steering prompt, the plan's next step, or the end."""

from wakeline.kernel.log.events import UserMessage
from wakeline.kernel.requests import strategies
from wakeline.kernel.requests.call_config import current_state
from wakeline.kernel.run import lifecycle
from wakeline.kernel.state.turn import MAX_MOVES
from wakeline.kernel.step import Step
from wakeline.kernel.types.messages import Text


def is_given(step: Step) -> bool:
    """Whether a resumed run finds its answer already there."""
    answer = step.state.answer
    return answer is not None and (answer.output is not None or step.rules.definition.output_schema is None)


def conclude(step: Step) -> bool:
    """False if a transition has to be checked first."""
    if lifecycle.can_steer(step):
        lifecycle.steer(step)
    elif strategies.is_in_plan(step.state.turn):
        ask_for_next_step(step)
    elif step.rules.routes and not step.run.purpose and _awaits_check(step):
        return False
    else:
        lifecycle.succeed(step, step.run.answer, step.run.output)
    return True


def ask_for_next_step(step: Step) -> None:
    turn = step.state.turn
    text = strategies.request_for_step(turn.plan, turn.step + 1)
    step.log(UserMessage(run=step.run.id, blocks=(Text(text),), step=turn.step + 1))


def may_move(step: Step) -> bool:
    """A move needs a reply after it, so a run that has used up its steps stays where it is."""
    return step.state.turn.moves < MAX_MOVES and step.run.steps < step.rules.definition.max_steps


def _awaits_check(step: Step) -> bool:
    stage, asked = current_state(step.rules.definition, step.state), step.state.turn.asked_after
    return may_move(step) and any(
        each.check == "after" and ("guards" if each.guard else "transition") not in asked
        for each in (stage.transitions if stage else ())
    )
