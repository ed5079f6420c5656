"""Those who try variants and choose among them, fork sessions, and rebuild and read the views."""

import asyncio
import contextlib
from functools import partial

from tests.simulation.load.app import OTHER_MODEL
from tests.simulation.load.receiver import reply_to
from tests.simulation.load.senders import SESSIONS, a_client, next_prompt, persist, watch
from tests.simulation.record import Choice, Fork
from wakeline import NotFound, Refused
from wakeline.projections.custom_views import own_views
from wakeline.projections.rebuilding import rebuild
from wakeline.store.store import Store


async def try_variants(world, name):
    random = world.random
    async with a_client(world) as client, asyncio.TaskGroup() as group:
        for _ in range(random.randint(1, 2)):
            await asyncio.sleep(random.choice([0, 0.1, 1]) * random.random())
            # In a session of their own, no prompt makes them stale.
            sent, agent, _ = next_prompt(world, name, random.choice([None, f"v{len(world.record.sent)}"]))
            # The temperature tells their requests apart.
            extras = random.choices([{}, {"model": OTHER_MODEL.name}, {"instructions": "Be brief."}], k=3)
            variants = [{"temperature": n, **extras[n - 1]} for n in range(1, random.randint(2, 3) + 1)]
            settings = {"variants": variants, "session": sent.session, "key": sent.text}
            settings |= reply_to(world, sent)
            settings["deadline"] = random.choice([None] * 7 + [random.uniform(0, 3)])
            run = await persist(partial(client.try_variants, agent, sent.text, **settings))
            sent.run = run.id
            world.record.note(f"has {sent.text} accepted as {run.id} of {sent.session}, with variants")
            group.create_task(watch(world, run, sent))
            is_hasty = random.random() < 0.4
            for rival in range(random.choice([0, 1, 2, 2, 3])):
                process = world.loop.process(f"chooser{rival + 1}")
                group.create_task(_wait_for(process.start(_choose(world, sent, is_hasty))))


async def _wait_for(task):
    await task


async def _choose(world, sent, is_hasty):
    random = world.random
    async with a_client(world) as client:
        run = await persist(partial(client.run, sent.session, sent.run))
        if is_hasty:
            offered = await persist(partial(_first_variant_seen, run))
        else:
            # A rival may have committed one already, whose run now waits for a call.
            offered = [each.id for each in (await persist(run.result)).waiting_for if each.kind == "branch"]
        for branch in random.sample(offered, len(offered)):
            await asyncio.sleep(random.choice([0, 0, 0, 0.05, 0.5]))
            choice = Choice(sent.session, sent.run, branch, commits=random.random() < 0.7)
            world.record.choices.append(choice)
            act = client.commit_branch if choice.commits else client.discard_branch
            world.record.note(f"asks for {choice}")
            try:
                await persist(partial(act, sent.session, branch, timeout=None))
                choice.told = "done"
            except Refused as refusal:
                choice.told = "ruled out" if "is pending" in str(refusal) else refusal.kind
            world.record.note(f"is told {choice.told} for {branch} of {sent.session}")
            if choice.commits:
                return


async def _first_variant_seen(run):
    """It and the next, which are scheduled together and may both still run."""
    async with contextlib.aclosing(run.stream()) as stream:
        async for item in stream:
            if item.type == "branch_scheduled" and item.event.purpose == "variant":
                return [item.event.branch, f"b{int(item.event.branch[1:]) + 1}"]
    return []


async def fork(world, name):
    random = world.random
    await asyncio.sleep(random.uniform(0.3, 3))
    async with a_client(world) as client:
        source = random.choice(SESSIONS)
        try:
            length = len(await persist(partial(client.events, source)))
            at = random.choice([None, random.randint(1, length or 1)])
            # After a lost reply, the retry finds the session there.
            with contextlib.suppress(Refused):
                await persist(partial(client.fork, source, at=at, to="fork"))
        except NotFound:
            return
        world.record.forks.append(Fork(source, at, "fork"))
        world.record.note(f"has forked {source} at {at}")
        sent, agent, _ = next_prompt(world, name, "fork")
        run = await persist(partial(client.send, agent, sent.text, session="fork", key=sent.text))
        sent.run = run.id
        await watch(world, run, sent)


async def rebuild_views(world, _):
    async def attempt():
        store = await Store.open(world.url, "wakeline", patience=1)
        try:
            async for _ in rebuild(store, own_views(world.projections)):
                pass
        finally:
            await store.close()

    await asyncio.sleep(world.random.uniform(0, 3) * world.is_rough)
    world.record.note("rebuilds the views")
    world.record.has_rebuilt = True
    await persist(attempt)


async def list_branches(world, _):
    async with a_client(world) as client:
        for _ in range(5):
            await asyncio.sleep(world.random.random())
            session = world.random.choice(SESSIONS)
            with contextlib.suppress(NotFound):
                listed = await persist(partial(client.branches, session))
                # Listings do not wait for the replica, so they may show what a failover then undoes.
                if world.durability == "master":
                    world.record.glimpses.append((session, listed))
