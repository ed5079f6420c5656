"""A job is one effect in flight. It ends by telling the session's holder one input."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from wakeline.kernel.effects import Caller, Effect
from wakeline.kernel.inputs import Input, Streamed
from wakeline.kernel.types.json_values import storable
from wakeline.kernel.types.messages import JsonObject
from wakeline.store.scheduling.leases import Lease
from wakeline.workers.common.context import ToolContext
from wakeline.workers.common.logs import whereabouts
from wakeline.workers.runtime.services import Services
from wakeline.workers.versions.bound_agent import BoundAgent
from wakeline.workers.versions.catalog import Catalog

if TYPE_CHECKING:
    from wakeline.workers.tracing.spans import SessionTrace


@dataclass(slots=True)
class JobContext:
    """Where a job runs. `tell` takes the effect's key and its result, and `note` news from before that.

    `give_up` is for a job that has died with no result: its session is then treated as after a crash.
    """

    services: Services
    catalog: Catalog
    served: BoundAgent
    lease: Lease
    tell: Callable[[str, Input], None]
    note: Callable[[Input], None]
    give_up: Callable[[], None]
    trace: "SessionTrace | None"

    def tool_context(
        self, run: str, context: JsonObject, caller: Caller, purpose: str = "", call: str = ""
    ) -> ToolContext:
        # A copy, so that what one tool changes is not seen by the next, on this worker only.
        own = storable(context) if context else {}
        return ToolContext(
            session=self.lease.keys.session,
            run=run,
            call=call,
            purpose=purpose,
            agent=caller.agent,
            tenant=caller.tenant,
            state_name=caller.state_name,
            context=own,
            deps=self.services.deps,
        )


class Job(ABC):
    def __init__(self, job_context: JobContext, effect: Effect, call: str = "") -> None:
        self._context = job_context
        self._key = effect.key
        self._ctx = job_context.tool_context(effect.run, effect.context, effect.caller, effect.purpose, call)
        self._wanted = True
        self._started = time.monotonic()
        whereabouts.set((self._ctx.session, effect.run))
        self._span = job_context.trace and job_context.trace.of_job(
            effect, job_context.served.rules.definition.name
        )
        if self._span:
            with self._span.as_current():
                self._task = job_context.services.spawn(self._work(), self._on_done)
        else:
            self._task = job_context.services.spawn(self._work(), self._on_done)

    @abstractmethod
    async def _work(self) -> None: ...

    def stop(self) -> None:
        """The run no longer wants the result."""
        self._wanted = False
        self._ctx.cancelled = True
        self._task.cancel()

    def abandon(self) -> None:
        """This worker no longer holds the session."""
        self.stop()

    def streamed(self) -> Streamed | None:
        return None

    def _tell(self, result: Input) -> None:
        if self._wanted:
            self._wanted = False
            if self._span:
                self._span.end(result)
            self._context.tell(self._key, result)

    def _on_done(self, task: asyncio.Task[None]) -> None:
        self._context.services.forget(task)
        has_died = self._wanted and not task.cancelled() and task.exception()
        if self._span and (has_died or not self._wanted):
            self._span.end(None)
        if has_died:
            self._context.give_up()

    def _elapsed_ms(self) -> int:
        return int((time.monotonic() - self._started) * 1000)
