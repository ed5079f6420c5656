"""The injectors. Each seed turns on only some, so that none hides what another would find."""

import asyncio

from tests.simulation.load.team import EDITIONS


async def _at_some_step(world, worker):
    """Returns between two callbacks of the worker, with it frozen. A busy worker gets there sooner."""
    reached = world.loop.create_future()

    def stop():
        worker.process.is_frozen = True
        if not reached.done():
            reached.set_result(None)

    worker.process.fuse, worker.process.on_fuse = world.random.randint(1, 60), stop
    await asyncio.wait([reached], timeout=1)
    worker.process.fuse, worker.process.is_frozen = 0, True


async def crash(world):
    async with world.some_worker() as worker:
        await _at_some_step(world, worker)
        world.record.note(f"{worker.name} is killed.")
        world.kill(worker)
    await asyncio.sleep(world.random.random())
    world.start_worker(worker.pool)


async def freeze(world):
    async with world.some_worker() as worker:
        await _at_some_step(world, worker)
        # When only its event loop is blocked, its leases are still renewed.
        worker.renewer.is_frozen = world.random.random() < 0.8
        world.record.note(f"{worker.name} {'freezes' if worker.renewer.is_frozen else 'blocks its loop'}.")
        await asyncio.sleep(world.random.uniform(0.2, 3) * world.lease)
        world.record.note(f"{worker.name} wakes.")
        for process in world.random.sample([worker.process, worker.renewer], 2):
            process.thaw()
            await asyncio.sleep(world.random.choice([0, 0.05]))


async def deploy(world):
    async with world.some_worker() as worker:
        world.record.note(f"{worker.name} is told to drain.")
        world.stop(worker)
    world.start_worker(worker.pool)


async def release(world):
    """Another edition takes the place of some workers or of all. It may be one that was there before."""
    random = world.random
    world.edition = random.choice([each for each in EDITIONS if each != world.edition])
    world.record.note(f"Edition {world.edition} is rolled out.")
    for worker in world.workers[: random.choice([1, 3, 3])]:
        if worker in world.workers and not worker.is_spoken_for:
            world.stop(worker)
            world.start_worker(worker.pool)
            await asyncio.sleep(random.choice([0, 0.05, 0.3]))


async def downtime(world):
    """No worker runs for a while."""
    gone = [each for each in world.workers if not each.is_spoken_for]
    world.record.note("All workers go down.")
    for worker in gone:
        world.random.choice([world.kill, world.stop])(worker)
    await asyncio.sleep(world.random.uniform(0.5, 3.5))
    for worker in gone:
        world.start_worker(worker.pool)


async def reschedule(world):
    """A deploy drops the app's schedule, or brings it back."""
    world.schedules = [] if world.schedules else [world.app_schedule]
    world.record.note(f"The app now has {len(world.schedules)} schedules.")
    await deploy(world)


async def bad_network(world):
    network, random = world.network, world.random
    network.cut_rate, network.late_rate = random.choice([0, 0.02, 0.15]), random.choice([0, 0.005, 0.03])
    network.lost_notice_rate = random.choice([0, 0.5])
    await asyncio.sleep(random.uniform(0.2, 2))
    network.cut_rate = network.late_rate = network.lost_notice_rate = 0


async def restart(world):
    async with world.server_turn:
        world.record.note("Redis restarts, and keeps all it acknowledged.")
        world.server.go_down()
        await asyncio.sleep(world.random.choice([0.01, 0.5, 2]))
        world.server.is_up = True


async def full_memory(world):
    async with world.server_turn:
        world.server.fill = world.random.choice([95, 105, 200])
        world.record.note(f"Redis uses {world.server.fill}% of its maxmemory.")
        await asyncio.sleep(world.random.uniform(0.1, 2))
        world.server.fill = 0


async def failover(world):
    server, random = world.server, world.random
    async with world.server_turn:
        server.has_replica = False
        world.record.note("The replica is cut off from the master.")
        await asyncio.sleep(random.choice([0, 0.01, 0.2, 1]))
        server.go_down()
        kept = random.choice([server.confirmed, random.randint(server.confirmed, len(server.journal))])
        world.record.note(f"The replica takes over. {len(server.journal) - kept} writes are lost.")
        server.rewind(kept)
        server.confirmed = kept
        await asyncio.sleep(random.choice([0.01, 0.3]))
        server.is_up = server.has_replica = True


async def clock_step(world):
    """Only for stories that check no timer."""
    world.server.step_ms += world.random.choice([-3000, 3000])
    world.record.note(f"Redis's clock is now off by {world.server.step_ms} ms.")


async def store_outage(world):
    async with world.store_turn:
        world.objects.outage = world.random.choice(["refuses", "hangs"])
        world.record.note(f"The object store {world.objects.outage}.")
        await asyncio.sleep(world.random.uniform(0.1, 2.5))
        world.objects.outage = None
        world.record.note("The object store is back.")


async def bad_store(world):
    objects, random = world.objects, world.random
    objects.fail_rate, objects.late_rate = random.choice([0, 0.1, 0.3]), random.choice([0, 0.1, 0.3])
    await asyncio.sleep(random.uniform(0.5, 2.5))
    objects.fail_rate = objects.late_rate = 0


async def inject(world, seconds, more=()):
    random = world.random
    kinds = [crash, crash, freeze, freeze, deploy, bad_network, bad_network, restart, full_memory]
    kinds = random.sample(kinds, random.randint(1, 4)) + [failover] * 2 * (world.durability == "replicated")
    kinds += [release] * bool(world.style)
    if world.has_archive:
        kinds += random.sample([store_outage, bad_store, bad_store, *more], random.randint(1, 3))
    if world.is_timed:
        kinds += random.choice([[], [downtime]]) + random.choice(
            [[], [reschedule] * bool(world.app_schedule)]
        )
    ends, pace = world.loop.now + seconds, random.choice([0.4, 1])
    async with asyncio.TaskGroup() as group:
        while world.loop.now < ends:
            await asyncio.sleep(random.uniform(0, pace))
            group.create_task(random.choice(kinds)(world))
