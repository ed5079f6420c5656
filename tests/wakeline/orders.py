"""A workflow with a step of each kind, for the tests of what shows one."""

import asyncio

from tests.support.waiting import until_logged
from tests.workers.workflows.helpers import Shop, shouter
from wakeline import Flow, tool, workflow

STEPS = ["call:charge#1", "map#1[0]/run:shouter#1", "map#1[1]/run:shouter#1", "approval#1"]
"""Those up to the approval."""


class Orders(Shop):
    """A cancel refunds. After the prompt `slow`, that waits for the signal `refunded`."""

    def __init__(self):
        super().__init__()

        @workflow(name="a")
        async def order(flow: Flow, text: str) -> dict:
            await flow.call(self.charge, 5)
            try:
                labels = await flow.map(lambda each: flow.run(shouter, each), ["x", "y"])
                is_approved = await flow.approval("Ship these?", labels)
                await flow.sleep(3600 if text == "nap" else 0.001)
                return {"approved": is_approved}
            except asyncio.CancelledError:
                if text == "slow":
                    await flow.wait_for("refunded")
                await flow.call(self.refund, 5)
                raise

        self.agents = order, shouter


async def parked(client, text="go", session="s"):
    """Returns the approval's call."""
    await client.send("a", text, session=session)
    return (await until_logged(client, session, "approval_requested"))[0].call


def flaky(gate):
    """A tool whose first attempt fails. The second waits for `gate`."""
    attempts = []

    @tool(effect="read", retries=1)
    async def fetch() -> str:
        attempts.append(1)
        if len(attempts) == 1:
            raise ConnectionError
        await gate.wait()
        return "fetched"

    return fetch
