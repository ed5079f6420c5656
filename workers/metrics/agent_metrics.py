"""One agent's metrics. Those about runs are counted from events, after the events are stored."""

from collections.abc import Iterable
from itertools import product
from typing import Any, get_args

from wakeline.kernel.log.events import (
    AssistantMessage,
    BranchCancelled,
    BranchDiscarded,
    BranchEnded,
    ContextCompacted,
    Event,
    HandedOff,
    ReasoningDeferred,
    ReasoningFailed,
    ReasoningStarted,
    RunEnded,
    RunFailed,
    RunResolved,
    RunStarted,
    RunSucceeded,
    ToolBlocked,
    ToolExecuted,
    ToolStarted,
)
from wakeline.kernel.requests.call_config import models_of
from wakeline.kernel.state.run_state import RunState
from wakeline.kernel.types.branch_kinds import BUFFERED, FINAL, LABELS, ROUTING, SERIAL
from wakeline.kernel.types.definition import Definition
from wakeline.kernel.types.failures import FailureKind
from wakeline.kernel.types.messages import Outcome, Usage
from wakeline.kernel.types.steps import WAIT_STEPS, WORKFLOW
from wakeline.projections.results import status_of
from wakeline.workers.metrics.pool_gauges import OTHER
from wakeline.workers.metrics.worker_metrics import Metrics

_MAX_STEP_LABELS = 100
_TOKEN_KINDS = ("input", "output", "cached", "cache_write")
_FAILURE_KINDS = (*get_args(FailureKind), OTHER)
_DEFERRAL_REASONS = ("requests_per_minute", "tokens_per_minute", "concurrent_calls", "provider")
_TOOL_OUTCOMES = (*get_args(Outcome), "blocked")
_OPTIMIZATIONS = (SERIAL, BUFFERED, *(each.optimization for each in LABELS.values() if each.optimization))


