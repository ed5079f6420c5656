import shlex
import signal
import socket

import httpx
import redis.asyncio

from tests.support.servers import need_real_server
from tests.support.waiting import entries, outcome
from tests.wakeline.cli.launching import APP, launched, refusal
from wakeline.dev.private_server import running_url


async def test_the_printed_xadd_works_and_ctrl_c_stops_the_server(tmp_path):
    need_real_server()
    async with launched(tmp_path, "dev", "app.py", "--port", 0) as command:
        (line,) = await command.says(r"redis-cli -s (.*)")
        path, *xadd = shlex.split(line)
        async with redis.asyncio.Redis(unix_socket_path=path, decode_responses=True) as raw:
            await raw.execute_command(*xadd)
            (result,) = await entries(raw, "wakeline:results", 1)
        command.signal(signal.SIGINT)
        assert await command.end() == 0
    assert result["text"] == str(command.pid)
    assert "wakeline chat shop\n" in command.output
    assert "archived in ./.wakeline/archive/\n" in command.output
    assert len([*(tmp_path / ".wakeline/archive").rglob("namespace.json")]) == 1
    assert running_url(tmp_path / ".wakeline") is None


async def test_with_a_url_it_starts_no_server(tmp_path, real_url, namespace, client):
    # It suggests the agent, since this workflow would refuse a greeting.
    first = "import wakeline\n@wakeline.workflow\nasync def add(flow, numbers: list[int]): ...\n"
    (tmp_path / "app.py").write_text(first + APP)
    async with launched(
        tmp_path, "dev", "app.py", "--url", real_url, "--namespace", namespace, "--port", 0
    ) as command:
        await command.says(f"wakeline chat shop --url {real_url} --namespace {namespace}")
        assert (await outcome(client, "shop", "hello")).status == "succeeded"
    assert not (tmp_path / ".wakeline").exists()


async def test_it_serves_when_its_stdout_is_a_closed_pipe(tmp_path, real_url, namespace, client):
    closing = "import os\nreader, writer = os.pipe()\nos.dup2(writer, 1)\nos.close(reader)\n"
    (tmp_path / "app.py").write_text(closing + APP)
    async with launched(
        tmp_path, "dev", "app.py", "--url", real_url, "--namespace", namespace, "--port", 0
    ) as command:
        await command.says("Ready on")
        assert (await outcome(client, "shop", "hello")).status == "succeeded"
        command.signal(signal.SIGINT)
        await command.end()
    assert "Error" not in command.output


async def test_in_memory_it_suggests_no_other_terminal(tmp_path):
    async with launched(tmp_path, "dev", "app.py", "--url", "memory://", "--port", 0) as command:
        await command.says("Ctrl-C stops it")
    assert "wakeline send" not in command.output


async def test_without_a_server_binary_it_says_how_to_install_one(tmp_path):
    assert "Install one: " in await refusal(tmp_path, "dev", "app.py", PATH=str(tmp_path))


async def test_a_taken_port_stops_it_only_if_that_port_was_asked_for(tmp_path, real_url, namespace):
    options = ("dev", "app.py", "--url", real_url, "--namespace", namespace)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        (tmp_path / "app.py").write_text(
            f"{APP}import wakeline.gateway.settings as s; s.DEFAULT_PORT = {port}"
        )

        assert "another --host or --port" in await refusal(tmp_path, *options, "--port", port)
        async with launched(tmp_path, *options) as command, httpx.AsyncClient() as http:
            [address] = await command.says(r"Open the inspector: (\S+)")
            assert (await http.get(f"{address}/v1/agents")).json()[0]["agent"] == "shop"
    assert f"Port {port} is taken" in command.output


async def test_without_the_extra_it_runs_the_worker_and_says_what_to_install(tmp_path, real_url, namespace):
    options = ("dev", "app.py", "--url", real_url, "--namespace", namespace)
    (tmp_path / "app.py").write_text(f"{APP}import sys; sys.modules['litestar'] = None")

    assert "pip install 'wakeline[gateway]'" in await refusal(tmp_path, *options, "--port", 0)
    async with launched(tmp_path, *options) as command:
        await command.says("Ctrl-C stops it")
    assert "pip install 'wakeline[gateway]'" in command.output
