"""What the kernel asks the worker to do. Each effect but `ShowTokens` ends in one input.

`key` is the id of the run, the branch or the call. An effect is wanted while its key is in `State.wanted`.
"""

from collections.abc import Sequence
from typing import TypeAlias

from wakeline.kernel.admission.resolution import RunRequest
from wakeline.kernel.types.definition import Check, EffectClass, ToolSpec
from wakeline.kernel.types.messages import JsonObject, Message, ToolResult, ToolUse, Value
from wakeline.kernel.types.request import ModelRequest


class Caller(Value, frozen=True):
    """The agent that is running, its tenant, and the name of the state that it is in."""

    agent: str
    tenant: str | None = None
    state_name: str | None = None


class _Effect(Value, frozen=True):
    """The run and branch that an effect belongs to. `purpose` is the branch's, and empty outside one."""

    key: str
    run: str
    context: JsonObject
    purpose: str
    caller: Caller


class RemoteCall(Value, frozen=True):
    """The ids of a call to a remote agent. Retries share `message`. The remote gives `task` and `context`."""

    message: str
    is_repeat: bool
    task: str
    context: str


class QueueRank(Value, frozen=True):
    """What orders a model call in its account's queue. `has_waited`: it has already reached the front."""

    tenant: str | None = None
    priority: int = 0
    is_under_way: bool = False
    has_waited: bool = False


class Resolve(_Effect, frozen=True):
    """Ask a custom resolver. Ends in `Resolved`."""

    request: RunRequest


class CancelRemote(_Effect, frozen=True):
    """Cancel a remote agent's task. Ends in `RemoteStopped`."""

    remote: RemoteCall


class Compose(_Effect, frozen=True):
    """Run the instructions function and the `before_model` hooks. Ends in `Composed`.

    `framing` is appended to what the function returns. If it is None, the function is not called.
    """

    request: ModelRequest
    framing: str | None


class CallModel(_Effect, frozen=True):
    """Call a model. Ends in `ModelReplied`, `ModelFailed` or `ModelDeferred`.

    `slot` says which of the agent's models to ask. With `is_answer` the output type applies. `left_out`
    names the settings that the provider has refused. A branch's tokens are not streamed until `ShowTokens`.
    """

    request: ModelRequest
    slot: str
    is_answer: bool
    remote: RemoteCall | None = None
    rank: QueueRank = QueueRank()
    left_out: frozenset[str] = frozenset()


class CheckQueue(_Effect, frozen=True):
    """Look up a deferred call's place in its queue. Ends in `QueueChecked`."""

    account: str


class LeaveQueue(Value, frozen=True):
    """A clean-up, which has no result: give up a deferred call's place in its account's queue."""

    key: str
    account: str


class ShowTokens(_Effect, frozen=True):
    """A branch's model call is now the run's own: stream what was held, and the rest as it comes."""


class CheckGuards(_Effect, frozen=True):
    """Ask a state's guards in order. Ends in `GuardsAnswered`."""

    state: str
    check: Check
    messages: Sequence[Message]


class CheckCall(_Effect, frozen=True):
    """Check the call and ask the `before_tool` hooks. Ends in `CallChecked` or a `ToolReport`.

    A delegate's call that `is_counted` is counted under `root`: the session and run at the top, if not this.
    """

    use: ToolUse
    spec: ToolSpec | None
    offered: tuple[str, ...]
    is_approved: bool
    root: tuple[str, str] | None = None
    is_counted: bool = True


class RunAfterToolHooks(_Effect, frozen=True):
    """Run the `after_tool` hooks on a person's or a child's result. Ends in a `ToolReport`."""

    use: ToolUse
    result: ToolResult
    started: EffectClass | None = None


class RunTool(_Effect, frozen=True):
    """Run a tool and the `after_tool` hooks. Ends in a `ToolReport`, or `AttemptFailed`."""

    use: ToolUse
    is_rerun: bool = False
    failed_attempts: int = 0


class Reconcile(_Effect, frozen=True):
    """Find out what a lost worker's `write` call did. Ends in a `ToolReport`."""

    use: ToolUse


Effect: TypeAlias = (
    Resolve
    | CancelRemote
    | RunAfterToolHooks
    | Compose
    | CallModel
    | CheckQueue
    | ShowTokens
    | CheckGuards
    | CheckCall
    | RunTool
    | Reconcile
)
