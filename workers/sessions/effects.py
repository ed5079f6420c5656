"""The effects in flight for one held session, and the results that wait for its next step."""

import asyncio
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from wakeline.kernel import effects
from wakeline.kernel.effects import CallModel, Effect, ShowTokens
from wakeline.kernel.inputs import Input
from wakeline.kernel.log.commands import ToolReport
from wakeline.kernel.log.events import Event, ReasoningStarted
from wakeline.kernel.state.state import Need, State
from wakeline.kernel.step import Step
from wakeline.store.scheduling.leases import Lease
from wakeline.store.shared import permits
from wakeline.workers.jobs.base import Job, JobContext
from wakeline.workers.jobs.guards import CheckGuardsJob
from wakeline.workers.jobs.model_call import ComposeJob, ModelCall
from wakeline.workers.jobs.permits import CheckQueueJob
from wakeline.workers.jobs.remote import CancelRemoteJob
from wakeline.workers.jobs.resolver import ResolveJob
from wakeline.workers.jobs.tool_call import CheckCallJob, OutsideResultJob, ReconcileJob, RunToolJob
from wakeline.workers.runtime.services import Services
from wakeline.workers.sessions import listeners
from wakeline.workers.versions.bound_agent import BoundAgent
from wakeline.workers.versions.catalog import Catalog

_JOBS: dict[type[Effect], Callable[[JobContext, Any], Job[Any]]] = {
    effects.Resolve: ResolveJob,
    effects.CheckGuards: CheckGuardsJob,
    effects.Compose: ComposeJob,
    effects.CheckQueue: CheckQueueJob,
    effects.CancelRemote: CancelRemoteJob,
    effects.CheckCall: CheckCallJob,
    effects.RunTool: RunToolJob,
    effects.Reconcile: ReconcileJob,
    effects.RunAfterToolHooks: OutsideResultJob,
}


