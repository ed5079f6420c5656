from tests.support.models import echo
from tests.support.waiting import outcome
from wakeline import Agent
from wakeline.projections.runs import runs_in


async def test_the_listed_runs_are_those_of_the_logs(serve, client):
    await serve(Agent("a", model=echo()))
    for _ in range(3):
        await outcome(client, "a", "Hi.", session="s")

    assert await client.runs(agent="a") == runs_in(await client.events("s"))[::-1]
