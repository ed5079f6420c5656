"""Against the reference filesystem server, at the version in package.json."""

import random
from pathlib import Path

import pytest

from tests.support.mock_provider import PREFIXES, PROTOCOLS, Call, MockProvider
from tests.support.servers import need_installed
from tests.support.waiting import outcome
from tests.workers.tools.mcp.helpers import connected
from wakeline import MCP, Agent, Image, Text, ToolError

SERVER = Path(__file__).parent / "node_modules/@modelcontextprotocol/server-filesystem/dist/index.js"
NOTE = 'Say "hello".\nPay in €.\n'
PNG = b"\x89PNG\r\n\x1a\n" + random.Random(0).randbytes(100_000)


@pytest.fixture
def command(tmp_path):
    (tmp_path / "note.txt").write_text(NOTE, encoding="utf-8")
    (tmp_path / "photo.png").write_bytes(PNG)
    (tmp_path / "sound.wav").write_bytes(PNG)
    return ["node", need_installed(SERVER), tmp_path]


async def test_each_result_arrives_once(command, tmp_path):
    async with connected(MCP(command)) as tools:

        async def call(name, file=""):
            return await tools.call(name, path=str(tmp_path / file))

        assert await call("read_text_file", "note.txt") == [Text(NOTE)]
        assert await call("read_media_file", "photo.png") == [Image(data=PNG, media_type="image/png")]
        assert await call("read_media_file", "sound.wav") == [
            Text("[Data of type audio/wav is left out: it cannot be shown.]")
        ]
        assert await call("list_directory") == [Text("[FILE] note.txt\n[FILE] photo.png\n[FILE] sound.wav")]
        with pytest.raises(ToolError, match=r"^ENOENT[^\n]*missing\.txt'$"):
            await call("read_text_file", "missing.txt")


async def test_the_filter(command):
    source = MCP(command, tools=["read_*", "list_directory"], exclude=["read_file", "read_m*"])
    async with connected(source) as tools:
        assert list(tools) == ["list_directory", "read_text_file"]


async def test_a_run_reads_a_file(command, tmp_path, serve, client, monkeypatch):
    with MockProvider() as provider:
        for name, value in provider.env.items():
            monkeypatch.setenv(name, value)
        provider.script += [Call("read_text_file", {"path": str(tmp_path / "note.txt")}), "Read."]
        await serve(Agent("a", model=f"{PREFIXES[PROTOCOLS[0]]}:any", tools=[MCP(command)]))

        assert (await outcome(client, "a", "go")).text == "Read."

    assert provider.requests[-1].results == [NOTE]
