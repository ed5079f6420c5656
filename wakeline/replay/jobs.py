"""The worker's jobs, with a record in the place of whatever they would ask the outside world."""

import asyncio
import copy
from collections.abc import Callable, Sequence
from typing import Any, cast

from wakeline.kernel.effects import CallModel, Caller, CheckCall, Reconcile, RunAfterToolHooks, RunTool
from wakeline.kernel.history.history import History
from wakeline.kernel.inputs import CallChecked, Input
from wakeline.kernel.log import events
from wakeline.kernel.log.commands import ToolReport, ToolWait
from wakeline.kernel.log.events import Event, HookActed
from wakeline.kernel.run.tool_retries import may_retry
from wakeline.kernel.types.definition import Definition, HookPoint
from wakeline.kernel.types.errors import ToolError
from wakeline.kernel.types.failures import RETRIED, Failure, backoff_ms
from wakeline.kernel.types.messages import JsonObject, Reply, ToolResult, text_of
from wakeline.kernel.types.times import ms_of
from wakeline.replay.live_budget import LiveBudget
from wakeline.replay.recorded_inputs import attempt_of
from wakeline.workers.agents.agent import Agent
from wakeline.workers.agents.hooks.chain import HookEvents
from wakeline.workers.agents.resolvers import Plan
from wakeline.workers.common.context import ToolContext
from wakeline.workers.jobs.base import Job, JobContext
from wakeline.workers.jobs.call_job import CallJob
from wakeline.workers.jobs.model_call import ModelCall
from wakeline.workers.jobs.resolver import ResolveJob
from wakeline.workers.jobs.tool_call import CheckCallJob
from wakeline.workers.models.base import Emit, ModelFailure

BAD_ARGUMENTS = ("Invalid arguments, so the tool did not run.", "The arguments do not fit the tool's schema.")
_NOT_COUNTED = ("(max_descendants)", "Not run: the run that asked for this work has ended.")
_LONGEST_PAUSE_MS = 60_000


class ReplayContext(JobContext):
    def tool_context(
        self, run: str, context: JsonObject, caller: Caller, purpose: str = "", call: str = ""
    ) -> ToolContext:
        ctx = super().tool_context(run, context, caller, purpose, call)
        ctx.is_replay = True
        return ctx


async def result_of(job: Callable[..., Job[Any]], context: JobContext, *arguments: Any) -> Input | None:
    """Run a job to its end. None: it has no record to answer from."""
    results: list[Input] = []
    context.on_result = lambda key, result: results.append(result)
    running = job(context, *arguments)
    try:
        await asyncio.shield(running._task)
    except asyncio.CancelledError:
        running.stop()  # Or it would take the cancellation for an error of the user's code.
        raise
    return results[0] if results else None


def past_hooks(
    context: JobContext, point: HookPoint, recorded: Sequence[Event], old: Definition | None
) -> tuple[JobContext, HookEvents]:
    """A context without the hooks that a recorded value has been through, and what those did to it.

    The log has the value only as the last of them left it, so neither it nor one before it can run again.
    """
    acts = [each for each in recorded if type(each) is HookActed and each.point == point]
    if not acts:
        return context, ()
    chain = context.agent.hooks.at[point]
    hooks = (old or context.agent.rules.definition).hooks
    order = [each.name for each in reversed(hooks) if point in each.points]
    done = {each.hook for each in acts}
    if acts[-1].action == "raised":
        done.update(name for name, _ in chain)
    elif acts[-1].hook in order:
        done.update(order[: order.index(acts[-1].hook)])
    context = copy.copy(context)
    context.agent = agent = copy.copy(context.agent)
    agent.hooks = copy.copy(agent.hooks)
    agent.hooks.at = agent.hooks.at | {point: [each for each in chain if each[0] not in done]}
    return context, tuple(each for each in acts if each.hook in dict(chain))


class ResolveInApp(ResolveJob):
    async def _published(self, plan: Plan) -> tuple[Definition, str] | Failure:
        name = plan.agent.name if isinstance(plan.agent, Agent) else plan.agent
        if found := self._context.catalog.own.get(name):
            return found.rules.definition, found.rules.version
        return Failure("unknown_agent", f"Resolver {self._name!r} picked {name!r}, which the app lacks.")


