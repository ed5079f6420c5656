"""The hand-over from format 1, with workers and commands of the real release."""

import asyncio
import itertools

import pytest

from tests.compatibility.portable import command
from tests.compatibility.released import CURRENT, Pool, released
from tests.support.models import echo
from tests.support.waiting import WAIT_SECONDS, entries, logged, metric, outcome, until
from wakeline import Agent, Client, Refused, Worker
from wakeline.store.keys import Keys
from wakeline.store.scheduling import queues
from wakeline.store.shared import agents, handover
from wakeline.store.store import Store
from wakeline.workers.background import maintenance


@pytest.fixture
def pool(real_url, namespace, tmp_path):
    with Pool(real_url, namespace, tmp_path) as pool:
        yield pool


@pytest.fixture
def keys(namespace):
    return Keys(namespace, 16)


@pytest.fixture
def has_format(raw, keys):
    async def has(number):
        return await raw.get(keys.format) == f"{number} 16"

    return has


async def test_a_rolling_deploy_under_load_loses_and_fails_nothing(
    pool, real_url, raw, namespace, has_format
):
    old = await asyncio.gather(pool.start(released()), pool.start(released()))
    runs, published, is_over = [], [], asyncio.Event()

    async def load(client):
        for number in itertools.takewhile(lambda _: not is_over.is_set(), itertools.count()):
            runs.append(await client.send("shop", "pay", session=f"sent{number % 7}"))
            entry = {"agent": "shop", "text": "pay", "session": f"published{number}"}
            published.append(await raw.xadd(f"{namespace}:prompts", entry))
            await asyncio.sleep(0.03)  # The rate of the load.

    async def some_more_are_paid():
        count = len(pool.ledger.entries())
        await until(lambda: len(pool.ledger.entries()) > count + 10)

    async with Client(real_url, namespace=namespace) as client, asyncio.TaskGroup() as group:
        parked = await client.send("shop", "refund", session="parked")
        [wait] = (await parked.result(WAIT_SECONDS)).waiting_for
        sending = group.create_task(load(client))
        new = await asyncio.gather(pool.start(CURRENT), pool.start(CURRENT))
        await old[0].stop()
        await some_more_are_paid()
        assert await has_format(1)
        assert {each.pid for each in pool.ledger.entries()} <= {each.pid for each in old}
        assert all("waits" in each.log for each in new)

        await old[1].stop()
        await until(lambda: has_format(2))
        await some_more_are_paid()
        is_over.set()
        await sending
        await client.approve("parked", wait.call)

        assert {(await each.result(WAIT_SECONDS)).text for each in runs} == {"paid"}
        assert (await parked.result(WAIT_SECONDS)).text == "refunded"

        async def all_results():
            found = {each["prompt"]: each["text"] for each in await entries(raw, f"{namespace}:results", 1)}
            return len(found) == len(published) and found

        assert await until(all_results) == dict.fromkeys(published, "paid")
    assert len(pool.ledger.entries()) == len(runs) + len(published) + 1
    assert (await command(real_url, namespace, "verify", "--json"))[-1]["status"] == "ok"
    assert not [each.log for each in (*old, *new) if "ERROR" in each.log]
    refused = released().attempt("wakeline", "sessions", "--url", real_url, "--namespace", namespace)
    assert (refused.returncode, "Upgrade" in refused.stderr) == (1, True)


async def test_a_released_worker_that_was_frozen_does_no_harm(
    pool, real_url, raw, namespace, keys, has_format
):
    old = await pool.start(released(), "--lease", 2)
    async with Client(real_url, namespace=namespace) as client:
        pool.ledger.hold("held")
        await client.send("shop", "pay", session="held")
        await until(pool.ledger.entries)
        old.freeze()
        # As it looks once it has missed its reports.
        await raw.delete(keys.workers)
        first = await pool.start(CURRENT)
        assert await has_format(2)

        old.thaw()
        pool.ledger.release("held")
        await old.until_says("lease was lost")
        await until(lambda: logged(client, "held", "run_succeeded"))

    await first.stop()
    async with Client(real_url, namespace=namespace) as client:
        runs = [await client.send("shop", "pay") for _ in range(10)]
        await old.until_says(f"{runs[-1].session}] The session was written by a newer release")
        await old.stop()
        new = await pool.start(CURRENT)
        assert {(await each.result(WAIT_SECONDS)).text for each in runs} == {"paid"}
    assert [each.pid for each in pool.ledger.entries()] == [old.pid] + [new.pid] * 10


async def test_a_released_worker_that_wakes_can_serve_a_prompt_from_before_the_upgrade(
    pool, real_url, raw, namespace, keys
):
    old = await pool.start(released())
    old.freeze()
    await raw.delete(keys.workers)
    await (await pool.start(CURRENT)).stop()
    async with Client(real_url, namespace=namespace) as client:
        run = await client.send("shop", "pay", session="s")
        await raw.hset(keys.of("s").head, "format", 1)
        old.thaw()

        assert (await run.result(WAIT_SECONDS)).text == "paid"
    assert "ERROR" not in old.log


