"""A run's deadline: a wait that fails the run when it expires."""

from wakeline.kernel.run import lifecycle
from wakeline.kernel.state.waits import DEADLINE, OpenWait
from wakeline.kernel.step import Step, WaitKind


def _expire(step: Step, _: OpenWait) -> None:
    message = "The run's deadline passed. Resume it, or send a later deadline next time."
    if not lifecycle.is_left_to_workflow(step, "deadline", step.run.id):
        lifecycle.fail(step, "deadline", message)


WAITS = {DEADLINE: WaitKind(expire=_expire)}
