"""The pipeline example, and a workflow for the crash rule. Both keep the ledger of `shop.py`."""

import asyncio
import functools
import runpy
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from unittest import mock

from tests.faults.shop import LEDGER, act, is_held, note, pay, reserve
from wakeline import StepFailed, ToolContext, tool, workflow
from wakeline.testing import FunctionModel

# A model can be held, under its own name, at a request with these words.
HELD_AT = {"extractor": "", "rater": "Clause 100:", "checker": '"summary":"Clause 50: unlimited Clause 100'}


def watched(play):
    name = play.__name__.removeprefix("play_")

    async def reply(request):
        note(name)
        if name in HELD_AT and HELD_AT[name] in request.messages[-1].text and is_held(name):
            note(f"held {name}")
            await asyncio.Event().wait()
        return play(request)

    return FunctionModel(reply)


def load_pipeline():
    with mock.patch("wakeline.testing.FunctionModel", watched):
        names = runpy.run_path(str(Path(__file__).parents[2] / "examples/pipeline.py"))
    original = names["publish"]

    @functools.wraps(original)
    def publish(ctx, summary):
        report = original(ctx, summary)
        act("publish", ctx)
        return report

    original.function.__globals__.update(publish=publish, REPORTS=LEDGER.parent / "reports")
    return [names[name] for name in ("review", "extractor", "rater", "writer", "checker")]


pipeline = load_pipeline()


@dataclass
class Receipt:
    on: date
    found_by: str


def find_transfer(ctx: ToolContext) -> Receipt | None:
    return Receipt(date(2030, 1, 31), "reconcile") if ctx.idempotency_key in LEDGER.read_text() else None


@tool(reconcile=find_transfer)
def transfer(ctx: ToolContext) -> Receipt:
    act("transfer", ctx)
    return Receipt(date(2030, 1, 31), "the tool")


@workflow
async def checkout(flow):
    steps = map(flow.call, (pay, transfer, reserve))
    paid, receipt, reserved = await asyncio.gather(*steps, return_exceptions=True)
    assert isinstance(paid, StepFailed)
    return [paid.outcome, f"{receipt.on:%d %B}, by {receipt.found_by}", reserved]
