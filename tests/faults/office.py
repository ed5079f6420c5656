"""An app whose tools wait. It keeps the ledger of `shop.py`."""

from tests.faults.shop import act
from wakeline import Agent, ToolContext, tool
from wakeline.testing import FunctionModel, call


@tool
def nap(ctx: ToolContext):
    act("nap", ctx)
    return ctx.sleep(2)


def shipped(ctx: ToolContext):
    return ctx.wait_for("shipped")


@tool(reconcile=shipped)
def order(ctx: ToolContext):
    act("order", ctx)
    return shipped(ctx)


def reply(request):
    text = request.messages[-1].text
    return call(text) if text in ("nap", "order") else text


office = Agent("office", model=FunctionModel(reply), tools=[nap, order])
