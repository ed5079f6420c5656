"""Rebuild from the log the exact request that a model was sent."""

from collections.abc import Iterable

from wakeline.kernel.log.events import Event, ReasoningStarted
from wakeline.kernel.rules import Rules
from wakeline.kernel.run.billing import sent_request
from wakeline.kernel.state.fold import apply
from wakeline.kernel.state.state import State
from wakeline.kernel.types.definition import Definition
from wakeline.kernel.types.errors import NotFound
from wakeline.kernel.types.limits import Limits
from wakeline.kernel.types.request import ModelRequest


def request_at(events: Iterable[Event], seq: int, definition: Definition) -> ModelRequest:
    """The request that the `reasoning_started` at `seq` announced.

    `events` is the log from its start, and `definition` the agent at that event's `version`.
    """
    state = State()
    for event in events:
        state = apply(state, event)
        if event.seq != seq:
            continue
        if not isinstance(event, ReasoningStarted):
            raise NotFound(f"Event {seq} is of type {event.type}. Give the seq of a reasoning_started event.")
        asker = state.branches[event.branch].state if event.branch in state.branches else state
        request = sent_request(asker, Rules(definition, Limits()))
        return request.replace(
            messages=tuple(request.messages),
            temperature=event.temperature,
            max_output_tokens=event.max_output_tokens,
            reasoning_effort=event.reasoning_effort,
            model=event.model,
        )
    raise NotFound(f"The log has no event {seq}. Give the seq of a reasoning_started event.")
