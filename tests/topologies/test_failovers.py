"""Masters change and slots move while prompts arrive, by client and by stream."""

import asyncio
import contextlib
from collections import Counter

import pytest
from redis.crc import key_slot

from tests.support.topologies import wait_for
from tests.support.waiting import WAIT_SECONDS, until
from tests.topologies.till import Till
from wakeline import Client, Unavailable
from wakeline.admin.verify import verify
from wakeline.store.keys import Keys
from wakeline.store.store import DEFAULT_PARTITIONS, Store

SESSIONS = [f"s{number}" for number in range(6)]


class Load:
    """Each sender waits for a prompt's outcome before the next, so the load suits any machine."""

    def __init__(self, client, store, till):
        self._client, self._store, self._till = client, store, till
        self._done = {session: [] for session in [*SESSIONS, "raw"]}
        self._is_over = False
        self._senders = [asyncio.create_task(self._keep_sending(session)) for session in self._done]

    async def goes_on(self):
        """Returns once every session has ended two more runs."""
        goals = {session: len(done) + 2 for session, done in self._done.items()}
        await until(
            lambda: (
                all(len(self._done[session]) >= goal for session, goal in goals.items())
                or any(sender.done() for sender in self._senders)
            )
        )

    async def check(self):
        self._is_over = True
        await asyncio.wait_for(asyncio.gather(*self._senders), WAIT_SECONDS)
        paid = Counter(self._till.paid)
        assert [order for order, times in paid.items() if times > 1] == []
        for session, done in self._done.items():
            messages = await self._client.transcript(session)
            logged = [(each.text, messages[at + 3].text) for at, each in enumerate(messages) if not at % 4]
            # Each prompt once and in order, with the outcome that its sender was told.
            assert logged == done
            for order, answer in done:
                assert "may or may not" in answer or paid[order] == ("Not run" not in answer), answer

    async def close(self):
        for sender in self._senders:
            sender.cancel()
        await asyncio.wait(self._senders)

    async def _keep_sending(self, session):
        while not self._is_over:
            order = f"pay {session} {len(self._done[session])}"
            answer = await (self._publish(order) if session == "raw" else self._send(session, order))
            self._done[session].append((order, answer))

    async def _send(self, session, order):
        run = await self._client.send("shop", order, session=session, key=order)
        return (await run.result()).text

    async def _publish(self, order):
        link, keys = self._store.link, self._store.keys
        fields = ("agent", "shop", "text", order, "session", "raw", "key", order)
        await link.call("XADD", keys.prompts, "*", *fields, confirm=True)

        async def answers():
            found = await link.call("XREVRANGE", keys.results(""), "+", "-", "COUNT", 8)
            return [each[each.index(b"text") + 1].decode() for _, each in found if order.encode() in each]

        return (await until(answers))[0]


@pytest.fixture
def under_load(serve, url, namespace):
    @contextlib.asynccontextmanager
    async def run(durability):
        till = Till()
        for _ in range(2):
            await serve(till.agent, durability=durability, lease=1)
        store = await Store.open(url, namespace, patience=None, replicated=durability == "replicated")
        async with Client(url, namespace=namespace, durability=durability, patience=WAIT_SECONDS) as client:
            load = Load(client, store, till)
            try:
                await load.goes_on()
                yield load
                await load.goes_on()
                await load.check()
            finally:
                await load.close()
                await store.close()
        assert [finding async for finding in verify(url, namespace)] == []

    return run


def slot_of(namespace, session):
    return key_slot(Keys(namespace, DEFAULT_PARTITIONS).of(session).log)


@pytest.mark.parametrize("kind", ["sentinel", "cluster"])
async def test_a_master_dies_with_writes_that_its_replicas_lack(
    under_load, deployments, kind, url, namespace
):
    group = getattr(deployments, kind)
    master = group.master if kind == "sentinel" else group.master_of(slot_of(namespace, "probe"))
    replicas = group.replicas if kind == "sentinel" else group.replicas_of(master)

    def set_password(password):
        for replica in replicas:
            group.call(replica, "CONFIG", "SET", "masterauth", password)

    async with (
        under_load("replicated"),
        Client(url, namespace=namespace, durability="replicated", patience=0) as probe,
    ):
        # On loopback a replica is never behind, unless it is shut out.
        set_password("wrong")
        try:
            group.call(master, "CLIENT", "KILL", "TYPE", "replica")
            with pytest.raises(Unavailable, match="no replica online"):
                await probe.send("shop", "lost", session="probe")
            master.kill()
        finally:
            set_password("data")
        new = await asyncio.to_thread(group.promoted, master)
        await asyncio.to_thread(master.start, *(("--replicaof", "127.0.0.1", new.port) if new else ()))
        await asyncio.to_thread(group.settle)

    async with Client(url, namespace=namespace) as client:
        assert await client.sessions(prefix="probe") == []


@pytest.mark.parametrize("kind", ["sentinel"])
async def test_a_master_is_replaced_while_it_still_takes_writes(under_load, deployments):
    group = deployments.sentinel
    old = group.master
    async with under_load("replicated"):
        group.ask(group.sentinels[0], "FAILOVER", group.NAME)
        new = await asyncio.to_thread(group.promoted, old)
        await until(lambda: "cmd=eval" not in group.call(old, "CLIENT", "LIST"))
        # The Sentinels would take some seconds more to tell it.
        group.call(old, "REPLICAOF", "127.0.0.1", new.port)
        await asyncio.to_thread(group.settle)


@pytest.mark.parametrize("kind", ["cluster"])
@pytest.mark.parametrize("durability", ["master", "replicated"])
async def test_slots_move(under_load, deployments, namespace, durability):
    cluster = deployments.cluster
    keys = [f"{namespace}:{name}".encode() for name in ("prompts", "results", "{meta}")]

    def migrate(slot):
        source = cluster.master_of(slot)

        def redirections():
            errors = cluster.facts(source, "errorstats")
            return errors.get("errorstat_ASK"), errors.get("errorstat_TRYAGAIN")

        before = redirections()
        with cluster.migrating(slot) as move:
            # Key by key, until the load has met the slot on its way.
            wait_for(lambda: move(1) is not None and redirections() != before, "it is met")

    async with under_load(durability) as load:
        for slot in (slot_of(namespace, SESSIONS[0]), *map(key_slot, keys)):
            await asyncio.to_thread(migrate, slot)
            await load.goes_on()


@pytest.mark.parametrize("kind", ["sentinel", "cluster"])
async def test_a_master_hangs_and_wakes_after_it_was_replaced(under_load, deployments, kind, namespace):
    group = getattr(deployments, kind)
    old = group.master if kind == "sentinel" else group.master_of(slot_of(namespace, SESSIONS[0]))
    async with under_load("replicated"):
        old.freeze()
        try:
            new = await asyncio.to_thread(group.promoted, old)
        finally:
            old.thaw()
        if kind == "sentinel":
            await until(lambda: "cmd=eval" not in group.call(old, "CLIENT", "LIST"))
            group.call(old, "REPLICAOF", "127.0.0.1", new.port)
        await asyncio.to_thread(group.settle)
