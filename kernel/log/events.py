"""The events of a session's log. Their JSON is public: fields are added, never changed or removed."""

from datetime import datetime
from typing import Any, Literal, TypeAlias

import msgspec

from wakeline.kernel.history.edits import Changes
from wakeline.kernel.history.repairs import Repair
from wakeline.kernel.history.summaries import Part
from wakeline.kernel.types.branch_kinds import Purpose
from wakeline.kernel.types.budget import Budget
from wakeline.kernel.types.definition import Check, EffectClass, HookPoint, Variant
from wakeline.kernel.types.failures import Mismatch
from wakeline.kernel.types.messages import (
    Artifact,
    Block,
    Content,
    Image,
    JsonObject,
    Outcome,
    StopReason,
    Usage,
    Value,
)
from wakeline.kernel.types.plans import Parent, RunOptions, RunPlan

ApprovalOutcome: TypeAlias = Literal["approve", "deny", "answer", "expired", "withdrawn"]


class Event(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False, tag_field="type"):
    """One step of a session. `session`, `seq` and `at` are filled in when the log is read.

    An event with a `branch` is no part of the conversation. When a branch is committed as the answer, its
    steps are logged again as the run's own, with `adopted_from` and without their usage.
    """

    session: str = ""
    seq: int = 0
    at: datetime | None = None
    run: str | None = None
    branch: str | None = None
    adopted_from: str | None = None

    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)


class UserMessage(Event, kw_only=True, tag="user_message"):
    """`prompt` is the id of a prompt that joined the run.

    The kernel writes a `correction`, and the message that asks for `step` of a plan.
    """

    blocks: tuple[Content, ...]
    key: str | None = None
    context: JsonObject | None = None
    prompt: str | None = None
    correction: bool = False
    step: int = 0


class RunStarted(Event, kw_only=True, tag="run_started"):
    """`version` and `plan` are null if the run is refused, or if `run_resolved` gives them.

    `context` is one given to `resume`. `traceparent` is the run's span, or else its sender's.
    """

    agent: str
    version: str | None
    role: Literal["root", "delegate"]
    resumed: bool = False
    context: JsonObject | None = None
    deadline: datetime | None = None
    variants: tuple[Variant, ...] = ()
    wishes: RunOptions | None = None
    parent: Parent | None = None
    plan: RunPlan | None = None
    traceparent: str | None = None
    tenant: str | None = None
    priority: int = 0


class RunResolved(Event, kw_only=True, tag="run_resolved"):
    """The plan that a custom resolver gave, or that the run has after a handoff."""

    plan: RunPlan


class HandedOff(Event, kw_only=True, tag="handed_off"):
    """The run goes on as another agent."""

    agent: str
    previous: str


class RunTakenOver(Event, kw_only=True, tag="run_taken_over"):
    """The run's worker was lost and another goes on. `crashes` counts losses since the last progress."""

    crashes: int


class ReasoningStarted(Event, kw_only=True, tag="reasoning_started"):
    """A model call is about to start.

    Under a budget, it holds `reserved` until it ends. `capped`: the budget limits its reply's length.
    `slot` is the model's place in the agent, such as `router`, and is empty for the agent's own `model`.
    """

    model: str
    version: str
    attempt: int
    message_count: int
    temperature: float | None = None
    max_output_tokens: int | None = None
    changes: Changes | None = None
    reserved: Usage | None = None
    capped: bool = False
    reasoning_effort: str | None = None
    slot: str = ""


class AssistantMessage(Event, kw_only=True, tag="assistant_message"):
    """A model's reply, after the hooks. `model` is the one that answered; `output` its typed answer.

    `withheld`: a content filter stopped it, and later requests go without it.
    """

    blocks: tuple[Block, ...]
    stop_reason: StopReason
    provider: str = ""
    model: str = ""
    response_id: str = ""
    usage: Usage | None = None
    duration_ms: int = 0
    output: Any = None
    withheld: bool = False


class ReasoningFailed(Event, kw_only=True, tag="reasoning_failed"):
    """A model call gave no reply, and its streamed tokens are void. `too_long`: refused for its length.

    In an outage, the run goes on trying until `retry_until`. `fallback` names the model that is asked next.
    """

    kind: str
    message: str
    duration_ms: int = 0
    usage: Usage | None = None
    retry_at: datetime | None = None
    too_long: bool = False
    retry_until: datetime | None = None
    fallback: str | None = None


class ReasoningDeferred(Event, kw_only=True, tag="reasoning_deferred"):
    """The call that was announced is not made yet: it waits in the line of `account`, behind at most `ahead`.

    `reason` is `requests_per_minute`, `tokens_per_minute`, `concurrent_calls`, or `provider` after a 429.
    """

    account: str
    reason: str
    ahead: int = 0


