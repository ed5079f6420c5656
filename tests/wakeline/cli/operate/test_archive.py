"""`archive` and `file`, and what other commands say while the archive is away."""

import asyncio

import pytest

from tests.support.archive import archived, is_in_redis, picture, segments_in
from tests.support.models import calling, echo
from tests.support.waiting import logged, outcome, until
from tests.wakeline.cli.running import cli as cli
from tests.wakeline.kept_results import PAGE, SMALL, kept_name, reader, unmounted
from wakeline import Agent, Limits, ToolUse, Worker, tool
from wakeline.cli.output import terminal
from wakeline.store import store as stores


@pytest.fixture
async def two_idle(url, namespace, client):
    """With no worker up, and no archive yet."""
    agents = [Agent("brief", model=echo(), archive_after=0.001), Agent("usual", model=echo())]
    async with Worker(agents, url, namespace=namespace):
        for agent in agents:
            await outcome(client, agent, "hello", session=agent.name)


async def test_each_agents_wait_holds_unless_idle_is_given(two_idle, cli, store, folder_url, monkeypatch):
    assert "--archive URL" in (await cli("archive")).err
    first = await cli("archive", "--archive", folder_url)
    assert (first.code, first.err) == (0, "") and "Archived 1 session: " in first.out
    assert [await is_in_redis(store, each) for each in ("brief", "usual")] == [False, True]
    assert "No session" in (await cli("archive", "--idle", "1h")).out

    # As after a slow answer to TIME.
    exact = stores.server_ms
    monkeypatch.setattr(stores, "server_ms", lambda link: _less(exact(link), 60_000))
    [row] = (await cli("archive", "--idle", "0s", "--json")).rows
    assert row.pop("bytes") > 0 and row == {"status": "ok", "sessions": 1, "damaged": 0}
    assert "hello" in (await cli("transcript", "usual")).out


async def _less(time, ms):
    return await time - ms


async def test_it_sweeps_what_a_delete_has_left(two_idle, cli, store, folder_url):
    await cli("archive", "--idle", 0, "--archive", folder_url)
    with unmounted(folder_url):
        await cli("delete", "usual")
        away = await cli("archive")
    assert away.code == 1 and "cannot be used" in away.err and len(segments_in(folder_url)) == 2
    # The failed delete's claim would last some seconds.
    sweeping = store.keys.of("usual").partition.sweeping
    await store.link.call("ZADD", sweeping, 0, *await store.link.call("ZRANGE", sweeping, 0, -1))

    assert (await cli("archive")).code == 0
    assert len(segments_in(folder_url)) == 1


async def test_a_damaged_session_is_left_and_fails_the_command(two_idle, cli, store, folder_url):
    log = store.keys.of("usual").log
    await store.link.call("XDEL", log, (await store.link.call("XRANGE", log, "-", "+"))[0][0])

    ran = await cli("archive", "--idle", 0, "--archive", folder_url)

    assert ran.code == 1 and "Archived 1 session" in ran.out and "Left 1 damaged session" in ran.err


async def test_a_typo_creates_nothing(cli, raw, namespace, folder_url, tmp_path):
    ran = await cli("archive", "--archive", folder_url)
    assert ran.code == 1 and f"no namespace '{namespace}'" in ran.err
    for wrong in ("-1", "nan", "inf", "1e308d", "soon", ""):
        ran = await cli("archive", f"--idle={wrong}")
        assert ran.code == 2 and "--idle" in ran.err
    assert await raw.keys(f"{namespace}*") == [] and not any((tmp_path / "archive").iterdir())


async def test_a_kept_file_is_named_and_written_out_but_never_raw_to_a_terminal(
    serve, client, cli, folder_url, monkeypatch
):
    @tool(effect="read")
    async def draw():
        return picture()

    painter = Agent("painter", model=calling(ToolUse("draw", {})), tools=[draw])
    limits = Limits(max_tool_result_bytes=1000, max_prompt_bytes=5000)
    await serve(reader, painter, archive=folder_url, limits=limits)
    sent = await cli("send", "reader", "fetch", "--session", "s")
    await outcome(client, painter, "go", session="p")
    [[text], [image]] = [(await logged(client, each, "tool_executed"))[0].kept for each in "sp"]

    note = f"kept whole as the file {text.name}, {len(PAGE.encode()):,} bytes"
    assert note in sent.err and note in (await cli("events", "s")).out
    assert await cli("file", "s", text.name) == (0, PAGE, "")
    assert "has no file" in (await cli("file", "p", text.name)).err
    monkeypatch.setattr(terminal, "is_terminal", lambda console: True)
    assert (await cli("file", "s", text.name)).out == PAGE.replace("\x1b", r"\x1b")
    refused = await cli("file", "p", image.name)
    assert (refused.code, refused.out) == (1, "") and "not text" in refused.err


async def test_reads_fail_and_prompts_wait_with_the_reason(
    serve, client, store, cli, folder_url, monkeypatch
):
    await serve(reader, archive=folder_url, limits=SMALL)
    name, said = await kept_name(client), []
    await archived(store, "s")
    monkeypatch.setattr(terminal, "say", lambda message, *_: said.append(message))

    with unmounted(folder_url):
        for reading in (("events", "s"), ("transcript", "s"), ("file", "s", name), ("fork", "s")):
            ran = await cli(*reading)
            assert ran.code == 1 and ran.err.startswith("Error: The archive at"), reading
        chat = asyncio.create_task(cli("chat", "reader", "--session", "s", stdin=b"again\n"))
        await until(lambda: "It waits for the archive" in said[-1] if said else chat.done())
    assert (await chat)[:2] == (0, "Got again\n")
    assert not any("No worker" in each for each in said)
