"""A shop whose model does what the test has last told it to."""

from tests.support.waiting import WAIT_SECONDS
from wakeline import Agent, ToolContext, ToolError, tool
from wakeline.testing import FunctionModel, call


class Shop:
    """`plan` has the replies after a prompt, each a call or several. Then it repeats the last result."""

    def __init__(self, effect="write", **options):
        self.paid, self.requests, self.faults = [], [], {}
        self.plan = [call("pay", order=1)]

        @tool(effect=effect, **options)
        async def pay(ctx: ToolContext, order: int, cents: float = 100, note: str | None = None):
            fault = self.faults.pop(order, None)
            if isinstance(fault, ToolError):
                raise fault
            self.paid.append(order)
            if fault:
                raise fault
            return f"receipt {len(self.paid)}"

        self.pay, self.model = pay, FunctionModel(self._reply)

    def agent(self, name="shop", tools=(), **settings):
        return Agent(name, model=self.model, tools=[self.pay, *tools], **settings)

    def _reply(self, request):
        self.requests.append(request)
        since = request.messages[max(at for at, each in enumerate(request.messages) if each.role == "user") :]
        count = sum(each.role == "assistant" for each in since)
        return self.plan[count] if count < len(self.plan) else request.messages[-1].text


def boss(name, tasks, delegate, *others):
    """One that gives all of `tasks` at once, as they are at that moment; then the agents below it."""
    agent = getattr(delegate, "agent", delegate)

    def reply(request):
        last = request.messages[-1]
        return last.text if last.role == "tool" else [call(agent.name, task=each) for each in tasks]

    return Agent(name, model=FunctionModel(reply), delegates=[delegate]), agent, *others


async def retried(client, session="s", run=None):
    return await (await client.retry(session, run)).result(WAIT_SECONDS)


async def said(client, session="s"):
    return [(each.role, each.text) for each in await client.transcript(session)]
