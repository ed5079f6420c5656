import pytest

from tests.support.traces import keys_with
from tests.support.waiting import entries, until
from tests.topologies import test_suite
from tests.wakeline.client.deleting.aids import SECRET, Words, delegating, echo, listed
from wakeline import Client

nothing_is_refused = test_suite.nothing_is_refused


@pytest.mark.parametrize("kind", ["redis-7.0", "valkey", "sentinel", "cluster", "acl"])
async def test_delete_and_retention_leave_no_text(serve, raw, url, namespace, kind):
    durability = "replicated" if kind == "sentinel" else "master"
    agents = delegating("top", echo()), echo(), echo("brief", retention=0.001)
    await serve(*agents, projections=[Words()], durability=durability)
    await raw.xadd(f"{namespace}:prompts", {"text": SECRET, "session": "{x}"})
    for agent, text, session in (("top", SECRET, "{x}"), ("echo", "neighbour", "kept")):
        await raw.xadd(f"{namespace}:prompts", {"agent": agent, "text": text, "session": session})
    await entries(raw, f"{namespace}:results", 3)

    async with Client(url, namespace=namespace, durability=durability) as client:
        await client.send("brief", "Hello")
        await client.delete("{x}")

        assert SECRET not in repr([await raw.xrange(f"{namespace}:{each}") for each in ("results", "dead")])
        # That user may not list keys.
        assert kind == "acl" or await keys_with(raw, namespace, SECRET) == []

        await client.create("{x}")

        async def has_expired():
            return await listed(client) == ["kept", "{x}"]

        await until(has_expired)
