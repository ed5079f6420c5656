"""Commands to a session, such as prompts and cancels. They wait in its inbox until a worker reads them."""

from typing import Any, Literal, TypeAlias

from wakeline.kernel.log.events import ApprovalOutcome, HookActed, Wait, WakeReason
from wakeline.kernel.types.definition import Variant
from wakeline.kernel.types.messages import Content, JsonObject, Outcome, StoredFile, Usage, Value
from wakeline.kernel.types.plans import Parent, RunOptions

OnBusy: TypeAlias = Literal["queue", "steer", "interrupt", "reject"]
PERSON_WAITS = ("approval", "client_tool", "question")
TOOL_WAITS = ("sleep", "signal")
SIGNAL_MS = 7 * 24 * 3600 * 1000
"""How long a session keeps a signal that no call has waited for."""


class Settlement(Value, frozen=True):
    """A signal that ends the wait of `call`. Of those that race for one wait, the store takes the first."""

    call: str

    @property
    def kinds(self) -> tuple[str, ...]:
        """The kinds of wait that it can end."""
        raise NotImplementedError


class Decision(Settlement, frozen=True, tag="decision"):
    """A person's decision on a call that waits. `result` is set for an answer."""

    decision: Literal["approve", "deny", "answer"]
    by: str = ""
    arguments: JsonObject | None = None
    reason: str = ""
    result: tuple[Content, ...] = ()

    @property
    def kinds(self) -> tuple[str, ...]:
        return PERSON_WAITS[:1] if self.decision == "approve" else PERSON_WAITS


class Prompt(Value, frozen=True, kw_only=True, tag="prompt"):
    """Asks for a run, whose id is chosen by the sender. With no blocks, it resumes."""

    run: str
    agent: str
    blocks: tuple[Content, ...] = ()
    key: str | None = None
    context: JsonObject | None = None
    on_busy: OnBusy = "queue"
    at_ms: int | None = None
    """It joins its session's queue only then."""
    deadline_ms: int | None = None
    variants: tuple[Variant, ...] = ()
    wishes: RunOptions = RunOptions()
    decisions: tuple[Decision, ...] = ()
    """Part of what the prompt's key is checked against. The sender posts each separately; none is stored."""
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
    """A workflow that has been cancelled already is ended only by a cancel with a new `id`."""

    run: str
    reason: Literal["cancel", "interrupt", "restored"]
    id: str = ""


class Choice(Value, frozen=True, tag="choice"):
    """Commit or discard one of a run's variants."""

    run: str
    branch: str
    commits: bool


class ToolWait(Value, frozen=True):
    """What `ctx.sleep` and `ctx.wait_for` give. A tool returns it, and its run is parked until the wait ends.

    The tool does not run again, and its own `timeout` covers only its body. The run's budget holds across
    the wait. The result is "Slept until ...", or the signal's data: a string as it is, and any other value as
    JSON. It passes the `after_tool` hooks. The class is for type hints, and its attributes are private.

    - After a time-out, a cancel or a deadline, the result is `unknown` for a `write` tool and an `error` for
      others. If a cancel comes after the signal but before the hooks have seen it, the result says so and the
      data is only in the log.
    - A prompt that steers ends a sleep, if it is among the next 16 of the queue. The model reads why. A wait
      for a signal goes on, and the prompt joins after it.
    - `approve`, `deny` and `answer` raise `Refused`, or return False if the call was approved before.
    - If the worker dies before the wait is logged, the tool's rule for a crash holds. A `reconcile` function
      may return the wait.
    - A delegate's wait parks the runs above it too. A signal to any of these sessions ends it, and a prompt
      that steers the root ends a sleep.
    - A variant stops at a wait, which goes on if the variant is committed. In a variant's delegate, the call
      gets an error.
    """

    kind: Literal["sleep", "signal"]
    name: str = ""
    # It lasts `after_ms`, or until `at_ms`.
    after_ms: int | None = None
    at_ms: int | None = None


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
    worker: str = ""
    kept: tuple[StoredFile, ...] = ()
    wait: ToolWait | None = None
    """If set, the tool has run, but the result is still to come."""


class NamedSignal(Value, frozen=True, tag="signal"):
    """An outside event, for a call that waits for `name`. The inbox's reader sets `number`."""

    id: str
    name: str
    sent_ms: int
    data: Any = None
    number: int = 0
    key: str | None = None
    """Only its digest is stored."""


class Wake(Value, frozen=True, tag="wake"):
    """A parent ends the wait of a call below it: with a signal of its own, or for a prompt that steers."""

    call: str
    signal: NamedSignal | None = None


class ChildAsks(Value, frozen=True, tag="child_asks"):
    """The child that answers `call`, or one below it, has a call that waits."""

    call: str
    wait: Wait


class ChildSettled(Value, frozen=True, tag="child_settled"):
    """A child's wait for a person is over. Here `call` is the call that waited, not the parent's."""

    call: str
    kind: str
    verdict: ApprovalOutcome
    by: str = ""
    arguments: JsonObject | None = None
    reason: str = ""


class ChildWoken(Value, frozen=True, tag="child_woken"):
    """A child's sleep or wait for a signal is over. `signal` is the id of the one that ended it."""

    call: str
    reason: WakeReason
    signal: str = ""


class ChildEnds(Value, frozen=True, tag="child_ends"):
    call: str
    status: str
    content: tuple[Content, ...]
    usage: Usage | None = None
    failure: str = ""


class RecordQuery(Value, frozen=True, tag="record_query"):
    """A delegate asks a rewound session about a call. Delivery fills in `child`, the sender."""

    call: str
    tool: str
    arguments: JsonObject
    parameters: JsonObject
    caller: str
    child: str = ""


class RecordAnswer(Value, frozen=True, tag="record_answer"):
    """The fields of a `record_checked`, and the recorded result if the call is to get one."""

    call: str
    tool: str
    digest: str = ""
    record: str = ""
    warning: str = ""
    content: tuple[Content, ...] = ()


class QueueReady(Value, frozen=True, tag="turn_call"):
    """A model call has reached the front of its account's queue. The signal may come twice, or late."""


Signal: TypeAlias = (
    QueueReady
    | Cancel
    | Choice
    | Decision
    | ToolReport
    | NamedSignal
    | Wake
    | ChildAsks
    | ChildSettled
    | ChildWoken
    | ChildEnds
    | RecordQuery
    | RecordAnswer
)
"""A command that names its run, call or wait, and so does not queue behind prompts."""


class OutboxMessage(Value, frozen=True):
    """A command for another session. It leaves through the outbox, with the commit that made it."""

    to: str
    command: Prompt | Signal

    def __post_init__(self) -> None:
        if type(self.command) is Prompt and self.command.parent is None:
            raise ValueError("only a parent sends a prompt")
