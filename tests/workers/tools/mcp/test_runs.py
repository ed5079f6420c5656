"""MCP tools in whole runs."""

import pytest

from tests.support.mock_provider import PREFIXES, PROTOCOLS, Call, MockProvider
from tests.support.waiting import logged, outcome
from tests.workers.tools.mcp.helpers import SHOP
from wakeline import MCP, Agent, SetupError, tool
from wakeline.testing import FunctionModel, call
from wakeline.workers.models.wire.tool_names import legal_name


def caller(*tools):
    """Calls the tool that the prompt names, then answers with its result."""

    def reply(request):
        last = request.messages[-1]
        return last.text if last.role == "tool" else call(last.text)

    return Agent("a", model=FunctionModel(reply), tools=tools)


async def test_a_server_that_dies_in_a_call_fails_only_that_call(serve, client):
    await serve(caller(MCP(SHOP, effects={"about": "read"})))

    results = [await outcome(client, "a", name, session="s") for name in ("die", "pay", "about")]

    assert {each.status for each in results} == {"succeeded"}
    assert [each.effect for each in await logged(client, "s", "tool_started")] == ["write", "write", "read"]
    assert [each.outcome for each in await logged(client, "s", "tool_executed")] == ["unknown", "ok", "ok"]


@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_a_strict_provider_takes_the_names_and_schemas(serve, client, shop, monkeypatch, protocol):
    with MockProvider() as provider:
        for name, value in provider.env.items():
            monkeypatch.setenv(name, value)
        provider.script += [Call(legal_name("orders.find"), {"number": 7}), "Found."]
        await serve(Agent("a", model=f"{PREFIXES[protocol]}:any", tools=[MCP(shop.url)]))

        assert (await outcome(client, "a", "go")).text == "Found."

    assert provider.requests[-1].results == ['orders.find {"number": 7}']


async def test_a_name_that_two_tools_share_is_refused_with_the_way_out(serve, shop):
    @tool
    async def pay():
        return "paid"

    with pytest.raises(SetupError, match=r"two tools named `pay`.*`prefix`"):
        await serve(caller(pay, MCP(shop.url)))
