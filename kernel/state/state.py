"""A session's state. `fold.py` builds it from the log."""

from typing import Any

from wakeline.kernel.history.edits import Edited
from wakeline.kernel.history.history import History
from wakeline.kernel.history.repairs import Trial, repaired
from wakeline.kernel.history.summaries import Part, Progress, compacted
from wakeline.kernel.log.commands import Prompt
from wakeline.kernel.log.events import Event, Wait
from wakeline.kernel.state.conversation import Conversation
from wakeline.kernel.state.turn import Turn
from wakeline.kernel.types.branch_kinds import Purpose
from wakeline.kernel.types.budget import Budget
from wakeline.kernel.types.definition import Variant
from wakeline.kernel.types.failures import Failure
from wakeline.kernel.types.messages import JsonObject, ToolResult, Usage, Value
from wakeline.kernel.types.plans import Overrides, Parent, RunOptions


class Ask(Value, frozen=True):
    """A call that waits for a person. A decision is passed on to `child`, if it came from there."""

    wait: Wait
    expires_ms: int
    child: str | None


class AbandonedTask(Value, frozen=True):
    """A remote agent may still be working for a run that has ended."""

    agent: str
    run: str
    message: str
    task: str


class Announced(Value, frozen=True):
    """The model call that was announced last. `slot` says which of the agent's models it went to."""

    model: str = ""
    slot: str = ""
    temperature: float | None = None
    reasoning_effort: str | None = None


class Retries(Value, frozen=True):
    """The model's failures since its last reply."""

    until_ms: int = 0
    """When the run stops waiting for an outage to end."""
    faults: int = 0
    """The failed attempts that were no sign of an outage."""
    empty_replies: int = 0
    failed_slots: tuple[str, ...] = ()
    """The models of a `Fallback` that have failed in this attempt."""
    met_outage: bool = False
    """One of those is in an outage."""


NO_RETRIES = Retries()


class RunState(Value, frozen=True):
    """The run in progress, or a branch's copy of it."""

    id: str
    agent: str
    key: str
    """That of its model calls: the run's id, or that of the branch that it is or has adopted."""
    deadline_ms: int | None = None
    joined: tuple[str, ...] = ()
    usage: Usage = Usage()
    steps: int = 0
    reasoning: bool = False
    """A model call is announced and has no result yet."""
    announced: Announced = Announced()
    failed_attempts: int = 0
    retries: Retries = NO_RETRIES
    retry_ms: int = 0
    deferred_on: str = ""
    """The account in whose line the next model call waits."""
    pauses: int = 0
    """How many replies in a row the provider has paused."""
    corrections: int = 0
    answer: str = ""
    output: Any = None
    finished: bool = False
    """The last message is a reply that ends the model's turn."""
    failure: Failure | None = None
    """What the run will fail with once its running tools have finished."""

    refusal: str = ""
    """The message of the last failed call."""
    trial: Trial | None = None
    too_long: str = ""
    """The provider's words, if it has refused the history for its length."""
    summarised: Progress = Progress()

    budget: Budget | None = None
    reserved: Usage | None = None
    """By the last model call that was announced."""
    is_capped: bool = False
    forfeited: Usage = Usage()
    """The shares of children that were cancelled with their branch, and so never say what they spent."""

    wishes: RunOptions = RunOptions()
    parent: Parent | None = None
    traceparent: str | None = None
    tenant: str | None = None
    priority: int = 0
    resumed: bool = False
    version: str = ""
    """Empty until the run has a plan, and again after a handoff."""
    replayable: bool = True
    backend: str = "local"
    overrides: Overrides | None = None
    handoffs: int = 0
    asks: dict[str, Ask] = {}
    settled_below: frozenset[tuple[str, str]] = frozenset()
    """The call and kind of children's requests that are decided, since news of them may come again."""
    tries: int = 0
    """The model calls since the last reply."""
    remote_task: str = ""

    purpose: str = ""
    """Empty but in a branch."""
    reviews: bool = False
    """In a branch: a finished reply at the end is there to be judged or summarised."""
    part: Part | None = None
    variants: tuple[Variant, ...] = ()
    """Those that the sender asked for, until they are scheduled."""
    is_choosing: bool = False
    """Variants are scheduled, and none is committed."""
    variant_failure: Failure | None = None
    """That of the first variant that failed."""
    has_discarded: bool = False
    waiting: bool = False
    """The last `run_waiting` still holds."""
    expires_ms: int = 0

    @property
    def message_id(self) -> str:
        """Names the model call in progress, the same for each try of it."""
        return f"{self.id}.{self.steps}"