class Effects:
    def __init__(
        self,
        services: Services,
        catalog: Catalog,
        lease: Lease,
        wake: Callable[[], None],
        on_crash: Callable[[], None],
    ) -> None:
        self._trace = services.new_trace and services.new_trace(lease.keys.session)
        agent = catalog.own.get(lease.agent, catalog.unknown_agent)
        self.context = JobContext(
            services, catalog, agent, lease, self._on_result, self._add_input, on_crash, self._trace
        )
        self._wake = wake
        self._jobs: dict[str, Job[Any]] = {}
        self._results: list[Input] = []
        self._unstored: list[Input] = []
        self._deferred: dict[str, tuple[Effect, int]] = {}
        self._listening: asyncio.Task[None] | None = None

    @property
    def agent(self) -> BoundAgent:
        return self.context.agent

    async def find_agent(self, need: Need) -> None:
        keys = self.context.lease.keys
        found = await self.context.catalog.meet(need, keys.partition, keys.session)
        if isinstance(found, BoundAgent):
            self.context = dataclasses.replace(self.context, agent=found)
        else:
            self._results.append(found)

    def take_results(self) -> list[Input]:
        """What has come in since the last step, and what a model has streamed so far."""
        self._unstored, self._results = self._results, []
        return self._unstored + [streamed for job in self._jobs.values() if (streamed := job.streamed())]

    def before_commit(self, step: Step) -> None:
        """Stop the effects that the step no longer wants."""
        if self._jobs or self._deferred:
            wanted = step.state.wanted
            for key in [key for key in self._jobs if key not in wanted]:
                self._jobs.pop(key).stop()
            self._deferred = {key: each for key, each in self._deferred.items() if key in wanted}
        if self._trace:
            self._trace.before_commit(step, step.before)

    def spent_checkpoints(self, step: Step) -> list[str]:
        """The calls that have a checkpoint, and after this step will never run again."""
        checkpointed = self.context.checkpointed
        spent = [call for call in checkpointed if _has_returned(step.state, call)]
        for call in spent:
            del checkpointed[call]
        return spent

    def after_commit(self, step: Step, last_seq: int, *, is_held: bool) -> None:
        """Report a stored step, whose commit ends at `last_seq`. Its effects start only while `is_held`."""
        context, events, self._unstored = self.context, step.events, []
        services = context.services
        context.catalog.forget_live(events)
        context.agent.metrics.count(events)
        if step.queued_ms or not step.state.run:  # Otherwise no run has ended.
            context.agent.metrics.count_by_version(events, step.before.run)
            context.agent.metrics.count_waits(step.queued_ms)
        for kind, late_ms in step.late_ms:
            services.metrics.timer_lateness_seconds.labels(kind).observe(late_ms / 1000)
        listeners.write_log(events)
        if self._trace:
            self._trace.after_commit(events, step.state)
        for each in step.cleanups:
            ticket = permits.Ticket(context.lease.keys.session, each.key)
            services.spawn(permits.leave(services.store, each.account, ticket))
        if context.agent.hooks.listens and any(map(listeners.has_hook, events)):
            self._listening = services.spawn(
                self._notify_hooks(context, self._listening, events, step.before)
            )
        for effect in step.effects if is_held else ():
            is_shown = type(effect) in (CallModel, ShowTokens) and not effect.purpose
            attempt = _attempt_seq(events, last_seq) if is_shown else 0
            if type(effect) is ShowTokens:
                self._show_tokens(effect.key, attempt)
            elif self._listening:
                self._deferred[effect.key] = effect, attempt
            else:
                self._launch(effect, attempt)

    async def hand_on(self) -> None:
        """Abandon all jobs, once their last checkpoints are stored."""
        self._deferred = {}
        await asyncio.gather(*(job.hand_on() for job in self._jobs.values()))
        self.abandon()

    def abandon(self) -> None:
        """Abandon all jobs. A `write` tool's result that no commit stored goes to the next worker."""
        for job in self._jobs.values():
            job.abandon()
        results, services = self._unstored + self._results, self.context.services
        self._jobs, self._deferred, self._unstored, self._results = {}, {}, [], []
        if self._trace:
            self._trace.close()
        for result in results:
            if type(result) is ToolReport and result.outcome != "unknown":
                spec = self.context.spec(result.tool, result.call)
                if spec and spec.effect == "write":
                    services.spawn(services.report_late(self.context.lease.keys.session, result))

    def close(self) -> None:
        self.abandon()
        # With no reference cycle left, the session's state is freed at once.
        self.context.on_result = self.context.on_update = self.context.on_crash = _ignore

    async def _notify_hooks(
        self,
        job_context: JobContext,
        earlier: asyncio.Task[None] | None,
        events: Sequence[Event],
        before: State,
    ) -> None:
        """Notify hooks in commit order. New effects wait, so `on_run_start` precedes a run's first one."""
        if earlier:
            await asyncio.wait([earlier])
        await listeners.notify_hooks(job_context, events, before)
        if self._listening is asyncio.current_task():
            self._listening = None
            deferred, self._deferred = self._deferred, {}
            for effect, attempt in deferred.values():
                self._launch(effect, attempt)

    def _show_tokens(self, key: str, attempt: int) -> None:
        """The call may have ended meanwhile. Viewers then get it from the logged reply."""
        if key in self._deferred:
            self._deferred[key] = self._deferred[key][0], attempt
        elif isinstance(job := self._jobs.get(key), ModelCall):
            job.show_tokens(attempt)

    def _launch(self, effect: Effect, attempt: int) -> None:
        if isinstance(effect, CallModel):
            self._jobs[effect.key] = ModelCall(self.context, effect, attempt)
        else:
            self._jobs[effect.key] = _JOBS[type(effect)](self.context, effect)

    def _add_input(self, new_input: Input) -> None:
        self._results.append(new_input)
        self._wake()

    def _on_result(self, key: str, result: Input) -> None:
        del self._jobs[key]
        self._add_input(result)


def _ignore(*_: object) -> None:
    pass


def _has_returned(state: State, call: str) -> bool:
    return not (state.run and state.conversation.open_call(call)) or call in state.run.waits.open


def _attempt_seq(events: Sequence[Event], last_seq: int) -> int:
    back = 1
    while type(events[-back]) is not ReasoningStarted or events[-back].branch:
        back += 1
    return last_seq - back
