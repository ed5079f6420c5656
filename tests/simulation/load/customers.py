"""Those who come back to archived sessions, and an archiver beside the workers'."""

import asyncio
import contextlib
from functools import partial

from tests.simulation.load.senders import SESSIONS, a_client, next_prompt, persist, prompt_of, watch
from tests.simulation.record import Reading
from wakeline import Limits, NotFound, Unavailable
from wakeline.store.archive import location
from wakeline.workers.background.archiving import Archiver


async def come_back(world, name):
    """Once its session is archived, it resends its prompt, asks for that run again, and sends another."""
    async with a_client(world) as client:
        sent, send = await _converse(world, client, name)
        for _ in range(20):
            if world.server.backend.ask("EXISTS", world.keys.of(name).log):
                await asyncio.sleep(0.1)
        await read(world, client, name)
        run = await persist(send)
        world.record.resends.append((sent, await persist(run.result)))
        await _converse(world, client, name)


async def _converse(world, client, name):
    sent, agent, _ = next_prompt(world, name, name)
    send = partial(client.send, agent, prompt_of(world, sent.text), session=name, key=sent.text)
    run = await persist(send)
    sent.run, sent.accepted_at = run.id, world.loop.now
    world.record.note(f"has {sent.text} accepted as {run.id} of {name}")
    await watch(world, run, sent)
    return sent, send


async def read(world, client, session):
    with contextlib.suppress(NotFound):
        began, after = world.loop.now, world.random.choice([0, 0, 3, 20])
        events = await persist(partial(client.events, session, after=after))
        world.record.readings.append(Reading(began, session, after, events))


async def browse(world, _):
    async with a_client(world) as client:
        for _ in range(4):
            await asyncio.sleep(world.random.random() * 1.5)
            await read(world, client, world.random.choice(SESSIONS))


async def archive_eagerly(world, _):
    """As `wakeline archive --idle 0` would, again and again. Some of its passes die halfway."""
    random = world.random
    while world.is_rough:
        process = world.loop.process("archiver")
        if random.random() < 0.3:
            process.fuse, process.on_fuse = (
                random.randint(40, 200),
                partial(setattr, process, "is_dead", True),
            )
        task = process.start(_archive(world))
        while not (task.done() or process.is_dead):
            await asyncio.sleep(0.1)
        if task.done():
            task.result()
        await asyncio.sleep(random.random() * 0.6)


async def _archive(world):
    async with a_client(world) as client:
        with contextlib.suppress(Unavailable):
            store = await client._store()
            async for _ in Archiver(store, await location.required(store), Limits()).walk({}, 0):
                pass
