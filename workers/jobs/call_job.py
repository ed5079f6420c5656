"""What the jobs of a tool call share: its arguments, its thread and time-out, and its report."""

import asyncio
import contextlib
import inspect
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar

from wakeline.kernel.effects import CheckCall, Reconcile, RunAfterToolHooks, RunTool
from wakeline.kernel.log.commands import ToolReport, ToolWait
from wakeline.kernel.requests.call_config import READ_RESULT
from wakeline.kernel.run.call_results import fitted, lost_value
from wakeline.kernel.types.definition import ToolSpec
from wakeline.kernel.types.errors import ToolError
from wakeline.kernel.types.json_values import storable_text
from wakeline.kernel.types.messages import Content, Outcome, StoredFile, Text, ToolResult
from wakeline.kernel.types.steps import text_of_value
from wakeline.store.scheduling import leases
from wakeline.workers.agents.hooks.chain import HookEvents
from wakeline.workers.common import forks
from wakeline.workers.common.countdown import Countdown
from wakeline.workers.common.logs import log, log_call
from wakeline.workers.common.user_code import USER_ERRORS
from wakeline.workers.jobs.base import Job, JobContext
from wakeline.workers.runtime import long_results
from wakeline.workers.tools.decorator import Tool
from wakeline.workers.tools.results.render import Rendered
from wakeline.workers.tools.threads import Owner

E = TypeVar("E", bound=CheckCall | RunTool | Reconcile | RunAfterToolHooks)

_MAX_PROBLEMS = 10


