"""An agent with an effect, whose replies are numbered."""

import itertools

from wakeline import Agent, ToolContext, tool
from wakeline.testing import FunctionModel, call


def payer():
    """Returns the agent, and the list that gets each payment's context."""
    paid, numbers = [], itertools.count(1)

    @tool
    async def pay(ctx: ToolContext):
        paid.append(ctx.context)
        return "paid"

    def reply(request):
        last = request.messages[-1]
        return call("pay") if last.text.endswith("pay") else f"{last.text} {next(numbers)}"

    return Agent("a", model=FunctionModel(reply), tools=[pay]), paid
