"""The state of a workflow: what its log says, and what its function has said to the lease holder."""

from typing import Any, TypeAlias

from wakeline.kernel.types.definition import ToolSpec
from wakeline.kernel.types.failures import FailureKind
from wakeline.kernel.types.messages import Value


class Cancellation(Value, frozen=True):
    """A cancel that was raised in the function, during `run` and after this many `steps`."""

    run: str
    reason: str
    id: str
    steps: int


class WorkflowState(Value, frozen=True):
    """It outlives a run, since `resume` goes on from it. `origin` is the run that had the prompt."""

    name: str
    origin: str
    steps: int = 0
    updates: int = 0
    """How many results and cancels there have been for the function."""
    cancellation: Cancellation | None = None
    lifted: tuple[str, ...] = ()
    """The runs whose cancel a `resume` takes back, so that a replay does not raise it."""
    is_final: bool = False
    """It cannot be resumed."""


class Returned(Value, frozen=True, tag=True):
    text: str
    output: Any = None


class Raised(Value, frozen=True, tag=True):
    """`is_cancel`: it was `CancelledError`. `is_final`: a step has started since."""

    message: str
    is_cancel: bool = False
    is_final: bool = False


class Stopped(Value, frozen=True, tag=True):
    """An ending that the function does not see, so none of its handlers runs."""

    kind: FailureKind
    message: str


Ending: TypeAlias = Returned | Raised | Stopped


class FunctionState(Value, frozen=True):
    """Where the function of `run` stands, after this many `updates`. `specs` are its open steps' tools."""

    run: str = ""
    updates: int = 0
    specs: dict[str, ToolSpec] = {}
    ending: Ending | None = None
