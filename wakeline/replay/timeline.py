"""A run's recorded events, sorted into tracks: one for each call, and one for each purpose of a model call.

A tick is the number of one of the run's commits. What a replay waits for comes at the tick that its track has
it at. So races between branches, steps and timers end as they did.
"""

import contextlib
from bisect import bisect
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from wakeline.kernel.inputs import Input
from wakeline.kernel.log import commands, events
from wakeline.kernel.log.events import Event
from wakeline.kernel.types.messages import ToolUse
from wakeline.kernel.types.steps import APPROVAL
from wakeline.kernel.types.times import ms_of
from wakeline.replay.recordings import Recording

E = TypeVar("E", bound=Event)

_OF_MODELS = (
    events.ReasoningStarted,
    events.AssistantMessage,
    events.ReasoningFailed,
    events.RepairTried,
    events.HookActed,
    events.BranchFailed,
    events.BranchCommitted,
    events.BranchDiscarded,
    events.RunFailed,
)


class Track(deque[Event]):
    """The events that a replay has not used yet."""

    def first(self, *kinds: type[E], where: Callable[[E], object] | None = None) -> E | None:
        for each in self:
            if isinstance(each, kinds) and (where is None or where(each)):
                return each
        return None

    def take(self, last: Event) -> list[Event]:
        """Use up the events to `last`."""
        taken = [self.popleft()]
        while taken[-1] is not last:
            taken.append(self.popleft())
        return taken


class RecordedCall(Track):
    def __init__(self, use: ToolUse) -> None:
        self.use = use


class Purposes(dict[str, str]):
    """For each branch, the name of its model's track. A draft shares the run's own, the empty one."""

    variants = 0

    def see(self, event: events.BranchScheduled) -> None:
        self.variants += event.purpose == "variant"
        names = {"draft": "", "variant": f"variant {self.variants}"}
        self[event.branch or ""] = names.get(event.purpose, event.purpose)


class Timeline:
    def __init__(self, recording: Recording) -> None:
        self.times_ms: list[int] = []
        self.ticks: dict[int, int] = {}
        """By an event's `seq`."""
        self.models = defaultdict[str, Track](Track)
        self.arrivals = defaultdict[int, list[Input]](list)
        """By tick, the signals and the children's news, which come whether or not a call waits for them."""
        self.claims = defaultdict[int, list[events.RecordChecked]](list)
        """By tick, what delegates have taken from the records of a rewind."""
        self.lent: dict[str, commands.NamedSignal] = {}
        """The signals that came from a parent, by id."""
        self.slots = defaultdict[int, set[str]](set)
        """By tick, the models that were asked."""
        self.losers = defaultdict[int, list[events.BranchEnded]](list)
        """By tick, the branches that were given up."""
        self.delayed = defaultdict[int, set[str]](set)
        """By tick, the tools of the calls whose wait was over, and whose result was not logged yet."""
        self._unclaimed = {
            each.use.call: RecordedCall(each.use) for each in recording.before.conversation.calls
        }
        self._purposes, self._children, self._asked = Purposes(), dict[str, str](), dict[str, str]()
        is_new_commit = True
        for event in recording.events:
            if is_new_commit:
                self.times_ms.append(ms_of(event.at) if event.at else 0)
            is_new_commit = type(event) is events.Commit
            if not (is_new_commit or event.adopted_from or event.run != recording.started.run):
                self.ticks[event.seq] = tick = len(self.times_ms) - 1
                self._sort(event, tick)

    def claim(self, use: ToolUse, parse: Callable[[ToolUse], Any]) -> RecordedCall | None:
        """The record of a call with the same tool and parsed arguments. Each serves once."""
        own = self._unclaimed.get(use.call)
        if own is not None and own.use == use:
            return self._unclaimed.pop(use.call)
        parsed = parse(use)
        for each in self._namesakes(use, own):
            with contextlib.suppress(Exception):  # A user's type may refuse to be compared.
                if each.use.arguments == use.arguments or parse(each.use) == parsed:
                    return self._unclaimed.pop(each.use.call)
        return None

    def drop_losers(self, tick: int) -> None:
        """What a branch was told before it lost must not answer a later call."""
        for loser in self.losers.get(tick, ()):
            track = self.models[self._purposes[loser.branch or ""]]
            past = [track.popleft() for _ in range(bisect(track, loser.seq, key=lambda each: each.seq))]
            track.extendleft(each for each in reversed(past) if each.branch != loser.branch)

    def _namesakes(self, use: ToolUse, own: RecordedCall | None) -> Iterator[RecordedCall]:
        for each in self._unclaimed.values() if own is None else [own]:
            if (each.use.tool, each.use.unparsed) == (use.tool, use.unparsed):
                yield each

    def _sort(self, event: Event, tick: int) -> None:
        call = getattr(event, "call", None)
        if type(event) is events.StepScheduled:
            self._unclaimed.setdefault(event.call, RecordedCall(event.use))
        elif call in self._unclaimed:
            record = self._unclaimed[call]
            if type(event) is events.ToolExecuted and record and _is_answer(record[-1]):
                for each in range(self.ticks[record[-1].seq], tick):
                    self.delayed[each].add(event.tool)
            record.append(event)
            if type(event) is events.ChildStarted:
                self._children[event.child] = event.call
        elif type(event) is events.RecordChecked:
            self.claims[tick].append(event)
        elif call or type(event) is events.SignalReceived:
            self.arrivals[tick] += self._arrival(event)
        elif type(event) is events.BranchScheduled:
            self._purposes.see(event)
        else:
            self._sort_for_model(event, tick)

    def _sort_for_model(self, event: Event, tick: int) -> None:
        if isinstance(event, _OF_MODELS):
            self.models[self._purposes[event.branch] if event.branch else ""].append(event)
        if type(event) is events.AssistantMessage:
            self._unclaimed |= {
                each.call: RecordedCall(each) for each in event.blocks if type(each) is ToolUse
            }
        elif type(event) is events.ReasoningStarted:
            self.slots[tick].add(event.slot)
        elif isinstance(event, events.BranchCancelled | events.BranchDiscarded) and event.reason != "miss":
            self.losers[tick].append(event)

    def _arrival(self, event: Event) -> list[Input]:
        match event:
            case events.SignalReceived():
                signal = commands.NamedSignal(
                    event.id, event.name, ms_of(event.sent), event.data, event.number
                )
                if event.number:
                    return [signal]
                self.lent[event.id] = signal
            case events.WaitOpened(child=str(child)):
                self._asked[event.call] = event.kind
                return [commands.ChildAsks(self._children[child], event.wait)]
            case events.ApprovalDecided():
                return [commands.ChildSettled(event.call, self._asked[event.call], event.decision)]
            case events.WaitEnded():
                return [commands.ChildWoken(event.call, event.reason, event.signal)]
        return []


def _is_answer(event: Event) -> bool:
    is_approval = type(event) is events.ApprovalDecided and event.tool == APPROVAL
    return is_approval or isinstance(event, events.WaitEnded | events.ChildEnded)
