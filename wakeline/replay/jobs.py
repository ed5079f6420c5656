"""The worker's jobs, with a record in the place of whatever they would ask the outside world."""

import asyncio
import copy
from collections.abc import Callable, Sequence
from typing import Any, Self

from msgspec.structs import replace

from wakeline.kernel.effects import Caller, CallModel, CheckCall, Reconcile, RunAfterToolHooks, RunTool
from wakeline.kernel.history.history import History
from wakeline.kernel.inputs import CallChecked, Input
from wakeline.kernel.log import events
from wakeline.kernel.log.commands import ToolReport
from wakeline.kernel.log.events import Event, HookActed
from wakeline.kernel.run.call_results import PARENT_HAS_ENDED, TOO_MANY_DELEGATES
from wakeline.kernel.run.long_results import shortened
from wakeline.kernel.run.tool_retries import may_retry
from wakeline.kernel.types.definition import Definition, HookPoint
from wakeline.kernel.types.errors import ToolError
from wakeline.kernel.types.failures import RETRIED, Failure, backoff_ms
from wakeline.kernel.types.messages import (
    Content,
    JsonObject,
    Outcome,
    Reply,
    StoredFile,
    ToolResult,
    text_of,
)
from wakeline.replay import recorded_inputs
from wakeline.replay.app import OpenApp
from wakeline.replay.live_budget import LiveBudget
from wakeline.replay.recordings import NO_AGENT, Skipped
from wakeline.replay.timeline import Track
from wakeline.store.scheduling.leases import Lease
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

_REFUSED_BY_COUNT = (TOO_MANY_DELEGATES, PARENT_HAS_ENDED)
_LONGEST_PAUSE_MS = 60_000


class ReplayContext(JobContext):
    old: dict[str, Definition]
    """The definitions that the run had, by agent."""
    untried: set[str]
    """The hooks that `past_hooks` has left out."""

    @classmethod
    def of(cls, app: OpenApp, session: str, old: dict[str, Definition]) -> Self:
        lease = Lease(app.services.store.keys.of(session), "", "", 0, 0)
        agent = app.catalog.unknown_agent
        context = cls(app.services, app.catalog, agent, lease, _ignore, _ignore, _ignore, None)
        context.old, context.untried = old, set()
        return context

    def tool_context(
        self, run: str, context: JsonObject, caller: Caller, purpose: str = "", call: str = ""
    ) -> ToolContext:
        ctx = super().tool_context(run, context, caller, purpose, call)
        ctx.is_replay = True
        return ctx

    def past_hooks(self, point: HookPoint, recorded: Sequence[Event]) -> tuple[Self, HookEvents]:
        """A context without the hooks that a recorded value has been through, and what those did to it.

        The log has the value only as the last of them left it, so neither it nor one before it can run again.
        """
        if not (acts := [each for each in recorded if type(each) is HookActed and each.point == point]):
            return self, ()
        chain, definition = self.agent.hooks.at[point], self.agent.rules.definition
        order = [each.name for each in reversed(self.old.get(definition.name, definition).hooks)]
        done = {each.hook for each in acts}
        if acts[-1].action == "raised":
            done.update(name for name, _ in chain)
        elif acts[-1].hook in order:
            done.update(order[: order.index(acts[-1].hook)])
        self.untried.update(name for name, _ in chain if name in done)
        rest = copy.copy(self)
        rest.agent = copy.copy(self.agent)
        rest.agent.hooks = hooks = copy.copy(self.agent.hooks)
        hooks.at = hooks.at | {point: [each for each in chain if each[0] not in done]}
        return rest, tuple(replace(each, branch=None) for each in acts if each.hook in dict(chain))


def _ignore(*_: object) -> None:
    pass


async def result_of(job: Callable[..., Job[Any]], context: JobContext, *arguments: Any) -> Input | None:
    """Run a job to its end. None: it has no record to answer from."""
    results: list[Input] = []
    context.on_result = lambda key, result: results.append(result)
    await job(context, *arguments)._task
    if (task := asyncio.current_task()) and task.cancelling():
        raise asyncio.CancelledError  # The job has taken it for an error of the user's code.
    return results[0] if results else None


