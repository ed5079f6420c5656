"""Sentinels and Cluster nodes say where the master is. Their word may be stale, or slow to arrive."""

import asyncio
import time

import pytest

from tests.support.servers import RedisServer, free_port, need_server
from tests.support.topologies import Sentinel
from tests.topologies.deployments import documented_rule
from wakeline import Client, Unavailable
from wakeline.store.connection import nodes
from wakeline.store.connection.channel import Channel


def watching(server):
    """A Sentinel with no quorum, which goes on naming the server whatever happens."""
    monitor = f"sentinel monitor main 127.0.0.1 {server.port} 2\n"
    return RedisServer("--sentinel", binary=need_server("redis-8"), config=monitor)


@pytest.mark.parametrize("server_kind", ["redis-7.0", "redis-8", "valkey"])
async def test_a_master_that_comes_back_as_an_empty_replica_is_not_read_from(server_kind, namespace):
    config = f"user {' '.join(documented_rule(namespace))}\n"
    with RedisServer(binary=need_server(server_kind), config=config) as server, watching(server) as sentinel:
        url = f"redis+sentinel://{namespace}:secret@127.0.0.1:{sentinel.port}/main"
        async with Client(url, namespace=namespace, patience=0) as client:
            run = await client.send("a", "hi", session="s")
            server.kill()
            await asyncio.to_thread(server.start, "--replicaof", "127.0.0.1", free_port())

            for read in (run.result, client.sessions):
                with pytest.raises(Unavailable, match="no longer a master"):
                    await read()


async def test_a_replaced_master_that_comes_back_empty_is_not_read_from(namespace, monkeypatch):
    # The client is idle, and its next regular look at the Sentinels comes too late.
    monkeypatch.setattr(nodes, "_LOOK_SECONDS", 600)
    with Sentinel(replicas=1, binary=need_server("redis-8")) as group:
        async with Client(group.url, namespace=namespace, durability="replicated") as client:
            await client.send("a", "hi", session="s")
            old = group.master
            old.kill()
            await asyncio.to_thread(group.promoted, old)
            await asyncio.to_thread(old.start)

            assert [each.session for each in await client.sessions()] == ["s"]


async def test_a_master_needs_neither_hello_nor_its_sentinel_to_be_reached_again(namespace):
    with RedisServer("--rename-command", "HELLO", "") as server, watching(server) as sentinel:
        async with Client(f"redis+sentinel://127.0.0.1:{sentinel.port}/main", namespace=namespace) as client:
            await client.send("a", "hi", session="s")
            sentinel.kill()
            server.call("CLIENT", "KILL", "TYPE", "normal")

            assert [each.session for each in await client.sessions()] == ["s"]


@pytest.mark.parametrize("kind", ["sentinel", "cluster"])
async def test_a_blocked_event_loop_is_not_taken_for_a_silent_server(url, namespace, monkeypatch):
    # One address, so that there is no other to ask.
    first, _, others = url.partition(",")
    url = first + "".join(others.partition("/")[1:])
    ask_all, blocks = Channel.ask_all, [2.1]

    async def ask_and_block(channel, *commands):
        if blocks:
            asyncio.get_running_loop().call_soon(time.sleep, blocks.pop())
        return await ask_all(channel, *commands)

    monkeypatch.setattr(Channel, "ask_all", ask_and_block)

    async with Client(url, namespace=namespace) as client:
        assert await client.sessions() == []


async def test_a_sentinel_that_hangs_is_given_up_on():
    with RedisServer() as server, watching(server) as sentinel:
        sentinel.freeze()
        with pytest.raises(Unavailable, match="no reply for 2 s"):
            async with Client(f"redis+sentinel://127.0.0.1:{sentinel.port}/main"):
                pass
