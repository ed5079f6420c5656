"""What a run's log is told of an exception in its workflow's function."""

import traceback
from pathlib import Path

from wakeline.kernel.types.errors import StepFailed, WakelineError
from wakeline.workers.common.error_groups import first_error
from wakeline.workers.workflows.loop import ONLY_STEPS

_STEPS_BEFORE = "_wakeline_steps_before"


class SignalTimeoutError(WakelineError, TimeoutError):
    """Raised by `flow.wait_for`. Being one of ours, its message may be stored."""


def note_steps(error: BaseException | None, steps: int) -> None:
    """Note how many steps there were when an exception was first seen."""
    if error is not None:
        vars(error).setdefault(_STEPS_BEFORE, steps)


def has_later_step(error: BaseException, steps: int) -> bool:
    """Whether a step, which may have been a compensation, has followed it or one of its causes."""
    seen, unseen = set(), [error]
    while unseen:
        seen.add(id(each := unseen.pop()))
        if vars(each).get(_STEPS_BEFORE, steps) < steps:
            return True
        members = each.exceptions if isinstance(each, BaseExceptionGroup) else ()
        causes = (each.__cause__, each.__context__, *members)
        unseen += [cause for cause in causes if cause is not None and id(cause) not in seen]
    return False


def described(error: BaseException, file: str) -> str:
    """Another's message may hold a secret, so only its type is stored."""
    error = first_error(error)
    told = f"The workflow raised {type(error).__name__}{place_of(error, file)}."
    if isinstance(error, StepFailed):
        return (
            f"{told} {error}\nA resume of the workflow gets this failure again, unless its code catches it."
        )
    if isinstance(error, WakelineError):
        return f"{told} {error}"
    is_foreign_loop = type(error) is RuntimeError and "to a different" in str(error)
    return f"{told} {ONLY_STEPS if is_foreign_loop else 'The log of its worker has the traceback.'}"


def place_of(error: BaseException, file: str) -> str:
    """The last line of `file` on the exception's way."""
    lines = [
        line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == file
    ]
    return f" ({Path(file).name}, line {lines[-1]})" if lines else ""
