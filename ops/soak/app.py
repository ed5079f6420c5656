"""The agents and the workflow of the soak. A prompt is the name of the tool to call."""

import asyncio
from collections.abc import Iterator

from wakeline import Agent, Flow, ModelRequest, ToolContext, ToolError, ToolWait, tool, workflow
from wakeline.testing import FunctionModel, call

_SLEEP_SECONDS = 0.05


@tool(effect="read")
async def look() -> str:
    return "x" * 1024


@tool
def pay() -> str:
    return "paid"


@tool
async def refuse() -> str:
    raise ToolError("Out of stock.")


@tool
async def hang() -> None:
    await asyncio.Event().wait()


@tool(effect="read")
async def nap(ctx: ToolContext) -> ToolWait:
    return ctx.sleep(_SLEEP_SECONDS)


def reply(request: ModelRequest) -> Iterator[object]:
    last = request.messages[-1]
    yield from [call(last.text)] if last.role == "user" else ["It is ", "done."]


TOOLS = [look, pay, refuse, hang, nap]
local = Agent("local", model=FunctionModel(reply), tools=TOOLS)
openai = Agent("openai", model="openai:mock", tools=TOOLS)
anthropic = Agent("anthropic", model="anthropic:mock", tools=TOOLS)


@workflow
async def errand(flow: Flow, name: str) -> str:
    """It pays, sleeps, and hands its prompt to a child."""
    await flow.call(pay)
    await flow.sleep(_SLEEP_SECONDS)
    return await flow.run(local, name)
