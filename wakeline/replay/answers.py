"""For each effect and wait of a replay: what answers it, and at which tick."""

import contextlib
from collections.abc import Awaitable, Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

from wakeline.kernel import effects
from wakeline.kernel.effects import Effect
from wakeline.kernel.inputs import Input, ModelFailed, ModelReplied
from wakeline.kernel.log import events
from wakeline.kernel.log.commands import Choice
from wakeline.kernel.log.events import Event
from wakeline.kernel.state.run_state import RunState
from wakeline.kernel.state.state import State
from wakeline.kernel.state.waits import CHILD, OpenWait
from wakeline.kernel.types.definition import Definition
from wakeline.kernel.types.mending import mended_call
from wakeline.kernel.types.messages import ToolUse
from wakeline.kernel.types.times import ms_of
from wakeline.replay import jobs, recorded_inputs
from wakeline.replay.app import OpenApp
from wakeline.replay.live_budget import USED_UP
from wakeline.replay.recordings import Skipped
from wakeline.replay.timeline import Purposes, RecordedCall, Timeline, Track
from wakeline.workers.jobs.guards import CheckGuardsJob
from wakeline.workers.jobs.model_call import ComposeJob

NOW = -1
_UNTIMED_JOBS: dict[type, Any] = {
    effects.Compose: ComposeJob,
    effects.CheckGuards: CheckGuardsJob,
    effects.Resolve: jobs.ResolveInApp,
}


class Due(NamedTuple):
    """An input, for the effect `key` if it has one. `make` gives None if there is no record after all."""

    tick: int
    seq: int
    key: str
    make: Callable[[], Awaitable[Input | None]]


