"""Matches the steps that a function asks for with those in its log, whichever comes first.

A step is known by its name: its task, what it calls, and its count among that task's steps of the kind.
"""

import asyncio
import hashlib
import heapq
from collections import OrderedDict
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

import msgspec

from wakeline.kernel.inputs import StepRequest
from wakeline.kernel.log import events
from wakeline.kernel.state.workflow_state import WorkflowState
from wakeline.kernel.types.limits import Limits
from wakeline.kernel.types.messages import JsonObject, text_of
from wakeline.kernel.types.steps import task_of
from wakeline.workers.workflows.entries import Ask, Entry, Outcome, Update
from wakeline.workers.workflows.values import is_same

_SHOWN_CHARACTERS = 400
_WAY_OUT = "Deploy code that fits the log, and resume."


class Nondeterministic(Exception):
    """The code does not fit the log."""


class Journal:
    def __init__(self, run: str, workflow: WorkflowState, limits: Limits) -> None:
        self._open: dict[str, Entry] = {}
        """The logged steps that have no outcome yet, by call."""
        self._run, self._workflow, self._limits = run, workflow, limits
        self._entries: dict[str, Entry] = {}
        self._unlogged = {room: OrderedDict[str, Entry]() for room in ("waits", "sleeps", "calls")}
        self._unclaimed_effects: dict[str, Entry] = {}
        self._ready: list[Update] = []
        self._cancel: Update | None = None
        self._place = 0

    def see(self, event: events.Event, at_ms: int) -> None:
        """Take in the log's next event. Raises Nondeterministic."""
        self._place += 1
        if type(event) is events.StepScheduled:
            self._on_scheduled(event, at_ms)
        elif type(event) is events.WorkflowCancelled and event.run not in self._workflow.lifted:
            self._cancel = Update(self._place, at_ms)
        elif entry := self._open.get(getattr(event, "call", "")):
            if type(event) is events.ToolStarted and entry.logged:
                # A deploy may have changed the tool's effect. A child's start is a write whatever it does.
                entry.started = entry.logged.effect if entry.logged.kind == "run" else event.effect
            elif type(event) is events.ChildEnded and event.failure_kind == "nondeterministic":
                entry.stopped_child = "" if entry.is_cancelled else event.child
            elif type(event) is events.ApprovalDecided:
                entry.edited = event.arguments
            elif type(event) is events.StepCancelled:
                entry.is_cancelled = True
            elif isinstance(event, Outcome):
                self._on_outcome(self._open.pop(event.call), Update(self._place, at_ms, entry, event))

    def has(self, name: str) -> bool:
        return name in self._entries

    def claim(self, name: str, ask: Ask, future: asyncio.Future[Any]) -> None:
        """The function waits for this step. Raises Nondeterministic."""
        entry = self._entries.setdefault(name, Entry(name))
        entry.ask, entry.future = ask, future
        self._unclaimed_effects.pop(name, None)
        if entry.is_void:
            self._unlogged[ask.room][name] = entry
        if entry.logged:
            _check(entry.logged, ask)
        if entry.update:
            heapq.heappush(self._ready, entry.update)

    def release(self, name: str, ask: Ask) -> None:
        """The function waits for this step no more."""
        self._unlogged[ask.room].pop(name, None)
        if self._entries[name].update:
            del self._entries[name]

    def updates(self) -> Iterator[Update]:
        """What can be handed over, the earliest first. An outcome that nobody asks for is passed by."""
        while True:
            # An added step must not get the cancel while the effects that it should undo lie ahead.
            first = self._cancel and next(iter(self._unclaimed_effects.values()), None)
            if self._cancel and not (first and first.place < self._cancel.place):
                heapq.heappush(self._ready, self._cancel)
                self._cancel = None
            if not self._ready:
                return
            yield heapq.heappop(self._ready)

    @property
    def has_queued(self) -> bool:
        return any(self._unlogged.values())

    @property
    def has_unclaimed(self) -> bool:
        return bool(self._unclaimed_effects)

    def given_up(self, *, is_parked: bool) -> tuple[str, ...]:
        """The open calls that the function has cancelled; and once it is parked, any it has dropped."""
        idle = (
            (call, each) for call, each in self._open.items() if not (each.is_awaited or each.is_cancelled)
        )
        return tuple(
            [
                call
                for call, each in idle
                if each.ask or (is_parked and each.name not in self._unclaimed_effects)
            ]
        )

    def requests(self, now_ms: int) -> tuple[tuple[StepRequest, ...], dict[str, Ask]]:
        """The new steps that there is room for; and with those, all that the function waits for, by call.

        Call it at the log's end. Raises Nondeterministic.
        """
        awaited = {call: each.ask for call, each in self._open.items() if each.ask and each.is_awaited}
        steps: list[StepRequest] = []
        held, size = None, 0
        for kind, queue in self._unlogged.items():
            if not queue:
                continue
            for entry in takewhile(lambda each: not each.since_ms, reversed(queue.values())):
                entry.since_ms = now_ms
            room = self._limits.max_calls_per_reply - sum(each.room == kind for each in awaited.values())
            for entry in queue.values():
                assert entry.ask is not None
                if room <= 0 or size >= self._limits.max_prompt_bytes:
                    break
                if self._unclaimed_effects and entry.ask.effect != "read":
                    held = held or entry
                else:
                    steps.append(request := self._request(entry, entry.ask))
                    awaited[request.event.call] = entry.ask
                    room, size = room - 1, size + entry.ask.size
        if held:
            # Steps that a deploy has added may yet lead another task to its logged ones.
            self.check_claimed(f"asks for {_described(held)}", task_of(held.name) if awaited else None)
        if self._cancel and not any(each.spec for each in awaited.values()):
            self.check_claimed("is cancelled")
        return tuple(steps), awaited

    def check_claimed(self, action: str, task: str | None = None) -> None:
        """Raises Nondeterministic if nobody has asked for a logged effect, of `task` or else of any."""
        for entry in self._unclaimed_effects.values():
            if task in (None, task_of(entry.name)):
                raise Nondeterministic(
                    f"The log has the step {_described(entry)}, which has an effect. "
                    f"The code has not asked for it when it {action}. {_WAY_OUT}"
                )

    def _on_scheduled(self, event: events.StepScheduled, at_ms: int) -> None:
        entry = self._open[event.call] = self._entries.setdefault(event.step, Entry(event.step))
        entry.is_void, entry.stopped_child = False, ""
        if not (event.reopened and entry.logged):
            entry.logged, entry.edited = event, None
        entry.place, entry.since_ms = entry.place or self._place, entry.since_ms or at_ms
        if entry.ask:
            self._unlogged[entry.ask.room].pop(entry.name, None)
            _check(entry.logged, entry.ask)
        elif event.effect != "read":
            self._unclaimed_effects[entry.name] = entry

    def _on_outcome(self, entry: Entry, update: Update) -> None:
        """A step that was cut short is void. It is made again if the function wants it, as after a resume.

        One that had no effect becomes a new call. A tool with an effect keeps its call, and so its key and
        crash rule. A child that did not fit its log stops its parent too, and is resumed with it.
        """
        outcome = update.outcome
        assert outcome is not None and entry.logged is not None
        is_unknown = type(outcome) is events.ToolExecuted and outcome.outcome == "unknown"
        is_settled = entry.started == "write" and not (is_unknown and entry.logged.kind == "call")
        if not entry.stopped_child and (is_settled or not entry.is_cancelled):
            entry.update = update
            if entry.is_awaited:
                heapq.heappush(self._ready, update)
            return
        if entry.stopped_child and outcome.run == self._run:
            told = text_of(outcome.content) if type(outcome) is events.ToolExecuted else ""
            raise Nondeterministic(
                f"The step {entry.name} has stopped, in session {entry.stopped_child}. {told}"
            )
        entry.is_void, entry.is_cancelled, entry.attempts = True, False, entry.attempts + 1
        if entry.started in (None, "read"):
            entry.logged = None
            self._unclaimed_effects.pop(entry.name, None)
        if entry.ask and entry.is_awaited:
            self._unlogged[entry.ask.room][entry.name] = entry

    def _request(self, entry: Entry, ask: Ask) -> StepRequest:
        # Not a count: after a failover that has lost commits, another step must not get the same key.
        # Nor may this one with other arguments, or an approval of the lost ones would hold for them.
        identity = msgspec.json.encode((self._workflow.origin, entry.attempts, entry.name, ask.arguments))
        event = events.StepScheduled(
            call="call_" + hashlib.sha256(identity).hexdigest()[:20],
            step=entry.name,
            kind=ask.kind,
            tool=ask.tool,
            arguments=ask.arguments,
            effect=ask.effect,
            child=entry.stopped_child,
        )
        if entry.logged and entry.started and ask.kind == "call":
            event.call, event.effect, event.reopened = entry.logged.call, entry.started, True
            event.arguments = ask.arguments if entry.edited is None else entry.edited
        wait = ask.wait
        if wait and wait.after_ms is not None:
            wait = wait.replace(at_ms=entry.since_ms + wait.after_ms)
        return StepRequest(event, wait)


def _check(logged: events.StepScheduled, ask: Ask) -> None:
    old, new = logged.arguments, ask.arguments
    if not is_same(old, new, ask.source):
        differing = [name for name in old | new if old.get(name, ...) != new.get(name, ...)]
        was, now = (_shown({name: each[name] for name in differing if name in each}) for each in (old, new))
        raise Nondeterministic(
            f"The step {logged.step} has {was} in the log, and {now} in the code. {_WAY_OUT}"
        )


def _described(entry: Entry) -> str:
    step = entry.logged or entry.ask
    return f"{entry.name} {_shown(step.arguments if step else {})}"


def _shown(arguments: JsonObject) -> str:
    text = msgspec.json.encode(arguments).decode()
    return text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "…"
