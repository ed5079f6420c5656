"""Set stories of an archiver that freezes half-way, while all else goes on."""

import asyncio

import pytest

from tests.simulation.load.senders import a_client
from tests.simulation.planted.planting import edit, wrap
from tests.simulation.world import World
from wakeline import Agent, Limits, StorageError
from wakeline.store.archive import location, uploads
from wakeline.store.archiving import swapping
from wakeline.testing import FunctionModel
from wakeline.workers.background.archiving import Archiver

MASTER_ONLY = 1
ECHO = Agent("echo", model=FunctionModel(lambda request: request.messages[-1].text))


def tell(backend, monkeypatch, meanwhile, *, is_recorded):
    """The archiver has read the log of `s`, and freezes before or after its upload is recorded."""
    world = World(backend, MASTER_ONLY)
    world.has_archive, world.agents, record = True, [ECHO], world.record

    async def story(world):
        world.start_worker()
        async with a_client(world) as client:

            @wrap(monkeypatch, uploads, "begin")
            async def begin(real, *given):
                monkeypatch.setattr(uploads, "begin", real)
                upload = await real(*given) if is_recorded else None
                await meanwhile(world, client)
                return upload or await real(*given)

            await asyncio.sleep(1)
            await (await client.send("echo", "old", session="s")).result()
            await asyncio.sleep(0.1)
            store = await client._store()
            await Archiver(store, await location.required(store), Limits()).archive(["s"])
            await asyncio.sleep(3)
            said = [
                each.text
                for session in await client.sessions()
                for each in await client.transcript(session.session)
            ]
            return said, world.watch.strays() + record.gaps + record.errors

    return world.run(story)


async def the_record_is_swept(world, _):
    await asyncio.sleep(5)
    assert world.watch.sweeping() == []


async def it_is_deleted(world, client):
    await client.delete("s")
    await the_record_is_swept(world, client)


async def it_starts_anew(_, client):
    await client.delete("s")
    await (await client.send("echo", "new", session="s")).result()
    await asyncio.sleep(0.1)


@pytest.mark.parametrize(
    ("meanwhile", "is_recorded", "said"),
    [
        (the_record_is_swept, True, ["old", "old"]),
        (it_is_deleted, True, []),
        (it_starts_anew, True, ["new", "new"]),
        (it_starts_anew, False, ["new", "new"]),
    ],
)
def test_a_segment_that_comes_too_late_is_removed(backend, monkeypatch, meanwhile, is_recorded, said):
    assert tell(backend, monkeypatch, meanwhile, is_recorded=is_recorded) == (said, [])


def test_a_swap_that_does_not_check_the_commit_is_caught(backend, monkeypatch):
    edit(monkeypatch, swapping._SWAP, b"last[2][2] ~= commit", b"false")

    with pytest.raises(StorageError, match="does not reach its last commit"):
        tell(backend, monkeypatch, it_starts_anew, is_recorded=False)
