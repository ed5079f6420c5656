"""Replays one run in the place of a session's runner: decide, get the next inputs, repeat.

Nothing is committed, and the clock is that of the record.
"""

import copy
from functools import reduce

from wakeline.kernel.decide import decide, go_on
from wakeline.kernel.effects import Effect, ShowTokens
from wakeline.kernel.inputs import Input, Newest, Queued
from wakeline.kernel.log.events import Event, WaitOpened
from wakeline.kernel.run.needs import next_timer
from wakeline.kernel.state.fold import apply
from wakeline.kernel.state.state import Need
from wakeline.kernel.step import Step
from wakeline.kernel.types.definition import Definition
from wakeline.kernel.types.steps import WAIT_STEPS
from wakeline.replay.answers import NOW, Answers
from wakeline.replay.app import OpenApp
from wakeline.replay.recordings import NO_AGENT, Recording, Skipped
from wakeline.replay.timeline import Timeline
from wakeline.workers.versions.bound_agent import BoundAgent
from wakeline.workers.workflows.execution import Execution

_REFUSED_BY_POLICY = ("unsupported_persistence", "capability_mismatch")
# A blocked call needs no record, so a workflow that tries again would go on to its limit of steps.
_MOST_UNRECORDED = 200


class Playback:
    def __init__(self, app: OpenApp, recording: Recording, definitions: dict[str, Definition]) -> None:
        """`definitions` are those that the run had, by agent."""
        self.events: list[Event] = []
        self.state = recording.before.replace(branches={})  # An earlier run's shadow may still be open.
        self._app, self._recording, self._timeline = app, recording, Timeline(recording)
        self.answers = Answers(app, recording.started.session, self._timeline, definitions)
        self._context, self._tick, self._now_ms = self.answers.context, 0, self._timeline.times_ms[0]
        self._effects: dict[str, tuple[Effect, int]] = {}
        """What is in flight, with the tick at which it was asked for."""
        self._execution: Execution | None = None

    async def play(self) -> None:
        """Until the run ends, or waits for something that has no record. Raises Skipped."""
        prompt = self._recording.prompt
        try:
            newest = await self._find_agent(Need(prompt.agent, None, prompt.run))
            self.answers.claim(each.use for each in self.state.conversation.open_calls)
            happened: list[Input] | None = [Queued((prompt,)), *newest, *self._timeline.arrivals[0]]
            while happened is not None and self.answers.unrecorded <= _MOST_UNRECORDED:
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

    async def _find_agent(self, need: Need) -> list[Input]:
        catalog, keys = self._app.catalog, self._context.lease.keys
        found = await catalog.meet(need.replace(version=need.version or ""), keys.partition, keys.session)
        if not isinstance(found, BoundAgent):
            raise Skipped(NO_AGENT.format(need.agent))
        # The record shows which policy its worker had, and which models it believed to be down.
        self._context.agent, self._rules = found, copy.copy(found.rules)
        if getattr(self._recording.ended, "kind", "") in _REFUSED_BY_POLICY:
            self._rules.host = self._rules.host.replace(policy="persistent")
        if not self._app.budget:
            self._rules.is_down = lambda slot, _: slot not in self._timeline.slots[self._tick]
        return [Newest({need.agent: self._rules.version})]

    async def _step(self, happened: list[Input]) -> Step:
        state = self.state.replace(draining=self._is_draining()) if self._rules.is_workflow else self.state
        step, seen = decide(state, happened, self._rules, self._now_ms), 0
        if step.awaits_workflow:
            seen = len(step.events)
            go_on(step, await self._run_workflow(step))
        if self._execution:
            self._execution.see(step.events[seen:], self._now_ms)
        self.state, wanted = step.state, step.state.wanted
        self.events += step.events
        for event in step.events:
            self.answers.see(event)
            run = self.state.run
            if isinstance(event, WaitOpened) and run and (wait := run.waits.open.get(event.call)):
                self.state = self.state.with_run(waits=run.waits.plus(self.answers.timed(wait)))
        self._timeline.drop_losers(self._tick)
        self._effects = {key: each for key, each in self._effects.items() if key in wanted}
        self._effects |= {x.key: (x, self._tick) for x in step.effects if type(x) is not ShowTokens}
        return step

    def _is_draining(self) -> bool:
        """A worker that stops leaves results to the next. A workflow can tell, by their order and time."""
        tools = self._timeline.delayed.get(self._tick, ())
        return any(tool in WAIT_STEPS or not self._rules.edits_results for tool in tools)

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

    async def _next_inputs(self) -> list[Input] | None:
        """What comes first, which may take the clock to the next tick. None if nothing will come."""
        waiting, end = self.answers.due(self.state, self._effects.values()), len(self._timeline.times_ms)
        first, happened = waiting[0].tick if waiting else end, list[Input]()
        if first > self._tick and self._tick + 1 < end:
            self._tick += 1
            self._now_ms = self._timeline.times_ms[self._tick]
            self.state = reduce(apply, self._timeline.claims.get(self._tick, ()), self.state)
            happened += self._timeline.arrivals.get(self._tick, ())
            if first > self._tick:
                return happened
        elif not waiting:
            timer_ms = next_timer(self.state, self._now_ms)
            self._now_ms = timer_ms or self._now_ms
            return [] if timer_ms else None
        # Live calls go one at a time, so that a branch which has lost meanwhile is not paid for.
        for due in waiting[:1] if first == NOW else [each for each in waiting if each.tick == first]:
            self._effects.pop(due.key, None)
            if made := await due.make():
                happened.append(made)
        return happened