class _ModelCall(ModelCall):
    """It keeps no notes on a model's health, which a pool shares through Redis."""

    def _note_answer(self, failure: ModelFailure | None) -> None:
        return

    async def _is_outage(self, failure: ModelFailure) -> bool:
        return False


class RecordedModelCall(_ModelCall):
    def __init__(self, context: JobContext, effect: CallModel, reply: Reply) -> None:
        self._reply = reply
        super().__init__(context, effect, 0)

    async def _call_with_permit(self, emit: Emit) -> Reply:
        return self._reply


class LiveModelCall(_ModelCall):
    def __init__(
        self, context: JobContext, effect: CallModel, budget: LiveBudget, input: int, tries: int
    ) -> None:
        """`input` is the size in tokens of the recorded run's first request."""
        self._budget, self._input, self._tries = budget, input, tries
        super().__init__(context, effect, 0)

    async def _call_with_permit(self, emit: Emit) -> Reply:
        assert self._connection is not None
        request = self._request.replace(messages=History(self._request.messages))  # A model may keep it.
        try:
            return await self._budget.call(
                lambda capped: self._complete(capped, emit), request, self._connection, self._input
            )
        except ModelFailure as failure:
            if failure.kind in RETRIED:  # A replay's clock jumps over the kernel's own pause.
                pause_ms = min(failure.retry_after_ms or backoff_ms(self._tries, 0), _LONGEST_PAUSE_MS)
                await asyncio.sleep(pause_ms / 1000)
            raise


class RecordedCheck(CheckCallJob):
    """Redis counts a run's descendants, so a delegate's call is refused for that only if it was before."""

    def __init__(self, context: JobContext, effect: CheckCall, result: events.ToolExecuted | None) -> None:
        text = text_of(result.content) if result and effect.spec and effect.spec.kind == "delegate" else ""
        self._refusal = result if any(each in text for each in _NOT_COUNTED) else None
        super().__init__(context, effect.replace(is_counted=False))

    def _finish(self, result: Input) -> None:
        if self._refusal and type(result) is CallChecked and not result.acts:
            use, refusal = self._use, self._refusal
            result = ToolReport(
                run=self._ctx.run,
                call=use.call,
                tool=use.tool,
                outcome=refusal.outcome,
                content=refusal.content,
            )
        super()._finish(result)


class RecordedTool(CallJob[RunTool | Reconcile | RunAfterToolHooks]):
    """Answers a call as its record does. `context` has all hooks, and `rest` those that are still to run."""

    def __init__(self, context: JobContext, effect: Any, event: Event | None, rest: JobContext) -> None:
        self._event, self._rest = event, rest
        super().__init__(context, effect)

    async def _work(self) -> None:
        event, effect = self._event, self._effect
        if type(effect) is RunTool:
            try:
                self._parse()
            except ToolError as error:
                return self._finish(await self._report("error", str(error)))
        if type(event) is events.WaitStarted:
            wait = ToolWait(cast("Any", event.kind), event.name, at_ms=event.until and ms_of(event.until))
            self._finish(await self._report("ok", wait))
        elif type(event) is events.ToolRetrying:
            spec = self._context.spec(event.tool, self._key)
            goes_on = spec and may_retry(spec, event.attempt - 1)
            self._finish(
                attempt_of(self._key, event) if goes_on else await self._report("error", event.message)
            )
        elif type(event) is events.ToolExecuted:
            # If the old schema refused the call, the tool never ran.
            if type(effect) is not RunTool or not text_of(event.content).startswith(BAD_ARGUMENTS):
                self._finish(await self._recorded_report(event))
        return None

    async def _recorded_report(self, event: events.ToolExecuted) -> ToolReport:
        use, hooks = self._use, self._rest.agent.hooks
        result, acts = await hooks.after_tool(
            self._ctx, use, ToolResult(use.call, event.content, event.outcome)
        )
        outcome, content, _ = (
            await self._fitted(result.outcome, result.content) if acts else (event.outcome, event.content, ())
        )
        return ToolReport(
            run=self._ctx.run,
            call=use.call,
            tool=use.tool,
            outcome=outcome,
            content=content,
            acts=acts,
            kept=event.kept,
        )
