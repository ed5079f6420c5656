from tests.support.models import echo
from tests.support.waiting import outcome
from tests.topologies.deployments import documented_rule
from wakeline import Agent, Client, Worker


async def test_runs_are_listed_and_forgotten(serve, client):
    await serve(Agent("a", model=echo()))
    runs = {
        f"s{number}": (await outcome(client, "a", "Hi.", session=f"s{number}")).run for number in range(20)
    }
    await client.delete("s7")
    del runs["s7"]

    for filters in ({}, {"agent": "a", "status": "succeeded"}, {"prefix": "s"}):
        assert {each.session: each.run for each in await client.runs(**filters)} == runs
    assert {each.session for each in await client.sessions(order="activity")} == runs.keys()


async def test_a_user_who_may_only_read_gets_what_no_projector_has_stored(deployments, namespace):
    server, agent = deployments.server("redis-8"), Agent("a", model=echo())
    name, *rule = documented_rule(namespace)
    server.call("ACL", "SETUSER", name, "reset", *rule, "-@all", "+@read", "+eval", "+evalsha", "+time")
    async with (
        Worker(agent, server.url, namespace=namespace, projectors=False),
        Client(server.url, namespace=namespace) as client,
        Client(f"redis://{name}:secret@127.0.0.1:{server.port}", namespace=namespace) as reader,
    ):
        await outcome(client, "a", "Hi.", session="s")
        await outcome(client, "a", "Hi.", session="t")
        await client.runs()
        await outcome(client, "a", "Hi.", session="s")

        seen = await reader.runs(), await reader.sessions(order="activity")

        assert seen == (await client.runs(), await client.sessions(order="activity"))
        assert list(map(len, seen)) == [3, 2]