class TokenCount(Value, frozen=True):
    """What a provider counted for the last call, whose request had this many `messages`."""

    messages: int = 0
    input_tokens: int = 0
    output_tokens: int = 0


class Answer(Value, frozen=True):
    text: str
    output: Any = None


class Branch(Value, frozen=True):
    """A branch that has no final status yet. It runs as a session does, on its own `state`."""

    id: str
    purpose: Purpose
    optimization: str
    state: "State"
    started_ms: int
    has_reply: bool = False
    completed_ms: int | None = None
    result: str = ""
    events: tuple[Event, ...] = ()
    """Its steps, as the run would log them on adopting it."""

    @property
    def run(self) -> RunState:
        assert self.state.run is not None
        return self.state.run

    @property
    def is_running(self) -> bool:
        return self.completed_ms is None


class State(Value, frozen=True):
    """The first group of fields is a fold of the log. The second is known only to the lease holder.

    A step that the log shows as started, but that is not `pending`, was lost with its worker. So
    recovery needs no code path of its own.
    """

    conversation: Conversation = Conversation()
    run: RunState | None = None
    context: JsonObject = {}
    edited: Edited = Edited()
    answer: Answer | None = None
    """The last message, if it is a finished reply that `resume` would return."""
    unknown_calls: frozenset[str] = frozenset()
    turn: Turn = Turn()
    states: dict[str, str] = {}
    """For each agent that has left its first state, the one that it is in."""
    branches: dict[str, Branch] = {}
    branch_count: int = 0
    asked_calls: frozenset[str] = frozenset()
    remote_contexts: dict[str, str] = {}
    abandoned: AbandonedTask | None = None
    measure: TokenCount = TokenCount()
    asked_budget: Budget | None = None
    """That of the last prompt."""
    refused_settings: dict[str, JsonObject] = {}
    """By model: the settings that its requests go without, each with the value that it refused."""

    newest: dict[str, str] = {}
    given: dict[str, ToolResult] = {}
    """Results of persons and children, whose commands stay in the inbox until the log has them."""
    queue: tuple[Prompt, ...] = ()
    pending: frozenset[str] = frozenset()
    check_ms: int | None = 0
    """When to look up a deferred call's place in line. None once its turn has come."""
    draining: bool = False
    damage: str | None = None

    @property
    def wanted(self) -> frozenset[str]:
        """The keys of all effects in flight, those of branches too."""
        if not self.branches:
            return self.pending
        return self.pending.union(*(branch.state.pending for branch in self.branches.values()))

    def with_branch(self, branch: Branch) -> "State":
        return self.replace(branches=self.branches | {branch.id: branch})


def as_logged(state: State) -> State:
    """Without what only the lease holder knows."""
    fields = State.__struct_fields__
    logged = State(*(getattr(state, name) for name in fields[: fields.index("newest")]))
    branches = {name: each.replace(state=as_logged(each.state)) for name, each in state.branches.items()}
    return logged.replace(branches=branches)


def without_failed_reply(state: State) -> Conversation:
    """The conversation to ask the model about.

    A resumed run asks again for a reply that was cut off or failed, and a run that has changed its state
    for one that it has given. Left in, that reply would be a prefill, which providers continue or refuse.
    The transcript keeps it.
    """
    history, run = state.conversation.history, state.run
    if (last := history.last) is None or last.role != "assistant":
        return state.conversation
    length = len(history)
    if run is None or not (run.pauses or run.reviews):
        while length and history[length - 1].role == "assistant":
            length -= 1
    return state.conversation if length == len(history) else Conversation(History(history[:length]))


def awaits_summary(run: RunState) -> bool:
    return run.trial is not None and run.trial.repair.summary > run.summarised.stop


def history_to_send(state: State) -> History:
    """The history of the next request, with the repair that is being tried."""
    history, run = without_failed_reply(state).history, state.run
    if run is None or run.trial is None:
        return history
    repair = run.trial.repair
    history = repaired(history, repair)
    if not repair.summary:
        return history
    return compacted(history, run.summarised.text, repair.summary, repair.kept_prompt)
