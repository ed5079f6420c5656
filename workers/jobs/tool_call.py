"""The effects of a tool call: vetting it, running it, passing a result on, and reconciling a lost one."""

import asyncio
import inspect
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from wakeline.kernel.effects import Reconcile, Relay, RunTool, VetCall
from wakeline.kernel.inputs import Vetted
from wakeline.kernel.log.commands import ToolReport
from wakeline.kernel.run.tool_calls import unknown_note
from wakeline.kernel.types.definition import ToolSpec
from wakeline.kernel.types.errors import ToolError
from wakeline.kernel.types.messages import Outcome, ToolResult
from wakeline.store.scheduling import leases
from wakeline.workers.agents.hook_chain import Acts
from wakeline.workers.common.logs import log
from wakeline.workers.common.user_code import USER_FAULTS, is_closing
from wakeline.workers.jobs.base import Job, JobContext
from wakeline.workers.tools.by_schema import checked_arguments
from wakeline.workers.tools.declare import Tool
from wakeline.workers.tools.results import render

_LOST = "its worker was lost while it ran"
_NOT_BEGUN = "Not run: the call was given up before it began."


class _LeaseLapsed(Exception):
    """Another worker may have taken over and called this call `unknown`, so it must not start now."""


class _CallJob(Job):
    def __init__(self, job_context: JobContext, effect: VetCall | RunTool | Reconcile | Relay) -> None:
        self._use = effect.use
        self._thread: Future[Any] | None = None
        super().__init__(job_context, effect, effect.use.call)

    def _parse(self) -> tuple[Tool[..., Any], dict[str, Any]]:
        """Raises ToolError, in words for the model, if the call cannot run."""
        use, tool = self._use, self._context.served.code.tools[self._use.tool]
        try:
            return tool, tool._parse(use.arguments)
        except ToolError:
            raise
        except USER_FAULTS as error:
            log.error("Checking the arguments of `%s` raised an exception.", use.tool, exc_info=error)
            raise ToolError(f"Not run: checking the arguments raised {type(error).__name__}.") from None

    async def _in_thread(self, call: Callable[[], Any]) -> Any:
        threads = self._context.services.threads
        self._thread = thread = await threads.start(call)
        try:
            return await asyncio.wrap_future(thread)
        except asyncio.CancelledError:
            threads.give_up(thread)
            raise
        finally:
            self._thread = None

    async def _report(
        self, outcome: Outcome, value: object, acts: Acts = (), *, reconciled: bool = False
    ) -> ToolReport:
        job_context, use, duration_ms = self._context, self._use, self._elapsed_ms()
        content = render(value, job_context.services.limits.max_tool_result_bytes)
        if job_context.served.hooks.at["after_tool"]:
            result = ToolResult(use.call, content, outcome)
            result, edits = await job_context.served.hooks.after_tool(self._ctx, use, result)
            outcome, content, acts = result.outcome, result.content, acts + edits
        return ToolReport(
            run=self._ctx.run,
            call=use.call,
            tool=use.tool,
            outcome=outcome,
            content=content,
            duration_ms=duration_ms,
            reconciled=reconciled,
            acts=acts,
        )


class Vetting(_CallJob):
    def __init__(self, job_context: JobContext, effect: VetCall) -> None:
        self._effect = effect
        super().__init__(job_context, effect)

    def _check(self) -> ToolSpec:
        use, spec, offered = self._use, self._effect.spec, self._effect.offered
        if spec is None:
            known = f"The tools are: {', '.join(offered)}." if offered else "You have no tools."
            raise ToolError(f"There is no tool named {use.tool[:80]!r}. {known}")
        if use.unparsed is not None:
            raise ToolError("The arguments are not a valid JSON object. Call the tool again with one.")
        if spec.kind == "function":
            self._parse()
        else:
            checked_arguments(spec, use.arguments)
        return spec

    async def _work(self) -> None:
        try:
            spec = self._check()
        except ToolError as error:
            return self._tell(await self._report("error", str(error)))
        supplied, acts = await self._context.served.hooks.before_tool(self._ctx, self._use)
        # A request for approval beats a supplied result, and a call that has had it can only be blocked.
        if self._effect.is_approved or (spec.approval and supplied):
            supplied, acts = None, tuple(act for act in acts if act.action in ("blocked", "raised"))
        if supplied is None:
            return self._tell(Vetted(self._key, acts))
        return self._tell(await self._report("ok", supplied.value, acts))


class Relaying(_CallJob):
    def __init__(self, job_context: JobContext, effect: Relay) -> None:
        self._result = effect.result
        super().__init__(job_context, effect)

    async def _work(self) -> None:
        self._tell(await self._report(self._result.outcome, self._result.content))


