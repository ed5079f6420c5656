import subprocess
import sys

import pytest

from tests.workers.tools.mcp.helpers import connected, faulty_server
from tests.workers.tools.mcp.shop import EITHER, NAMES
from wakeline import MCP, SetupError, ToolError
from wakeline.workers.models.wire.tool_names import LEGAL_NAME, legal_name
from wakeline.workers.tools.mcp import server

URL = "http://127.0.0.1:1/mcp"


async def specs(source):
    async with source._connect() as tools:
        return [tool._spec for tool in tools]


async def test_every_page_is_read_and_the_servers_order_does_not_matter(either_shop):
    first = await specs(MCP(either_shop.url))
    either_shop.names.reverse()

    assert {spec.name for spec in first} == set(map(legal_name, NAMES))
    assert await specs(MCP(either_shop.url)) == first


async def test_a_tool_is_write_whatever_its_server_hints_unless_the_user_says_otherwise(shop):
    source = MCP(shop.url, effects={"orders.find": "read"}, prefix="shop", timeout=1.5)
    found = await specs(source)

    [reading] = [spec for spec in found if spec.effect != "write"]
    assert (reading.name, reading.effect) == (legal_name("shop_orders.find"), "read")
    assert (reading.description, reading.parameters) == ("It does orders.find.", EITHER)
    assert {spec.timeout_ms for spec in found} == {1500}


@pytest.mark.parametrize("settings", [{"effects": {"payy": "read"}}])
async def test_naming_a_tool_that_the_server_lacks_is_an_error(shop, settings):
    with pytest.raises(SetupError, match=r"names 'payy', which .* It has 'about', 'die'"):
        await specs(MCP(shop.url, **settings))


async def test_names_are_legal_and_distinct_and_the_server_gets_its_own_back(shop):
    shop.names = ["a.b", "a/b", "a_b", legal_name("a.b"), "1st", "x" * 100, "x" * 101, "größe", "a_b"]
    async with connected(MCP(shop.url)) as tools:
        for name in tools:
            await tools.call(name)

        assert all(map(LEGAL_NAME.fullmatch, tools))
        assert sorted(shop.calls) == sorted(set(shop.names))
        assert await tools.text(legal_name("a.b")) == legal_name("a.b") + " {}"


async def test_an_empty_cursor_at_the_end_ends_the_list(shop):
    shop.last_cursor = ""
    assert len(await specs(MCP(shop.url))) == len(NAMES)


@pytest.mark.parametrize(("bound", "said"), [("MAX_PAGES", "after 5 pages"), ("MAX_TOOLS", "than 5 tools")])
async def test_a_list_that_never_ends_is_refused(shop, monkeypatch, bound, said):
    monkeypatch.setattr(server, bound, 5)
    shop.last_cursor = "0"
    with pytest.raises(SetupError, match=said):
        await specs(MCP(shop.url))


async def test_odd_tools_do_not_cost_the_others(pid_file):
    listed = [
        {"name": "either", "inputSchema": {"anyOf": EITHER["anyOf"]}},
        {"name": "bare", "description": 7, "outputSchema": 7},
        {"name": "invalid", "inputSchema": {"properties": {"n": {"type": "int"}}, "required": True}},
        {"description": "It has no name."},
        None,
    ]
    async with connected(faulty_server("plain", pid_file, listed)) as tools:
        assert list(tools) == ["bare", "either", "invalid"]
        assert tools["invalid"]._spec.parameters == {"type": "object", "properties": {"n": {}}}
        assert '"type": "int"' in tools["invalid"]._spec.description
        assert await tools.text("either", email="a@example.com") == pid_file.read_text()
        with pytest.raises(ToolError, match="do not fit"):
            await tools.call("either")


@pytest.mark.parametrize(
    ("where", "settings", "said"),
    [
        *(
            (bad, {}, "takes an http")
            for bad in ("", [], None, b"x", "ws://h/", "http://", "http://h:x", "a '")
        ),
        ("KEY=hunter2 server", {}, "in `env`"),
        (URL, {"env": {"A": "b"}}, "use `headers`"),
        ("server", {"headers": {"a": "b"}}, "use `env`"),
        (URL, {"headers": {"a": "hunter2\nb: c"}}, "on one line"),
        ("server", {"env": {"A": None}}, "strings to strings"),
        ("server", {"env": {"A": "hunter2\0"}}, "cannot have"),
        (URL, {"effects": {"pay": "safe"}}, "`effects` maps"),
        (URL, {"effects": "read"}, "`effects` maps"),
        (URL, {"prefix": "a.b"}, "`prefix`"),
        (URL, {"timeout": float("nan")}, "finite number"),
    ],
)
def test_bad_settings_are_refused_at_once(where, settings, said):
    with pytest.raises(SetupError, match=said) as caught:
        MCP(where, **settings)
    assert "hunter2" not in str(caught.value)


def test_the_sdk_is_needed_only_to_connect_and_its_absence_says_how_to_install_it():
    code = f"""
import asyncio, sys
from wakeline import MCP, Agent, Worker
source = MCP({URL!r})
assert not {{"mcp", "mcp_types", "httpx2"}} & set(sys.modules)
sys.modules["mcp"] = None
asyncio.run(source._connect().__aenter__())
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=60)
    assert done.stderr.endswith("Install it with `pip install 'wakeline[mcp]'`.\n")