class RepairTried(Event, kw_only=True, tag="repair_tried"):
    """The provider refused the request, which is sent again with `repair`. Nothing of that lasts yet.

    `suspect` is what it leaves out anew. `base` is the part that it keeps from earlier tries.
    """

    suspect: str
    repair: Repair
    base: Repair = Repair()


class RepairKept(Event, kw_only=True, tag="repair_kept"):
    """The provider accepted the repaired request, and `repair` holds for all later ones.

    Its images are in an `image_withheld` instead, and its summary in a `context_compacted`.
    """

    repair: Repair


class ImageWithheld(Event, kw_only=True, tag="image_withheld"):
    """The provider refused an image. In requests, a note replaces `images`, counted through the history.

    `first` is the message of the first one. With no `images`, all from that message on are meant.
    """

    first: int
    images: tuple[int, ...] = ()


class ContextCompacted(Event, kw_only=True, tag="context_compacted"):
    """In requests from here on, `summary` stands for the oldest `message_count` messages of the last one.

    The message at `kept_prompt`, which began the turn, stays all the same.
    """

    cause: Literal["threshold", "provider"]
    summary: str
    message_count: int
    kept_prompt: int | None = None


class ToolStarted(Event, kw_only=True, tag="tool_started"):
    """A tool is about to run. Only a `read` or `idempotent` call can start more than once."""

    call: str
    tool: str
    effect: EffectClass


class ToolExecuted(Event, kw_only=True, tag="tool_executed"):
    """A call's result. `reconciled`: it was found by the tool's `reconcile` function."""

    call: str
    tool: str
    outcome: Outcome
    content: tuple[Content, ...]
    duration_ms: int = 0
    reconciled: bool = False


class ToolBlocked(Event, kw_only=True, tag="tool_blocked"):
    """A hook kept a call from running."""

    call: str
    tool: str
    hook: str
    reason: str


class ToolReportedLate(Event, kw_only=True, tag="tool_reported_late"):
    """The real result of a call that was logged as `unknown`. The history keeps the `unknown`."""

    call: str
    tool: str
    outcome: Outcome
    content: tuple[Content, ...]
    duration_ms: int = 0


class HookActed(Event, kw_only=True, tag="hook_acted"):
    """`action` is `edited`, `blocked`, `asked` (for approval), `supplied` or `raised`."""

    hook: str
    point: HookPoint
    action: str
    description: str
    call: str | None = None


class Wait(Value, frozen=True):
    """One thing that a run waits for. `kind` is `approval`, `client_tool`, `question` or `branch`.

    `id` is that of the call or the branch. `version` is that of the agent whose tool it is.
    """

    kind: str
    id: str
    tool: str = ""
    arguments: JsonObject = {}
    reason: str = ""
    until: datetime | None = None
    version: str = ""

    @property
    def call(self) -> str:
        return self.id


class ApprovalRequested(Event, kw_only=True, tag="approval_requested"):
    """A call waits for a person. With `child`, it is a call of that session or of one below it."""

    call: str
    tool: str
    kind: str
    arguments: JsonObject
    reason: str = ""
    until: datetime | None = None
    version: str = ""
    child: str | None = None

    @property
    def wait(self) -> Wait:
        return Wait(self.kind, self.call, self.tool, self.arguments, self.reason, self.until, self.version)


class ApprovalDecided(Event, kw_only=True, tag="approval_decided"):
    """`arguments` are edited ones. A request is `withdrawn` when its run ends first."""

    call: str
    tool: str
    decision: ApprovalOutcome
    by: str = ""
    arguments: JsonObject | None = None
    reason: str = ""


class ChildStarted(Event, kw_only=True, tag="child_started"):
    """A delegate's call runs as the session `child`, which holds `budget` of the run's until it ends."""

    call: str
    agent: str
    child: str
    budget: Budget | None = None


class ChildEnded(Event, kw_only=True, tag="child_ended"):
    """The child's `usage` counts as the run's. Its answer is the call's result."""

    call: str
    child: str
    status: str
    usage: Usage | None = None


class RemoteTask(Event, kw_only=True, tag="remote_task"):
    """The ids that a remote agent has given to the work in progress."""

    task_id: str
    context_id: str


class RemoteCancelled(Event, kw_only=True, tag="remote_cancelled"):
    """After the outcome of a run that left a remote task: it was told to stop, unless there is an `error`."""

    error: str | None = None


class GuardsChecked(Event, kw_only=True, tag="guards_checked"):
    """None of the state's guards opened."""

    state: str
    check: Check


