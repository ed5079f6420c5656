"""A session's keys are damaged. Its prompts fail as `storage`, and the rest of its partition goes on."""

import itertools
from datetime import datetime
from random import Random

import pytest
from msgspec.structs import replace

from tests.support.arbitrary import moved
from tests.support.models import HeldEcho, calling
from tests.support.waiting import entries, logged, outcome, until, until_logged
from wakeline import Agent, StorageError, tool
from wakeline.admin.verify import verify
from wakeline.kernel.log.commits import Position, seal
from wakeline.store.keys import Keys
from wakeline.testing import call


@tool
async def pay():
    return "paid"


@pytest.fixture
def url(server):
    return server.url


@pytest.fixture
def keys(namespace):
    return Keys(namespace, 16).of("s")


@pytest.fixture
def neighbour(namespace, keys):
    every, names = Keys(namespace, 16), map("n{}".format, itertools.count())
    return next(name for name in names if every.of(name).partition.number == keys.partition.number)


@pytest.fixture
async def history(serve, client):
    """The events of two finished runs in the session `s`."""
    await serve(Agent("a", model=calling(call("pay")), tools=[pay]))
    for _ in range(2):
        await outcome(client, "a", "x", session="s")
    return [replace(event, session="", seq=0, at=None) for event in await logged(client, "s")]


async def rewrite(raw, keys, events):
    """Leaves a log whose chain is sound."""
    sealed = seal(events, Position(), 0)
    end = sealed.position
    await raw.delete(keys.log)
    await raw.xadd(keys.log, {"commit": end.commit, "body": sealed.body}, f"{end.seq}-0")
    await raw.hset(keys.head, mapping={"commit": end.commit, "seq": end.seq})


def with_bad_bytes(entries):
    entries[1][1]["body"] = b"\xff" + entries[1][1]["body"].encode()


def with_a_commit_missing(entries):
    del entries[1]


def with_two_commits_swapped(entries):
    entries[1:3] = (entries[1][0], entries[2][1]), (entries[2][0], entries[1][1])


def with_an_entry_of_another_shape(entries):
    entries[1] = entries[1][0], {"": ""}


@pytest.mark.parametrize(
    "spoil", [with_bad_bytes, with_a_commit_missing, with_two_commits_swapped, with_an_entry_of_another_shape]
)
async def test_a_broken_chain(history, client, raw, keys, neighbour, spoil):
    spoil(stored := await raw.xrange(keys.log))
    await raw.delete(keys.log)
    for entry, fields in stored:
        await raw.xadd(keys.log, fields, entry)

    for _ in range(2):
        assert (await outcome(client, "a", "x", session="s")).failure.kind == "storage"
    assert (await outcome(client, "a", "x", session=neighbour)).text == "paid"


async def test_a_write_call_whose_start_has_moved_is_not_run_again(history, client, raw, keys):
    asked, started, announced, reply, intent, *_ = history
    await rewrite(raw, keys, [asked, started, intent, announced, reply])

    assert (await outcome(client, "a", "x", session="s")).failure.kind == "storage"
    assert len([each for each in await client.events("s") if each.type == "tool_started"]) == 1


async def test_an_event_that_cannot_be_folded(history, client, raw, keys):
    history[1].deadline = datetime(2030, 1, 1)  # It has no zone.
    await rewrite(raw, keys, history)

    assert (await outcome(client, "a", "x", session="s")).failure.kind == "storage"


async def test_events_in_any_order_fail_the_session_just_when_verify_objects(
    history, server, client, raw, namespace, neighbour
):
    ends = set()
    for seed in range(40):
        random, session = Random(seed), f"s{seed}"
        moves = [(random.choice(["drop", "copy", "move"]), *random.choices(range(99), k=2))]
        await client.create(session)
        await rewrite(raw, Keys(namespace, 16).of(session), moved(history, moves))
        findings = [each async for each in verify(server.url, namespace, session)]

        result = await outcome(client, "a", "x", session=session)

        ends.add(end := result.failure.kind if result.failure else result.text)
        assert end == ("storage" if findings else "paid"), (moves, findings)
    assert ends == {"storage", "paid"}
    assert (await outcome(client, "a", "x", session=neighbour)).text == "paid"


async def failure_of(awaitable):
    try:
        result = await awaitable
    except StorageError:
        return "storage"
    return result.failure and result.failure.kind


@pytest.mark.parametrize("key", ["log", "head", "inbox", "signals"])
async def test_a_key_of_another_type_under_a_run(serve, client, raw, namespace, keys, neighbour, key):
    await serve(Agent("a", model=(model := HeldEcho())), lease=2)
    # Leases are renewed together, in this order.
    struck = await client.send("a", "hold", session="s")
    await until_logged(client, "s", "reasoning_started")
    spared = await client.send("a", "hold", session=neighbour)
    await until_logged(client, neighbour, "reasoning_started")
    await raw.set(getattr(keys, key), "a string")

    async def lease_end():
        return await raw.zscore(keys.partition.due("a"), neighbour)

    async def is_renewed():
        return await lease_end() > first_end + 1000

    first_end = await lease_end()
    await until(is_renewed)
    assert (await client.sessions())[0].status == "running"
    model.release.set()

    assert (await spared.result(30)).text == "hold"
    assert await logged(client, neighbour, "run_taken_over") == []
    # A run that has no more use for its inbox may end well.
    allowed = ("storage",) if key in ("log", "head") else ("storage", None)
    assert await failure_of(struck.result(30)) in allowed


@pytest.mark.parametrize("key", ["log", "head", "inbox", "signals"])
async def test_a_key_of_another_type_between_runs(history, client, raw, namespace, keys, neighbour, key):
    await raw.set(getattr(keys, key), "a string")

    for session in ("s", neighbour):
        await raw.xadd(f"{namespace}:prompts", {"agent": "a", "text": "x", "session": session})

    results = {each["session"]: each for each in await entries(raw, f"{namespace}:results", 2)}
    assert (results["s"]["failure_kind"], results[neighbour]["text"]) == ("storage", "paid")
    assert [each.session for each in await client.sessions()] == [neighbour, "s"]
