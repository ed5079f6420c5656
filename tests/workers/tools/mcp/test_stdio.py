import asyncio
import json
import logging
import os
import signal
import sys

import pytest

from tests.support.waiting import until
from tests.workers.tools.mcp.helpers import SHOP, connected, faulty_server, is_running
from wakeline import MCP, SetupError, ToolError
from wakeline.workers.tools.mcp import connection

TOOLS = [{"name": "pid"}, {"name": "stick"}]


async def test_a_child_serves_many_calls_sees_no_keys_of_the_worker_and_ends_with_it(monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("OPENAI_API_KEY", "the-workers-own")
    env = {"SHOP_TOKEN": "hunter2-variable", "MODE": "production"}
    async with connected(MCP([*SHOP, "hunter2-word", "--key=hunter2-flag"], env=env)) as tools:

        async def is_holding(count):
            return await tools.text("holding") == str(count)

        calls = [asyncio.create_task(tools.call("hold")) for _ in range(20)]
        await until(lambda: is_holding(20))
        for call in calls:
            call.cancel()
        await until(lambda: is_holding(0))
        about = json.loads(await tools.text("about"))
        assert is_running(about["pid"])

    assert not is_running(about["pid"])
    assert "OPENAI_API_KEY" not in about["env"]
    assert (about["env"]["SHOP_TOKEN"], about["env"]["MODE"]) == ("[hidden]", "production")
    assert "says: I was started with" in caplog.text
    assert "hunter2" not in caplog.text


async def test_a_child_that_died_between_calls_is_started_again_once(pid_file, caplog):
    async with connected(faulty_server("plain", pid_file, TOOLS)) as tools:
        first = await tools.text("pid")
        os.kill(int(first), signal.SIGKILL)
        await until(lambda: "Lost the MCP server" in caplog.text)
        [second] = set(await asyncio.gather(*(tools.text("pid") for _ in range(5))))
    assert second != first
    assert not is_running(second)


async def test_a_call_is_not_run_while_the_child_cannot_start(tmp_path, caplog):
    pid_file = tmp_path / "folder" / "pid"
    pid_file.parent.mkdir()
    async with connected(faulty_server("plain", pid_file, TOOLS)) as tools:
        os.kill(int(pid_file.read_text()), signal.SIGKILL)
        await until(lambda: "Lost the MCP server" in caplog.text)
        pid_file.parent.rename(tmp_path / "elsewhere")
        with pytest.raises(ToolError, match="Not run"):
            await tools.call("pid")
        pid_file.parent.mkdir()
        assert await tools.text("pid") == pid_file.read_text()


@pytest.fixture
def short_grace(monkeypatch):
    monkeypatch.setattr(sys.modules["mcp.client.stdio"], "PROCESS_TERMINATION_TIMEOUT", 0.05)


async def test_a_child_that_is_stuck_is_replaced(pid_file, monkeypatch, short_grace):
    async with connected(faulty_server("plain", pid_file, TOOLS, timeout=0.1)) as tools:
        stuck = pid_file.read_text()
        call = asyncio.create_task(tools.call("stick"))
        await until(pid_file.with_suffix(".stuck").exists)
        with monkeypatch.context() as patch:
            patch.setattr(connection, "TIMEOUT_SECONDS", 0.1)
            call.cancel()
            await until(lambda: not is_running(stuck))

        async def answer():
            try:
                return await tools.text("pid")
            except ToolError as error:
                assert "Not run" in str(error)

        assert await until(answer) != stuck


@pytest.mark.parametrize(
    ("behaviour", "said"),
    [
        ("complains", r"closed the connection\. Its last words: The key \[hidden\] has expired"),
        ("babbles", "what it writes is not MCP"),
    ],
)
async def test_a_child_that_is_no_use_is_a_setup_error_and_is_ended(pid_file, short_grace, behaviour, said):
    with pytest.raises(SetupError, match=said):
        async with faulty_server(behaviour, pid_file, env={"SHOP_KEY": "hunter2-variable"})._connect():
            pass
    assert not is_running(pid_file.read_text())


async def test_giving_up_on_the_start_ends_the_child(pid_file, short_grace):
    starting = asyncio.create_task(faulty_server("silent", pid_file)._connect().__aenter__())
    pid = await until(lambda: pid_file.exists() and pid_file.read_text())
    starting.cancel()
    with pytest.raises(asyncio.CancelledError):
        await starting
    assert not is_running(pid)


@pytest.mark.parametrize("command", ["no-such-server --key hunter2", ["no-such-server --key hunter2"]])
async def test_a_command_that_is_not_there_is_named_without_its_arguments(command):
    with pytest.raises(
        SetupError, match=r"`no-such-server` cannot be listed: it cannot be started \(No such"
    ):
        async with MCP(command)._connect():
            pass
