"""What the core asks the worker to do. Each effect but `ShowTokens` ends in one input.

`key` is the id of the run, the branch or the call. An effect is wanted while its key is in `State.wanted`.
"""

from collections.abc import Sequence
from typing import TypeAlias

from wakeline.kernel.admission.resolution import RunRequest
from wakeline.kernel.types.definition import Check, ToolSpec
from wakeline.kernel.types.messages import JsonObject, Message, ToolResult, ToolUse, Value
from wakeline.kernel.types.request import ModelRequest


class Caller(Value, frozen=True):
    """Who is running, for whom, and in which of its states."""

    agent: str
    tenant: str | None = None
    state_name: str | None = None


class _Effect(Value, frozen=True):
    """`purpose` is that of the branch that asks, if one does."""

    key: str
    run: str
    context: JsonObject
    purpose: str
    caller: Caller


class RemoteCall(Value, frozen=True):
    """`message` is the same for each try of one message. `task` and `context` are the remote's, if known."""

    message: str
    is_repeat: bool
    task: str
    context: str


class QueueRank(Value, frozen=True):
    """What places a model call in its account's line. One that `has_waited` comes from the front of it."""

    tenant: str | None = None
    priority: int = 0
    is_under_way: bool = False
    has_waited: bool = False


class Resolve(_Effect, frozen=True):
    """Ask a custom resolver. Ends in `Resolved`."""

    request: RunRequest


class CancelRemote(_Effect, frozen=True):
    """Ends in `RemoteStopped`."""

    remote: RemoteCall


class Compose(_Effect, frozen=True):
    """Run the instructions function and the `before_model` hooks. Ends in `Composed`.

    `framing` follows what the function writes. Without it, the function is not asked.
    """

    request: ModelRequest
    framing: str | None


class CallModel(_Effect, frozen=True):
    """Ends in `ModelReplied`, `ModelFailed` or `ModelDeferred`. A branch's tokens are held back.

    `slot` says which of the agent's models to ask. With `is_answer` the output type applies. `left_out`
    names the settings that the provider has refused.
    """

    request: ModelRequest
    slot: str
    is_answer: bool
    remote: RemoteCall | None = None
    rank: QueueRank = QueueRank()
    left_out: frozenset[str] = frozenset()


class CheckQueue(_Effect, frozen=True):
    """Look up a deferred call's place in line. Ends in `QueueChecked`."""

    account: str


class ShowTokens(_Effect, frozen=True):
    """A branch's model call is now the run's own: stream what was held, and the rest as it comes."""


class CheckGuards(_Effect, frozen=True):
    """Ask a state's guards in order. Ends in `Guarded`."""

    state: str
    check: Check
    messages: Sequence[Message]


class VetCall(_Effect, frozen=True):
    """Check the call and ask the `before_tool` hooks. Ends in `Vetted`, or in a `ToolReport` in its place."""

    use: ToolUse
    spec: ToolSpec | None
    offered: tuple[str, ...]
    is_approved: bool


class Relay(_Effect, frozen=True):
    """Take a person's or a child's result through the `after_tool` hooks. Ends in a `ToolReport`."""

    use: ToolUse
    result: ToolResult


class RunTool(_Effect, frozen=True):
    """Ends in a `ToolReport`."""

    use: ToolUse


class Reconcile(_Effect, frozen=True):
    """Find out what a lost worker's `write` call did. Ends in a `ToolReport`."""

    use: ToolUse


Effect: TypeAlias = (
    Resolve
    | CancelRemote
    | Relay
    | Compose
    | CallModel
    | CheckQueue
    | ShowTokens
    | CheckGuards
    | VetCall
    | RunTool
    | Reconcile
)
