"""A delete on a server that is full, and under a worker that is frozen."""

import signal

import pytest

from tests.support.servers import RedisServer
from tests.support.traces import keys_with
from tests.support.waiting import entries, outcome, until
from tests.wakeline.client.deleting.aids import SECRET, asking, delegating, echo, listed
from wakeline import Client, Unavailable, Worker


async def test_a_full_server_lets_a_delete_through_and_its_replica_confirms_it(server, raw, namespace):
    await raw.config_set("repl-diskless-sync-delay", 0)
    prompts, results = f"{namespace}:prompts", f"{namespace}:results"
    await raw.xgroup_create(results, "billing", mkstream=True)
    agents = [delegating("top", asking()), asking(), echo()]
    async with Worker(agents, server.url, namespace=namespace, projectors=False):
        for fields in ({}, {"agent": "echo"}, {"agent": "top"}):
            await raw.xadd(prompts, {"text": SECRET, "session": "s"} | fields)
        await entries(raw, results, 3)
    await raw.xadd(prompts, {"agent": "echo", "text": SECRET, "session": "s"})

    async def is_online():
        return (await raw.info("replication")).get("slave0", {}).get("state") == "online"

    with RedisServer("--replicaof", "127.0.0.1", server.port) as replica:
        await until(is_online)
        await raw.config_set("maxmemory", 1)
        async with Client(server.url, namespace=namespace, durability="replicated", patience=30) as client:
            await client.delete("s")

            assert await keys_with(raw, namespace, SECRET) == await listed(client) == []
            assert replica.call("KEYS", "*:log:*") == []
    async with Client(server.url, namespace=namespace, patience=0) as hasty:
        with pytest.raises(Unavailable, match="out of memory"):
            await hasty.send("echo", "Hello")


async def test_retention_goes_on_while_the_server_is_full(server, client, raw, namespace):
    async with Worker([echo(retention=1)], server.url, namespace=namespace, drain=0):
        await outcome(client, "echo", SECRET, session="s")
        await raw.config_set("maxmemory", 1)

        async def is_gone():
            return not await keys_with(raw, namespace, SECRET)

        await until(is_gone)
        await raw.config_set("maxmemory", 0)


async def test_a_frozen_worker_with_a_reply_in_hand_neither_revives_it_nor_pays(crew, client):
    crew.hold("reply")
    await crew.start(1, "--lease", 0.5)
    run = await client.send("shop", "pay", session="s")
    frozen = await crew.worker_inside("reply")

    await client.delete("s")
    anew = await client.send("shop", "reserve", session="s")
    crew.release("reply")
    frozen.send_signal(signal.SIGCONT)

    assert [(await each.result(30)).status for each in (run, anew)] == ["cancelled", "succeeded"]
    assert crew.effects("pay") == []
    assert {event.run for event in await client.events("s")} == {anew.id}