class StateChanged(Event, kw_only=True, tag="state_changed"):
    """The session is in another of its agent's states from here on."""

    state: str
    previous: str
    cause: Literal["guard", "router"]


class PlanMade(Event, kw_only=True, tag="plan_made"):
    """The steps that the run is to carry out before it answers."""

    steps: tuple[str, ...]


class BranchMoved(Event, kw_only=True):
    purpose: Purpose
    optimization: str
    priority: str
    commits_as: str

    @property
    def status(self) -> str:
        return self.type.removeprefix("branch_")


class BranchScheduled(BranchMoved, kw_only=True, tag="branch_scheduled"):
    """A branch begins, from the conversation as it stands. A summary is of a `part` of it."""

    variant: Variant | None = None
    part: Part | None = None


class BranchCompleted(BranchMoved, kw_only=True, tag="branch_completed"):
    """`result` is a router's pick, empty for a miss, or else the text of the branch's last reply.

    `stopped_at` is the tool that the branch wants next, and may not run.
    """

    result: str | None = None
    stopped_at: str | None = None


class BranchEnded(BranchMoved, kw_only=True):
    usage: Usage | None = None
    saved_ms: int = 0


class BranchCommitted(BranchEnded, kw_only=True, tag="branch_committed"):
    """The run goes on from this branch. `saved_ms` is how long it had worked when its turn came."""


class BranchDiscarded(BranchEnded, kw_only=True, tag="branch_discarded"):
    """`reason` is `miss`, `outranked`, `shadow`, `requested`, `stale`, `expired` or `run_ended`."""

    reason: str


class BranchFailed(BranchEnded, kw_only=True, tag="branch_failed"):
    """The branch ended in a failure of the named kind."""

    kind: str
    message: str


class BranchCancelled(BranchEnded, kw_only=True, tag="branch_cancelled"):
    """The branch was cut short. `reason` is `outranked`, `run_ended`, or a shadow's `dropped` or `budget`."""

    reason: str


class RunWaiting(Event, kw_only=True, tag="run_waiting"):
    """The run holds no worker until someone decides. Variants expire at `until`."""

    waiting_for: tuple[Wait, ...]
    until: datetime | None = None
    usage: Usage | None = None
    joined: tuple[str, ...] = ()


class SessionForked(Event, kw_only=True, tag="session_forked"):
    """The messages that follow are those of `source` up to `source_seq`. `states` are by agent."""

    source: str
    source_seq: int
    context: JsonObject = {}
    states: dict[str, str] = {}


class RunEnded(Event, kw_only=True):
    """`joined` lists the prompts that steered the run and share its outcome."""

    text: str | None = None
    usage: Usage | None = None
    joined: tuple[str, ...] = ()


class RunSucceeded(RunEnded, kw_only=True, tag="run_succeeded"):
    """`output` is the validated answer of an agent with an output type."""

    output: Any = None
    artifacts: tuple[Artifact | Image, ...] = ()


class RunFailed(RunEnded, kw_only=True, tag="run_failed"):
    """The run ended in a failure of the named kind."""

    kind: str
    message: str
    mismatches: tuple[Mismatch, ...] = ()


class RunCancelled(RunEnded, kw_only=True, tag="run_cancelled"):
    """`reason` is `cancel`, or `interrupt` when a newer prompt ended the run.

    A run none of whose variants was committed ends as `discarded`, `stale` or `expired`. One that was
    unfinished in an imported backup ends as `restored`. `deleted` is never logged: it ends the stream of
    a run whose session is deleted.
    """

    reason: str


class Commit(Event, kw_only=True, tag="commit"):
    """The end of one atomic batch. `parent` is empty for a session's first."""

    id: str
    parent: str


StoredEvent: TypeAlias = (
    UserMessage
    | RunStarted
    | RunResolved
    | HandedOff
    | RunTakenOver
    | ReasoningStarted
    | AssistantMessage
    | ReasoningFailed
    | ReasoningDeferred
    | RepairTried
    | RepairKept
    | ImageWithheld
    | ContextCompacted
    | ToolStarted
    | ToolExecuted
    | ToolBlocked
    | ToolReportedLate
    | HookActed
    | ApprovalRequested
    | ApprovalDecided
    | ChildStarted
    | ChildEnded
    | RemoteTask
    | RemoteCancelled
    | GuardsChecked
    | StateChanged
    | PlanMade
    | BranchScheduled
    | BranchCompleted
    | BranchCommitted
    | BranchDiscarded
    | BranchFailed
    | BranchCancelled
    | RunWaiting
    | SessionForked
    | RunSucceeded
    | RunFailed
    | RunCancelled
)
