"""Prompts that join the run in progress."""

from wakeline.kernel.log.events import UserMessage
from wakeline.kernel.state.waits import DEADLINE
from wakeline.kernel.step import Step
from wakeline.kernel.types.plans import NO_OPTIONS


def can_steer(step: Step) -> bool:
    """Whether the next prompt may join the run. Only the next may, so that prompts keep their order.

    A prompt gets a run of its own if this one will not call the model again, or would not honour the
    prompt's context, deadline or options.
    """
    queue, run = step.state.queue, step.run
    if not queue or (prompt := queue[0]).on_busy != "steer" or prompt.agent != run.agent or not prompt.blocks:
        return False
    if prompt.cancelled or prompt.variants or prompt.context not in (None, step.state.context):
        return False
    if prompt.wishes.replace(decided=()) not in (NO_OPTIONS, run.sender.options.replace(decided=())):
        return False
    deadline = run.waits.open.get(DEADLINE)
    if prompt.deadline_ms is not None and not (deadline and deadline.is_due(prompt.deadline_ms)):
        return False
    has_steps_left = run.replies.count < step.rules.definition.max_steps
    return has_steps_left and not run.replies.pauses and not step.is_overdue


def steer(step: Step) -> None:
    while can_steer(step):
        prompt = step.take_prompt()
        step.log(UserMessage(prompt=prompt.run, blocks=prompt.blocks, key=prompt.key, context=prompt.context))
