"""Logs are really tampered with here."""

import asyncio

import pytest

from tests.support.models import calling
from tests.support.waiting import outcome
from wakeline import Agent, NotFound, tool
from wakeline.admin import maintenance
from wakeline.admin.verify import Tally, verify
from wakeline.kernel.log.commits import Position, seal
from wakeline.kernel.log.events import RunSucceeded
from wakeline.testing import call


@tool
async def pay() -> str:
    """Pay."""
    return "paid 5"


AGENT = Agent("a", model=calling(call("pay")), tools=[pay])


@pytest.fixture
def faults(url, namespace):
    async def found(session=None, tally=None):
        return [finding async for finding in verify(url, namespace, session, tally=tally)]

    return found


@pytest.fixture
async def keys(serve, client, raw, namespace):
    """The keys of the session `s`, whose commits end at 4, 7, 10 and 13. A sound session is beside it."""
    await serve(AGENT)
    for session in ("s", "sound"):
        await outcome(client, "a", "hi", session=session)
    [log] = await raw.keys(f"{namespace}:*:log:s")
    assert [entry_id for entry_id, _ in await raw.xrange(log)] == ["4-0", "7-0", "10-0", "13-0"]
    return {kind: log.replace(":log:", f":{kind}:") for kind in ("log", "head")}


async def test_an_edited_entry(faults, keys, raw):
    entries = await raw.xrange(keys["log"])
    await raw.delete(keys["log"])
    for entry_id, fields in entries:
        await raw.xadd(keys["log"], fields | {"body": fields["body"].replace("paid 5", "paid 9")}, entry_id)
    [finding] = await faults()
    assert (finding.session, finding.seq, finding.kind) == ("s", 10, "chain")
    assert "does not match its hash" in finding.message


@pytest.mark.parametrize(
    ("command", "seq", "said"),
    [
        ("XDEL {log} 7-0", 10, "does not follow the commit at 4"),
        ("XDEL {log} 4-0", 7, "does not follow the commit at 0"),
        ("XDEL {log} 10-0 13-0", 8, "from 8 to its head, at 13, are gone"),
        ("DEL {log}", 1, "are gone"),
        ("XADD {log} 20-0 any thing", 20, "past its head"),
        ("HSET {head} commit beef", 13, "another commit"),
        ("HSET {head} seq x", 0, "head cannot be read"),
        ("DEL {head}", 0, "head is gone"),
        ("SET {log} x", 0, "wrong kind"),
    ],
)
async def test_a_broken_chain(faults, keys, raw, command, seq, said):
    await raw.execute_command(*command.format(**keys).split())
    [finding] = await faults()
    assert (finding.session, finding.seq, finding.kind) == ("s", seq, "chain")
    assert said in finding.message
    assert await faults("s") == [finding]


async def test_a_second_outcome_in_a_sound_chain(faults, keys, raw, client):
    *_, ended, commit = await client.events("s")
    sealed = seal([RunSucceeded(run=ended.run, text="again")], Position(commit.seq, commit.id), 0)
    await raw.xadd(keys["log"], {"commit": sealed.position.commit, "body": sealed.body}, "15-0")
    await raw.hset(keys["head"], mapping={"commit": sealed.position.commit, "seq": 15})
    [finding] = await faults()
    assert (finding.seq, finding.kind) == (14, "promise")
    assert "exactly one outcome" in finding.message


async def test_a_tail_cut_off_together_with_the_head(faults, keys, raw):
    *kept, _ = await raw.xrange(keys["log"])
    await raw.delete(keys["log"])
    for entry_id, fields in kept:
        await raw.xadd(keys["log"], fields, entry_id)
    await raw.hset(keys["head"], mapping={"commit": kept[-1][1]["commit"], "seq": 10})
    [finding] = await faults()
    assert (finding.seq, finding.kind) == (12, "promise")


async def test_a_prompt_that_vanished_from_the_inbox(faults, client, raw, namespace):
    run = await client.send("a", "hi", session="s")
    assert await faults() == []
    await raw.delete(*await raw.keys(f"{namespace}:*:inbox:s"))
    [finding] = await faults()
    assert f"Prompt {run.id} was accepted" in finding.message


async def test_busy_workers_cause_no_finding(faults, serve, client, monkeypatch):
    monkeypatch.setattr(maintenance, "_IDS_A_PAGE", 2)
    await serve(AGENT)
    sends = [
        (f"s{number % 5}", ("queue", "queue", "steer", "interrupt")[number % 4]) for number in range(200)
    ]
    work = asyncio.gather(*(outcome(client, "a", "hi", session=each, on_busy=mode) for each, mode in sends))
    while not work.done():
        assert await faults() == []
    await work
    assert await faults(tally=(tally := Tally())) == []
    assert tally == Tally(5, 5, sum(session.events for session in await client.sessions()))


async def test_an_unknown_session(faults):
    with pytest.raises(NotFound):
        await faults("s")
