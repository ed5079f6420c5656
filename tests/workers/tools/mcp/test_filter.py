import contextlib

import pytest

from tests.support.waiting import logged, outcome
from tests.workers.tools.mcp.helpers import connected
from tests.workers.tools.mcp.test_runs import caller
from wakeline import MCP, SetupError, tool
from wakeline.workers.versions.bound_agent import Connections, open_agent
from wakeline.workers.versions.pinning import Binder, MissingCode


@pytest.mark.parametrize(
    ("settings", "offered"),
    [
        ({"tools": ["pay"], "prefix": "x"}, ["x_pay"]),
        ({"tools": {"pay", "re*"}}, ["pay", "refuse", "reply"]),
        ({"tools": ["hold*"], "exclude": ["holding"]}, ["hold"]),
        ({"exclude": ["*.*", "hold*", "re*"], "effects": {"hold": "read"}}, ["about", "die", "pay"]),
        ({"tools": ["pay"], "exclude": [], "headers": lambda ctx: {"a": "b"}}, ["pay"]),
    ],
)
async def test_tools_are_chosen_by_name_or_pattern(shop, settings, offered):
    async with connected(MCP(shop.url, **settings)) as tools:
        assert list(tools) == offered


async def test_a_name_that_looks_like_a_pattern_means_itself(shop):
    shop.names = ["get[1]", "get1"]
    async with connected(MCP(shop.url, exclude=["get[1]"])) as tools:
        assert list(tools) == ["get1"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tools": ["pay", "buy"]}, "`tools` names 'buy'.*It has 'about'"),
        ({"exclude": ["Pay*"]}, r"`exclude` names 'Pay\*'"),
        ({"effects": {"p*": "read"}}, r"`effects` names 'p\*'"),
        ({"tools": ["pay"], "exclude": ["p*"]}, "leaves no tool"),
        ({"tools": []}, "`tools` takes"),
        ({"exclude": "pay"}, "`exclude` takes"),
        ({"exclude": [5]}, "`exclude` takes"),
    ],
)
async def test_a_slip_in_the_filter_is_refused(shop, settings, message):
    with pytest.raises(SetupError, match=message):
        async with connected(MCP(shop.url, **settings)):
            pass


async def test_a_tool_that_is_left_out_cannot_be_called_and_frees_its_name(serve, client, shop):
    @tool
    async def pay():
        return "paid here"

    await serve(caller(pay, MCP(shop.url, exclude=["pay", "die"])))

    assert (await outcome(client, "a", "pay")).text == "paid here"
    assert "die" in (await outcome(client, "a", "die", session="s")).text
    assert (await logged(client, "s", "tool_started"), shop.calls) == ([], [])


async def test_a_pinned_version_does_not_bring_back_a_tool_that_is_left_out(shop):
    async with contextlib.AsyncExitStack() as stack:
        connections, agent = Connections(stack), caller(MCP(shop.url, exclude=["pay"]))
        older, _ = await open_agent(caller(MCP(shop.url)), connections)
        with pytest.raises(MissingCode, match="the tool `pay`"):
            await Binder(agent, *await open_agent(agent, connections), connections).bind(older)
