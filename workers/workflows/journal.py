"""Matches the steps that a function asks for with those in its log, whichever comes first.

A step is known by its name: its task, what it calls, and its count among that task's steps of the kind.
"""

import asyncio
import hashlib
import heapq
from collections import OrderedDict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from wakeline.kernel.inputs import StepRequest
from wakeline.kernel.log import events
from wakeline.kernel.log.commands import ToolWait
from wakeline.kernel.state.workflow_state import WorkflowState
from wakeline.kernel.types.definition import EffectClass, ToolSpec
from wakeline.kernel.types.limits import Limits
from wakeline.kernel.types.messages import JsonObject, ToolUse
from wakeline.kernel.types.steps import StepKind
from wakeline.workers.tools.decorator import Tool
from wakeline.workers.workflows.values import is_same

Outcome = events.ToolExecuted | events.ToolBlocked

_SHOWN_CHARACTERS = 400
_WAY_OUT = "Deploy code that fits the log, and resume."


class Nondeterministic(Exception):
    """The code does not fit the log."""


class Ask(NamedTuple):
    """A step as the function wants it. `arguments` take `size` bytes, and are made from `source`.

    `read` turns its outcome into a value, or raises.
    """

    kind: StepKind
    tool: str
    arguments: JsonObject
    read: Callable[[Outcome], Any]
    size: int = 0
    source: Any = None
    spec: ToolSpec | None = None
    code: Tool[..., Any] | None = None
    wait: ToolWait | None = None

    @property
    def effect(self) -> EffectClass:
        return self.spec.effect if self.spec else "read"


@dataclass(slots=True, eq=False)
class Entry:
    """One step. It is claimed once it has an `ask`. `since_ms` is when it was first asked for."""

    name: str
    ask: Ask | None = None
    future: asyncio.Future[Any] | None = None
    logged: events.StepScheduled | None = None
    update: "Update | None" = None
    attempts: int = 0
    since_ms: int = 0
    has_effect: bool = False
    is_cancelled: bool = False

    @property
    def is_awaited(self) -> bool:
        return self.future is not None and not self.future.done()


class Update(NamedTuple):
    """A step's outcome, or with no `entry`, a cancel. `place` is its order in the log."""

    place: int
    at_ms: int
    entry: Entry | None = None
    outcome: Outcome | None = None


