"""The steps of a workflow, and the form in which their values are stored."""

import contextlib
from typing import Any, Final, Literal, TypeAlias

import msgspec

StepKind: TypeAlias = Literal["call", "run", "sleep", "wait_for", "approval"]

WORKFLOW: Final = "workflow"
"""The `backend` of a workflow's definition."""
# A wait is a call of one of these. No real tool has a dot in its name.
SLEEP, WAIT_FOR, APPROVAL = "flow.sleep", "flow.wait_for", "flow.approval"
WAIT_STEPS = frozenset({SLEEP, WAIT_FOR, APPROVAL})
APPROVED = "true"


def task_of(step: str) -> str:
    """The task that a step belongs to, from the step's name."""
    return step.partition(":")[0].rpartition("/")[0]


def text_of_value(value: Any) -> str:
    """JSON, but a string stays as it is unless it would read as JSON. So hooks see it as in an agent."""
    if isinstance(value, str) and value:
        try:
            msgspec.json.decode(value)
        except msgspec.DecodeError:
            return value
        except RecursionError:
            pass
    return msgspec.json.encode(value).decode()


def value_of_text(text: str) -> Any:
    with contextlib.suppress(msgspec.DecodeError, RecursionError):
        return msgspec.json.decode(text)
    return text