async def test_a_deadline_ends_a_run_that_the_release_had_stranded(pool, real_url, raw, namespace, keys):
    old = await pool.start(released())
    async with Client(real_url, namespace=namespace) as client:
        run = await client.send("shop", "refund", session="s", deadline=3)
        await run.result(WAIT_SECONDS)
        await old.stop()
        # As a released worker without the run's tool leaves it.
        session, [started] = keys.of("s"), await logged(client, "s", "run_started")
        queue = queues.for_version("shop", started.version)
        await raw.rename(session.partition.due("shop"), session.partition.due(queue))
        await raw.sadd(session.partition.wanted, queue)
        await raw.hset(session.head, "due", queue)

        async with Worker(Agent("shop", model=echo()), real_url, namespace=namespace):
            [failed] = await until(lambda: logged(client, "s", "run_failed"))

    assert failed.kind == "deadline"


async def test_a_new_client_on_format_1_writes_only_what_the_release_reads(
    pool, real_url, namespace, has_format, tmp_path
):
    await pool.start(released())
    async with Client(real_url, namespace=namespace) as client:
        await client.create("s", history=[{"role": "user", "content": "Earlier"}])
        assert (await outcome(client, "shop", "pay", session=await client.fork("s"))).text == "paid"
        parked = await client.send("shop", "refund", session="s")
        [wait] = (await parked.result(WAIT_SECONDS)).waiting_for
        assert [await client.approve("s", wait.call) for _ in range(2)] == [True, False]
        assert (await parked.result(WAIT_SECONDS)).text == "refunded"
        await client.delete("s")
        with pytest.raises(Refused, match="needs storage format 2"):
            await client.send("shop", "pay", overrides={"reasoning_effort": "low"})

    await command(real_url, namespace, "rebuild", "--json")
    await command(real_url, namespace, "export", tmp_path / "way-back.jsonl")
    target = ("--url", real_url, "--namespace", f"{namespace}-back")
    await asyncio.to_thread(released().run, "wakeline", "import", tmp_path / "way-back.jsonl", *target)
    assert await has_format(1)


async def test_a_client_that_is_open_across_the_upgrade_gets_the_new_features(
    serve, raw, keys, url, namespace
):
    await raw.set(keys.format, "1 16")
    async with Client(url, namespace=namespace) as client:
        await serve(Agent("a", model=echo()))

        assert (await outcome(client, "a", "x", overrides={"reasoning_effort": "low"})).text == "x"


async def test_a_format_2_export_is_refused_by_a_format_1_namespace(
    serve, client, raw, url, namespace, tmp_path, capsys
):
    await serve(Agent("a", model=echo()))
    await outcome(client, "a", "x")
    await command(url, namespace, "export", tmp_path / "new.jsonl")
    await raw.set(Keys(f"{namespace}-old", 16).format, "1 16")

    await command(url, f"{namespace}-old", "import", tmp_path / "new.jsonl", "--json", code=1)

    assert "needs storage format 2" in " ".join(capsys.readouterr().err.split())
    assert await raw.keys(f"{namespace}-old:*head*") == []


@pytest.fixture
async def older_worker(raw, keys, url, namespace):
    await raw.set(keys.format, "1 16")
    store = await Store.open(url, namespace, patience=5)
    await agents.report_presence(store, "old", agents.Presence(store.clock.now_ms(), "host", (), ()))
    await store.close()


@pytest.mark.usefixtures("older_worker")
async def test_a_worker_that_waits_reports_that_redis_is_up(raw, keys, url, namespace, monkeypatch):
    monkeypatch.setattr(maintenance, "_MEASURE_SECONDS", 0.05)

    async with Worker(Agent("a", model=echo()), url, namespace=namespace) as worker:
        assert metric(worker, "redis_up") == 1
        await raw.xadd(keys.prompts, {"agent": "a", "text": "Hi"})
        await until(lambda: metric(worker, "prompts_unread") == 1)

    assert await raw.get(keys.format) == "1 16"


@pytest.mark.usefixtures("older_worker")
async def test_a_worker_that_waits_can_be_stopped_and_has_changed_nothing(raw, keys, url, namespace):
    before = {key: await raw.type(key) for key in await raw.keys(f"{namespace}:*")}

    async with Worker(Agent("a", model=echo()), url, namespace=namespace):
        pass

    assert {key: await raw.type(key) for key in await raw.keys(f"{namespace}:*")} == before
    assert await raw.get(keys.format) == "1 16"


@pytest.mark.parametrize("scripts_before_the_crash", [0, 1, 9, 17])
async def test_the_hand_over_is_safe_to_interrupt_and_to_race(
    raw, keys, url, namespace, scripts_before_the_crash
):
    await raw.set(keys.format, "1 16")
    for each in keys.partitions:
        await raw.hset(each.leases, "s", "old.token")
    first, slow, *others = stores = [await Store.open(url, namespace, patience=5) for _ in range(4)]
    real, count = first.link.run, itertools.count()

    async def crashing(*arguments, **options):
        if next(count) >= scripts_before_the_crash:
            raise InterruptedError
        return await real(*arguments, **options)

    first.link.run = crashing
    await asyncio.gather(handover.hand_over(first), return_exceptions=True)
    await asyncio.gather(*map(handover.hand_over, others))
    revoked = {await raw.hget(each.leases, "s") for each in keys.partitions}
    await raw.hset(keys.partitions[0].leases, "s", "new.token")
    await handover.hand_over(slow)

    locks = [keys.format_1_intake_lock, *(each.format_1_outbox_lock for each in keys.partitions)]
    assert (await raw.get(keys.format), revoked) == ("2 16", {"retired"})
    assert {(await raw.get(each), await raw.ttl(each)) for each in locks} == {("retired", -1)}
    assert await raw.hget(keys.partitions[0].leases, "s") == "new.token"
    await asyncio.gather(*(each.close() for each in stores))
