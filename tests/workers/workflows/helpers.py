import asyncio

from tests.support.waiting import WAIT_SECONDS, until
from wakeline import Agent, ToolError, tool
from wakeline.testing import FunctionModel

shouter = Agent("shouter", model=FunctionModel(lambda request: request.messages[-1].text.upper()))


async def ended(run):
    """The run's outcome, past any waits."""

    async def found():
        result = await run.result(WAIT_SECONDS)
        return None if result.status == "waiting" else result

    return await until(found)


class Shop:
    """Tools that note their calls. `hold` waits for `gate`."""

    def __init__(self):
        self.done, self.gate, self.holding = [], asyncio.Event(), asyncio.Event()

        @tool
        async def charge(cents: int) -> int:
            self.done.append(f"charge {cents}")
            return cents

        @tool
        async def refund(cents: int) -> None:
            self.done.append(f"refund {cents}")

        @tool(effect="read")
        async def look(what: str = "") -> str:
            self.done.append(f"look {what}".strip())
            return what

        @tool
        async def ship() -> None:
            raise ToolError("Out of stock.")

        @tool
        async def hold() -> str:
            self.holding.set()
            await self.gate.wait()
            self.done.append("held")
            return "held"

        self.charge, self.refund, self.look, self.ship, self.hold = charge, refund, look, ship, hold
