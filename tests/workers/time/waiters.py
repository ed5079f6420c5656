"""Models, teams and steps for the tests of tools that wait."""

from datetime import timedelta

from tests.support.models import calling
from tests.support.waiting import logged
from wakeline import Agent
from wakeline.testing import FunctionModel, call

HOUR = timedelta(hours=1)


def on_x(*calls):
    """Makes the calls for the prompt "x", and echoes all else."""
    return FunctionModel(lambda request: list(calls) if (text := request.messages[-1].text) == "x" else text)


def team(leaf):
    middle = Agent("middle", model=calling(call(leaf.name, task="x")), delegates=[leaf])
    return Agent("a", model=on_x(call("middle", task="x")), delegates=[middle]), middle, leaf


async def park(client, **settings):
    run = await client.send("a", "x", session="s", **settings)
    result = await run.result(30)
    assert result.status == "waiting"
    return run, result.waiting_for[0]


async def results(client, session="s"):
    return [(each.outcome, each.content[0].text) for each in await logged(client, session, "tool_executed")]
