"""Runs a workflow's function for its session, and keeps it in memory while the run is parked."""

from collections import OrderedDict
from typing import NamedTuple

from wakeline.kernel.inputs import Draining, Input, LogDamaged
from wakeline.kernel.log.commits import Position
from wakeline.kernel.log.events import RunStarted, ToolBlocked, ToolExecuted
from wakeline.kernel.state.workflow_state import Stopped
from wakeline.kernel.step import Step
from wakeline.kernel.types.errors import StorageError
from wakeline.store.keys import SessionKeys
from wakeline.store.sessions import log as logs
from wakeline.store.shared import agents
from wakeline.workers.common.logs import log, log_context
from wakeline.workers.jobs.base import JobContext
from wakeline.workers.runtime.services import Services
from wakeline.workers.workflows.execution import Execution

_REST_MS = 1000
_LARGEST_SHARE = 4
_SMALL_BYTES = 1 << 20


class Followed(NamedTuple):
    """The function of `run`, which has seen the log up to `position`."""

    run: str
    execution: Execution
    position: Position


class ParkedFunctions:
    """Drops the least recently used past `max_bytes`. One that is missing is replayed from its log."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes, self._bytes = max_bytes, 0
        self._parked = OrderedDict[bytes, tuple[Followed, int]]()

    def take(self, session: bytes) -> Followed | None:
        followed, size = self._parked.pop(session, (None, 0))
        self._bytes -= size
        return followed

    def keep(self, session: bytes, followed: Followed) -> None:
        self.drop(session)
        # The size is a guess, and a long run that never fitted would be replayed after every wait.
        size = min(followed.execution.size, max(self._max_bytes // _LARGEST_SHARE, _SMALL_BYTES))
        self._parked[session] = followed, size
        self._bytes += size
        while self._bytes > self._max_bytes:
            self.drop(next(iter(self._parked)))

    def drop(self, session: bytes | None = None) -> None:
        """Drop this session's, or all."""
        for each in list(self._parked) if session is None else [session]:
            if followed := self.take(each):
                followed.execution.loop.close()


class WorkflowDriver:
    def __init__(self, services: Services, parked: ParkedFunctions, keys: SessionKeys) -> None:
        self._services, self._parked, self._keys = services, parked, keys
        self._followed = parked.take(keys.name)
        self._seen: int | None = None
        """How many events the function has seen of the step that is not stored yet."""

    async def advance(self, step: Step, position: Position, context: JobContext) -> Input:
        """Run the function up to the end of `step`, which will follow `position`."""
        log_context.set((self._keys.session, step.run.id))
        try:
            execution = await self._caught_up(step, position, context)
        except StorageError as error:
            self.close()
            return LogDamaged(str(error))
        self._seen = len(step.events)
        execution.see(step.events, step.now_ms)
        await execution.catch_up()
        advanced = execution.report(step.now_ms)
        context.step_tools.update((call, ask.code) for call, ask in execution.awaited.items() if ask.code)
        if type(advanced.ending) is Stopped:
            self.close()
            if advanced.ending.kind == "nondeterministic" and await self._is_outdated(context):
                log.warning("The workflow does not fit this worker's code, and is left to a newer deploy.")
                return Draining(rest_ms=_REST_MS)
            log.warning("The workflow is stopped: %s", advanced.ending.message)
        return advanced

    def after_commit(self, step: Step, before: Position, after: Position, context: JobContext) -> None:
        for event in step.events:
            if type(event) is ToolExecuted or type(event) is ToolBlocked:
                context.step_tools.pop(event.call, None)
        followed, seen, self._seen = self._followed, self._seen or 0, None
        if followed and not (step.state.run and step.state.run.id == followed.run):
            self.close()
        elif followed and followed.position == before:
            followed.execution.see(step.events[seen:], step.now_ms)
            self._followed = followed._replace(position=after)

    def park(self) -> None:
        if self._followed and self._seen is None:
            self._parked.keep(self._keys.name, self._followed)
            self._followed = None

    def close(self) -> None:
        followed, self._followed, self._seen = self._followed, None, None
        if followed:
            followed.execution.loop.close()

    async def _caught_up(self, step: Step, end: Position, context: JobContext) -> Execution:
        store, keys = self._services.store, self._keys
        followed = self._followed if self._followed and self._followed.run == step.run.id else None
        if followed and followed.position == end:
            return followed.execution
        if not (followed and await logs.passes_through(store, keys, followed.position)):
            self.close()
            followed = await self._started(step, end, context)
        async for page in logs.pages(store, keys, followed.position, end):
            followed.execution.see(page)
            await followed.execution.catch_up()
        self._followed = followed._replace(position=end)
        return followed.execution

    async def _started(self, step: Step, end: Position, context: JobContext) -> Followed:
        """A new execution that has seen the commit with its prompt, if that is stored."""
        store, workflow, code = self._services.store, step.state.workflow, context.agent.code.workflow
        assert workflow is not None and code is not None
        first = []
        if not any(type(each) is RunStarted and each.run == workflow.origin for each in step.events):
            marks = await logs.run_marks(store, self._keys, workflow.origin)
            if not (first := await logs.commit_holding(store, self._keys, marks.start) if marks else []):
                raise StorageError(f"The log of session {self._keys.session!r} lacks its workflow's start.")
        execution = code._execute(step.state, self._services.limits)
        self._followed = Followed(step.run.id, execution, logs.end_of(first) if first else end)
        execution.see(first)
        return self._followed

    async def _is_outdated(self, context: JobContext) -> bool:
        """Whether a later deploy with other code is up. It may have written the log."""
        name, present = context.agent.rules.definition.name, await agents.workers(self._services.store)
        version = context.catalog.own.get(name, context.agent).rules.version
        own = present.get(self._services.worker_id)
        later = (each for each in present.values() if own and each.stamp > own.stamp and not each.draining)
        return any(name in each.agents and version not in each.deployed for each in later)
