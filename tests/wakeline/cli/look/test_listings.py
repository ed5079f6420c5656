"""sessions, events, transcript, request and dead."""

import asyncio

import msgspec
import pytest

from tests.support.models import calling, echo
from tests.support.waiting import entries, logged, outcome
from tests.wakeline.cli import running
from wakeline import Agent, tool
from wakeline.cli.output import paging
from wakeline.testing import FunctionModel, call

cli, in_terminal = running.cli, running.in_terminal
NASTY = "[red]x[/red] \x1b]0;title\x07 \u202e"


@tool(effect="read")
async def find(number: int) -> str:
    """Look an order up."""
    return NASTY


@pytest.fixture
async def order(serve, client):
    """The session `s`, whose run made one call."""
    await serve(Agent("a", model=calling(call("find", number=7)), tools=[find]))
    await outcome(client, "a", "Where is it?", session="s")


async def test_sessions_come_in_pages(cli, client, monkeypatch):
    monkeypatch.setattr(paging, "PAGE", 2)
    names = ["-a", "b1", "b2", "b3", "日本"]
    for name in names:
        await client.create(name)

    async def listed(*flags):
        return [row["session"] for row in (await cli("sessions", "--json", *flags)).rows]

    assert await listed() == names
    assert await listed("--after", "-a", "--limit", 3) == ["b1", "b2", "b3"]
    assert await listed("--prefix", "b", "--after", "b1") == ["b2", "b3"]
    cut = await cli("sessions", "--limit", 3)
    assert [line.split()[0] for line in cut.out.splitlines()] == ["SESSION", "-a", "b1", "b2"]
    assert "--after b2" in cut.err
    assert (await cli("sessions", "--limit", 5)).err == ""


async def test_events_print_their_public_json(cli, client, order):
    public = msgspec.to_builtins(await client.events("s"))
    public = msgspec.json.decode(msgspec.json.encode(public))
    assert (await cli("events", "s", "--json")).rows == public
    assert (await cli("events", "s", "--json", "--after", 2, "--limit", 4)).rows == public[2:6]
    assert (await cli("events", "s", "--json", "--after", 999))[:2] == (0, "")
    assert len((await cli("events", "s")).out.splitlines()) == len(public)


async def test_events_follow_until_the_limit(cli, serve, client):
    await client.create("s")
    following = asyncio.create_task(cli("events", "s", "--follow", "--json", "--limit", 14))
    await serve(Agent("a", model=echo()))
    for text in ("one", "two"):
        await outcome(client, "a", text, session="s")
    rows = (await following).rows
    assert [row["seq"] for row in rows] == list(range(1, 15))
    assert [row["text"] for row in rows if row["type"] == "run_succeeded"] == ["one", "two"]


async def test_a_terminal_gets_events_within_its_width_as_they_come(in_terminal, serve, client):
    await serve(Agent("a", model=echo()))
    await outcome(client, "a", "one", session="s")
    terminal = await in_terminal("events", "s", "--follow")
    await terminal.shows("run_succeeded")
    await outcome(client, "a", "word " * 20, session="s")
    await terminal.shows("run_succeeded", times=2)
    assert f"\n{' ' * 33}word" in terminal.screen()


async def test_events_show_what_is_sound_before_the_damage(cli, raw, namespace, order):
    [log] = await raw.keys(f"{namespace}:*:log:s")
    first, second, *_ = await raw.xrange(log)
    await raw.xdel(log, second[0])
    ran = await cli("events", "s", "--json")
    assert (ran.code, f"{ran.rows[-1]['seq']}-0") == (1, first[0])
    assert "is damaged" in ran.err


async def test_transcript(cli, order):
    rows = (await cli("transcript", "s", "--json")).rows
    assert [row["role"] for row in rows] == ["user", "assistant", "tool", "assistant"]
    assert rows[2]["text"] == NASTY
    assert "  → find(number=7)\n\ntool\n  ← find (ok)\n" in (await cli("transcript", "s")).out


async def test_request_is_what_the_model_got(cli, serve, client):
    seen = []
    model = FunctionModel(lambda request: seen.append(request) or "ok")
    await serve(
        Agent("a", model=model, instructions=lambda ctx: f"Run {ctx.run}", tools=[find], temperature=0)
    )
    for text in ("one", "two", "three"):
        await outcome(client, "a", text, session="s")
    seqs = [event.seq for event in await logged(client, "s", "reasoning_started")]
    [row] = (await cli("request", "s", seqs[1], "--json")).rows
    assert (row["instructions"], row["temperature"]) == (seen[1].instructions, 0)
    assert [message["text"] for message in row["messages"]] == [each.text for each in seen[1].messages]
    assert row["tools"][0]["parameters"] == seen[1].tools[0].parameters
    assert seen[1].instructions in (await cli("request", "s", seqs[1])).out
    for wrong in (1, 0, 999):
        ran = await cli("request", "s", wrong)
        assert ran.code == 1
        assert f"at seq {', '.join(map(str, seqs))}." in ran.err


async def test_dead_entries_give_their_reason(cli, serve, raw, namespace):
    await serve(Agent("a", model=echo()))
    sent = await raw.xadd(f"{namespace}:prompts", {"agent": "a", "txt": NASTY})
    await entries(raw, f"{namespace}:dead", 1)
    await raw.xadd(f"{namespace}:dead", {"written": "by hand"}, id="9999999999999999999-0")
    first, second = (await cli("dead", "--json")).rows
    assert (first["prompt"], first["fields"]["txt"]) == (sent, NASTY)
    assert (await cli("dead", "--json", "--after", first["id"])).rows == [second]
    shown = (await cli("dead")).out
    assert first["reason"] in shown
    assert not set(shown) & set("\x1b\x07\u202e")


async def test_text_from_outside_stays_text(cli, client, order):
    name = "-" + NASTY
    await outcome(client, "a", NASTY, session=name)
    seq = (await logged(client, name, "reasoning_started"))[-1].seq
    for command in (["sessions"], ["events", name], ["transcript", name], ["request", name, seq]):
        ran = await cli(*command)
        assert ran.code == 0
        assert r"[red]x[/red] \x1b]0;title\x07 \u202e" in ran.out
        assert not set(ran.out) & set("\x1b\x07\u202e")


async def test_an_unused_namespace_is_empty_and_stays_so(cli, raw, namespace):
    for command in ("sessions", "dead"):
        assert await cli(command, "--json") == (0, "", "")
        assert "There are no" in (await cli(command)).err
    for command in ("verify", "doctor"):
        assert (await cli(command)).code == 0
    for command in ("events s", "transcript s", "request s 3", "cancel s", "resume s", "verify s"):
        ran = await cli(*command.split())
        assert (ran.code, ran.out) == (1, "")
        assert "There is no session 's'" in ran.err
    assert await raw.keys(f"{namespace}:*") == []
