"""The jobs of a tool call: check it, run it, run hooks on an outside result, and reconcile a lost call."""

import asyncio
import contextlib
import random
import time
from functools import partial

from wakeline.kernel.effects import CheckCall, Reconcile, RunAfterToolHooks, RunTool
from wakeline.kernel.inputs import AttemptFailed, CallChecked
from wakeline.kernel.run.call_results import NO_SUCH_TOOL, failed_note, unknown_note
from wakeline.kernel.run.tool_retries import may_retry
from wakeline.kernel.types.definition import ToolSpec
from wakeline.kernel.types.errors import ToolError, Unavailable
from wakeline.kernel.types.messages import Outcome
from wakeline.store.topics import Topic
from wakeline.workers.common.logs import log
from wakeline.workers.common.user_code import USER_ERRORS, is_closing
from wakeline.workers.jobs import descendants
from wakeline.workers.jobs.base import JobContext
from wakeline.workers.jobs.call_job import CallJob
from wakeline.workers.jobs.call_writer import CallWriter
from wakeline.workers.tools.schema_validation import checked_arguments

_LOST = "its worker was lost while it ran"
_NOT_BEGUN = "Not run: the call was given up before it began."
_LATE_RESULT_SECONDS = 5
_LOOK_SECONDS = 0.25
_CLEAN_UP_SECONDS = 0.25


class _LeaseLapsed(Exception):
    """Another worker may have taken over and logged this call as `unknown`, so it must not start now."""


class CheckCallJob(CallJob[CheckCall]):
    """Validates a call's arguments, and runs the `before_tool` hooks."""

    def _check(self) -> ToolSpec:
        use, spec, offered = self._use, self._effect.spec, self._effect.offered
        if spec is None:
            known = f"The tools are: {', '.join(offered)}." if offered else "You have no tools."
            raise ToolError(f"{NO_SUCH_TOOL} {use.tool[:80]!r}. {known}")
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
            return self._finish(await self._report("error", str(error)))
        supplied, acts = await self._agent.hooks.before_tool(self._ctx, self._use)
        if supplied and (self._effect.is_approved or spec.approval):
            supplied, acts = None, ()  # A hook's result replaces neither an approval nor an approved call.
        if supplied:
            return self._finish(await self._report("ok", supplied.value, acts))
        refusal, is_stopped = None, any(act.action != "asked" for act in acts)
        # An approved call was counted before it waited.
        if (
            spec.kind == "delegate"
            and self._effect.is_counted
            and not (self._effect.is_approved or is_stopped)
        ):
            refusal = await descendants.refusal(self._services, self._ctx.session, self._effect)
        if isinstance(refusal, str):
            return self._finish(await self._report("error", refusal))
        return self._finish(CallChecked(self._key, acts, refusal))


class OutsideResultJob(CallJob[RunAfterToolHooks]):
    """Runs the `after_tool` hooks on a result that came from a person or a child."""

    async def _work(self) -> None:
        self._finish(await self._report(self._effect.result.outcome, self._effect.result.content))


class ReconcileJob(CallJob[Reconcile]):
    async def _work(self) -> None:
        await self._wait_for_earlier_worker()
        self._ctx.last_checkpoint = await CallWriter(self._context, self._use.call).last_checkpoint()
        found, tool = None, self._tool
        try:
            if tool and tool._reconcile:
                call = tool._reconcile.bind(self._ctx, self._parse()[1])
                async with asyncio.timeout(None) as timeout:
                    with self._timed(tool._spec, lambda: timeout.reschedule(0)):
                        in_thread = partial(self._call_and_render, call)
                        found = call() if tool._reconcile.is_async else await self._in_thread(in_thread)
                        found = await self._awaited(found)
        except USER_ERRORS as error:
            if not self._wanted or is_closing(error):
                raise
            found = None
            self._log_exception("The lost call of `%s` could not be reconciled", error)
        if found is None:
            return self._finish(await self._report("unknown", unknown_note(_LOST)))
        return self._finish(await self._report("ok", found, reconciled=True))

    async def _wait_for_earlier_worker(self) -> None:
        """If it is still connected, it may yet report the result. That answers the call, and stops this."""
        earlier, store = self._context.lease.taken_from, self._services.store
        with contextlib.suppress(Unavailable):
            while earlier and time.monotonic() < self._started + _LATE_RESULT_SECONDS:
                if not await store.listeners(Topic("worker", earlier)):
                    return
                await asyncio.sleep(_LOOK_SECONDS)


