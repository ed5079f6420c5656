"""One step: the events, effects and messages that `decide` has produced so far, and the state after them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

from msgspec.structs import replace

from wakeline.kernel.effects import Caller, Effect, LeaveQueue
from wakeline.kernel.inputs import Streamed
from wakeline.kernel.log.commands import OutboxMessage, Prompt, Signal
from wakeline.kernel.log.events import (
    AssistantMessage,
    Event,
    HookActed,
    RunEnded,
    RunResolved,
    RunStarted,
    ToolExecuted,
    ToolRetrying,
    ToolStarted,
    Wait,
)
from wakeline.kernel.log.marks import Mark, marks_of
from wakeline.kernel.requests.call_config import caller_of
from wakeline.kernel.rules import Rules
from wakeline.kernel.state.fold import apply
from wakeline.kernel.state.run_state import RunState
from wakeline.kernel.state.state import Branch, Need, State
from wakeline.kernel.state.waits import DEADLINE, OpenWait
from wakeline.kernel.types.messages import JsonObject, ToolResult, Value


class Due(Value, frozen=True):
    """When a session next needs a worker of `agent`. If that is empty, it stays with the same agent."""

    agent: str
    at_ms: int


class Release(Value, frozen=True):
    """How the lease ends. Without `due`, the session needs no worker until a command arrives.

    With `version`, only workers that can run it may claim the session, until `timer_ms`, when any worker of
    the agent may. `next_prompt` is set if the session only waits for a free slot to start that prompt.
    """

    due: Due | None = None
    version: str = ""
    timer_ms: int | None = None
    next_prompt: Prompt | None = None


class WaitKind(NamedTuple):
    """What one kind of wait does. `settle` has a handler for each signal that can end such a wait.

    `watch` is called before each transition, to end the wait if the state allows. After it, `expire` is
    called if the wait is due. `cancel` is called when its run or branch ends first. `mirror` logs a wait of
    the named child as the parent's too.
    """

    settle: Mapping[type, Callable[["Step", Any], None]] = {}
    expire: Callable[["Step", OpenWait], None] | None = None
    cancel: Callable[["Step", OpenWait], None] | None = None
    watch: Callable[["Step", OpenWait], None] | None = None
    mirror: Callable[["Step", Wait, str], None] | None = None
    asks_a_person: bool = False


class Step:
    """What `decide` returns. `decide.py` says what the worker must do with each part."""

    need: Need | None = None
    wake_ms: int | None = None
    release: Release | None = None
    gives_way = False
    awaits_workflow = awaits_inbox = False
    inbox_read_ms: int | None = None
    """Signals that were posted after this time may be unread. None if none are."""
    late_ms: tuple[tuple[str, int], ...] = ()
    """For each sleep or wait for a signal that has run out, its kind and how long ago that was."""

    def __init__(self, state: State, rules: Rules, now_ms: int, wait_kinds: Mapping[str, WaitKind]) -> None:
        self.before = self.state = state
        self.rules = rules
        self.now_ms = now_ms
        self.wait_kinds = wait_kinds
        self.events: list[Event] = []
        self.effects: list[Effect] = []
        self.cleanups: list[LeaveQueue] = []
        self.messages: list[OutboxMessage] = []
        self.queued_ms: list[int] = []
        """For each prompt that the events take from the inbox, how long it was there."""
        self.streamed: dict[str, Streamed] = {}

    def marks(self, after_seq: int) -> list[Mark]:
        marks = marks_of(self.events, after_seq)
        if (is_asking := self._is_asking(self.state)) != self._is_asking(self.before):
            marks.append(("asking", "", int(is_asking)))
        return marks

    def _is_asking(self, state: State) -> bool:
        """Whether the session is listed as waiting for a person. A child is not: its root is instead."""
        if (run := state.run) is None or not run.waits.open or run.sender.parent:
            return False
        return any(self.wait_kinds[wait.kind].asks_a_person for wait in run.waits.open.values())

    def last_agent(self, claimed_for: str) -> str:
        """The agent of the last plan in the events, if any. `claimed_for` stands in for a live-only one."""
        for event in reversed(self.events):
            if type(event) is RunStarted and event.version:
                return event.agent
            if type(event) is RunResolved:
                return event.plan.agent if event.plan.replayable else claimed_for
        return ""

    @property
    def format(self) -> int:
        """The oldest storage format whose workers can fold the events."""
        return max([event._format for event in self.events], default=0)

    @property
    def has_progress(self) -> bool:
        kinds = AssistantMessage, ToolExecuted, ToolRetrying, RunEnded
        return any(isinstance(event, kinds) for event in self.events)

    @property
    def starts_side_effects(self) -> bool:
        return any(type(event) is ToolStarted and event.effect != "read" for event in self.events)

    @property
    def run(self) -> RunState:
        assert self.state.run is not None
        return self.state.run

    @property
    def is_overdue(self) -> bool:
        deadline = self.run.waits.open.get(DEADLINE)
        return deadline is not None and deadline.is_due(self.now_ms)

    def cancel_waits(self) -> None:
        for wait in self.run.waits.open.values():
            if cancel := self.wait_kinds[wait.kind].cancel:
                cancel(self, wait)

    @property
    def is_draining(self) -> bool:
        return self.state.draining

    def log(self, event: Event) -> None:
        """Append an event and fold it. One that names no run belongs to the run in progress, if any."""
        if event.run is None and self.state.run:
            event.run = self.state.run.id
        self.events.append(event)
        self.state = apply(self.state, event)

    def log_acts(self, acts: Iterable[HookActed], run: str | None = None) -> None:
        """Log what hooks did, under `run` or else under the run in progress."""
        for act in acts:
            self.log(replace(act, run=run or self.run.id))

    @property
    def origin(self) -> tuple[str, JsonObject, str, Caller]:
        """The run and the branch that an effect belongs to."""
        run, state = self.run, self.state
        return run.id, state.context, run.branch.purpose, caller_of(self.rules.definition, state)

    def ask(self, effect: Effect) -> None:
        self.effects.append(effect)
        self.state = replace(self.state, pending=self.state.pending | {effect.key})

    def send(self, session: str, command: Prompt | Signal) -> None:
        self.messages.append(OutboxMessage(session, command))

    @property
    def given(self) -> dict[str, ToolResult]:
        return self.state.given

    def give(self, result: ToolResult) -> None:
        self.state = replace(self.state, given={result.call: result} | self.state.given)

    def settle(self, key: str) -> bool:
        """Mark an effect as over. False if it was no longer wanted."""
        if key not in self.state.pending:
            return False
        self.state = replace(self.state, pending=self.state.pending - {key})
        return True

    def take_prompt(self) -> Prompt:
        queue = self.state.queue
        self.state = replace(self.state, queue=queue[1:])
        self.queued_ms.append(self.now_ms - queue[0].accepted_ms)
        return queue[0]


class BranchStep(Step):
    """One branch's view of a step, which lets it call models and tools with the same code as a run."""

    def __init__(self, root: Step, branch: str) -> None:
        self.root, self._name = root, branch
        self.rules, self.now_ms, self.wait_kinds = root.rules, root.now_ms, root.wait_kinds
        self.events, self.effects, self.streamed = root.events, root.effects, root.streamed
        self.cleanups, self.messages = root.cleanups, root.messages

    @property
    def branch(self) -> Branch:
        return self.root.state.branches[self._name]

    @property
    def state(self) -> State:
        return self.branch.state

    @state.setter
    def state(self, state: State) -> None:
        self.root.state = self.root.state.with_branch(self.branch.replace(state=state))

    @property
    def is_draining(self) -> bool:
        return self.root.is_draining

    @property
    def is_overdue(self) -> bool:
        return self.branch.purpose != "shadow" and self.root.is_overdue

    @property
    def given(self) -> dict[str, ToolResult]:
        return self.root.given

    def give(self, result: ToolResult) -> None:
        self.root.give(result)

    def log(self, event: Event) -> None:
        if event.run is None:
            event.run = self.run.id
        event.branch = self._name
        self.root.log(event)


def run_and_branches(step: Step) -> tuple[Step, ...]:
    return (step, *(BranchStep(step, branch) for branch in step.state.branches))


_Step = TypeVar("_Step", bound=Step)
Table: TypeAlias = Sequence[tuple[Callable[[_Step], object], Callable[[_Step], object] | None]]
"""Transitions, each a condition and an action. `follow` takes the first whose condition holds.

A row with no action either waits, or has a condition that does the work itself.
"""


def follow(table: Table[_Step], step: _Step) -> None:
    for condition, action in table:
        if condition(step):
            if action:
                action(step)
            return


def otherwise(step: Step) -> bool:
    return True
