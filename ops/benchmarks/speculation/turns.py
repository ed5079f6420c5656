"""One agent in two forms, serial and speculative, and the turns that are timed on both."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from typing import NamedTuple

from ops.benchmarks import BenchmarkError
from wakeline import Agent, Client, ModelRequest, Reply, Skill, Speculation, State, Text, Transition, Usage
from wakeline.kernel.run.billing import estimated_usage
from wakeline.workers.models.base import CallOptions, Connection, Emit, Model

FORMS = ("serial", "speculative")
PICKS = {
    "All three miss": "",
    "The transition hits": "billing",
    "The skill hits": "refunds",
    "The mode hits": "react",
}
"""What a router picks, in each case."""

_PIECES = 10
_INSTRUCTIONS = "Answer questions about the shop. " * 60
_ANSWER = "Here is what I found. " * 36


class Turn(NamedTuple):
    seconds: float
    usage: Usage
    answer: str


class _SlowModel(Model):
    """Every call streams for the same time. A router picks the name in the prompt's brackets, if it may."""

    name = "test:slow"

    def __init__(self, call_seconds: float) -> None:
        self._call_seconds = call_seconds

    @contextlib.asynccontextmanager
    async def _connect(self) -> AsyncIterator[Connection]:
        yield Connection(self._complete, self.name)

    async def _complete(self, request: ModelRequest, emit: Emit, options: CallOptions) -> Reply:
        began, asked = time.monotonic(), request.messages[-1].text
        if "</conversation>" in asked:
            wanted = asked.partition("[")[2].partition("]")[0]
            text = wanted if f"\n{wanted}:" in asked else "none"
        else:
            # Each pick changes the instructions, so an answer that skipped one would differ.
            text = f"{_ANSWER}({len(request.instructions)})"
        for piece in range(_PIECES):
            await asyncio.sleep(began + self._call_seconds * (piece + 1) / _PIECES - time.monotonic())
            if part := text[len(text) * piece // _PIECES : len(text) * (piece + 1) // _PIECES]:
                emit("text", part)
        return Reply((Text(text),), usage=estimated_usage(request, text).replace(estimated=False))


def agents(call_seconds: float) -> list[Agent]:
    return [
        Agent(
            form,
            model=_SlowModel(call_seconds),
            instructions=_INSTRUCTIONS,
            states=[
                State("front", transitions=[Transition("billing", when="the user asks about an invoice")]),
                State("billing", instructions="Explain the invoice."),
            ],
            skills=[Skill("refunds", description="Paying back.", instructions="Ask why.", routed=True)],
            strategy="auto",
            speculation=Speculation() if form == "speculative" else None,
        )
        for form in FORMS
    ]


async def side_by_side(client: Client, case: str) -> dict[str, Turn]:
    """One turn of each form, at the same time."""
    serial, speculative = turns = await asyncio.gather(*(_turn(client, form, case) for form in FORMS))
    if serial.answer != speculative.answer:
        raise BenchmarkError(f"{case}: speculation changed the answer.")
    return dict(zip(FORMS, turns, strict=True))


async def _turn(client: Client, form: str, case: str) -> Turn:
    began = time.perf_counter()
    result = await (await client.send(form, f"Can you help me with my order? [{PICKS[case]}]")).result()
    seconds = time.perf_counter() - began
    if result.status != "succeeded":
        raise BenchmarkError(f"A run ended as {result.status}: {result.failure}")
    branches = await client.branches(result.session)
    picks = [each.result for each in branches if each.status == "committed" and each.purpose != "draft"]
    if picks != ([PICKS[case]] if PICKS[case] else []):
        raise BenchmarkError(f"{case}: the routers of the {form} agent picked {picks}.")
    return Turn(seconds, result.usage, result.text)
