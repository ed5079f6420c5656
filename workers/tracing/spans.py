"""The spans of one session, while this worker holds its lease.

A span cannot move between processes, so each worker that advances a run starts its own. The first is
recorded in `run_started`, and is the parent of the spans of later workers and of child sessions.
"""

import contextlib
import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import Span, SpanKind, StatusCode, Tracer
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from wakeline.kernel.effects import CallModel, Effect, RunTool
from wakeline.kernel.inputs import Input
from wakeline.kernel.log.commands import Prompt
from wakeline.kernel.log.events import Event, RunEnded, RunStarted
from wakeline.kernel.state.state import State
from wakeline.kernel.step import Step
from wakeline.workers.tracing import conventions

_W3C = TraceContextTextMapPropagator()
_CONTENT_VARIABLE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"


def session_traces() -> "Callable[[str], SessionTrace] | None":
    provider = trace.get_tracer_provider()
    if isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider):
        return None
    with_text = os.environ.get(_CONTENT_VARIABLE, "").lower() in ("true", "span_only", "span_and_event")
    return partial(SessionTrace, provider.get_tracer("wakeline"), with_text)


def traceparent_of(context: Context | None) -> str | None:
    headers: dict[str, str] = {}
    _W3C.inject(headers, context)
    return headers.get("traceparent")


class JobSpan:
    """The span of a model call or a tool call. It is the parent of any span that the call's code starts."""

    def __init__(self, span: Span, with_text: bool) -> None:
        self._span, self._with_text = span, with_text

    def as_current(self) -> contextlib.AbstractContextManager[Span]:
        return trace.use_span(self._span)

    def end(self, result: Input | None) -> None:
        """End the span. A `result` of None means that the job was cancelled."""
        if self._span.is_recording():
            _end(self._span, conventions.result_attributes(result, self._with_text))


class SessionTrace:
    def __init__(self, tracer: Tracer, with_text: bool, session: str) -> None:
        self._tracer, self._with_text, self._session = tracer, with_text, session
        self._runs: dict[str, Span] = {}

    def before_commit(self, step: Step, before: State) -> None:
        """Open spans for the step's runs, and put their traceparents in its events and outbox messages."""
        run = before.run
        if run and run.id not in self._runs and step.events:
            self._open(run.id, run.agent, run.plan.version, run.sender.traceparent)
        for event in step.events:
            if type(event) is RunStarted:
                self._open(event.run or "", event.agent, event.version, event.traceparent)
                event.traceparent = traceparent_of(self._child_context(event.run or "")) or event.traceparent
                if (run := step.state.run) and run.id == event.run:  # The state may be cached.
                    step.state = step.state.with_run(sender=run.sender.replace(traceparent=event.traceparent))
        for index, message in enumerate(step.messages):
            prompt = message.command
            if type(prompt) is Prompt and prompt.parent:
                traceparent = traceparent_of(self._child_context(prompt.parent.run)) or prompt.traceparent
                step.messages[index] = message.replace(command=prompt.replace(traceparent=traceparent))

    def after_commit(self, events: Sequence[Event], state: State) -> None:
        for event in events:
            span = self._runs.get(event.run or "")
            if span is None or not span.is_recording() or event.adopted_from:
                continue
            if isinstance(event, RunEnded):
                _end(span, conventions.outcome_attributes(event))
            elif (attributes := conventions.event_attributes(event)) is not None:
                span.add_event(f"wakeline.{event.type}", attributes)
        # A shadow may outlive its run.
        active = {each.run.id for each in state.branches.values()} | {state.run.id if state.run else ""}
        self._runs = {run: span for run, span in self._runs.items() if run in active}

    def start_job_span(self, effect: Effect, agent: str) -> JobSpan | None:
        if type(effect) is CallModel:
            kind, (name, attributes) = SpanKind.CLIENT, conventions.model_call_span(effect, self._with_text)
        elif type(effect) is RunTool:
            kind, (name, attributes) = SpanKind.INTERNAL, conventions.tool_call_span(effect, self._with_text)
        else:
            return None
        attributes |= conventions.common_attributes(self._session, effect.run, agent, effect.purpose)
        span = self._tracer.start_span(name, self._child_context(effect.run), kind, attributes)
        return JobSpan(span, self._with_text)

    def close(self) -> None:
        """End the open spans on releasing the session. The next lease holder starts new ones."""
        for span in self._runs.values():
            if span.is_recording():
                _end(span, {"wakeline.status": "paused"})
        self._runs.clear()

    def _open(self, run: str, agent: str, version: str | None, traceparent: str | None) -> None:
        parent = _W3C.extract({"traceparent": traceparent} if traceparent else {}, Context())
        name, attributes = conventions.run_span(agent, version)
        attributes |= conventions.common_attributes(self._session, run, agent, "")
        self._runs[run] = self._tracer.start_span(name, parent, attributes=attributes)

    def _child_context(self, run: str) -> Context:
        return trace.set_span_in_context(self._runs.get(run, trace.INVALID_SPAN), Context())


def _end(span: Span, attributes: dict[str, Any]) -> None:
    span.set_attributes(attributes)
    if "error.type" in attributes:
        span.set_status(StatusCode.ERROR)
    span.end()
