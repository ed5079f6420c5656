"""The spans of one held session.

A span cannot move between processes, so each worker that holds a run makes one of its own. The first is
named in `run_started`, and those of later holders and of children hang below it.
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
    """A model call's or a tool's. Spans that its code makes hang below it."""

    def __init__(self, span: Span, with_text: bool) -> None:
        self._span, self._with_text = span, with_text

    def as_current(self) -> contextlib.AbstractContextManager[Span]:
        return trace.use_span(self._span)

    def end(self, result: Input | None) -> None:
        """With no result, the job was stopped."""
        if self._span.is_recording():
            _end(self._span, conventions.of_result(result, self._with_text))


class SessionTrace:
    def __init__(self, tracer: Tracer, with_text: bool, session: str) -> None:
        self._tracer, self._with_text, self._session = tracer, with_text, session
        self._runs: dict[str, Span] = {}

    def before_commit(self, step: Step, before: State) -> None:
        """Open the spans of the step's runs, and write them into what it is about to store."""
        run = before.run
        if run and run.id not in self._runs and step.events:
            self._open(run.id, run.agent, run.version, run.traceparent)
        for event in step.events:
            if type(event) is RunStarted:
                self._open(event.run or "", event.agent, event.version, event.traceparent)
                event.traceparent = traceparent_of(self._below(event.run or "")) or event.traceparent
        for place, letter in enumerate(step.letters):
            prompt = letter.command
            if type(prompt) is Prompt and prompt.parent:
                traceparent = traceparent_of(self._below(prompt.parent.run)) or prompt.traceparent
                step.letters[place] = letter.replace(command=prompt.replace(traceparent=traceparent))

    def after_commit(self, events: Sequence[Event], state: State) -> None:
        for event in events:
            span = self._runs.get(event.run or "")
            if span is None or not span.is_recording() or event.adopted_from:
                continue
            if isinstance(event, RunEnded):
                _end(span, conventions.of_outcome(event))
            elif (facts := conventions.of_milestone(event)) is not None:
                span.add_event(f"wakeline.{event.type}", facts)
        # A shadow may outlive its run.
        going = {each.run.id for each in state.branches.values()} | {state.run.id if state.run else ""}
        self._runs = {run: span for run, span in self._runs.items() if run in going}

    def of_job(self, effect: Effect, agent: str) -> JobSpan | None:
        if type(effect) is CallModel:
            kind, (name, facts) = SpanKind.CLIENT, conventions.of_model_call(effect, self._with_text)
        elif type(effect) is RunTool:
            kind, (name, facts) = SpanKind.INTERNAL, conventions.of_tool_call(effect, self._with_text)
        else:
            return None
        facts |= conventions.of_place(self._session, effect.run, agent, effect.purpose)
        return JobSpan(self._tracer.start_span(name, self._below(effect.run), kind, facts), self._with_text)

    def close(self) -> None:
        """The session is given up. A run that goes on gets a new span from its next holder."""
        for span in self._runs.values():
            if span.is_recording():
                _end(span, {"wakeline.status": "paused"})
        self._runs.clear()

    def _open(self, run: str, agent: str, version: str | None, traceparent: str | None) -> None:
        parent = _W3C.extract({"traceparent": traceparent} if traceparent else {}, Context())
        name, facts = conventions.of_run(agent, version)
        facts |= conventions.of_place(self._session, run, agent, "")
        self._runs[run] = self._tracer.start_span(name, parent, attributes=facts)

    def _below(self, run: str) -> Context:
        return trace.set_span_in_context(self._runs.get(run, trace.INVALID_SPAN), Context())


def _end(span: Span, facts: dict[str, Any]) -> None:
    span.set_attributes(facts)
    if "error.type" in facts:
        span.set_status(StatusCode.ERROR)
    span.end()
