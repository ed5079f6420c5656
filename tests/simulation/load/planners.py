"""Those who send prompts for later and take some back, and those who keep schedules."""

import asyncio
import contextlib
from functools import partial
from itertools import chain

from tests.simulation.load.receiver import HOOK, reply_to
from tests.simulation.load.senders import a_client, a_link, next_prompt, persist, watch
from wakeline import NotFound, Schedule
from wakeline.admin import schedules as admin

TICK_AGENT = "scout"
TICK_DEADLINE_SECONDS = 3600
"""A deadline counts from the tick, so each run shows which tick it is of."""


async def send_for_later(world, name):
    random, record = world.random, world.record
    async with a_client(world) as client, a_link(world) as link, asyncio.TaskGroup() as group:
        for _ in range(random.randint(1, 2) if world.style else random.randint(2, 3)):
            await asyncio.sleep(random.choice([0, 0.1, 1]) * random.random())
            sent, agent, sent.on_busy = next_prompt(world, name)
            at = record.moment_of(world.loop.now + random.choice([-0.5, 0.01, 0.3, 0.3, 1, 1, 2]))
            sent.due = record.time_of(at)
            fields = {"session": sent.session, "key": sent.text, "on_busy": sent.on_busy}
            fields |= sent.standing | reply_to(world, sent)
            record.note(f"sends {sent.text} to {sent.session} for {sent.due:.3f} ({sent.on_busy})")
            if random.random() < 0.3:
                fields |= {"agent": agent, "text": sent.text, "at": at.isoformat()}
                for _ in range(random.choice([1, 2])):
                    adding = ("XADD", "wakeline:prompts", "*", *chain(*fields.items()))
                    sent.entries.append((await link.call(*adding, confirm=True)).decode())
                continue
            for _ in range(random.choice([1, 1, 2])):
                run = await persist(partial(client.send, agent, sent.text, at=at, **fields))
            sent.run, sent.accepted_at = run.id, world.loop.now
            listed = await persist(partial(client.delayed, random.choice([None, sent.session])))
            if world.loop.now < sent.due:
                sent.was_listed = [(each.run, each.at) for each in listed].count((run.id, at)) == 1
            group.create_task(watch(world, run, sent))
            if random.random() < 0.4:
                group.create_task(_take_back(world, client, link, sent))


async def _take_back(world, client, link, sent):
    last_moment = sent.due - world.loop.now + world.random.uniform(-0.01, 0.005)
    await asyncio.sleep(max(world.random.choice([0, 0.1, last_moment]), 0))
    sent.is_taken_back = True
    world.record.note(f"cancels {sent.text}")
    if world.random.random() < 0.3:
        fields = ("op", "cancel", "session", sent.session, "run", sent.run)
        await link.call("XADD", "wakeline:prompts", "*", *fields, confirm=True)
    else:
        await persist(partial(client.cancel, sent.session, run=sent.run))
        sent.cancelled_at = world.loop.now


def a_schedule(random, name):
    return Schedule(
        name,
        cron=random.choice(["* * * * * *", "* * * * * *", "*/2 * * * * *"]),
        agent=TICK_AGENT,
        text=f"tick {name}",
        overlap=random.choice(["skip", "queue"]),
        catch_up=random.choice([0, 3600]),
        session=random.choice([None, "ticks"]),
        deadline=TICK_DEADLINE_SECONDS,
        reply_to=random.choice([None, HOOK.name]),
    )


async def keep_a_schedule(world, _):
    """It is the app's, or else added here. Once it has caught up after the faults, it is removed."""
    random, record = world.random, world.record
    async with a_client(world) as client:
        if not (is_the_apps := world.app_schedule is not None):
            await persist(partial(client.schedule, a_schedule(random, "beat")))
        if random.random() < 0.3:
            for is_paused in (True, False):
                await asyncio.sleep(random.uniform(0, 1.5))
                with contextlib.suppress(NotFound):
                    await persist(partial(admin.set_paused, client._connection, "beat", is_paused))
        while world.is_rough:
            await asyncio.sleep(0.25)
        calm_since = record.moment_of(world.loop.now)
        while any(each.next and each.next < calm_since for each in await persist(client.schedules)):
            await asyncio.sleep(0.25)
        record.note("removes the schedule")
        if is_the_apps:
            world.schedules = []
            # Of two deploys that start together, either may count as the newer.
            while not all(each.has_started for each in world.workers):
                await asyncio.sleep(0.1)
            world.start_worker("back" if world.style else None)
        else:
            with contextlib.suppress(NotFound):  # A reply was lost.
                await persist(partial(client.unschedule, "beat"))
