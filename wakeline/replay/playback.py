"""Replays one run: decide, answer the effects from the record or with the worker's jobs, repeat.

It takes the place of a session's runner. Nothing is committed, and the clock is that of the record.
"""

import copy
from collections.abc import Awaitable, Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

from msgspec.structs import replace

from wakeline.kernel import effects
from wakeline.kernel.decide import decide, go_on
from wakeline.kernel.effects import Effect
from wakeline.kernel.inputs import Input, ModelFailed, ModelReplied, Newest, Queued
from wakeline.kernel.log import events
from wakeline.kernel.log.commands import Choice, ToolReport
from wakeline.kernel.log.events import Event
from wakeline.kernel.state.state import Need, State
from wakeline.kernel.state.waits import CHILD, RETRY, TOOL_RETRY
from wakeline.kernel.step import Step
from wakeline.kernel.types.definition import Definition
from wakeline.kernel.types.errors import ToolError
from wakeline.kernel.types.mending import mended_call
from wakeline.kernel.types.messages import ToolUse
from wakeline.kernel.types.times import ms_of
from wakeline.replay import jobs, recorded_inputs
from wakeline.replay.app import OpenApp
from wakeline.replay.live_budget import USED_UP
from wakeline.replay.recordings import Recording
from wakeline.replay.timeline import Purposes, RecordedCall, Timeline, Track
from wakeline.store.scheduling.leases import Lease
from wakeline.workers.jobs.guards import CheckGuardsJob
from wakeline.workers.jobs.model_call import ComposeJob
from wakeline.workers.versions.bound_agent import BoundAgent
from wakeline.workers.workflows.execution import Execution

_NOW = -1
_BY_THE_CLOCK = ("expired", "elapsed", "timeout")
_BY_POLICY = ("unsupported_persistence", "capability_mismatch")


class Skipped(Exception):
    """The replay cannot go on, for a reason that says nothing about the code."""


class _Due(NamedTuple):
    """An input that the run waits for. `make` gives None if there is no record of it after all."""

    tick: int
    seq: int
    key: str
    make: Callable[[], Awaitable[Input | None]] | Input


