"""One model call of a session, with the exact request that it made."""

from collections.abc import Sequence

from wakeline.client.client import client_on
from wakeline.client.connection import Connection
from wakeline.kernel.log.events import Event, ReasoningStarted
from wakeline.kernel.types.errors import NotFound
from wakeline.kernel.types.messages import JsonObject, Message, Value
from wakeline.projections.requests import request_at
from wakeline.store.shared import agents
from wakeline.store.store import Store

_SEQS_SHOWN = 20


class OfferedTool(Value, frozen=True):
    name: str
    description: str
    parameters: JsonObject


class ModelCall(Value, frozen=True, kw_only=True, omit_defaults=False):
    """The request is as the hooks left it, and in no provider's form."""

    session: str
    seq: int
    agent: str
    version: str
    model: str
    attempt: int
    temperature: float | None
    max_output_tokens: int | None
    reasoning_effort: str | None
    instructions: str
    tools: list[OfferedTool]
    messages: list[Message]


async def read_model_call(connection: Connection, session: str, seq: int) -> ModelCall:
    return await model_call(
        await connection.store(), session, await client_on(connection).events(session), seq
    )


async def model_call(store: Store, session: str, events: Sequence[Event], seq: int) -> ModelCall:
    """`events` is the log from its start."""
    started = _started(events, session, seq)
    definition = await agents.definition(store, started.version)
    if definition is None:
        raise NotFound(
            f"The request needs version {started.version} of its agent, which is no longer stored. "
            "Start a worker with that version of the agent: it publishes it again."
        )
    asked = request_at(events, seq, definition)
    return ModelCall(
        session=session,
        seq=seq,
        agent=definition.name,
        version=started.version,
        model=started.model,
        attempt=started.attempt,
        temperature=asked.temperature,
        max_output_tokens=asked.max_output_tokens,
        reasoning_effort=asked.reasoning_effort,
        instructions=asked.instructions,
        tools=[OfferedTool(tool.name, tool.description, tool.parameters) for tool in asked.tools],
        messages=list(asked.messages),
    )


def _started(events: Sequence[Event], session: str, seq: int) -> ReasoningStarted:
    calls = {event.seq: event for event in events if type(event) is ReasoningStarted}
    if seq in calls:
        return calls[seq]
    fault = f"Session {session!r} has no event {seq}."
    if 1 <= seq <= len(events):
        fault = f"Event {seq} of session {session!r} is {events[seq - 1].type}, not reasoning_started."
    if not calls:
        raise NotFound(f"{fault} It has made no model call yet.")
    nearest = sorted(sorted(calls, key=lambda other: abs(other - seq))[:_SEQS_SHOWN])
    which = "Its model calls are" if len(nearest) == len(calls) else "The nearest model calls are"
    raise NotFound(f"{fault} {which} at seq {', '.join(map(str, nearest))}.")