class CallJob(Job[E]):
    _writes = False

    def __init__(self, job_context: JobContext, effect: E) -> None:
        self._use = effect.use
        self._tool = job_context.tool(effect.use.tool, effect.use.call)
        self._thread: Future[Any] | None = None
        self._owner = Owner(effect.caller.tenant, job_context.lease.keys.session)
        self._is_queued = self._returned = False
        token = log_call.set(effect.use.call)  # Only the job's task keeps it.
        try:
            super().__init__(job_context, effect, effect.use.call)
        finally:
            log_call.reset(token)

    def _parse(self) -> tuple[Tool[..., Any], dict[str, Any]]:
        """Raises ToolError, in words for the model, if the call cannot run."""
        use, tool = self._use, self._tool
        assert tool is not None
        try:
            return tool, tool._parse(use.arguments)
        except ToolError:
            raise
        except USER_ERRORS as error:
            self._log_exception("Checking the arguments of `%s` raised an exception", error)
            raise ToolError(f"Not run: checking the arguments raised {type(error).__name__}.") from None

    def _log_exception(self, message: str, error: BaseException) -> None:
        """The call's id is in the message too, since an app's own log format shows only that."""
        log.error(f"{message} (%s).", self._use.tool, self._use.call, exc_info=error)

    def _rendered(self, *, has_returned: bool = True) -> Rendered:
        """Reading stops when the call is given up, unless the result is still to be reported."""
        ctx, is_kept = self._ctx, self._ctx.cancelled or (self._writes and has_returned)
        return Rendered(self._services.limits.max_tool_result_bytes, lambda: ctx.cancelled and not is_kept)

    def _call_and_render(self, call: Callable[[], object]) -> object:
        """For a plain function's thread. The loop goes on meanwhile, and a cursor can be read only there."""
        value = call()
        if type(value) in (str, ToolWait) or value is None or isinstance(value, Awaitable | AsyncIterator):
            return value
        return self._rendered(has_returned=not inspect.isgenerator(value)).read(value, may_raise=True)

    async def _awaited(self, value: object) -> object:
        """Await and render a result, unless its thread has. Text and None need no rendering yet."""
        if inspect.isawaitable(value):
            pid = os.getpid()
            try:
                value = await value
            finally:
                forks.end_if_forked(pid)
        if value is None or type(value) in (str, Rendered, ToolWait):
            return value
        self._returned = not isinstance(value, AsyncIterator)
        return await self._rendered().read_async(value, may_raise=True)

    async def _content(self, value: object) -> tuple[Content, ...]:
        if type(value) is str:
            return (Text(storable_text(value)),)
        rendered = value if type(value) is Rendered else await self._rendered().read_async(value)
        if problems := rendered.problems:
            log.warning(
                "The result of `%s` (%s) has a placeholder for what the model cannot be shown. %s",
                self._use.tool,
                self._use.call,
                " ".join(list(problems)[:_MAX_PROBLEMS]),
                exc_info=next(filter(None, problems.values()), None),
            )
        return rendered.content

    async def _whole(self, value: object) -> tuple[Outcome, object]:
        """A workflow must get back what the tool returned, with no placeholder or note for a model in it."""
        if value is None or type(value) is str:
            return "ok", text_of_value(value and storable_text(value))
        rendered = value if type(value) is Rendered else await self._rendered().read_async(value)
        return (
            lost_value(next(iter(rendered.problems)), self._effect_class)
            if rendered.problems
            else ("ok", rendered)
        )

    @property
    def _effect_class(self) -> str | None:
        if isinstance(self._effect, RunAfterToolHooks):
            return self._effect.started
        return self._tool._spec.effect if self._tool else None

    @contextlib.contextmanager
    def _timed(self, spec: ToolSpec, time_out: Callable[[], object]) -> Iterator[None]:
        """Waiting for a thread is not timed, unless the call would have to wait for stuck ones."""

        def on_zero() -> None:
            if self._is_queued and not self._services.threads.is_barred(self._owner):
                self._countdown.restart()
            else:
                time_out()

        self._countdown: Countdown = Countdown(spec.timeout_ms / 1000, on_zero)
        try:
            yield
        finally:
            self._countdown.cancel()
            del self._countdown

    async def _in_thread(self, call: Callable[[], Any]) -> Any:
        threads, self._is_queued = self._services.threads, True
        try:
            thread = await threads.start(self._owner, partial(forks.ending_forks, call), self._check_lease)
        finally:
            self._is_queued = False
        self._thread = thread
        self._countdown.restart()
        try:
            return await asyncio.wrap_future(thread)
        except asyncio.CancelledError:
            threads.give_up(thread)
            raise
        finally:
            self._thread = None

    async def _check_lease(self) -> None:
        """Confirm the lease after a delay, in which the session may have been deleted or taken over."""
        services = self._services
        if await leases.renew(services.store, [self._context.lease], services.lease_seconds) == [None]:
            raise ToolError("Not run: its worker lost the session just before.")

    async def _report(
        self, outcome: Outcome, value: object, acts: HookEvents = (), *, reconciled: bool = False
    ) -> ToolReport:
        hooks, use, duration_ms = self._agent.hooks, self._use, self._elapsed_ms()
        if type(value) is ToolWait:
            return ToolReport(
                run=self._ctx.run, call=use.call, tool=use.tool, outcome=outcome, content=(), wait=value
            )
        if self._ctx._has_made_wait and outcome == "ok":
            message = "Tool `%s` does not wait (%s). It must return what `ctx.sleep` or `ctx.wait_for` gives."
            log.warning(message, use.tool, use.call)
        if self._agent.rules.is_workflow and outcome == "ok":
            outcome, value = await self._whole(value)
        content = await self._content(value)
        has_failed_here = outcome != "ok" and type(self._effect) is not RunAfterToolHooks
        if hooks.at["after_tool"]:
            result, edits = await hooks.after_tool(self._ctx, use, ToolResult(use.call, content, outcome))
            outcome, content, acts = result.outcome, result.content, acts + edits
        outcome, content, kept = await self._fitted(outcome, content)
        return ToolReport(
            run=self._ctx.run,
            call=use.call,
            tool=use.tool,
            outcome=outcome,
            content=content,
            duration_ms=duration_ms,
            reconciled=reconciled,
            acts=acts,
            worker=self._services.worker_label if has_failed_here else "",
            kept=kept,
        )

    async def _fitted(
        self, outcome: Outcome, content: tuple[Content, ...]
    ) -> tuple[Outcome, tuple[Content, ...], tuple[StoredFile, ...]]:
        services, rules = self._services, self._agent.rules
        is_step, has_archive, kept = rules.is_workflow, bool(services.store.bucket), None
        fits = fitted(
            outcome,
            content,
            services.limits,
            is_step=is_step,
            effect=self._effect_class,
            has_archive=has_archive,
        )
        # A limited token may see no skill's text, but does see what `read_long_result` returns.
        may_keep = has_archive and not is_step and self._use.tool not in ("read_skill", READ_RESULT.name)
        if fits[1] is not content and may_keep and rules.tools[READ_RESULT.name] is READ_RESULT:
            kept = await long_results.keep(services, self._context.lease, content)
        return (outcome, *kept) if kept else (*fits, ())
