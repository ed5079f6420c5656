"""An MCP server's progress notifications."""

import sys

from tests.support.models import calling
from wakeline import MCP, Agent
from wakeline.testing import call

SERVER = """
import asyncio
from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("slow")

@server.tool()
async def work(ctx: Context) -> str:
    await ctx.report_progress(1, 2, "half")
    await asyncio.Event().wait()

server.run()
"""


async def test_they_reach_the_runs_viewers(serve, client):
    server = MCP([sys.executable, "-c", SERVER], effects={"work": "read"})
    await serve(Agent("a", model=calling(call("work")), tools=[server]))
    run = await client.send("a", "x")
    item = await anext(each async for each in run.stream() if each.type in ("progress", "tool_executed"))
    assert item.value == {"progress": 1, "total": 2, "message": "half"}
