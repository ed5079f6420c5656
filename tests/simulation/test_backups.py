"""A namespace is exported at some moment of a rough seed, and Redis then starts afresh from that file."""

import asyncio
import contextlib
import io
from collections import Counter, defaultdict

import pytest

from tests.simulation import reading
from tests.simulation.checkers.workflow_checkers import same_as_plain, steps_write_once
from tests.simulation.machine import faults
from tests.simulation.planted.planting import wrap
from tests.simulation.world import (
    PARTITIONS,
    World,
    _cast,
    bring_back_old_code,
    has_archive,
    is_timed,
    start_workers,
)
from wakeline import Client, Unavailable
from wakeline.admin.backups import cancellation
from wakeline.admin.backups.exporter import Exported, Exporter, Selection
from wakeline.admin.backups.importer import Imported, Importer
from wakeline.admin.backups.reader import read
from wakeline.admin.verify import verify
from wakeline.store.connection.bucket import ArchiveAway
from wakeline.store.store import Store

SEEDS = [1, 2, 5, 8, 1001]


@contextlib.asynccontextmanager
async def opened(world):
    while True:
        with contextlib.suppress(Unavailable):
            store = await Store.open(world.url, "wakeline", patience=None, partitions=PARTITIONS)
            break
        await asyncio.sleep(0.1)
    yield store
    await store.close()


async def exported(world):
    async with opened(world) as store:
        while True:
            file = io.BytesIO()
            with contextlib.suppress(ArchiveAway):
                await Exporter(store, file.write, Exported(), world.record.errors.append).export(Selection())
                return file.getvalue()
            await asyncio.sleep(0.1)


def logs_of(commits):
    """An ephemeral child's is known only from its commits."""
    logs = defaultdict(dict)
    for commit in commits:
        logs[commit.session] |= {event.seq: event for event in commit.events}
    return {session: list(events.values()) for session, events in logs.items()}


async def story(world, unfinished):
    """With `cancel`, the source goes on after the export. Returns the effects before and after the import."""
    loop, record = world.loop, world.record
    start_workers(world)
    await asyncio.sleep(0.1)
    world.is_rough = True
    senders = {loop.process(name): send for name, send in _cast(world).items() if name != "keeper"}
    for process, send in senders.items():
        process.start(send(world, process.name))
    rough = asyncio.create_task(faults.inject(world, 1.5))
    await asyncio.sleep(world.random.uniform(0.3, 1.5))
    file = await exported(world) if unfinished == "cancel" else None
    await rough
    pools = [member.pool for member in world.workers]
    for member in list(world.workers):
        world.kill(member)
    for process in senders:
        process.is_dead = True
    # Those that were draining end, and the dead are missed.
    await asyncio.sleep(25)
    file, before = file or await exported(world), record.effects[:]

    world.is_rough, commits = False, record.commits[:]
    world.server.go_down()
    world.server.rewind(0)
    world.server.is_up, world.network.cut_rate = True, 0.05
    async with opened(world) as store:
        await Importer(store, Imported(), record.errors.append, unfinished=unfinished).take(
            read(io.BytesIO(file))
        )
    world.network.cut_rate = 0
    for pool in pools:
        world.start_worker(pool)
    bring_back_old_code(world)
    async with asyncio.timeout(60):
        while reading.leftovers(world):
            await asyncio.sleep(0.25)

    assert [finding async for finding in verify(world.url, "wakeline")] == []
    async with Client(world.url) as client:
        assert not {"running", "queued", "damaged"} & {each.status for each in await client.sessions()}
    record.logs = logs_of(commits + record.commits)
    assert record.errors == []
    return before, record.effects[len(before) :]


def run(backend, seed, unfinished):
    world = World(backend, seed)
    world.is_timed, world.has_archive = is_timed(seed), has_archive(seed)
    record = world.record
    effects = world.run(lambda world: story(world, unfinished))
    if unfinished == "continue":
        assert [*same_as_plain(record), *steps_write_once(record)] == []
    return effects


@pytest.mark.parametrize("seed", SEEDS)
def test_after_a_restore_no_tool_runs(backend, seed):
    _, after = run(backend, seed, "cancel")

    assert after == []


@pytest.mark.parametrize("seed", SEEDS)
def test_after_a_move_all_ends_and_no_write_runs_twice(backend, seed):
    before, after = run(backend, seed, "continue")

    writes = Counter(each.call for each in before + after if each.effect == "write")
    assert set(writes.values()) <= {1}


def test_a_restore_that_cancels_nothing_is_caught(backend, monkeypatch):
    wrap(monkeypatch, cancellation, "opening")(lambda real, summary: [])
    wrap(monkeypatch, cancellation, "in_place_of")(lambda real, part: [part])

    assert any(run(backend, seed, "cancel")[1] for seed in SEEDS)
