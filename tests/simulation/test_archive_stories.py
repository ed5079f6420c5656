"""Set stories of uploads that outlast their record, as they do when their process is frozen."""

import asyncio

import pytest

from tests.simulation.load.senders import a_client
from tests.simulation.world import World
from wakeline import Agent
from wakeline.store.archive import uploads
from wakeline.testing import FunctionModel

MASTER_ONLY = 1


@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_segment_that_lands_after_its_record_was_swept_is_removed(backend, monkeypatch, is_deleted):
    real, frozen = uploads.begin, []

    async def story(world):
        async def begin_and_freeze(*given, **named):
            upload = await real(*given, **named)
            if not frozen:
                frozen.append(process := world.workers[0].process)
                process.is_frozen = True
                await asyncio.sleep(0)
            return upload

        monkeypatch.setattr(uploads, "begin", begin_and_freeze)
        world.agents = [Agent("a", model=FunctionModel(lambda _: "done"), archive_after=0)]
        world.start_worker()
        async with a_client(world) as client:
            await (await client.send("a", "x", session="s")).result()
            await asyncio.sleep(2)
            if is_deleted:
                await client.delete("s")
        world.start_worker()
        await asyncio.sleep(5)
        assert world.watch.sweeping() == []
        frozen[0].thaw()
        await asyncio.sleep(3)
        return [path for path in world.objects.stored if path.endswith(uploads.SUFFIX)]

    world = World(backend, MASTER_ONLY)
    world.has_archive = True

    assert len(world.run(story)) == (0 if is_deleted else 1)