class Journal:
    def __init__(self, workflow: WorkflowState, limits: Limits) -> None:
        self.open: dict[str, Entry] = {}
        """The logged steps that have no outcome yet, by call."""
        self._workflow, self._limits = workflow, limits
        self._entries: dict[str, Entry] = {}
        self._unlogged_calls, self._unlogged_waits = OrderedDict[str, Entry](), OrderedDict[str, Entry]()
        self._unclaimed_effects: dict[str, Entry] = {}
        self._ready: list[Update] = []
        self._place = 0

    def see(self, event: events.Event, at_ms: int) -> None:
        """Take in the log's next event. Raises Nondeterministic."""
        self._place += 1
        if type(event) is events.StepScheduled:
            self._on_scheduled(event, at_ms)
        elif type(event) is events.WorkflowCancelled and event.run not in self._workflow.lifted:
            heapq.heappush(self._ready, Update(self._place, at_ms))
        elif entry := self.open.get(getattr(event, "call", "")):
            if type(event) is events.ToolStarted:
                entry.has_effect = entry.logged is not None and entry.logged.effect != "read"
            elif type(event) is events.StepCancelled:
                entry.is_cancelled = True
            elif isinstance(event, Outcome):
                self._on_outcome(self.open.pop(event.call), Update(self._place, at_ms, entry, event))

    def has(self, name: str) -> bool:
        return name in self._entries

    def claim(self, name: str, ask: Ask, future: asyncio.Future[Any]) -> None:
        """The function waits for this step. Raises Nondeterministic."""
        entry = self._entries.setdefault(name, Entry(name))
        entry.ask, entry.future = ask, future
        self._unclaimed_effects.pop(name, None)
        if entry.logged is None:
            self._queue_of(ask)[name] = entry
        else:
            _check(entry.logged, ask)
        if entry.update:
            heapq.heappush(self._ready, entry.update)

    def release(self, name: str, ask: Ask) -> None:
        """The function waits for this step no more."""
        self._queue_of(ask).pop(name, None)
        if self._entries[name].update:
            del self._entries[name]

    def updates(self) -> Iterator[Update]:
        """What can be handed over, the earliest first. An outcome that nobody asks for is passed by."""
        while self._ready:
            yield heapq.heappop(self._ready)

    @property
    def is_waiting(self) -> bool:
        return bool(self._unlogged_calls or self._unlogged_waits) or any(
            each.is_awaited for each in self.open.values()
        )

    def requests(self, now_ms: int) -> list[tuple[StepRequest, Ask]]:
        """The new steps that there is room for. Call it at the log's end. Raises Nondeterministic."""
        taken: list[tuple[StepRequest, Ask]] = []
        held, size = None, 0
        for entry in reversed(self._unlogged_waits.values()):
            if entry.since_ms:
                break
            entry.since_ms = now_ms
        for queue in (self._unlogged_waits, self._unlogged_calls):
            in_use = (
                sum(each.ask is not None and self._queue_of(each.ask) is queue for each in self.open.values())
                if queue
                else 0
            )
            for entry in queue.values():
                assert entry.ask is not None
                if in_use >= self._limits.max_calls_per_reply or size >= self._limits.max_prompt_bytes:
                    break
                if self._unclaimed_effects and entry.ask.effect != "read":
                    held = held or entry
                else:
                    taken.append((self._request(entry, entry.ask, entry.since_ms or now_ms), entry.ask))
                    in_use, size = in_use + 1, size + entry.ask.size
        if held:
            # Steps that a deploy has added may yet lead another task to its logged ones.
            may_catch_up = bool(taken) or any(each.is_awaited for each in self.open.values())
            self.check_claimed(f"asks for {_described(held)}", _task_of(held.name) if may_catch_up else None)
        return taken

    def check_claimed(self, instead: str, task: str | None = None) -> None:
        """Raises Nondeterministic if nobody has asked for a logged effect, of `task` or else of any."""
        for entry in self._unclaimed_effects.values():
            if task in (None, _task_of(entry.name)):
                raise Nondeterministic(
                    f"The log has the step {_described(entry)}, which has an effect. "
                    f"The code no longer asks for it, and {instead} instead. {_WAY_OUT}"
                )

    def _on_scheduled(self, event: events.StepScheduled, at_ms: int) -> None:
        entry = self.open[event.call] = self._entries.setdefault(event.step, Entry(event.step))
        entry.logged, entry.since_ms = event, entry.since_ms or at_ms
        if entry.ask:
            self._queue_of(entry.ask).pop(entry.name, None)
            _check(event, entry.ask)
        elif event.effect != "read":
            self._unclaimed_effects[entry.name] = entry

    def _on_outcome(self, entry: Entry, update: Update) -> None:
        if entry.is_cancelled and not entry.has_effect:
            # As if it had never been logged. So after a resume it is made again, as a new call.
            entry.logged, entry.is_cancelled, entry.attempts = None, False, entry.attempts + 1
            self._unclaimed_effects.pop(entry.name, None)
            if entry.ask and entry.is_awaited:
                self._queue_of(entry.ask)[entry.name] = entry
            return
        entry.update = update
        if entry.is_awaited:
            heapq.heappush(self._ready, update)

    def _queue_of(self, ask: Ask) -> OrderedDict[str, Entry]:
        """Waits and calls each have their own room, so that neither can keep the other out."""
        return self._unlogged_calls if ask.spec else self._unlogged_waits

    def _request(self, entry: Entry, ask: Ask, since_ms: int) -> StepRequest:
        # Not a count: after a failover that has lost commits, another step must not get the same key.
        # Nor may this one with other arguments, or an approval of the lost ones would hold for them.
        digest = hashlib.sha256(f"{self._workflow.origin} {entry.attempts} {entry.name}".encode())
        digest.update(msgspec.json.encode(ask.arguments))
        use, wait = ToolUse(ask.tool, ask.arguments, "call_" + digest.hexdigest()[:20]), ask.wait
        if wait and wait.after_ms is not None:
            wait = wait.replace(at_ms=since_ms + wait.after_ms)
        return StepRequest(entry.name, ask.kind, use, ask.effect, wait)


def _check(logged: events.StepScheduled, ask: Ask) -> None:
    old, new = logged.arguments, ask.arguments
    if not is_same(old, new, ask.source):
        differing = [name for name in old | new if old.get(name, ...) != new.get(name, ...)]
        was, now = (_shown({name: each[name] for name in differing if name in each}) for each in (old, new))
        raise Nondeterministic(
            f"The step {logged.step} has {was} in the log, and {now} in the code. {_WAY_OUT}"
        )


def _task_of(name: str) -> str:
    return name.partition(":")[0].rpartition("/")[0]


def _described(entry: Entry) -> str:
    step = entry.logged or entry.ask
    return f"{entry.name} {_shown(step.arguments if step else {})}"


def _shown(arguments: JsonObject) -> str:
    text = msgspec.json.encode(arguments).decode()
    return text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "…"