class Answers:
    def __init__(self, app: OpenApp, session: str, timeline: Timeline, old: dict[str, Definition]) -> None:
        self.context = jobs.ReplayContext.of(app, session, old)
        self.records: dict[str, RecordedCall] = {}
        """For each call of the replay that has one, the recorded call that answers it."""
        self.unrecorded = 0
        self._budget, self._timeline, self._purposes = app.budget, timeline, Purposes()

    def see(self, event: Event) -> None:
        if type(event) is events.AssistantMessage and not event.adopted_from:
            self.claim(each for each in event.blocks if type(each) is ToolUse)
        elif type(event) is events.StepScheduled and event.call not in self.records:
            self.claim([event.use])
        elif type(event) is events.BranchScheduled:
            self._purposes.see(event)

    def claim(self, uses: Iterable[ToolUse]) -> None:
        for use in uses:
            if (record := self._timeline.claim(use, partial(self._parsed, use.call))) is not None:
                self.records[use.call] = record
            else:
                self.unrecorded += 1

    def timed(self, wait: OpenWait) -> OpenWait:
        """A call's wait runs out when it did in the record, and otherwise never."""
        record = self.records.get(wait.id, Track())
        if wait.source or not wait.listed or not (opened := recorded_inputs.opening_of(wait.kind, record)):
            return wait.replace(due_ms=None)
        ending = recorded_inputs.how_ended(recorded_inputs.ending_of(wait, record))
        due_ms = ms_of(opened.until) if opened.until and ending in ("expired", "elapsed", "timeout") else None
        return wait.replace(due_ms=due_ms, listed=wait.listed.replace(until=opened.until))

    def due(self, state: State, in_flight: Iterable[tuple[Effect, int]]) -> list[Due]:
        """The earliest first. Each effect comes with the tick at which it was asked for."""
        found = [*(self._result(state, *each) for each in in_flight), *self._signals(state)]
        return sorted(found, key=lambda each: each[:2])

    def _parsed(self, call: str, use: ToolUse) -> Any:
        use = mended_call(use, self.context.spec(use.tool, call))
        with contextlib.suppress(Exception):
            if tool := self.context.tool(use.tool, call):
                return tool._parse(use.arguments)
        return use.arguments

    def _at(self, event: Event | None, key: str, make: Any, *arguments: Any) -> Due:
        """With no event, it comes after all that is recorded."""
        if event is None:
            return Due(len(self._timeline.times_ms), 0, key, partial(make, *arguments))
        return Due(self._timeline.ticks[event.seq], event.seq, key, partial(make, *arguments))

    def _track(self, state: State, key: str) -> Track:
        return self._timeline.models[self._purposes[key] if key in state.branches else ""]

    def _signals(self, state: State) -> Iterator[Due]:
        """What people, children and parents said to the waits that are open."""
        limits = self.context.services.limits
        for own in (state, *(each.state for each in state.branches.values())):
            for wait in own.run.waits.open.values() if own.run else ():
                record = self.records.get(wait.id) if wait.kind == CHILD or not wait.source else None
                ended = recorded_inputs.ending_of(wait, record) if record else None
                if record and ended:
                    signal = recorded_inputs.signal_of(wait.id, ended, record, self._timeline.lent, limits)
                    yield from [self._at(ended, "", _give, record, ended, signal)] if signal else ()
        for name, branch in state.branches.items():
            track = self._track(state, name) if branch.purpose == "variant" else Track()
            chosen = track.first(events.BranchCommitted, events.BranchDiscarded)
            if chosen and getattr(chosen, "reason", "requested") == "requested":
                choice = Choice(branch.run.id, name, type(chosen) is events.BranchCommitted)
                yield self._at(chosen, "", _give, track, chosen, choice)

    def _result(self, state: State, effect: Effect, asked: int) -> Due:
        key, run, record = effect.key, jobs.result_of, self.records.get(effect.key, Track())
        own = state.branches[key].run if key in state.branches else state.run

        def following(track: Track) -> Event | None:
            event = track.first(Event, where=lambda each: self._timeline.ticks[each.seq] > asked)
            return None if type(event) is events.StepCancelled else event

        match effect:
            case effects.CallModel() if self._budget and not effect.remote:
                return Due(NOW, 0, key, partial(self._ask_model, effect, own.call.tries if own else 1))
            case effects.CallModel():
                track = self._track(state, key)
                reply = track.first(events.AssistantMessage, events.ReasoningFailed)
                return self._at(reply, key, self._recorded_reply, effect, track, reply, own)
            case effects.Compose() if not self._budget:
                started = following(self._track(state, key))
                return self._at(started, key, run, ComposeJob, self.context, effect)
            case effects.CheckCall():
                return self._at(following(record), key, run, jobs.RecordedCheck, self.context, effect, record)
            case effects.RunTool() | effects.Reconcile() | effects.RunAfterToolHooks():
                call = state.conversation.open_call(key)
                result = recorded_inputs.result_for(effect, record, call)
                return self._at(result, key, run, jobs.RecordedTool, self.context, effect, record, result)
        return Due(NOW, 0, key, partial(run, _UNTIMED_JOBS[type(effect)], self.context, effect))

    async def _recorded_reply(self, effect: Effect, track: Track, event: Any, run: RunState) -> Input | None:
        if event is None:
            return None
        rest, acts = self.context.past_hooks("after_model", track.take(event))
        if (reply := recorded_inputs.reply_of(event)) is None:
            return recorded_inputs.failure_of(effect.key, event, track.first(Event), run).replace(acts=acts)
        replied = await jobs.result_of(jobs.RecordedModelCall, rest, effect, reply)
        if type(replied) is not ModelReplied:
            return replied
        # The calls get the ids that they had, so that hooks see those too.
        first = next((each.call for each in reply.blocks if type(each) is ToolUse), "")
        nonce = first.removeprefix("call_")[:-1] or replied.nonce
        return replied.replace(acts=acts + replied.acts, nonce=nonce)

    async def _ask_model(self, effect: Effect, tries: int) -> Input | None:
        first = self._timeline.models[""].first(events.AssistantMessage)
        size = first.usage.input_tokens if first and first.usage else 0
        result = await jobs.result_of(jobs.LiveModelCall, self.context, effect, self._budget, size, tries)
        if type(result) is ModelFailed and result.kind == "budget":
            raise Skipped(USED_UP)
        return result


async def _give(track: Track, event: Event, signal: Input) -> Input:
    track.take(event)
    return signal
