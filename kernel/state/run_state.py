"""The state of the run in progress, in parts that each belong to one feature."""

from typing import Any

from wakeline.kernel.history.repairs import Trial
from wakeline.kernel.history.summaries import Part, Progress
from wakeline.kernel.state.waits import Waits
from wakeline.kernel.types.definition import Variant
from wakeline.kernel.types.failures import Failure
from wakeline.kernel.types.messages import Usage, Value
from wakeline.kernel.types.plans import Parent, RunOptions, RunPlan

NO_PLAN = RunPlan(target="root", agent="", version="", replayable=True, backend="local", model="")


class Sender(Value, frozen=True):
    """Who asked for the run, and how."""

    options: RunOptions = RunOptions()
    parent: Parent | None = None
    traceparent: str | None = None
    tenant: str | None = None
    priority: int = 0
    resumed: bool = False


class ModelCall(Value, frozen=True):
    """The model call that was announced last. `slot` says which of the agent's models it went to."""

    is_running: bool = False
    model: str = ""
    slot: str = ""
    temperature: float | None = None
    reasoning_effort: str | None = None
    reserved: Usage | None = None
    is_capped: bool = False
    tries: int = 0
    """How many calls were announced since the last reply."""
    remote_task: str = ""


class Retries(Value, frozen=True):
    """The model's failures since its last reply."""

    attempts: int = 0
    until_ms: int = 0
    """When the run stops waiting for an outage to end."""
    faults: int = 0
    """The failed attempts that were no sign of an outage."""
    empty_replies: int = 0
    failed_slots: tuple[str, ...] = ()
    """The models of a `Fallback` that have failed in this attempt."""
    met_outage: bool = False
    """Whether one of `failed_slots` failed with an outage."""


class Replies(Value, frozen=True):
    """The run's replies. `text` and `output` are the last one's. `is_final`: it is the model's answer."""

    count: int = 0
    pauses: int = 0
    """How many replies in a row the provider has paused."""
    corrections: int = 0
    text: str = ""
    output: Any = None
    is_final: bool = False


class RepairState(Value, frozen=True):
    """The repair in progress. `refusal` is the last error message, and so is `too_long` if about length."""

    trial: Trial | None = None
    refusal: str = ""
    too_long: str = ""


class Spending(Value, frozen=True):
    usage: Usage = Usage()
    forfeited: Usage = Usage()
    """The budgets of children that were cancelled with their branch, and so never report their usage."""

    def plus(self, usage: Usage | None) -> "Spending":
        return Spending(self.usage + usage, self.forfeited) if usage else self


class BranchRole(Value, frozen=True):
    """What a branch is for; empty outside one. `sees_last_reply`: it judges or summarises that reply."""

    purpose: str = ""
    sees_last_reply: bool = False
    part: Part | None = None


class Variants(Value, frozen=True):
    """The run's variants. `requested` are not scheduled yet. `failure` is the first one's to fail."""

    requested: tuple[Variant, ...] = ()
    failure: Failure | None = None
    has_discarded: bool = False


class RunState(Value, frozen=True):
    """A run, or a branch's copy of it."""

    id: str
    agent: str
    key: str
    """The effect key of its model calls: the run's id, or the id of the branch that it is or has adopted."""
    joined: tuple[str, ...] = ()
    handoffs: int = 0
    withheld: int = 0
    failure: Failure | None = None
    """What the run will fail with once its running tools have finished."""

    sender: Sender = Sender()
    plan: RunPlan = NO_PLAN
    """Its `version` is empty until the run is resolved, and again after a handoff."""
    waits: Waits = Waits()
    call: ModelCall = ModelCall()
    retries: Retries = Retries()
    replies: Replies = Replies()
    repair: RepairState = RepairState()
    summarised: Progress = Progress()
    spending: Spending = Spending()
    branch: BranchRole = BranchRole()
    variants: Variants = Variants()

    @property
    def message_id(self) -> str:
        """An id for the model call in progress, which its retries share."""
        return f"{self.id}.{self.replies.count}"
