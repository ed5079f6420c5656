"""What an archived session leaves in Redis, and archiving when memory is short."""

import asyncio
import random

import pytest

from tests.support.archive import archive_now, archived, is_in_redis
from tests.support.models import echo
from tests.support.servers import RedisServer
from tests.support.waiting import outcome, until
from wakeline import Agent, Client, Limits, Refused
from wakeline.kernel.types.times import time_of
from wakeline.projections import stored_rows
from wakeline.projections.sessions import Row
from wakeline.store.archive import location
from wakeline.store.archiving import resting, swapping
from wakeline.store.store import Store
from wakeline.workers.background import archiving


async def head_of(store, session):
    return sorted(each.decode() for each in await store.link.call("HKEYS", store.keys.of(session).head))


async def test_a_stub_has_a_few_fields_and_no_other_key(
    serve, client, store, raw, namespace, parrot, folder_url
):
    await serve(parrot, archive=folder_url)
    run = (await outcome(client, parrot, "hello", session="alone")).run
    await archived(store, "alone")
    keys = store.keys.of("alone")

    assert await head_of(store, "alone") == [
        "agent",
        "archive",
        "commit",
        f"end:{run}",
        "format",
        "posted",
        "seq",
    ]
    assert await raw.keys(f"{namespace}:*alone") == [keys.head.decode()]
    assert await raw.zscore(keys.partition.resting, "alone") is None


async def test_old_marks_and_keys_leave_the_stub_and_are_still_found(serve, client, store, folder_url, payer):
    await serve(payer, archive=folder_url)
    results = []
    for key in "abc":
        run = await client.send(payer, "go", session="s", key=key)
        [wait] = (await run.result(30)).waiting_for
        await client.approve("s", wait.call)
        results.append(await run.result(30))

    async def has_shrunk():
        await archive_now(store, Limits(key_seconds=0.001, results_seconds=0.001))
        return [each for each in await head_of(store, "s") if ":" in each] == [f"end:{run.id}"]

    await until(has_shrunk)
    assert [await (await client.run("s", each.run)).result(5) for each in results] == results
    assert await client.approve("s", wait.call) is False


async def test_a_tenants_archived_bytes_no_longer_count(
    serve, client, store, url, namespace, parrot, folder_url
):
    await serve(parrot, archive=folder_url)
    async with Client(url, namespace=namespace, limits=Limits(max_tenant_bytes=20_000)) as sender:
        await outcome(sender, parrot, "x" * 15_000, session="s", tenant="t")
        with pytest.raises(Refused, match="max_tenant_bytes"):
            await sender.send(parrot, "more", tenant="t")
        await archived(store, "s")
        assert (await outcome(sender, parrot, "more", session="s", tenant="t")).text == "more"
    await client.delete("s")
    assert not await store.link.call("EXISTS", store.keys.of("s").partition.tenant_bytes)


async def test_near_the_reserve_the_oldest_go_first(serve, parrot, namespace, folder_url, monkeypatch):
    monkeypatch.setattr(archiving, "_AT_ONCE", 4)
    with RedisServer() as server:
        await serve(parrot, url=server.url, archive=folder_url)
        store = await Store.open(server.url, namespace, patience=5)
        sessions = [f"s{number}" for number in random.Random(1).sample(range(40), 40)]
        async with Client(server.url, namespace=namespace) as client:
            for session in sessions:
                await outcome(client, parrot, ["x" * 50_000] * 2, session=session)

        def used():
            return int(server.call("INFO", "memory").split("used_memory:")[1].split()[0])

        limit = int(used() / 0.88)
        server.call("CONFIG", "SET", "maxmemory", limit)
        await until(lambda: used() < 0.75 * limit)
        stays = await asyncio.gather(*(is_in_redis(store, each) for each in sessions))
        await store.close()
    assert (stays[0], stays[-1]) == (False, True)
    assert all(stays[stays.index(True) + 4 :]), "only a batch that is under way may be out of order"


async def test_memory_that_crosses_the_line_between_two_partitions_keeps_the_order(store, monkeypatch):
    partitions, real = store.keys.partitions, store.link.run
    await resting.Walk(store, 0, -1).next(1)
    for number, partition in enumerate(partitions):
        await store.link.call("ZADD", partition.resting, number + 1, f"s{number}")

    async def run(script, keys, arguments):
        _, *rest = await real(script, keys, arguments)
        return [resting.PRESSED_PERCENT - (keys[0] == partitions[0].resting), *rest]

    monkeypatch.setattr(store.link, "run", run)

    assert [each.keys.session for each in await resting.Walk(store, 0, -1).next(2)] == ["s0", "s1"]


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"status": "failed", "failure_kind": "budget", "runs": 9, "branch_count": 2},
        {"run": "tick"},
        {"version": "v"},
    ],
)
def test_a_row_reads_back_from_either_form(changes):
    row = Row(
        19, "00ff" * 4, "naïve", "succeeded", "run_00" + "ab" * 7, 1, time_of(10**12), time_of(10**12 - 5)
    )
    row = row.replace(**changes)
    assert [stored_rows.decode(stored_rows.encode(row, format)) for format in (1, 2)] == [row, row]
    assert stored_rows.encode(row, 1).startswith(b"[")


async def test_a_later_walk_looks_only_at_what_has_reached_a_wait(
    serve, client, store, folder_url, monkeypatch
):
    slow, quick = (Agent(name, model=echo()) for name in ("slow", "quick"))
    await serve(slow, quick, archive=folder_url)
    monkeypatch.setattr(resting, "hold_lock", lambda *_: asyncio.sleep(0, False))
    now_ms, looked, real = store.clock.now_ms(), [], swapping.look
    await anext(archiving.Archiver(store, await location.required(store), Limits()).walk({}, 10**9), None)
    for agent, session, age_ms in ((slow, "seen", 5000), (slow, "due", 20_000), (quick, "new", 2000)):
        await outcome(client, agent, "hello", session=session)
        await store.link.call("ZADD", store.keys.of(session).partition.resting, now_ms - age_ms, session)

    monkeypatch.setattr(
        swapping, "look", lambda store, keys: looked.append(keys.session) or real(store, keys)
    )
    archiver = archiving.Archiver(store, await location.required(store), Limits())
    async for _ in archiver.walk({"quick": 1000}, 19_000, last_ms=now_ms - 2000):
        pass
    assert (looked, archiver.tally.sessions) == (["due", "new"], 2)


async def test_a_walk_gets_past_many_sessions_of_one_moment(serve, client, store, folder_url, monkeypatch):
    monkeypatch.setattr(resting, "hold_lock", lambda *_: asyncio.sleep(0, False))
    monkeypatch.setattr(archiving, "_AT_ONCE", 2)
    agents = [Agent(name, model=echo()) for name in ("slow", "quick")]
    await serve(*agents, archive=folder_url)
    sessions = [each for each in map(str, range(400)) if store.keys.of(each).partition.number == 0][:9]
    for number, session in enumerate(sessions):
        await outcome(client, agents[number % 3 == 2], "hello", session=session)
        await store.link.call("ZADD", store.keys.partitions[0].resting, 7, session)

    archiver = archiving.Archiver(store, await location.required(store), Limits())
    async for _ in archiver.walk({"quick": 0}, 10**14):
        pass
    assert [await is_in_redis(store, each) for each in sessions] == [True, True, False] * 3
