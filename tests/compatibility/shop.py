"""The app that the stored samples were written by. Add to it, but keep what their unfinished runs need."""

import asyncio

from wakeline import Agent, Compaction, Flow, Hook, Projection, State, ToolContext, Transition, tool, workflow
from wakeline.testing import FunctionModel, call

_counted = set()


class Runs(Projection):
    name = "runs"

    def fold(self, row, event):
        return (row or 0) + (event.type == "run_started")


class Careful(Hook):
    def before_model(self, ctx, request):
        return request.replace(instructions="Be very brief.") if ctx.get("brief") else None

    def before_tool(self, ctx, call):
        return self.block("Closed.") if ctx.get("closed") else None


@tool
def pay(ctx: ToolContext):
    """Pay."""
    return ctx.deps(ctx.session, "paid")


@tool(approval=True)
def refund(ctx: ToolContext):
    """Pay back."""
    return ctx.deps(ctx.session, "refunded")


@tool
def charge(ctx: ToolContext):
    """Ask for a payment, and wait for it."""
    return ctx.wait_for("paid")


@tool(effect="read", retries=1)
def count(ctx: ToolContext) -> int:
    """Count the stock, which fails at first."""
    if ctx.session not in _counted:
        _counted.add(ctx.session)
        raise ConnectionError
    return 2


@tool
def undo(ctx: ToolContext):
    """Take a payment back."""
    return ctx.deps(ctx.session, "undone")


@workflow
async def order(flow: Flow, item: str) -> dict:
    stock = await flow.call(count)
    labels = await flow.map(lambda number: flow.run("clerk", f"{item} {number}"), range(stock))
    await flow.sleep(0.001)
    paid = await flow.call(pay)
    try:
        is_approved = await flow.approval("Ship these?", labels)
        return {"labels": labels, "paid": paid, "shipped": is_approved and await flow.wait_for("shipped")}
    except asyncio.CancelledError:
        await flow.call(undo)
        raise


def is_member(ctx):
    return ctx.get("member")


def reply(request):
    """A prompt's first word names the tool to call. Anything else is said back."""
    last = request.messages[-1]
    first, _, rest = last.text.partition(" ")
    if last.role == "user" and first in {each.name for each in request.tools}:
        return call(first, task=rest) if first in ("clerk", "till") else call(first)
    return last.text[:40]


def agents():
    model = FunctionModel(reply)
    clerk = Agent("clerk", model=model, tools=[refund])
    till = Agent("till", model=model, tools=[charge])
    team = {"delegates": [clerk], "handoffs": [clerk]}
    states = [State("guest", transitions=[Transition("member", guard=is_member)]), State("member")]
    return [
        clerk,
        Agent("shop", model=model, instructions="Be brief.", tools=[pay, refund], hooks=[Careful()], **team),
        till,
        order,
        Agent("office", model=model, delegates=[till]),
        Agent("door", model=model, states=states),
        Agent("diary", model=model, compaction=Compaction(at_tokens=150, keep_tokens=20)),
    ]
