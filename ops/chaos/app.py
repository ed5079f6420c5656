"""The agent under chaos. Each prompt makes two `write` calls, whose effects are lines in `LEDGER`."""

import asyncio
import json
import os
import random
import time
from pathlib import Path

from wakeline import Agent, ModelRequest, ToolContext, tool
from wakeline.testing import FunctionModel, call

LEDGER = Path(os.environ["LEDGER"])
_HAS_ARCHIVE = "WAKELINE_ARCHIVE" in os.environ
_LARGE_BYTES = 100_000


def _note(name: str, ctx: ToolContext, prompt: str) -> None:
    line = {"tool": name, "prompt": prompt, "key": ctx.idempotency_key, "pid": os.getpid()}
    with LEDGER.open("a") as ledger:
        ledger.write(json.dumps(line) + "\n")


def _receipt(prompt: str) -> str:
    """With an archive, one session in five starts with a result that is large enough to go there."""
    is_large = _HAS_ARCHIVE and prompt.endswith(("0.0", "5.0"))
    return f"pay {prompt * (_LARGE_BYTES // len(prompt))}" if is_large else "pay"


def _a_moment() -> float:
    """So that a fault can fall before an effect, or between it and its result."""
    return random.uniform(0, 0.03)


@tool
async def pay(ctx: ToolContext, prompt: str) -> str:
    await asyncio.sleep(_a_moment())
    _note("pay", ctx, prompt)
    await asyncio.sleep(_a_moment())
    return _receipt(prompt)


def find_shipment(ctx: ToolContext) -> str | None:
    return "ship" if ctx.idempotency_key in LEDGER.read_text() else None


@tool(reconcile=find_shipment)
def ship(ctx: ToolContext, prompt: str) -> str:
    time.sleep(_a_moment())
    _note("ship", ctx, prompt)
    time.sleep(_a_moment())
    return "ship"


async def reply(request: ModelRequest) -> object:
    """Pays, ships, then answers with the prompts that it has heard and the calls that it knows are done."""
    await asyncio.sleep(_a_moment())
    asked = [at for at, message in enumerate(request.messages) if message.role == "user"]
    heard = [request.messages[at].text for at in asked]
    results = [message.blocks[0] for message in request.messages[asked[-1] :] if message.role == "tool"]
    if len(results) < 2:
        return call(("pay", "ship")[len(results)], prompt=heard[-1])
    done = [result.content[0].text.split()[0] for result in results if result.outcome == "ok"]
    paid = {
        prompt: request.messages[at + 2].blocks[0]
        for prompt, at in zip(heard, asked, strict=True)
        if _is_paid(request, at)
    }
    altered = [prompt for prompt, result in paid.items() if result.content[0].text != _receipt(prompt)]
    return json.dumps({"heard": heard, "done": done, "altered": altered})


def _is_paid(request: ModelRequest, asked_at: int) -> bool:
    result = request.messages[asked_at + 2]
    return result.role == "tool" and result.blocks[0].outcome == "ok"


shop = Agent("shop", model=FunctionModel(reply), tools=[pay, ship], archive_after=0.2)
