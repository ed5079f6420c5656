"""The inputs of `decide`: all that can happen to a session. `key` names the effect that one comes from."""

from typing import Any, TypeAlias

from wakeline.kernel.admission.resolution import Candidate
from wakeline.kernel.history.repairs import Refusal
from wakeline.kernel.log.commands import Prompt, Signal, ToolWait
from wakeline.kernel.log.events import HookActed, StepScheduled
from wakeline.kernel.state.state import PassedOn
from wakeline.kernel.state.workflow_state import Ending
from wakeline.kernel.types.definition import ToolSpec
from wakeline.kernel.types.failures import Failure, FailureKind
from wakeline.kernel.types.messages import Reply, Usage, Value
from wakeline.kernel.types.request import ModelRequest


class TakenOver(Value, frozen=True):
    """The previous worker's lease expired, and this one has taken the session over."""

    crashes: int


class LogDamaged(Value, frozen=True):
    message: str


class NobodyServes(Value, frozen=True):
    """No worker has published `agent`, so its prompts accepted up to `accepted_before_ms` fail."""

    agent: str
    known: tuple[str, ...]
    accepted_before_ms: int


class Queued(Value, frozen=True):
    """The next prompts of the inbox, in order."""

    prompts: tuple[Prompt, ...]


class Newest(Value, frozen=True):
    """For some agents, the version that was deployed last; empty if none is known."""

    versions: dict[str, str]


class Unresolvable(Value, frozen=True):
    """This run or prompt cannot go on: its agent version is not available, or it is past a limit."""

    run: str
    failure: Failure


class Resolved(Value, frozen=True):
    key: str
    answer: Candidate | Failure


class RemoteTaskReported(Value, frozen=True):
    """A remote agent has reported the ids of its task, while the call is still in flight."""

    key: str
    task: str
    context: str


class RemoteStopped(Value, frozen=True):
    key: str
    error: str | None = None


class Streamed(Value, frozen=True):
    """The part of a reply that has arrived so far. It is logged or billed if the call is stopped."""

    key: str
    text: str
    thinking: str


class Draining(Value, frozen=True):
    """Start nothing more, and release the session for `rest_ms`. `abandons` drops the effects in flight."""

    abandons: bool = False
    rest_ms: int = 0


class Composed(Value, frozen=True):
    """The request after the instructions function and the hooks. `switched`: a hook changed its model."""

    key: str
    request: ModelRequest
    acts: tuple[HookActed, ...] = ()
    switched: bool = False


class ModelReplied(Value, frozen=True, kw_only=True):
    """`nonce` is fresh randomness for call ids. `output_fault` says why the answer does not fit its type."""

    key: str
    reply: Reply
    nonce: str
    duration_ms: int = 0
    acts: tuple[HookActed, ...] = ()
    output: Any = None
    output_fault: str | None = None


class ModelFailed(Value, frozen=True, kw_only=True):
    """`jitter` is a fresh random number from 0 to 1. `is_outage`: the provider seems to be down for now."""

    key: str
    kind: FailureKind
    message: str
    jitter: float = 0
    duration_ms: int = 0
    retry_after_ms: int | None = None
    is_outage: bool = False
    refusal: Refusal = Refusal()
    usage: Usage | None = None
    acts: tuple[HookActed, ...] = ()


class ModelDeferred(Value, frozen=True):
    """The call was not made, and has joined its account's queue behind `ahead` others."""

    key: str
    account: str
    reason: str
    ahead: int


class QueueChecked(Value, frozen=True):
    """`ahead` is None if the call is no longer in the queue."""

    key: str
    ahead: int | None


class CallChecked(Value, frozen=True):
    """The `before_tool` hooks let the call run, unless one of `acts` is a block or a raise.

    With `failure`, the call has met a limit that ends its run.
    """

    call: str
    acts: tuple[HookActed, ...] = ()
    failure: Failure | None = None


class AttemptFailed(Value, frozen=True):
    """A tool that has a retry left raised or timed out. `jitter` is a fresh random number from 0 to 1."""

    key: str
    message: str
    jitter: float = 0
    duration_ms: int = 0
    worker: str = ""


class GuardsAnswered(Value, frozen=True):
    """`to` is the target of the first guard that returned true. It is None if none did, or if one raised."""

    key: str
    to: str | None = None
    acts: tuple[HookActed, ...] = ()


class StepRequest(Value, frozen=True):
    """A step that the log does not have yet. `wait` is set for a sleep, and for a wait for a signal."""

    event: StepScheduled
    wait: ToolWait | None = None


class WorkflowAdvanced(Value, frozen=True):
    """A workflow's function has seen all results, and waits or has ended.

    `specs` has the tool of each call that it waits for, and `cancelled` the calls that it has given up.
    """

    steps: tuple[StepRequest, ...] = ()
    specs: dict[str, ToolSpec] = {}
    cancelled: tuple[str, ...] = ()
    ending: Ending | None = None


Input: TypeAlias = (
    TakenOver
    | LogDamaged
    | NobodyServes
    | Queued
    | Newest
    | PassedOn
    | Unresolvable
    | Resolved
    | RemoteTaskReported
    | RemoteStopped
    | Streamed
    | Draining
    | Composed
    | ModelReplied
    | ModelFailed
    | ModelDeferred
    | QueueChecked
    | CallChecked
    | AttemptFailed
    | GuardsAnswered
    | WorkflowAdvanced
    | Signal
)
