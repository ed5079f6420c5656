"""Agents whose tool waits or reports progress. Each calls it for the prompt "go", and echoes all else."""

from wakeline import Agent, ToolContext, tool
from wakeline.testing import FunctionModel, call


@tool
async def charge(ctx: ToolContext):
    return ctx.wait_for("paid", timeout=3600)


@tool(effect="read")
async def nap(ctx: ToolContext):
    return ctx.sleep(3600)


def on_go(*calls):
    return FunctionModel(lambda request: list(calls) if (text := request.messages[-1].text) == "go" else text)


def using(*tools, name="a"):
    return Agent(name, model=on_go(*(call(each.__name__) for each in tools)), tools=tools)


def reporter(may_end, value):
    @tool(effect="read")
    async def export(ctx: ToolContext):
        ctx.progress(value)
        await may_end.wait()
        return "exported"

    return using(export)
