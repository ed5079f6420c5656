"""Durability `replicated`: what waits while a replica is frozen, and that it goes on afterwards."""

import asyncio
import contextlib
from types import SimpleNamespace

import pytest
from redis.crc import key_slot

from tests.support.waiting import WAIT_SECONDS, entries, logged, outcome, until, until_logged
from tests.topologies.till import Till
from wakeline import Client, Unavailable
from wakeline.store.deleting import tombstones
from wakeline.store.keys import Keys
from wakeline.store.sessions import log
from wakeline.store.store import DEFAULT_PARTITIONS
from wakeline.workers.background.schedules import Ticker


@pytest.fixture
def kind():
    """In a Cluster, the streams and a session can have different replicas."""
    return "cluster"


@pytest.fixture
def master_of(deployments):
    return lambda key: deployments.cluster.master_of(key_slot(key))


@pytest.fixture
def keys(namespace):
    return Keys(namespace, DEFAULT_PARTITIONS)


@pytest.fixture
def session(keys, master_of):
    """One whose master has neither the prompts stream nor the results stream."""
    taken = {master_of(keys.prompts), master_of(keys.results(""))}
    return next(keys.of(name) for name in map(str, range(100)) if master_of(keys.of(name).log) not in taken)


@pytest.fixture
def frozen(deployments, master_of):
    """`async with frozen(key)` freezes the replica of the key's master."""

    @contextlib.asynccontextmanager
    async def freeze(key):
        [replica] = deployments.cluster.replicas_of(master_of(key))
        replica.freeze()
        try:
            yield
        finally:
            replica.thaw()

    yield freeze
    deployments.cluster.settle()


@pytest.fixture
async def till(serve):
    till = Till()
    await serve(till.agent, durability="replicated")
    return till


@pytest.fixture
def worker_waits(caplog):
    return lambda: until(lambda: "confirmation from only 0 of 1 replicas" in caplog.text)


@pytest.fixture
async def hasty(url, namespace):
    async with Client(url, namespace=namespace, durability="replicated", patience=0) as client:
        yield client


async def test_a_prompt_is_not_accepted(frozen, session, client, hasty, till):
    prompt = {"agent": "shop", "text": "pay", "session": session.session, "key": "k"}
    async with frozen(session.log):
        # The master has it from another connection, so the resend itself writes nothing.
        first = await client.send(**prompt)
        for each in (prompt, prompt | {"text": "new", "key": "other"}):
            with pytest.raises(Unavailable, match="may yet take effect"):
                await hasty.send(**each)

    await first.result(WAIT_SECONDS)
    assert (await hasty.send(**prompt)).id == first.id
    assert till.paid == ["pay"]


async def test_a_write_tool_does_not_start(frozen, session, client, till, worker_waits):
    async with frozen(session.log):
        run = await client.send("shop", "pay", session=session.session)
        await until_logged(client, session.session, "tool_started")
        await worker_waits()
        assert till.paid == []

    assert (await run.result(WAIT_SECONDS)).text == "pay"
    assert till.paid == ["pay"]


async def test_an_outcome_is_not_told(frozen, session, keys, client, hasty, raw, till, worker_waits):
    till.open.clear()
    await raw.xadd(keys.prompts, {"agent": "shop", "text": "hi", "session": session.session})
    await until(lambda: is_empty(raw, keys.prompts))
    async with frozen(session.log):
        till.open.set()
        [ended] = await until_logged(client, session.session, "run_succeeded")
        run = await hasty.run(session.session, ended.run)
        told = await asyncio.gather(run.result(), anext(run.stream()), return_exceptions=True)
        assert [type(each) for each in told] == [Unavailable] * 2
        await worker_waits()
        assert await is_empty(raw, keys.results(""))

    assert [each["text"] for each in await entries(raw, keys.results(""), 1)] == ["hi"]
    assert (await run.result(WAIT_SECONDS)).text == "hi"


async def test_a_forwarded_prompt_is_not_trimmed(frozen, session, keys, client, raw, till, worker_waits):
    async with frozen(session.log):
        await raw.xadd(keys.prompts, {"agent": "shop", "text": "hi", "session": session.session})
        await till.asked.wait()
        await worker_waits()
        assert await raw.xlen(keys.prompts) == 1

    await until(lambda: is_empty(raw, keys.prompts))
    await entries(raw, keys.results(""), 1)
    assert len(await logged(client, session.session, "user_message")) == 1


async def test_an_entry_is_not_forwarded(frozen, session, keys, client, raw, till, worker_waits):
    async with frozen(keys.prompts):
        await raw.xadd(keys.prompts, {"agent": "shop", "text": "hi", "session": session.session})
        await worker_waits()
        assert await client.sessions() == []

    assert (await entries(raw, keys.results(""), 1))[0]["text"] == "hi"


async def test_a_result_stays_owed_until_it_is_replicated(frozen, session, keys, raw, till):
    till.open.clear()
    await raw.xadd(keys.prompts, {"agent": "shop", "text": "hi", "session": session.session})
    await until(lambda: is_empty(raw, keys.prompts))
    async with frozen(keys.results("")):
        till.open.set()
        await entries(raw, keys.results(""), 2)
        assert await raw.xlen(session.partition.outbox) == 1

    await until(lambda: is_empty(raw, session.partition.outbox))


async def test_what_delivery_does_for_an_entry_is_replicated_before_the_entry_is_dropped(
    frozen, session, hasty
):
    store = await hasty._store()
    async with frozen(session.head):
        steps = log.forget(store, session, {}), tombstones.reopen(store, session.session)
        outcomes = await asyncio.gather(*steps, return_exceptions=True)

    assert list(map(type, outcomes)) == [Unavailable, Unavailable]


async def test_a_schedule_does_not_take_its_last_run_for_ended(frozen, session, hasty, till):
    run = await hasty.send("shop", "pay", session=session.session)
    await run.result(WAIT_SECONDS)
    ticker = object.__new__(Ticker)
    ticker._store = await hasty._store()
    last = SimpleNamespace(session=session.session, run=run.id)

    async with frozen(session.head):
        with pytest.raises(Unavailable):
            await ticker._is_last_open(SimpleNamespace(last=last, spec=SimpleNamespace(overlap="skip")))


@pytest.mark.parametrize("kind", ["sentinel"])
async def test_work_goes_on_without_one_of_two_replicas_once_it_is_marked_down(
    deployments, url, namespace, till
):
    group = deployments.sentinel
    master, replica = group.master, group.replicas[0]
    replica.kill()
    try:
        async with Client(url, namespace=namespace, durability="replicated", patience=WAIT_SECONDS) as client:
            assert (await outcome(client, "shop", "pay")).text == "pay"
    finally:
        replica.start("--replicaof", "127.0.0.1", master.port)
        await asyncio.to_thread(group.settle)


async def is_empty(raw, stream):
    return await raw.xlen(stream) == 0
