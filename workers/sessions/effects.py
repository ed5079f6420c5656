"""The effects in flight for one held session, and the results that wait for its next step."""

import asyncio
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from wakeline.kernel.effects import (
    CallModel,
    CancelRemote,
    CheckGuards,
    CheckQueue,
    Compose,
    Effect,
    Reconcile,
    Relay,
    Resolve,
    RunTool,
    ShowTokens,
    VetCall,
)
from wakeline.kernel.inputs import Input
from wakeline.kernel.log.events import Event, ReasoningStarted
from wakeline.kernel.state.state import State
from wakeline.store.scheduling.leases import Lease
from wakeline.workers.jobs.base import Job, JobContext
from wakeline.workers.jobs.guards import Guarding
from wakeline.workers.jobs.model_call import Composing, ModelCall
from wakeline.workers.jobs.permits import CheckQueueJob, leave_queues
from wakeline.workers.jobs.remote import RemoteCancelling
from wakeline.workers.jobs.resolver import Resolving
from wakeline.workers.jobs.tool_call import Reconciling, Relaying, ToolRun, Vetting
from wakeline.workers.runtime.services import Services
from wakeline.workers.sessions import listeners
from wakeline.workers.versions.bound_agent import BoundAgent
from wakeline.workers.versions.catalog import Catalog

_JOBS: dict[type[Effect], Callable[[JobContext, Any], Job]] = {
    Resolve: Resolving,
    CheckGuards: Guarding,
    Compose: Composing,
    CheckQueue: CheckQueueJob,
    CancelRemote: RemoteCancelling,
    VetCall: Vetting,
    RunTool: ToolRun,
    Reconcile: Reconciling,
    Relay: Relaying,
}


class Effects:
    def __init__(
        self,
        services: Services,
        catalog: Catalog,
        lease: Lease,
        wake: Callable[[], None],
        give_up: Callable[[], None],
    ) -> None:
        self.trace = services.new_trace and services.new_trace(lease.keys.session)
        self._context = JobContext(
            services,
            catalog,
            catalog.own.get(lease.agent, catalog.nobody),
            lease,
            self._on_result,
            self._note,
            give_up,
            self.trace,
        )
        self._wake = wake
        self._jobs: dict[str, Job] = {}
        self._results: list[Input] = []
        self._deferred: dict[str, tuple[Effect, int]] = {}
        self._listening: asyncio.Task[None] | None = None

    @property
    def served(self) -> BoundAgent:
        return self._context.served

    def switch_to(self, served: BoundAgent) -> None:
        self._context = dataclasses.replace(self._context, served=served)

    def take_results(self) -> list[Input]:
        """What has come in since the last step, and what a model has streamed so far."""
        results, self._results = self._results, []
        for job in self._jobs.values():
            if streamed := job.streamed():
                results.append(streamed)
        return results

    def keep_only(self, pending: frozenset[str]) -> None:
        if not (self._jobs or self._deferred):
            return
        for key in [key for key in self._jobs if key not in pending]:
            self._jobs.pop(key).stop()
        for key in self._deferred.keys() - pending:
            del self._deferred[key]

    def abandon(self) -> list[Input]:
        """Let go of everything. Returns the results that no step took in."""
        for job in self._jobs.values():
            job.abandon()
        self._jobs.clear()
        self._deferred.clear()
        if self.trace:
            self.trace.close()
        return self.take_results()

    def close(self) -> None:
        """After the last `abandon`. With no cycle left, the session's state is freed at once."""
        self._context.tell = self._context.note = self._context.give_up = _ignore

    def start(self, effects: Sequence[Effect], events: Sequence[Event], last_seq: int, before: State) -> None:
        """Act on a stored step. `last_seq` is its commit's."""
        job_context = self._context
        job_context.served.metrics.count(events)
        leave_queues(job_context, events, before)
        if job_context.served.hooks.listens and any(map(listeners.is_heard, events)):
            self._listening = job_context.services.spawn(
                self._tell_hooks(job_context, self._listening, events, before)
            )
        for effect in effects:
            is_shown = type(effect) in (CallModel, ShowTokens) and not effect.purpose
            attempt = _attempt_seq(events, last_seq) if is_shown else 0
            if type(effect) is ShowTokens:
                self._show_tokens(effect.key, attempt)
            elif self._listening:
                self._deferred[effect.key] = effect, attempt
            else:
                self._launch(effect, attempt)

    async def _tell_hooks(
        self,
        job_context: JobContext,
        earlier: asyncio.Task[None] | None,
        events: Sequence[Event],
        before: State,
    ) -> None:
        """Hooks hear of things in order, and of a run's start before its first effect."""
        if earlier:
            await asyncio.wait([earlier])
        await listeners.tell_hooks(job_context, events, before)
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
            self._jobs[effect.key] = ModelCall(self._context, effect, attempt)
        else:
            self._jobs[effect.key] = _JOBS[type(effect)](self._context, effect)

    def _note(self, news: Input) -> None:
        self._results.append(news)
        self._wake()

    def _on_result(self, key: str, result: Input) -> None:
        del self._jobs[key]
        self._note(result)


def _ignore(*_: object) -> None:
    pass


def _attempt_seq(events: Sequence[Event], last_seq: int) -> int:
    back = 1
    while type(events[-back]) is not ReasoningStarted or events[-back].branch:
        back += 1
    return last_seq - back