class AgentMetrics:
    """Looks up the frequently used series once, to keep label lookups off the hot path."""

    def __init__(self, metrics: Metrics, definition: Definition, version: str) -> None:
        self._metrics = metrics
        self._agent = agent = definition.name or OTHER
        self.first_token_seconds = metrics.first_token_seconds.labels(agent)
        self._wait_seconds = metrics.wait_seconds.labels(agent)
        self._model_seconds = metrics.model_seconds.labels(agent)
        self._tokens = [metrics.tokens.labels(agent, kind) for kind in _TOKEN_KINDS]
        self._usd = metrics.cost.labels(agent)
        self._saved_seconds = metrics.saved_seconds.labels(agent)
        self._wasted_tokens = metrics.wasted_tokens.labels(agent)
        self._succeeded = metrics.runs.labels(agent, "succeeded", "")
        self._is_workflow = definition.backend == WORKFLOW
        self._tools = {tool: self._series_of(tool) for tool in (*definition.all_tools, OTHER)}
        self._calls = {
            (model, has_reply): metrics.model_calls.labels(agent, model, "reply" if has_reply else "failure")
            for model, has_reply in product(list(models_of(definition).values()) or [OTHER], (True, False))
        }
        self._start_at_zero()
        for status in ("succeeded", "failed", "cancelled") if definition.name else ():
            metrics.version_runs.labels(agent, version, status)

    def count_call(self, model: str, *, has_reply: bool) -> None:
        (self._calls.get((model, has_reply)) or self._calls[OTHER, has_reply]).inc()

    def count_waits(self, waits_ms: Iterable[int]) -> None:
        for wait_ms in waits_ms:
            self._wait_seconds.observe(max(wait_ms, 0) / 1000)

    def count_by_version(self, events: Iterable[Event], run: RunState | None) -> None:
        """`run` is the one that was open before the events. Any worker may end it, whatever its version."""
        plan = run.plan if run else None
        for event in events:
            if type(event) is RunStarted or type(event) is RunResolved:
                plan = event.plan
            elif type(event) is HandedOff:
                plan = None
            elif isinstance(event, RunEnded) and plan and plan.version and plan.replayable:
                self._metrics.version_runs.labels(plan.agent, plan.version, status_of(event)).inc()

    def count(self, events: Iterable[Event]) -> None:
        for event in events:
            if type(event) is ReasoningStarted or type(event) is ToolStarted or event.adopted_from:
                continue
            if type(event) is AssistantMessage:
                is_timed = event.stop_reason != "cancelled" and not self._is_workflow
                self._count_model_call(event.duration_ms if is_timed else None, event.usage)
            elif isinstance(event, ToolExecuted | ToolBlocked) and event.tool in WAIT_STEPS:
                continue  # A time-out or a denial there is an answer, and no failure of a tool.
            elif type(event) is ToolExecuted and not event.record:
                self._count_tool_call(event.tool, event.outcome, event.duration_ms)
            elif type(event) is ToolBlocked:
                self._count_tool_call(event.tool, "blocked", None)
            elif type(event) is ReasoningFailed:
                is_timed = event.kind != "worker_lost"
                self._count_model_call(event.duration_ms if is_timed else None, event.usage)
                self._metrics.model_failures.labels(self._agent, _bounded(event.kind)).inc()
            elif type(event) is ReasoningDeferred:
                self._metrics.deferrals.labels(self._agent, event.reason).inc()
            elif type(event) is ContextCompacted:
                self._metrics.compactions.labels(self._agent, event.cause).inc()
            elif type(event) is RunSucceeded:
                self._succeeded.inc()
            elif isinstance(event, RunEnded):
                kind = _bounded(event.kind) if type(event) is RunFailed else ""
                self._metrics.runs.labels(self._agent, status_of(event), kind).inc()
            elif isinstance(event, BranchEnded):
                self._count_branch(event)

    def _start_at_zero(self) -> None:
        """Create each series at 0. Prometheus sees no increase in a series that first appears at 1."""
        metrics, agent = self._metrics, self._agent
        metrics.runs.labels(agent, "cancelled", "")
        metrics.sessions_expired.labels(agent)
        for kind in _FAILURE_KINDS:
            metrics.runs.labels(agent, "failed", kind)
            metrics.model_failures.labels(agent, kind)
        for cause in ("threshold", "provider"):
            metrics.compactions.labels(agent, cause)
        for reason in _DEFERRAL_REASONS:
            metrics.deferrals.labels(agent, reason)
        for optimization, status in product(_OPTIMIZATIONS, sorted(FINAL)):
            metrics.branches.labels(agent, optimization, status)
            metrics.branch_tokens.labels(agent, optimization, status)

    def _series_of(self, tool: str) -> tuple[Any, Any]:
        calls = {each: self._metrics.tool_calls.labels(self._agent, tool, each) for each in _TOOL_OUTCOMES}
        return self._metrics.tool_seconds.labels(self._agent, tool), calls["ok"]

    def _count_branch(self, event: BranchEnded) -> None:
        labels = self._agent, event.optimization, event.status
        tokens = max(event.usage.total_tokens, 0) if event.usage else 0
        self._metrics.branches.labels(*labels).inc()
        self._metrics.branch_tokens.labels(*labels).inc(tokens)
        self._saved_seconds.inc(event.saved_ms / 1000)
        if (
            isinstance(event, BranchCancelled | BranchDiscarded)
            and event.reason == "outranked"
            and event.purpose in ROUTING
        ):
            self._wasted_tokens.inc(tokens)

    def _count_model_call(self, duration_ms: int | None, usage: Usage | None) -> None:
        if duration_ms is not None:
            self._model_seconds.observe(duration_ms / 1000)
        if usage:
            counts = (usage.input_tokens, usage.output_tokens, usage.cached_tokens, usage.cache_write_tokens)
            for counter, count in zip(self._tokens, counts, strict=True):
                if count > 0:
                    counter.inc(count)
            if usage.usd:
                self._usd.inc(usage.usd)

    def _count_tool_call(self, tool: str, outcome: str, duration_ms: int | None) -> None:
        if self._is_workflow and tool not in self._tools and len(self._tools) <= _MAX_STEP_LABELS:
            self._tools[tool] = self._series_of(tool)  # A workflow declares no tools.
        tool = tool if tool in self._tools else OTHER
        seconds, ok = self._tools[tool]
        if duration_ms is not None:
            seconds.observe(duration_ms / 1000)
        if outcome == "ok":
            ok.inc()
        else:
            self._metrics.tool_calls.labels(self._agent, tool, outcome).inc()


def _bounded(failure_kind: str) -> str:
    """Bound the label's values: a user's model, or a later release, may report any kind."""
    return failure_kind if failure_kind in _FAILURE_KINDS else OTHER