class Playback:
    """`definitions` are those of the versions that the run had, as far as they are known."""

    def __init__(
        self, app: OpenApp, recording: Recording, definitions: Mapping[str, Definition | None]
    ) -> None:
        self.events: list[Event] = []
        self.records: dict[str, RecordedCall | None] = {}
        """For each of the replay's calls, the recorded one that answers it."""
        # An earlier run's shadow may still be open.
        self.state = recording.before.replace(branches={})
        self._app, self._recording, self._definitions = app, recording, definitions
        self._timeline, self._purposes = Timeline(recording), Purposes()
        self._tick, self._now_ms, self._end = 0, self._timeline.times_ms[0], len(self._timeline.times_ms)
        self._effects: dict[str, tuple[Effect, int]] = {}
        """What is in flight, with the tick at which it was asked for."""
        self._execution: Execution | None = None
        lease = Lease(app.services.store.keys.of(recording.started.session), "", "", 0, 0)
        self._context = jobs.ReplayContext(
            app.services, app.catalog, app.catalog.unknown_agent, lease, _ignore, _ignore, _ignore, None
        )

    async def play(self) -> None:
        """Until the run ends, or waits for something that has no record. Raises Skipped."""
        try:
            self._use(self._app.catalog.own.get(self._recording.started.agent, self._context.agent))
            self._claim([each.use for each in self.state.conversation.open_calls])
            newest = Newest({self._rules.definition.name: self._rules.version})
            queued = Queued((self._recording.prompt,))
            happened: list[Input] | None = [queued, newest, *self._timeline.arrivals[0]]
            while happened is not None:
                step = await self._step(happened)
                if self.state.run is None and not self.state.queue:
                    return
                if step.need:
                    happened = await self._find_agent(step.need)
                else:
                    happened = [] if step.awaits_workflow else await self._next_inputs()
        finally:
            self._app.catalog.forget_live(self._recording.events[-1:])
            if self._execution:
                self._execution.loop.close()

    async def _step(self, happened: list[Input]) -> Step:
        step, seen = decide(self.state, happened, self._rules, self._now_ms), 0
        if step.awaits_workflow:
            seen = len(step.events)
            go_on(step, await self._run_workflow(step))
        if self._execution:
            self._execution.see(step.events[seen:], self._now_ms)
        self.state, wanted = step.state, step.state.wanted
        self.events += step.events
        for event in step.events:
            self._see(event)
        self._timeline.drop_losers(self._tick)
        self._effects = {key: each for key, each in self._effects.items() if key in wanted}
        for effect in step.effects:
            if type(effect) is not effects.ShowTokens:
                self._effects[effect.key] = effect, self._tick
        return step

    async def _run_workflow(self, step: Step) -> Input:
        if self._execution is None:
            assert self._context.agent.code.workflow is not None
            self._execution = self._context.agent.code.workflow._execute(step.state, self._rules.limits)
            self._execution.see(self._recording.earlier if self._recording.started.resumed else ())
            self._execution.see(self.events, self._timeline.times_ms[0])
        self._execution.see(step.events, self._now_ms)
        await self._execution.catch_up()
        advanced, awaited = self._execution.report(self._now_ms), self._execution.awaited
        self._context.step_tools.update((call, ask.code) for call, ask in awaited.items() if ask.code)
        return advanced

    async def _find_agent(self, need: Need) -> list[Input]:
        own, keys = self._app.catalog.own.get(need.agent), self._context.lease.keys
        if own and need.version is None:
            return [Newest({need.agent: own.rules.version})]
        found = await self._app.catalog.meet(need, keys.partition, keys.session)
        if not isinstance(found, BoundAgent):
            raise Skipped(f"the app has no agent `{need.agent}`")
        self._use(found)
        return []

    def _use(self, agent: BoundAgent) -> None:
        """The record shows which policy its worker had, and which models it believed to be down."""
        self._context.agent, self._rules = agent, copy.copy(agent.rules)
        self._rules.is_down = lambda slot, _: (
            not self._app.budget and slot not in self._timeline.slots[self._tick]
        )
        if getattr(self._recording.ended, "kind", "") in _BY_POLICY:
            self._rules.host = self._rules.host.replace(policy="persistent")

    def _see(self, event: Event) -> None:
        if event.adopted_from:
            if isinstance(event, events.WaitOpened):
                self._set_timer(event)
        elif type(event) is events.AssistantMessage:
            self._claim([each for each in event.blocks if type(each) is ToolUse])
        elif type(event) is events.StepScheduled and event.call not in self.records:
            self._claim([event.use])
        elif type(event) is events.BranchScheduled:
            self._purposes.see(event)
        elif isinstance(event, events.WaitOpened) and not event.branch:
            self._set_timer(event)

    def _claim(self, uses: list[ToolUse]) -> None:
        for use in uses:
            self.records[use.call] = self._timeline.claim(use, partial(self._parsed, use.call))

    def _parsed(self, call: str, use: ToolUse) -> Any:
        use, tool = mended_call(use, self._context.spec(use.tool, call)), self._context.tool(use.tool, call)
        try:
            return tool._parse(use.arguments) if tool else use.arguments
        except (ToolError, Exception):
            return use.arguments

    def _set_timer(self, event: events.WaitOpened) -> None:
        """A wait runs out when it did in the record, and otherwise never."""
        run, record = self.state.run, self.records.get(event.call)
        if run and (wait := run.waits.open.get(event.call)) and wait.listed and not wait.source:
            opened = recorded_inputs.opening_of(wait.kind, record) if record else None
            ended = recorded_inputs.ending_of(wait, record) if record else None
            until = opened.until if opened else wait.listed.until
            due_ms = ms_of(until) if until and recorded_inputs.how_ended(ended) in _BY_THE_CLOCK else None
            wait = wait.replace(due_ms=due_ms, listed=wait.listed.replace(until=until))
            self.state = self.state.with_run(waits=run.waits.plus(wait))

    async def _next_inputs(self) -> list[Input] | None:
        """What comes first, which may take the clock to the next tick. None if nothing will come."""
        waiting = [self._answer(*each) for each in self._effects.values()]
        waiting = sorted([*waiting, *self._signals()], key=lambda each: each[:2])
        first, happened = waiting[0].tick if waiting else self._end, []
        if first > self._tick and self._tick + 1 < self._end:
            self._tick += 1
            self._now_ms = self._timeline.times_ms[self._tick]
            happened += self._timeline.arrivals.get(self._tick, ())
            if first > self._tick:
                return happened
        elif first == self._end and (due_ms := self._next_retry()):
            self._now_ms = due_ms
            return []
        elif not waiting:
            return None
        # One live call at a time, so that a branch which has lost meanwhile is not paid for.
        for due in waiting[:1] if first == _NOW else [each for each in waiting if each.tick == first]:
            self._effects.pop(due.key, None)
            if made := await due.make() if callable(due.make) else due.make:
                happened.append(made)
        return happened

    def _states(self) -> list[State]:
        return [self.state, *(each.state for each in self.state.branches.values())]

    def _next_retry(self) -> int | None:
        waits = (wait for each in self._states() if each.run for wait in each.run.waits.open.values())
        times = (wait.due_ms or 0 for wait in waits if wait.kind in (RETRY, TOOL_RETRY))
        return min((each for each in times if each > self._now_ms), default=None)

    def _at(self, event: Event | None, key: str, make: Any) -> _Due:
        if event is None:
            return _Due(self._end, 0, key, make)
        return _Due(self._timeline.ticks[event.seq], event.seq, key, make)

    def _signals(self) -> Iterator[_Due]:
        """What people, children and parents said to the waits that are open."""
        for state in self._states():
            for wait in state.run.waits.open.values() if state.run else ():
                record = self.records.get(wait.id) if wait.kind == CHILD or not wait.source else None
                if record and (ended := recorded_inputs.ending_of(wait, record)):
                    yield from self._signal(wait.id, ended, record)
        for name, branch in self.state.branches.items():
            track = self._track(name) if branch.purpose == "variant" else Track()
            ended = track.first(events.BranchEnded, where=lambda each: type(each) is not events.BranchFailed)
            if ended and getattr(ended, "reason", "requested") == "requested":
                yield self._at(ended, "", Choice(branch.run.id, name, type(ended) is events.BranchCommitted))

    def _signal(self, call: str, ended: Event, record: RecordedCall) -> Iterator[_Due]:
        async def make() -> Input | None:
            record.take(ended)
            return signal

        if signal := recorded_inputs.signal_of(call, ended, record, self._timeline, self._rules.limits):
            yield self._at(ended, "", make)

    def _track(self, key: str) -> Track:
        return self._timeline.models[self._purposes[key] if key in self.state.branches else ""]

    def _answer(self, effect: Effect, asked: int) -> _Due:
        key, context, budget = effect.key, self._context, self._app.budget
        run, ticks, record = partial(jobs.result_of), self._timeline.ticks, self.records.get(key) or Track()
        match effect:
            case effects.CallModel() if budget and not effect.remote:
                return _Due(_NOW, 0, key, partial(self._ask_model, effect))
            case effects.CallModel():
                result = (track := self._track(key)).first(events.AssistantMessage, events.ReasoningFailed)
                return self._at(result, key, partial(self._recorded_reply, effect, track, result))
            case effects.Compose() if not budget:
                following = self._track(key).first(Event, where=lambda each: ticks[each.seq] > asked)
                return self._at(following, key, partial(run, ComposeJob, context, effect))
            case effects.CheckCall():
                following = record.first(Event, where=lambda each: ticks[each.seq] > asked)
                refusal = None if record.first(events.ToolStarted) else record.first(events.ToolExecuted)
                return self._at(following, key, partial(run, jobs.RecordedCheck, context, effect, refusal))
            case effects.RunTool() | effects.Reconcile() | effects.RunAfterToolHooks():
                result = self._result_of(effect)
                return self._at(result, key, partial(self._recorded_result, effect, record, result))
        job = {effects.Compose: ComposeJob, effects.CheckGuards: CheckGuardsJob}.get(
            type(effect), jobs.ResolveInApp
        )
        return _Due(_NOW, 0, key, partial(run, job, context, effect))

    def _result_of(self, effect: Effect) -> Event | None:
        record, call = self.records.get(effect.key), self.state.conversation.open_call(effect.key)
        if record is None or (type(effect) is effects.RunTool and not record.has_started):
            return None
        if type(effect) is effects.RunAfterToolHooks:
            return record.first(events.ToolExecuted)
        # A step that was given up has the kernel's note for a result, which answers no step that is wanted.
        ends = () if call and call.is_cancelled else (events.StepCancelled,)
        result = record.first(events.ToolExecuted, events.ToolRetrying, events.WaitStarted, *ends)
        return None if type(result) is events.StepCancelled else result

    async def _recorded_result(self, effect: Effect, record: Track, result: Event | None) -> Input | None:
        taken = record.take(result) if result and type(result) is not events.WaitStarted else []
        rest, acts = jobs.past_hooks(self._context, "after_tool", taken, self._old_definition())
        report = await jobs.result_of(jobs.RecordedTool, self._context, effect, result, rest)
        if type(report) is ToolReport and acts and report.acts[: len(acts)] != acts:
            return report.replace(
                acts=(*(replace(each, call=effect.key, branch=None) for each in acts), *report.acts)
            )
        return report

    async def _recorded_reply(self, effect: effects.CallModel, track: Track, result: Any) -> Input | None:
        if result is None:
            return None
        rest, acts = jobs.past_hooks(self._context, "after_model", track.take(result), self._old_definition())
        acts = tuple(replace(each, branch=None) for each in acts)
        if (reply := recorded_inputs.reply_of(result)) is None:
            run = (
                self.state.branches[effect.key].state if effect.key in self.state.branches else self.state
            ).run
            assert run is not None
            return recorded_inputs.failure_of(effect.key, result, track[0] if track else None, run).replace(
                acts=acts
            )
        replied = await jobs.result_of(jobs.RecordedModelCall, rest, effect, reply)
        if type(replied) is not ModelReplied:
            return replied
        # The calls get the ids that they had, so that hooks see those too.
        first = next((each.call for each in reply.blocks if type(each) is ToolUse), "")
        return replied.replace(
            acts=acts + replied.acts, nonce=first.removeprefix("call_")[:-1] or replied.nonce
        )

    async def _ask_model(self, effect: effects.CallModel) -> Input | None:
        first = self._timeline.models[""].first(events.AssistantMessage)
        tries = max(each.run.call.tries for each in self._states() if each.run)
        size = first.usage.input_tokens if first and first.usage else 0
        result = await jobs.result_of(
            jobs.LiveModelCall, self._context, effect, self._app.budget, size, tries
        )
        if type(result) is ModelFailed and result.kind == "budget":
            raise Skipped(USED_UP)
        return result

    def _old_definition(self) -> Definition | None:
        name = self._rules.definition.name
        return next((each for each in self._definitions.values() if each and each.name == name), None)


def _ignore(*_: object) -> None:
    pass
