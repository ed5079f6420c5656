"""Set stories that need a clock. The times in them are simulated, so they are exact."""

import asyncio

from tests.simulation.world import World
from wakeline import Client
from wakeline.store.shared import agents


def test_an_idle_minute_is_quiet_and_the_next_prompt_starts_at_once(backend):
    async def story(world):
        world.start_worker()
        async with Client(world.url) as client:
            await asyncio.sleep(1)
            before = world.server.commands
            await asyncio.sleep(60.4)
            a_second, sent_at = (world.server.commands - before) / 60, world.loop.now
            await anext((await client.send("plain", "x")).stream())
            return a_second, world.loop.now - sent_at, world.record

    a_second, waited, record = World(backend, 1).run(story)

    assert a_second < 23
    assert waited < 0.05
    assert record.warnings == record.errors == []


def test_an_outage_in_the_middle_of_measuring_is_no_error(backend, monkeypatch):
    outages, real = [], agents.worker_count

    async def story(world):
        async def count_in_an_outage(store, agent):
            outages.append(world.loop.now)
            world.server.go_down()
            try:
                return await real(store, agent)
            finally:
                world.server.is_up = True

        world.start_worker()
        await asyncio.sleep(1)
        monkeypatch.setattr(agents, "worker_count", count_in_an_outage)
        await asyncio.sleep(25)
        return world.record

    assert World(backend, 1).run(story).errors == []
    assert outages[-1] > 15


def test_a_server_that_comes_back_empty_is_reported_and_served_again(backend):
    async def story(world):
        world.start_worker()
        await asyncio.sleep(1)
        world.server.go_down()
        world.server.rewind(0)
        world.server.is_up, before = True, world.server.commands
        await asyncio.sleep(10)
        async with Client(world.url) as client:
            a_second = (world.server.commands - before) / 10
            return a_second, await (await client.send("plain", "x")).result(30), world.record

    a_second, result, record = World(backend, 1).run(story)

    assert a_second < 29
    assert result.failure is None or result.failure.kind == "max_steps"
    assert ["has lost this namespace's data" in error for error in record.errors] == [True]
