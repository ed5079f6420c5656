"""Redis dies, forgets things, or fills up, under workers that have runs in flight."""

import asyncio
import itertools
import re
import time

import pytest

from tests.support.waiting import entries, logged, outcome, until
from wakeline import NotFound, Unavailable
from wakeline.admin.verify import verify
from wakeline.projections import stored_rows
from wakeline.projections.projector import VIEW
from wakeline.store.keys import Keys

DURABLE = ("--appendonly", "yes", "--appendfsync", "always")
# An idle worker causes about 120 commands a second, with those inside scripts. A spin causes thousands.
CALM_COMMANDS_A_SECOND = 400


async def lease_end(raw, namespace, session):
    """In seconds since the epoch."""
    return await raw.zscore(Keys(namespace, 16).of(session).partition.due("shop"), session) / 1000


async def commands_a_second(raw):
    """Over two rounds of the worker's chores, each of which lists the agents once."""

    async def counts():
        facts = await raw.info("everything")
        return facts.get("cmdstat_hgetall", {"calls": 0})["calls"], facts["total_commands_processed"]

    began, (rounds, commands) = time.monotonic(), await counts()
    looks = 0

    async def has_gone_round():
        nonlocal looks
        looks += 1
        return (await counts())[0] >= rounds + 2

    await until(has_gone_round)
    return ((await counts())[1] - commands - looks) / (time.monotonic() - began)


@pytest.mark.parametrize("server", [DURABLE], indirect=True, ids=["aof"])
async def test_a_restart_under_load_loses_nothing_and_takes_no_session_from_its_worker(
    server, crew, client, raw, namespace
):
    crew.hold("transfer")
    [holder] = await crew.start(1, "--lease", 1)
    held = [await client.send("shop", "transfer", session=f"held{number}") for number in range(10)]
    await until(lambda: len(crew.effects("transfer")) == len(held))
    [rival] = await crew.start(1, "--lease", 1)
    runs, is_sending = [], True

    async def keep_sending(lane):
        for number in itertools.takewhile(lambda _: is_sending, itertools.count()):
            runs.append(run := await client.send("shop", "pay", session=f"s{lane}-{number // 4}"))
            await run.result(30)

    async with asyncio.TaskGroup() as senders:
        for lane in range(8):
            senders.create_task(keep_sending(lane))
        await until(lambda: len(runs) > 50)
        server.kill()
        # Every lease runs out meanwhile, so each held session looks abandoned.
        lapsed = time.time() + 1
        await until(lambda: time.time() > lapsed)
        await crew.until_said(rival, "Waiting for it")
        await asyncio.to_thread(server.start)
        before, past_grace = len(runs), time.time() + 3.5

        async def is_renewed_past_grace():
            return await lease_end(raw, namespace, "held0") > past_grace

        await until(lambda: len(runs) > before + 50)
        is_sending = False
    await until(is_renewed_past_grace)
    crew.release("transfer")

    assert {(await run.result(30)).text for run in held} == {"transfer done"}
    assert {(await run.result(30)).text for run in runs} == {"pay done"}
    assert sorted(effect["run"] for effect in crew.effects()) == sorted(run.id for run in runs + held)
    for run in held:
        assert await logged(client, run.session, "run_taken_over") == []
    # Another session's last commit may have landed unanswered, and its lease be rightly gone.
    assert not re.search("session=held.*The lease was lost", crew.log_of(holder))
    assert [finding async for finding in verify(server.url, namespace)] == []


async def test_a_server_that_comes_back_empty_is_reported_and_used_again(
    server, crew, client, raw, namespace
):
    crew.hold("pay")
    [worker] = await crew.start(1, "--lease", 1)
    run = await client.send("shop", "pay", session="s")
    await crew.worker_inside("pay")
    waiting = asyncio.create_task(run.result(30))

    server.kill()
    await asyncio.to_thread(server.start)

    with pytest.raises(NotFound, match=run.id):
        await waiting
    await crew.until_said(worker, "Sessions and prompts from before are gone")
    await crew.until_said(worker, "The lease was lost")
    crew.release("pay")
    await raw.xadd(f"{namespace}:prompts", {"agent": "shop", "text": "raw"})
    assert (await entries(raw, f"{namespace}:results", 1))[0]["text"] == "raw"
    assert (await outcome(client, "shop", "anew", session="s")).text == "anew"
    assert await commands_a_second(raw) < CALM_COMMANDS_A_SECOND
    assert [message.text for message in await client.transcript("s")] == ["anew", "anew"]
    assert crew.log_of(worker).count("are gone") == 1
    assert len(crew.log_of(worker).splitlines()) < 12
    assert [finding async for finding in verify(server.url, namespace)] == []


async def forget_scripts(raw, partitions):
    await raw.script_flush()


async def forget_groups(raw, partitions):
    for partition in partitions:
        assert await raw.xgroup_destroy(partition.feed, VIEW)


@pytest.mark.parametrize("forget", [forget_scripts, forget_groups])
async def test_what_can_be_made_again_is_made_again_quietly(crew, client, raw, namespace, forget):
    keys = Keys(namespace, 16)
    crew.hold("pay")
    [worker] = await crew.start(1, "--lease", 1)
    await raw.xadd(f"{namespace}:prompts", {"agent": "shop", "text": "pay", "session": "s"})
    await crew.worker_inside("pay")
    view = keys.of("s").partition.view(VIEW)
    await until(lambda: raw.hget(view, "s"))

    await forget(raw, keys.partitions)
    crew.release("pay")

    await raw.xadd(f"{namespace}:prompts", {"agent": "shop", "text": "next", "session": "s"})
    assert [each["text"] for each in await entries(raw, f"{namespace}:results", 2)] == ["pay done", "next"]
    assert await commands_a_second(raw) < CALM_COMMANDS_A_SECOND

    async def is_projected():
        return (await client.events("s"))[-1].id == stored_rows.decode(
            (await raw.hget(view, "s")).encode()
        ).commit

    await until(is_projected)
    assert await logged(client, "s", "run_taken_over") == []
    assert not any(level in crew.log_of(worker) for level in ("WARNING", "ERROR"))


async def test_a_full_server_refuses_prompts_and_finishes_runs(server, crew, client, raw, namespace):
    crew.hold("pay")
    await crew.start(2, "--lease", 1)
    run = await client.send("shop", "pay", session="s")
    await crew.worker_inside("pay")

    await raw.config_set("maxmemory", 1)
    with pytest.raises(Unavailable, match=r"out of memory.*raise its `maxmemory`"):
        await client.send("shop", "transfer", session="refused")
    a_lease_later = await lease_end(raw, namespace, "s") + 1

    async def is_renewed():
        return await lease_end(raw, namespace, "s") > a_lease_later

    await until(is_renewed)
    crew.release("pay")
    assert (await run.result(30)).text == "pay done"
    assert await logged(client, "s", "run_taken_over") == []
    assert [effect["tool"] for effect in crew.effects()] == ["pay"]
    assert [each.session for each in await client.sessions()] == ["s"]
