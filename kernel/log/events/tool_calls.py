"""Events about tool calls, hooks, approvals and delegates."""

from datetime import datetime
from typing import Literal, TypeAlias

from wakeline.kernel.log.events.base import Conversational, Event, Public, Wait, WaitClosed, WaitOpened
from wakeline.kernel.types.budget import Budget
from wakeline.kernel.types.definition import EffectClass, HookPoint
from wakeline.kernel.types.messages import Content, JsonObject, Outcome, StoredFile, Usage

ApprovalOutcome: TypeAlias = Literal["approve", "deny", "answer", "expired", "withdrawn"]


class ToolStarted(Event, kw_only=True, tag="tool_started"):
    """A tool is about to run. Only a `read` or `idempotent` call can start more than once."""

    call: Public[str]
    tool: Public[str]
    effect: Public[EffectClass]


class ToolRetrying(Event, kw_only=True, tag="tool_retrying"):
    """A tool with `retries` raised or timed out on `worker`. The call starts again at `retry_at`."""

    call: Public[str]
    tool: Public[str]
    attempt: Public[int]
    message: Conversational[str]
    retry_at: Public[datetime]
    duration_ms: Public[int] = 0
    worker: str = ""


class ToolExecuted(Event, kw_only=True, tag="tool_executed"):
    """A call's result. `reconciled`: it was found by the tool's `reconcile` function.

    If the call failed on a worker, `worker` is `ID@HOST`. Its log has any traceback, under the call's id.
    With an archive, `kept` has the whole of what was too long for `content`. After a rewind, `record` is the
    earlier call whose result this is: the tool did not run.
    """

    call: Public[str]
    tool: Public[str]
    outcome: Public[Outcome]
    content: Conversational[tuple[Content, ...]]
    duration_ms: Public[int] = 0
    reconciled: Public[bool] = False
    worker: str = ""
    kept: Conversational[tuple[StoredFile, ...]] = ()
    record: Public[str] = ""


class ToolBlocked(Event, kw_only=True, tag="tool_blocked"):
    """A hook kept a call from running. For a denial, `hook` is `approval`."""

    call: Public[str]
    tool: Public[str]
    hook: Public[str]
    reason: Conversational[str]


class ToolReportedLate(Event, kw_only=True, tag="tool_reported_late"):
    """The real result of a call that was logged as `unknown`. The history keeps the `unknown`."""

    _may_be_outside_run = True

    call: Public[str]
    tool: Public[str]
    outcome: Public[Outcome]
    content: Conversational[tuple[Content, ...]]
    duration_ms: Public[int] = 0
    kept: Conversational[tuple[StoredFile, ...]] = ()


class HookActed(Event, kw_only=True, tag="hook_acted"):
    """What a hook did. `action` is `edited`, `blocked`, `asked` (for approval), `supplied` or `raised`.

    If it raised, `worker` is the `ID@HOST` whose log has the traceback.
    """

    hook: Public[str]
    point: Public[HookPoint]
    action: Public[str]
    description: str
    call: Public[str | None] = None
    worker: str = ""


class ApprovalRequested(WaitOpened, kw_only=True, tag="approval_requested"):
    """A call waits for a person. With `child`, it is a call of that session or of one below it."""

    arguments: Public[JsonObject]
    reason: Public[str] = ""
    version: Public[str] = ""

    @property
    def wait(self) -> Wait:
        return Wait(self.kind, self.call, self.tool, self.arguments, self.reason, self.until, self.version)


class ApprovalDecided(WaitClosed, kw_only=True, tag="approval_decided"):
    """A wait for a person is over. `arguments` are set if edited. `withdrawn`: it was cancelled."""

    decision: Public[ApprovalOutcome]
    by: Public[str] = ""
    arguments: Public[JsonObject | None] = None
    reason: Public[str] = ""


class ChildStarted(Event, kw_only=True, tag="child_started"):
    """A delegate's call runs as the session `child`, which holds `budget` of the run's until it ends."""

    call: Public[str]
    agent: Public[str]
    child: Public[str]
    budget: Public[Budget | None] = None


class ChildEnded(Event, kw_only=True, tag="child_ended"):
    """A delegate's run has ended. Its `usage` counts as this run's, and its answer is the call's result.

    `failure_kind` is empty unless it failed.
    """

    call: Public[str]
    child: Public[str]
    status: Public[str]
    failure_kind: Public[str] = ""
    usage: Public[Usage | None] = None