class RunToolJob(CallJob[RunTool]):
    """Runs a tool. The run does not wait past the timeout, but a `write` tool's late result is reported."""

    def __init__(self, job_context: JobContext, effect: RunTool) -> None:
        spec = job_context.spec(effect.use.tool, effect.use.call)
        assert spec is not None
        self._spec = spec
        self._writes = self._spec.effect == "write"
        self._has_begun = self._timed_out = False
        self._writer = CallWriter(job_context, effect.use.call)
        super().__init__(job_context, effect)
        if not effect.purpose:
            self._ctx._writer = self._writer

    def stop(self) -> None:
        self._give_up()
        self._writer.close()

    def abandon(self) -> None:
        self._let_go()
        self._writer.close()

    async def hand_on(self) -> None:
        self._let_go()
        if self._task.cancelling():  # An async tool may store a last checkpoint as it is cancelled.
            await asyncio.wait([self._task], timeout=_CLEAN_UP_SECONDS)
        await self._writer.flush()

    def _give_up(self) -> None:
        self._wanted = False
        self._interrupt()
        if self._writes and not (self._may_have_run or self._timed_out or self._returned):
            # The log says `unknown`, since the kernel cannot know that the tool had not begun.
            self._services.spawn(self._report_not_run())

    def _let_go(self) -> None:
        # A started `write` tool finishes and reports to the next lease holder, or it would stay `unknown`.
        self._wanted = False
        if not (self._writes and self._may_have_run):
            self._give_up()

    async def _work(self) -> None:
        outcome: Outcome
        failed = None
        if self._effect.is_rerun:
            self._ctx.last_checkpoint = await self._writer.last_checkpoint()
        try:
            with self._timed(self._spec, self._time_out):
                outcome, value = "ok", await self._call()
        except ToolError as error:
            outcome, value = "error", str(error)
        except USER_ERRORS as error:
            if is_closing(error):
                raise
            if isinstance(error, asyncio.CancelledError) and self._task.cancelling():
                if self._ctx.cancelled or not self._wanted:
                    raise
                self._task.uncancel()
            self._log_exception("Tool `%s` raised an exception", error)
            outcome, value = self._no_result(f"it raised {type(error).__name__}")
            failed = self._to_retry(value)
        finally:
            self._returned = True
        must_report = self._writes and outcome != "unknown"
        if must_report or (self._wanted and not self._timed_out):
            await self._writer.flush()
            if failed:
                self._finish(failed)
                return
            report = await self._report(outcome, value)
            if self._wanted and not self._timed_out:
                self._finish(report)
            elif must_report:
                await self._services.report_late(self._ctx.session, report)

    async def _call(self) -> object:
        tool, arguments = self._parse()
        call = tool._bind(self._ctx, arguments)
        lease = self._context.lease

        def guarded() -> object:
            if self._ctx.cancelled:
                raise ToolError(_NOT_BEGUN)
            if self._writes and time.monotonic() >= lease.until:
                raise _LeaseLapsed
            self._has_begun = True
            return call() if tool._is_async else self._call_and_render(call)

        while True:
            try:
                value = guarded() if tool._is_async else await self._in_thread(guarded)
                break
            except _LeaseLapsed:
                await self._check_lease()
        return await self._awaited(value)

    @property
    def _may_have_run(self) -> bool:
        return self._has_begun or self._thread is not None

    async def _report_not_run(self) -> None:
        report = await self._report("error", _NOT_BEGUN)
        await self._services.report_late(self._ctx.session, report)

    def _interrupt(self) -> None:
        """A thread cannot be stopped, so a `write` tool in one is still waited for."""
        self._ctx.cancelled = True
        if not (self._writes and (self._returned or self._thread)):
            self._task.cancel()
        elif self._thread:
            self._services.threads.give_up(self._thread)

    def _time_out(self) -> None:
        self._timed_out = True
        self._interrupt()
        seconds = f"{self._spec.timeout_ms / 1000:g} s"
        log.warning("Tool `%s` timed out after %s.", self._spec.name, seconds)
        outcome, note = self._no_result(f"it timed out after {seconds}")
        if not self._may_have_run:
            outcome, note = "error", f"Not run: the worker had no free thread for {seconds}."

        async def report() -> None:
            await self._writer.flush()
            self._finish(self._to_retry(note) or await self._report(outcome, note))

        self._services.spawn(report(), self._on_done)

    def _to_retry(self, note: str) -> AttemptFailed | None:
        if not may_retry(self._spec, self._effect.failed_attempts):
            return None
        return AttemptFailed(
            self._key, note, random.random(), self._elapsed_ms(), self._services.worker_label
        )

    def _no_result(self, cause: str) -> tuple[Outcome, str]:
        return ("unknown", unknown_note(cause)) if self._writes else ("error", failed_note(cause))
