"""Exports and imports that are killed, lose replies, or meet a full server."""

import asyncio
import json
import signal
import subprocess
import sys

import pytest

from tests.support.waiting import outcome, until
from tests.wakeline.admin.backups.shop import Shop
from tests.wakeline.cli import running
from wakeline import Client
from wakeline.admin.verify import verify
from wakeline.cli.arguments import target

cli = running.cli
TURNS = 8


@pytest.fixture
def url(server):
    return server.url


@pytest.fixture
async def file(server, namespace, cli, tmp_path):
    """A short session, one that takes several batches, and another short one."""
    async with Shop(server.url).serving(namespace) as client:
        for session, text in [("a", "hi"), *[("long", "x" * 100_000)] * TURNS, ("z", "hi")]:
            await outcome(client, "shop", text, session=session)
    await cli("export", tmp_path / "export")
    return tmp_path / "export"


def start(*arguments):
    return subprocess.Popen([sys.executable, "-m", "wakeline", *map(str, arguments)], stdin=subprocess.PIPE)


async def runs_at(server):
    assert [finding async for finding in verify(server.url, "to")] == []
    async with Client(server.url, namespace="to") as client:
        return {each.session: each.runs for each in await client.sessions()}


async def test_a_killed_import_leaves_no_part_of_a_session(server, raw, cli, file):
    data = file.read_bytes()
    with start("import", "-", "--namespace", "to") as process:
        await asyncio.to_thread(process.stdin.write, data[: len(data) // 2])
        [staged] = await until(lambda: raw.keys("to:*staged-log:long"))
        process.kill()

    assert await runs_at(server) == {"a": 1}
    assert await raw.ttl(staged) > 0
    assert (await cli("import", file, "--namespace", "to")).code == 0
    assert await runs_at(server) == {"a": 1, "long": TURNS, "z": 1}
    assert await raw.keys("*staged*") == []
    assert {await raw.ttl(key) for key in await raw.keys("to:*")} == {-1}


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
async def test_a_killed_export_leaves_no_file(proxy, file, tmp_path, number):
    proxy.before_passing(b":log:z", lambda: process.send_signal(number))
    with start("export", tmp_path / "second", "--url", proxy.url) as process:
        await until(lambda: process.poll() is not None)

    left = [path for path in tmp_path.iterdir() if path != file]
    assert [path.suffix for path in left] == [".partial"] * (number == signal.SIGKILL)
    assert not any(b'"type":"end"' in path.read_bytes() for path in left)


async def test_a_lost_reply_doubles_nothing(server, proxy, raw, cli, file):
    rows = [row for row in map(json.loads, file.read_bytes().splitlines()) if row["type"] == "commit"]
    # That of a whole session, and those of a long one's first, middle and last batch.
    for lost, row in enumerate((rows[0], rows[2], rows[len(rows) // 2], rows[-3]), 1):
        await raw.delete("nothing", *await raw.keys("to:*"))
        proxy.before_passing(row["id"].encode(), lambda: proxy.lose_reply_with(b"stored"))

        ran = await cli("import", file, "--namespace", "to", "--url", proxy.url, "--json")

        assert (proxy.lost_replies, ran.code, ran.rows[0]["imported"]) == (lost, 0, 3)
        assert await runs_at(server) == {"a": 1, "long": TURNS, "z": 1}


async def test_a_batch_that_vanishes_is_noticed(server, proxy, cli, file):
    last = [row for row in map(json.loads, file.read_bytes().splitlines()) if row.get("session") == "long"][
        -1
    ]
    marker = b"commit\r\n$16\r\n" + last["id"].encode()
    proxy.before_passing(marker, lambda: server.call("DEL", *server.call("KEYS", "*staged-log:long")))

    ran = await cli("import", file, "--namespace", "to", "--url", proxy.url)

    assert (ran.code, "Import it again" in ran.out) == (1, True)
    assert await runs_at(server) == {"a": 1, "z": 1}


async def test_a_full_server_stops_an_import_but_not_an_export(server, proxy, raw, cli, file, monkeypatch):
    monkeypatch.setattr(target, "_PATIENCE_SECONDS", 0)
    middle = json.loads(file.read_bytes().splitlines()[TURNS + 6])["id"].encode()
    proxy.before_passing(middle, lambda: server.call("CONFIG", "SET", "maxmemory", 1))

    ran = await cli("import", file, "--namespace", "to", "--url", proxy.url)

    assert (ran.code, "out of memory" in ran.err, "import again" in ran.err) == (1, True, True)
    assert await raw.keys("*staged*") == []
    assert (await cli("export", "-")).out.splitlines()[1:] == file.read_text().splitlines()[1:]
    await raw.config_set("maxmemory", 0)
    assert await runs_at(server) == {"a": 1}
    assert (await cli("import", file, "--namespace", "to")).code == 0
    assert await runs_at(server) == {"a": 1, "long": TURNS, "z": 1}
