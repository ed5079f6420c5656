"""What outsiders ask of a session. Commands wait in its inbox until the lease holder takes them in."""

from typing import Literal, TypeAlias

from wakeline.kernel.log.events import ApprovalOutcome, HookActed, Wait
from wakeline.kernel.types.definition import Variant
from wakeline.kernel.types.messages import Content, JsonObject, Outcome, Usage, Value
from wakeline.kernel.types.plans import Parent, RunOptions

OnBusy: TypeAlias = Literal["queue", "steer", "interrupt", "reject"]


class Decision(Value, frozen=True, tag="decision"):
    """A person's word on a call that waits. `result` is an answer's."""

    call: str
    decision: Literal["approve", "deny", "answer"]
    by: str = ""
    arguments: JsonObject | None = None
    reason: str = ""
    result: tuple[Content, ...] = ()


class Prompt(Value, frozen=True, kw_only=True, tag="prompt"):
    """Asks for a run, whose id is chosen by the sender. With no blocks, it resumes."""

    run: str
    agent: str
    blocks: tuple[Content, ...] = ()
    key: str | None = None
    context: JsonObject | None = None
    on_busy: OnBusy = "queue"
    deadline_ms: int | None = None
    variants: tuple[Variant, ...] = ()
    wishes: RunOptions = RunOptions()
    decisions: tuple[Decision, ...] = ()
    """They count for the prompt's key. The sender posts each on its own, so they are not stored here."""
    parent: Parent | None = None
    traceparent: str | None = None
    tenant: str | None = None
    priority: int = 0
    accepted_ms: int = 0
    cancelled: str | None = None
    """The reason, if it was cancelled while it waited."""
    damage: str | None = None
    """Set by the inbox's reader in the place of a prompt that cannot be decoded."""


class Cancel(Value, frozen=True, tag="cancel"):
    run: str
    reason: Literal["cancel", "interrupt", "restored"]


class Choice(Value, frozen=True, tag="choice"):
    """Commit or discard one of a run's variants."""

    run: str
    branch: str
    commits: bool


class ToolReport(Value, frozen=True, kw_only=True, tag="tool_report"):
    """A call's result, after the hooks: from this worker's tool runner, or late, through the inbox."""

    run: str
    call: str
    tool: str
    outcome: Outcome
    content: tuple[Content, ...]
    duration_ms: int = 0
    reconciled: bool = False
    acts: tuple[HookActed, ...] = ()


class ChildAsks(Value, frozen=True, tag="child_asks"):
    """The child that answers `call`, or one below it, waits for a person."""

    call: str
    wait: Wait


class ChildSettled(Value, frozen=True, tag="child_settled"):
    """It waits no more. Here `call` is the one that waited."""

    call: str
    kind: str
    verdict: ApprovalOutcome
    by: str = ""
    arguments: JsonObject | None = None
    reason: str = ""


class ChildEnds(Value, frozen=True, tag="child_ends"):
    call: str
    status: str
    content: tuple[Content, ...]
    usage: Usage | None = None


class QueueReady(Value, frozen=True, tag="turn_call"):
    """A model call of the session has reached the front of its account's line. It may come twice, or late."""


Signal: TypeAlias = (
    QueueReady | Cancel | Choice | Decision | ToolReport | ChildAsks | ChildSettled | ChildEnds
)
"""A command that names its run or call, and so does not queue behind prompts."""


class OutboxMessage(Value, frozen=True):
    """A command for another session. It leaves through the outbox, with the commit that made it."""

    to: str
    command: Prompt | Signal