class ResolveInApp(ResolveJob):
    _context: ReplayContext

    async def _published(self, plan: Plan) -> tuple[Definition, str] | Failure:
        name = plan.agent.name if isinstance(plan.agent, Agent) else plan.agent
        if found := self._context.catalog.own.get(name):
            return found.rules.definition, found.rules.version
        if name in self._context.old:  # Another pool serves it.
            raise Skipped(NO_AGENT.format(name))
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
    def __init__(self, context: JobContext, effect: CallModel, budget: LiveBudget, size: int, tries: int):
        """`size` is that of the recorded run's first request, in tokens."""
        self._budget, self._size, self._tries = budget, size, tries
        super().__init__(context, effect, 0)

    async def _call_with_permit(self, emit: Emit) -> Reply:
        assert self._connection is not None
        request = self._request.replace(messages=History(self._request.messages))  # A model may keep it.
        try:
            return await self._budget.call(
                lambda capped: self._complete(capped, emit), request, self._connection, self._size
            )
        except ModelFailure as failure:
            if failure.kind in RETRIED:  # A replay's clock jumps over the kernel's own pause.
                pause_ms = min(failure.retry_after_ms or backoff_ms(self._tries, 0), _LONGEST_PAUSE_MS)
                await asyncio.sleep(pause_ms / 1000)
            raise


class RecordedCheck(CheckCallJob):
    """Checks a call. What a worker would ask of Redis or the archive, it takes from the record."""

    def __init__(self, context: JobContext, effect: CheckCall, record: Track) -> None:
        self._recorded = None if record.first(events.ToolStarted) else record.first(events.ToolExecuted)
        super().__init__(context, effect.replace(is_counted=False))

    async def _fitted(
        self, outcome: Outcome, content: tuple[Content, ...]
    ) -> tuple[Outcome, tuple[Content, ...], tuple[StoredFile, ...]]:
        """An archive makes room for a long result that a hook supplies."""
        if (was := self._recorded) and was.content in (content, shortened(content, self._services.limits)[0]):
            return outcome, was.content, was.kept
        return await super()._fitted(outcome, content)

    def _finish(self, result: Input) -> None:
        """A delegate's call is one too many only if it was before."""
        text = text_of(self._recorded.content) if self._recorded else ""
        if self._recorded and result == CallChecked(self._key) and any(x in text for x in _REFUSED_BY_COUNT):
            result = recorded_inputs.report_of(self._key, self._recorded)
        super()._finish(result)


class RecordedTool(CallJob[RunTool | Reconcile | RunAfterToolHooks]):
    """Checks a call's arguments, and answers it as `event` did."""

    def __init__(self, context: ReplayContext, effect: Any, record: Track, event: Event | None) -> None:
        # The start of a wait stays in the record, which has its end too.
        taken = record.take(event) if event and type(event) is not events.WaitStarted else []
        self._event, (self._rest, self._acts) = event, context.past_hooks("after_tool", taken)
        super().__init__(context, effect)

    async def _work(self) -> None:
        event, key = self._event, self._key
        try:
            if type(self._effect) is RunTool:
                self._parse()
        except ToolError as error:
            return self._finish(await self._report("error", str(error)))
        if type(event) is events.WaitStarted:
            self._finish(await self._report("ok", recorded_inputs.wait_of(event)))
        elif type(event) is events.ToolRetrying:
            if (spec := self._context.spec(event.tool, key)) and may_retry(spec, event.attempt - 1):
                return self._finish(recorded_inputs.attempt_of(key, event))
            self._finish(await self._report("error", event.message))
        elif type(event) is events.ToolExecuted:
            self._finish(await self._after_new_hooks(recorded_inputs.report_of(key, event)))
        return None

    async def _after_new_hooks(self, report: ToolReport) -> ToolReport:
        result = ToolResult(report.call, report.content, report.outcome)
        result, acts = await self._rest.agent.hooks.after_tool(self._ctx, self._use, result)
        if acts:
            outcome, content, _ = await self._fitted(result.outcome, result.content)
            report = report.replace(outcome=outcome, content=content)
        return report.replace(acts=(*(replace(each, call=report.call) for each in self._acts), *acts))
