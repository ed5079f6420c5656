"""Headers from a function, and choosing among a server's tools."""

import logging

import pytest
from starlette.responses import Response

from tests.support.models import calling
from tests.support.waiting import logged, outcome, until
from tests.workers.tools.mcp.helpers import connected
from wakeline import MCP, Agent, OpenAIModel, SetupError
from wakeline.testing import call
from wakeline.workers.tools.mcp import server_pool

TOKENS = {"acme": "token-of-acme", "zeta": "token-of-zeta"}


def headers(ctx):
    return {"Authorization": f"Bearer {TOKENS[ctx.tenant]}"}


async def test_differing_headers_share_no_connection_and_reach_no_log(serve, client, shop, caplog):
    caplog.set_level(logging.DEBUG, "wakeline")
    shop.sessions = True
    await serve(
        Agent("a", model=calling(call("pay", note="token-of-acme")), tools=[MCP(shop.url, headers=headers)])
    )
    results = [
        await outcome(client, "a", "Go", session=name, tenant=name)
        for name in ("acme", "zeta", "acme", "none")
    ]

    used = {(each.headers.get("mcp-session-id"), each.headers.get("authorization")) for each in shop.requests}
    sessions = [session for session, _ in used if session]
    assert (len(sessions), len(set(sessions)), shop.calls) == (3, 3, ["pay"] * 3)
    assert ("[hidden]" in results[0].text, "token-of" in caplog.text) == (True, False)
    [refused] = await logged(client, "none", "tool_executed")
    assert (refused.outcome, refused.content[0].text.startswith("Not run")) == ("error", True)


async def test_idle_connections_are_bounded(shop, monkeypatch):
    monkeypatch.setattr(server_pool, "MAX_IDLE_CONNECTIONS", 2)
    shop.sessions, numbers = True, iter(range(99))
    async with connected(MCP(shop.url, headers=lambda ctx: {"X-Token": str(next(numbers))})) as tools:
        for _ in range(5):
            await tools.call("pay")
        await until(lambda: sum(each.method == "DELETE" for each in shop.requests) == 4)


async def test_a_server_that_lists_only_for_a_caller_says_what_the_function_must_give(serve, shop):
    shop.instead = lambda request: "authorization" not in request.headers and Response(None, 401)
    with pytest.raises(SetupError, match="whose `session` is empty"):
        await serve(Agent("a", model=calling(), tools=[MCP(shop.url, headers=headers)]))


async def test_more_tools_than_openai_takes_are_named_at_the_start_and_can_be_filtered(serve, shop, caplog):
    shop.names, shop.page_size = [f"tool{number}" for number in range(129)], 200
    model = OpenAIModel("m", base_url=shop.url)
    await serve(Agent("few", model=model, tools=[MCP(shop.url, tools=["tool7"])]))
    assert "offers" not in caplog.text
    await serve(Agent("many", model=model, tools=[MCP(shop.url)]))

    assert ("offers 129 tools" in caplog.text, "MCP(tools=" in caplog.text) == (True, True)
