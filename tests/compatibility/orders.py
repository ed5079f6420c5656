"""The samples' workflow. It is apart from `shop.py`, which the first release must be able to import."""

import asyncio

from tests.compatibility.shop import pay
from wakeline import Flow, ToolContext, tool, workflow

_counted = set()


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
