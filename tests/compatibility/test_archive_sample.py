"""What an earlier release archived is still read, and goes on. Never rewrite a sample to make these pass.

To write one more: `python -m tests.compatibility.test_archive_sample NAME`.
"""

import asyncio
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
import redis.asyncio

from tests.compatibility import stored
from tests.compatibility.stored import NAMESPACE, command
from tests.support.archive import archived
from tests.support.servers import RedisServer
from tests.support.waiting import logged, outcome
from wakeline import Agent, Client, File, Limits, ToolUse, Worker, tool
from wakeline.testing import FunctionModel

SAMPLES = Path(__file__).with_name("archive_samples")
PDF = File(b"%PDF-" + b"\n" * 70_000, "application/pdf", "terms.pdf")
PAGE = "naïve " * 400


@tool(effect="read")
def fetch() -> str:
    return PAGE


def reply(request):
    return str(len(request.messages)) if request.messages[-1].role == "tool" else ToolUse("fetch")


READER = Agent("reader", model=FunctionModel(reply), tools=[fetch], archive_after=10 * 365 * 86400)


async def write(sample):
    """One session, with two segments, a stored block and a kept result."""
    with RedisServer() as server, tempfile.TemporaryDirectory() as folder:
        settings = {
            "partitions": 1,
            "limits": Limits(max_tool_result_bytes=500),
            "archive": Path(folder).as_uri(),
        }
        async with (
            Worker(READER, server.url, namespace=NAMESPACE, **settings),
            Client(server.url, namespace=NAMESPACE) as client,
        ):
            for prompt in (["first", PDF], "second"):
                await outcome(client, READER, prompt, session="s")
                await archived(await client._store(), "s")
        async with redis.asyncio.from_url(server.url) as raw:
            await raw.delete(f"{NAMESPACE}:{{meta}}:archive-lock")
            keys = (await stored.dump(raw)).replace(settings["archive"], "ARCHIVE_URL")
        shutil.copytree(folder, sample / "archive")
        (sample / "keys.txt").write_text(keys, "utf-8")


@pytest.mark.parametrize("source", ["keys", "archive"])
@pytest.mark.parametrize("sample", sorted(SAMPLES.glob("*")), ids=lambda path: path.name)
async def test_an_archived_session_is_whole_and_goes_on(sample, source, tmp_path):
    copy = shutil.copytree(sample / "archive", tmp_path / "archive").as_uri()
    with RedisServer() as server:
        if source == "keys":
            async with redis.asyncio.from_url(server.url) as raw:
                await stored.load(raw, (sample / "keys.txt").read_text("utf-8").replace("ARCHIVE_URL", copy))
        else:
            await command(server.url, "import", copy)
        await command(server.url, "verify")
        async with Client(server.url, namespace=NAMESPACE) as client:
            assert [(each.status, each.runs) for each in await client.sessions()] == [("succeeded", 2)]
            assert (await client.transcript("s"))[0].blocks[1] == PDF
            first, _ = await logged(client, "s", "tool_executed")
            assert await client.file("s", first.kept[0].name) == PAGE.encode()
            assert (await (await client.run("s", first.run)).result(5)).text == "3"
            async with Worker(READER, server.url, namespace=NAMESPACE, drain=0):
                assert (await outcome(client, READER, "third", session="s")).text == "11"


if __name__ == "__main__":
    asyncio.run(write(SAMPLES / sys.argv[1]))