class Reconciling(_CallJob):
    async def _work(self) -> None:
        found, tool = None, self._context.served.code.tools.get(self._use.tool)
        try:
            if tool and tool._reconcile:
                call = tool._bind_reconcile(self._ctx, self._parse()[1])
                async with asyncio.timeout(tool._spec.timeout_ms / 1000):
                    found = call() if tool._reconcile_is_async else await self._in_thread(call)
                    found = await found if inspect.isawaitable(found) else found
        except USER_FAULTS as error:
            if not self._wanted or is_closing(error):
                raise
            found = None
            log.error("The lost call of `%s` could not be reconciled.", self._use.tool, exc_info=error)
        if found is None:
            return self._tell(await self._report("unknown", unknown_note(_LOST)))
        return self._tell(await self._report("ok", found, reconciled=True))


class ToolRun(_CallJob):
    """The run never waits for a tool that outstays its time. A `write` tool's result is handed in late."""

    def __init__(self, job_context: JobContext, effect: RunTool) -> None:
        self._spec = job_context.served.rules.tools[effect.use.tool]
        self._writes = self._spec.effect == "write"
        self._has_begun = False
        self._returned = False
        self._timed_out = False
        super().__init__(job_context, effect)

    def stop(self) -> None:
        self._wanted = False
        self._interrupt()
        if self._writes and not (self._may_have_run or self._timed_out or self._returned):
            # The log says `unknown`, since the core cannot know that it had not begun.
            self._context.services.spawn(self._hand_in_not_run())

    def abandon(self) -> None:
        # Cut off, a payment would stay unknown for good. Left to finish, its result reaches the new holder.
        self._wanted = False
        if not self._writes:
            self._interrupt()

    async def _work(self) -> None:
        timer = asyncio.get_running_loop().call_later(self._spec.timeout_ms / 1000, self._time_out)
        outcome: Outcome
        try:
            outcome, value = "ok", await self._call()
        except ToolError as error:
            outcome, value = "error", str(error)
        except USER_FAULTS as error:
            if is_closing(error):
                raise
            if isinstance(error, asyncio.CancelledError) and self._task.cancelling():
                if self._ctx.cancelled or not self._wanted:
                    raise
                self._task.uncancel()
            log.error("Tool `%s` raised an exception.", self._spec.name, exc_info=error)
            outcome, value = self._no_result(f"it raised {type(error).__name__}")
        finally:
            self._returned = True
            timer.cancel()
        is_news = self._writes and outcome != "unknown"
        if is_news or (self._wanted and not self._timed_out):
            report = await self._report(outcome, value)
            if self._wanted and not self._timed_out:
                self._tell(report)
            elif is_news:
                await self._context.services.hand_in(self._ctx.session, report)

    async def _call(self) -> object:
        tool, arguments = self._parse()
        call = tool._bind(self._ctx, arguments)
        services, lease = self._context.services, self._context.lease

        def guarded() -> object:
            if self._ctx.cancelled:
                raise ToolError(_NOT_BEGUN)
            if self._writes and time.monotonic() >= lease.until:
                raise _LeaseLapsed
            self._has_begun = True
            return call()

        while True:
            try:
                value = guarded() if tool._is_async else await self._in_thread(guarded)
                break
            except _LeaseLapsed:
                if await leases.renew(services.store, [lease], services.lease_seconds) == [None]:
                    raise ToolError("Not run: its worker lost the session just before.") from None
        return await value if inspect.isawaitable(value) else value

    @property
    def _may_have_run(self) -> bool:
        return self._has_begun or self._thread is not None

    async def _hand_in_not_run(self) -> None:
        report = await self._report("error", _NOT_BEGUN)
        await self._context.services.hand_in(self._ctx.session, report)

    def _interrupt(self) -> None:
        """A thread cannot be stopped, so a `write` tool in one is still waited for."""
        self._ctx.cancelled = True
        if not (self._writes and (self._returned or self._thread)):
            self._task.cancel()
        elif self._thread:
            self._context.services.threads.give_up(self._thread)

    def _time_out(self) -> None:
        self._timed_out = True
        self._interrupt()
        seconds = f"{self._spec.timeout_ms / 1000:g} s"
        log.warning("Tool `%s` timed out after %s.", self._spec.name, seconds)
        outcome, note = self._no_result(f"it timed out after {seconds}")
        if not self._may_have_run:
            outcome, note = "error", f"Not run: the worker had no free thread for {seconds}."

        async def report() -> None:
            self._tell(await self._report(outcome, note))

        self._context.services.spawn(report(), self._on_done)

    def _no_result(self, cause: str) -> tuple[Outcome, str]:
        return ("unknown", unknown_note(cause)) if self._writes else ("error", f"The tool failed: {cause}.")
