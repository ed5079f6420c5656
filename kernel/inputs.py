"""Everything that can happen to a session, as the core is told of it. `key` is an effect's."""

from typing import Any, TypeAlias

from wakeline.kernel.admission.resolution import Candidate
from wakeline.kernel.history.repairs import Refusal
from wakeline.kernel.log.commands import Prompt, Signal
from wakeline.kernel.log.events import HookActed
from wakeline.kernel.types.failures import Failure, FailureKind
from wakeline.kernel.types.messages import Reply, Usage, Value
from wakeline.kernel.types.request import ModelRequest


class TakenOver(Value, frozen=True):
    """The last holder's lease ran out."""

    crashes: int


class LogDamaged(Value, frozen=True):
    message: str


class NobodyServes(Value, frozen=True):
    """No worker has published `agent`; its prompts from before `accepted_before_ms` have waited enough."""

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
    """The version that this run or prompt needs is nowhere to be had."""

    run: str
    failure: Failure


class Resolved(Value, frozen=True):
    key: str
    answer: Candidate | Failure


class RemoteNoted(Value, frozen=True):
    """From a call that is still in flight."""

    key: str
    task: str
    context: str


class RemoteStopped(Value, frozen=True):
    key: str
    error: str | None = None


class Streamed(Value, frozen=True):
    """What has come of a reply in progress, to keep or to count if it is stopped."""

    key: str
    text: str
    thinking: str


class Draining(Value, frozen=True):
    """The worker is stopping: finish what is in flight and start nothing."""


class Composed(Value, frozen=True):
    """`switched`: a hook has put another model in the request."""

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
    """`jitter` is a fresh random number from 0 to 1. `is_outage`: the failure may last, and then pass."""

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
    """The call was not made, and has joined its account's line behind `ahead` others."""

    key: str
    account: str
    reason: str
    ahead: int


class QueueChecked(Value, frozen=True):
    """`ahead` is None if the call is in line no more."""

    key: str
    ahead: int | None


class Vetted(Value, frozen=True):
    """The `before_tool` hooks let the call run, unless one of `acts` is a block or a raise."""

    call: str
    acts: tuple[HookActed, ...] = ()


class Guarded(Value, frozen=True):
    """`to` is the state of the first guard that opened, if any did and none raised."""

    key: str
    to: str | None = None
    acts: tuple[HookActed, ...] = ()


Input: TypeAlias = (
    TakenOver
    | LogDamaged
    | NobodyServes
    | Queued
    | Newest
    | Unresolvable
    | Resolved
    | RemoteNoted
    | RemoteStopped
    | Streamed
    | Draining
    | Composed
    | ModelReplied
    | ModelFailed
    | ModelDeferred
    | QueueChecked
    | Vetted
    | Guarded
    | Signal
)
