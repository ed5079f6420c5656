"""The agent and the workflow under chaos. The effects of their `write` calls are lines in `LEDGER`.

A prompt is its name, like `s7.1`. A kind of wait and its seconds may follow, to come between the effects.
"""

import asyncio
import json
import os
import random
import time
from collections.abc import Awaitable
from pathlib import Path

from wakeline import Agent, Flow, ModelRequest, StepFailed, ToolContext, ToolWait, tool, workflow
from wakeline.testing import FunctionModel, call

LEDGER = Path(os.environ["LEDGER"])
_HAS_ARCHIVE = "WAKELINE_ARCHIVE" in os.environ
_LARGE_BYTES = 100_000
_IDLE_SECONDS = 0.2


def _note(name: str, ctx: ToolContext, prompt: str) -> None:
    line = {"tool": name, "prompt": prompt, "key": ctx.idempotency_key, "pid": os.getpid(), "at": time.time()}
    with LEDGER.open("a") as ledger:
        ledger.write(json.dumps(line) + "\n")


def _receipt(prompt: str) -> str:
    """With an archive, one session in five starts with a result that is large enough to go there."""
    is_large = _HAS_ARCHIVE and prompt.split()[0].endswith(("0.0", "5.0"))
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


@tool(effect="read")
async def wait(ctx: ToolContext, prompt: str) -> ToolWait:
    name, kind, seconds = prompt.split()
    return ctx.sleep(float(seconds)) if kind == "sleep" else ctx.wait_for(name, timeout=float(seconds))


@tool
async def pack(ctx: ToolContext, prompt: str) -> str:
    _note("pack", ctx, prompt)
    await asyncio.sleep(_a_moment())
    return "pack"


def find_shipment(ctx: ToolContext) -> str | None:
    return "ship" if ctx.idempotency_key in LEDGER.read_text() else None


@tool(reconcile=find_shipment)
def ship(ctx: ToolContext, prompt: str) -> str:
    time.sleep(_a_moment())
    _note("ship", ctx, prompt)
    time.sleep(_a_moment())
    return "ship"


async def reply(request: ModelRequest) -> object:
    """Pays, waits if asked, and ships. It answers with the prompts heard, and the calls known to be done."""
    await asyncio.sleep(_a_moment())
    messages, roles = request.messages, [message.role for message in request.messages]
    # A retry puts a note of its own before the prompt.
    asked = [at for at, role in enumerate(roles) if role == "user" and roles[at + 1 : at + 2] != ["user"]]
    heard = [messages[at].text for at in asked]
    tools = ("pay", "wait", "ship") if " " in heard[-1] else ("pay", "ship")
    results = [message.blocks[0] for message in messages[asked[-1] :] if message.role == "tool"]
    if len(results) < len(tools):
        return call(tools[len(results)], prompt=heard[-1])
    by_tool = dict(zip(tools, results, strict=True))
    waited = by_tool.pop("wait", None)
    paid = {
        prompt: messages[at + 2].blocks[0]
        for prompt, at in zip(heard, asked, strict=True)
        if _is_paid(request, at)
    }
    return json.dumps(
        {
            "heard": heard,
            "done": [result.text.split()[0] for result in by_tool.values() if result.outcome == "ok"],
            "not_run": [name for name, result in by_tool.items() if result.outcome == "error"],
            "altered": [prompt for prompt, result in paid.items() if result.text != _receipt(prompt)],
            "waited": waited and [waited.outcome, waited.text],
        }
    )


def _is_paid(request: ModelRequest, asked_at: int) -> bool:
    result = request.messages[asked_at + 2]
    return result.role == "tool" and result.blocks[0].outcome == "ok"


async def pack_and_tell(request: ModelRequest) -> object:
    last = request.messages[-1]
    if last.role == "user":
        return call("pack", prompt=last.text)
    result = last.blocks[0]
    return result.text if result.outcome == "ok" else result.outcome


shop = Agent("shop", model=FunctionModel(reply), tools=[pay, wait, ship], archive_after=_IDLE_SECONDS)
packer = Agent("packer", model=FunctionModel(pack_and_tell), tools=[pack], archive_after=_IDLE_SECONDS)


async def _value_or_outcome(step: Awaitable[str]) -> str:
    """A lost worker leaves a step `unknown`, or says that it had not begun. A retry's is `blocked`."""
    try:
        return await step
    except StepFailed as failure:
        if failure.outcome == "error" and not failure.message.startswith("Not run"):
            raise
        return failure.outcome


@workflow(archive_after=_IDLE_SECONDS)
async def order(flow: Flow, prompt: str) -> str:
    """Pays, sleeps, has a child pack, and ships. It answers as `shop` does, but has heard no history."""
    said = {"pay": await _value_or_outcome(flow.call(pay, prompt))}
    await flow.sleep(float(prompt.split()[2]))
    said["pack"] = await flow.run(packer, prompt)
    said["ship"] = await _value_or_outcome(flow.call(ship, prompt))
    done = [name for name, value in said.items() if value.split()[0] == name]
    return json.dumps(
        {
            "done": done,
            "not_run": [name for name, value in said.items() if value == "error"],
            "altered": [prompt] if "pay" in done and said["pay"] != _receipt(prompt) else [],
        }
    )
