"""A session's state. `apply`, in `fold.py`, builds it from the log."""

from typing import Any

from msgspec.structs import replace

from wakeline.kernel.history.edits import Edited
from wakeline.kernel.history.history import History
from wakeline.kernel.history.repairs import repaired
from wakeline.kernel.history.summaries import compacted
from wakeline.kernel.log.commands import Prompt
from wakeline.kernel.log.events import Event
from wakeline.kernel.state.conversation import Conversation
from wakeline.kernel.state.kept_signals import KeptSignals
from wakeline.kernel.state.records import Records
from wakeline.kernel.state.run_state import RunState
from wakeline.kernel.state.turn import Turn
from wakeline.kernel.state.waits import RATE_LIMIT
from wakeline.kernel.state.workflow_state import FunctionState, WorkflowState
from wakeline.kernel.types.branch_kinds import Purpose
from wakeline.kernel.types.budget import Budget
from wakeline.kernel.types.messages import JsonObject, StoredFile, ToolResult, Value
from wakeline.kernel.types.plans import Rewind


class AbandonedTask(Value, frozen=True):
    """A remote agent may still be working for a run that has ended."""

    backend: str
    agent: str
    run: str
    message: str
    task: str


class Need(Value, frozen=True):
    """The agent that a run must go on with. `version` is empty if any will do, and None while not known.

    `is_pinned`: only this version will do, whatever is deployed later.
    """

    agent: str
    version: str | None
    run: str
    is_pinned: bool = False


class PassedOn(Value, frozen=True):
    """This worker cannot meet `need`; with no `need`, it cannot read the session at all.

    The session is left to the workers that can run `version`, or if that is empty, to the agent's own.
    """

    need: Need | None
    version: str = ""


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
    signals: KeptSignals = KeptSignals()
    remote_contexts: dict[str, str] = {}
    abandoned: AbandonedTask | None = None
    token_count: TokenCount = TokenCount()
    requested_budget: Budget | None = None
    """The budget that the last prompt asked for."""
    refused_settings: dict[str, JsonObject] = {}
    """For each model, the settings that it has refused, with their values. Requests leave them out."""
    workflow: WorkflowState | None = None
    kept: tuple[StoredFile, ...] = ()
    """The long results that the model can read."""
    records: Records | None = None
    """After a rewind. They last through a `resume`, and until the second prompt."""
    rewind_above: Rewind | None = None
    """What a delegate's parent has told it. It lasts through a `resume` by anyone."""

    newest: dict[str, str] = {}
    given: dict[str, ToolResult] = {}
    """Results from people and children. Their commands stay in the inbox until the log has the result."""
    queue: tuple[Prompt, ...] = ()
    pending: frozenset[str] = frozenset()
    draining: bool = False
    rest_ms: int = 0
    """How long the session stays unclaimed after this worker releases it."""
    passed_on: PassedOn | None = None
    damage: str | None = None
    function: FunctionState = FunctionState()

    @property
    def wanted(self) -> frozenset[str]:
        """The keys of all effects in flight, those of branches too."""
        if not self.branches:
            return self.pending
        return self.pending.union(*(branch.state.pending for branch in self.branches.values()))

    def with_run(self, **changes: Any) -> "State":
        return replace(self, run=self.run and replace(self.run, **changes))

    def with_branch(self, branch: Branch) -> "State":
        return self.replace(branches=self.branches | {branch.id: branch})


def as_logged(state: State) -> State:
    """The state without what only the lease holder knows."""
    fields = State.__struct_fields__
    logged = State(*(getattr(state, name) for name in fields[: fields.index("newest")]))
    if state.run and (queued := state.run.waits.open.get(RATE_LIMIT)):
        # Its place in the queue is not logged, so the next worker looks that up at once.
        logged = logged.with_run(waits=state.run.waits.plus(queued.replace(due_ms=0)))
    branches = {name: each.replace(state=as_logged(each.state)) for name, each in state.branches.items()}
    return logged.replace(branches=branches)


def without_failed_reply(state: State) -> Conversation:
    """The conversation to ask the model about.

    Replies at its end are dropped: one that was cut off or failed before a resume, or one from before a
    change of state. Left in, such a reply would be a prefill, which providers continue or refuse.
    The transcript keeps it.
    """
    history, run = state.conversation.history, state.run
    if (last := history.last) is None or last.role != "assistant":
        return state.conversation
    length = len(history)
    if run is None or not (run.replies.pauses or run.branch.sees_last_reply):
        while length and history[length - 1].role == "assistant":
            length -= 1
    return state.conversation if length == len(history) else Conversation(History(history[:length]))


def awaits_summary(run: RunState) -> bool:
    return run.repair.trial is not None and run.repair.trial.repair.summary > run.summarised.stop


def history_to_send(state: State) -> History:
    """The history of the next request, with the repair that is being tried."""
    history, run = without_failed_reply(state).history, state.run
    if run is None or run.repair.trial is None:
        return history
    repair = run.repair.trial.repair
    history = repaired(history, repair)
    if not repair.summary:
        return history
    return compacted(history, run.summarised.text, repair.summary, repair.kept_prompt)
