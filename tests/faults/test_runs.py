"""The list of runs on a server that is full."""

import pytest

from tests.projections.test_runs import ECHO, rebuild, sessions_of
from tests.support.waiting import outcome
from wakeline import Unavailable, Worker
from wakeline.store.store import Store


async def test_a_full_server_lists_runs_and_refuses_a_rebuild_before_it_drops_them(
    server, client, raw, namespace
):
    async with Worker(ECHO, server.url, namespace=namespace, projectors=False):
        await outcome(client, "echo", "Hi.", session="s")
    store = await Store.open(server.url, namespace, patience=0)
    await raw.config_set("maxmemory", 1)
    assert sessions_of(await client.runs()) == ["s"]
    stored = await raw.keys("*:runs:*")

    with pytest.raises(Unavailable, match="out of memory"):
        await rebuild(store)
    await store.close()

    assert await raw.keys("*:runs:*") == stored != []
