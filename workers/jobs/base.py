"""A job is one effect in flight. It ends by giving the session's runner one input for the kernel."""

import asyncio
import contextlib
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from wakeline.kernel.effects import Caller, Effect
from wakeline.kernel.inputs import Input, Streamed
from wakeline.kernel.requests.call_config import READ_RESULT
from wakeline.kernel.types.definition import ToolSpec
from wakeline.kernel.types.json_values import storable
from wakeline.kernel.types.messages import JsonObject
from wakeline.store.scheduling.leases import Lease
from wakeline.workers.common.context import LargeToolContext, ToolContext, is_large
from wakeline.workers.common.logs import log_context
from wakeline.workers.runtime.long_results import reading_tool
from wakeline.workers.runtime.services import Services
from wakeline.workers.tools.decorator import Tool
from wakeline.workers.versions.bound_agent import BoundAgent
from wakeline.workers.versions.catalog import Catalog

if TYPE_CHECKING:
    from wakeline.workers.tracing.spans import SessionTrace


E = TypeVar("E", bound=Effect)


@dataclass(slots=True)
class JobContext:
    """What a session's jobs share, and their callbacks to its runner.

    `on_result` takes an effect's key and its result, and `on_update` an input that comes before the result.
    `on_crash` is called if a job dies with no result. Its session is then treated as after a worker's crash.
    """

    services: Services
    catalog: Catalog
    agent: BoundAgent
    lease: Lease
    on_result: Callable[[str, Input], None]
    on_update: Callable[[Input], None]
    on_crash: Callable[[], None]
    trace: "SessionTrace | None"
    checkpointed: dict[str, bool] = field(default_factory=dict)
    """The open calls that have a checkpoint, and whether it differs from the one found under this lease."""
    step_tools: dict[str, Tool[..., Any]] = field(default_factory=dict)
    """The tools of a workflow's open steps, by call."""
    reader: Tool[..., Any] | None = None
    """The session's tool for its long results, once it has been called."""

    def tool(self, name: str, call: str) -> Tool[..., Any] | None:
        found = self.step_tools.get(call) or self.agent.code.tools.get(name)
        if found is None and name == READ_RESULT.name:
            found = self.reader = self.reader or reading_tool(self.services, self.lease.keys)
        return found

    def spec(self, name: str, call: str) -> ToolSpec | None:
        return tool._spec if (tool := self.step_tools.get(call)) else self.agent.rules.tools.get(name)

    def tool_context(
        self, run: str, context: JsonObject, caller: Caller, purpose: str = "", call: str = ""
    ) -> ToolContext:
        # A copy. Otherwise the next tool would see one tool's changes, but only on this worker.
        is_shared = is_large(context)
        return (LargeToolContext.sharing if is_shared else ToolContext)(
            session=self.lease.keys.session,
            run=run,
            call=call,
            purpose=purpose,
            agent=caller.agent,
            tenant=caller.tenant,
            state_name=caller.state_name,
            context=context if is_shared else storable(context),
            deps=self.services.deps,
        )


class Job(ABC, Generic[E]):
    def __init__(self, job_context: JobContext, effect: E, call: str = "") -> None:
        self._context, self._services, self._agent = job_context, job_context.services, job_context.agent
        self._effect, self._key = effect, effect.key
        self._ctx = job_context.tool_context(effect.run, effect.context, effect.caller, effect.purpose, call)
        self._wanted = True
        self._started = time.monotonic()
        log_context.set((self._ctx.session, effect.run))
        self._span = job_context.trace and job_context.trace.start_job_span(
            effect, self._agent.rules.definition.name
        )
        with self._span.as_current() if self._span else contextlib.nullcontext():
            self._task = self._services.spawn(self._work(), self._on_done)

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

    async def hand_on(self) -> None:
        """The session is about to be given up, but its lease still holds."""
        self.abandon()

    def streamed(self) -> Streamed | None:
        return None

    def _finish(self, result: Input) -> None:
        if self._wanted:
            self._wanted = False
            if self._span:
                self._span.end(result)
            self._context.on_result(self._key, result)

    def _on_done(self, task: asyncio.Task[None]) -> None:
        self._services.forget(task)
        has_died = self._wanted and not task.cancelled() and task.exception()
        if self._span and (has_died or not self._wanted):
            self._span.end(None)
        if has_died:
            self._context.on_crash()

    def _elapsed_ms(self) -> int:
        return int((time.monotonic() - self._started) * 1000)
