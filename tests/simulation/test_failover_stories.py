"""A client has read something that only the master had, and then the replica takes over."""

import asyncio

import pytest

from tests.simulation.world import World
from tests.support.models import echo
from wakeline import Agent, Client, NotFound, tool, workflow
from wakeline.projections import projector
from wakeline.projections.spending import list_usage
from wakeline.store.sessions import log
from wakeline.store.shared import views
from wakeline.store.store import Store

MASTER_ONLY = 1


def cut_off_the_replica(world):
    world.server.has_replica, world.server.confirmed = False, len(world.server.journal)


def fail_over(world):
    world.server.go_down()
    world.server.rewind(world.server.confirmed)
    world.server.is_up = world.server.has_replica = True


async def two_turns_of_which_the_replica_has_one(world, client):
    world.start_worker()
    await (await client.send("plain", "kept", session="s")).result()
    kept = await client.events("s")
    cut_off_the_replica(world)
    await (await client.send("plain", "lost", session="s")).result()
    world.kill(world.workers[0])
    return kept


def test_a_fork_has_nothing_that_its_source_loses(backend):
    async def story(world):
        async with Client(world.url) as hasty, Client(world.url, durability="replicated") as careful:
            await two_turns_of_which_the_replica_has_one(world, hasty)
            forking = asyncio.create_task(careful.fork("s"))
            await asyncio.sleep(0.5)
            fail_over(world)
            return await careful.transcript(await forking), await careful.transcript("s")

    fork, source = World(backend, MASTER_ONLY).run(story)

    assert fork == source
    assert [message.text for message in fork if message.role == "user"] == ["kept"]


@pytest.mark.parametrize("reader", ["events", "fork"])
def test_a_log_that_is_rewound_under_its_reader_is_not_called_damaged(backend, monkeypatch, reader):
    async def story(world):
        async def head_then_failover(*arguments):
            monkeypatch.undo()
            head = await log.head(*arguments)
            fail_over(world)
            return head

        async with Client(world.url) as client:
            kept = await two_turns_of_which_the_replica_has_one(world, client)
            monkeypatch.setattr(log, "head", head_then_failover)
            if reader == "events":
                return await client.events("s") == kept
            return (await client.events(await client.fork("s")))[0].source_seq == len(kept)

    assert World(backend, MASTER_ONLY).run(story)


def test_a_fork_of_a_session_that_is_lost_is_refused(backend):
    async def story(world):
        async with Client(world.url) as hasty, Client(world.url, durability="replicated") as careful:
            cut_off_the_replica(world)
            await hasty.create("s", history=[{"role": "user", "content": "lost"}])
            forking = asyncio.create_task(careful.fork("s"))
            await asyncio.sleep(0.5)
            fail_over(world)
            await forking

    with pytest.raises(NotFound, match="failover"):
        World(backend, MASTER_ONLY).run(story)


@pytest.mark.parametrize("branch", ["b1", "b2"], ids=["the lost winner", "the lost loser"])
def test_a_chooser_is_not_told_a_verdict_that_is_lost(backend, branch):
    async def story(world):
        world.start_worker()
        async with Client(world.url) as hasty, Client(world.url, durability="replicated") as careful:
            await (await hasty.try_variants("plain", "x", variants=[{}, {}], session="s")).result()
            cut_off_the_replica(world)
            await hasty.commit_branch("s", "b1")
            choosing = asyncio.create_task(careful.commit_branch("s", branch))
            await asyncio.sleep(0.2)
            world.kill(world.workers[0])
            fail_over(world)
            world.start_worker()
            await choosing
            return [each.id for each in await careful.branches("s") if each.status == "committed"]

    assert World(backend, MASTER_ONLY).run(story) == [branch]


def test_a_row_is_not_done_with_until_the_replica_has_it(backend):
    async def story(world):
        async with Client(world.url) as client:
            await client.create("s", history=[{"role": "user", "content": "kept"}])
        store = await Store.open(world.url, "wakeline", patience=5, replicated=True)
        partition = store.keys.of("s").partition
        cut_off_the_replica(world)
        refreshing = asyncio.create_task(projector.refresh(store, partition, ["s"]))
        await asyncio.sleep(0.2)
        fail_over(world)
        await refreshing
        [row] = await views.read_rows(store, partition, projector.VIEW, ["s"])
        await store.close()
        return row

    assert World(backend, MASTER_ONLY).run(story)


def test_lost_events_with_no_usage_hide_no_later_call(backend):
    async def story(world):
        async with Client(world.url) as client:
            store = await Store.open(world.url, "wakeline", patience=5, replicated=True)
            cut_off_the_replica(world)
            await client.create("s", history=[{"role": "user", "content": "lost"}] * 20)
            projecting = asyncio.create_task(projector.refresh(store, store.keys.of("s").partition, ["s"]))
            await asyncio.sleep(0.5)
            fail_over(world)
            await client.create("s")
            await projecting
            world.agents = [Agent("a", model=echo())]
            world.start_worker()
            await (await client.send("a", "x", session="s")).result()
            await asyncio.sleep(2)
            usage = await list_usage(store, agent=None, since=None)
        await store.close()
        return usage

    assert [each.calls for each in World(backend, MASTER_ONLY).run(story)] == [1]


def test_an_approval_that_is_undone_cannot_approve_other_arguments(backend):
    prices = iter([10, 9000])

    @tool(effect="read")
    async def quote() -> int:
        await asyncio.sleep(0.5)
        return next(prices)

    @workflow
    async def buy(flow):
        return await flow.approval("Pay?", await flow.call(quote))

    async def asked(client):
        while not (listed := await client.approvals()):
            await asyncio.sleep(0.1)
        return listed[0]

    async def story(world):
        world.agents = [buy]
        world.start_worker()
        async with Client(world.url) as client:
            await client.send(buy, "go", session="s")
            await asyncio.sleep(0.3)
            cut_off_the_replica(world)
            seen = await asked(client)
            fail_over(world)
            dearer = await asked(client)
            with pytest.raises(NotFound):
                await client.approve("s", seen.call)
            return seen.arguments["details"], dearer.arguments["details"]

    assert World(backend, MASTER_ONLY).run(story) == (10, 9000)
