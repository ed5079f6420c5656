"""An agent whose calls wait for a person."""

from tests.support.models import calling
from tests.support.waiting import outcome
from wakeline import Agent, ask_user, tool


@tool(approval=True)
async def refund(cents: int, note: str = ""):
    return f"refunded {cents}"


def desk(*calls, name="a", **settings):
    return Agent(name, model=calling(*calls), tools=[refund, ask_user], **settings)


async def parked(client, session="s", agent="a"):
    """The ids of the calls that a new run waits on."""
    result = await outcome(client, agent, "go", session=session)
    assert result.status == "waiting"
    return [each.call for each in result.waiting_for]
