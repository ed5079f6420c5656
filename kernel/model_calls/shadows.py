"""Shadows: one reply of a trial model or prompt to the turn, logged for comparison and never used.

No run waits for its shadow, so one may end after the run's outcome.
"""

from wakeline.kernel.run import branch_status
from wakeline.kernel.step import Step

MAX_AT_ONCE = 4


def start(step: Step) -> None:
    """Start the turn's shadow, if it needs one. Called just before its first answer, after routing."""
    shadow, turn = step.rules.definition.shadow, step.state.turn
    if shadow is None or turn.has_shadow or turn.variant or step.run.replies.pauses:
        return
    for oldest in branch_status.open_among(step, {"shadow"})[: 1 - MAX_AT_ONCE]:
        branch_status.drop(step, oldest, "dropped")
    branch_status.schedule(step, "shadow", variant=shadow)
