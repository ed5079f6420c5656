"""The demo's app: a shop's support agent. It is an ordinary app, which `wakeline dev` can run."""

import asyncio
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from wakeline import Agent, Hook, ToolContext, ToolError, ToolUse, tool
from wakeline.cli.demo.ledger import Ledger
from wakeline.cli.demo.scripted_model import scripted_model
from wakeline.workers.agents.hooks.base import Blocked
from wakeline.workers.models.base import Model

LIMIT_DOLLARS = 100


class Order(NamedTuple):
    item: str
    dollars: int
    status: str


_ORDERS = {7: Order("kettle", 49, "delivered"), 8: Order("laptop", 1299, "on its way")}


def _order(number: int) -> Order:
    if number not in _ORDERS:
        raise ToolError(f"There is no order {number}.")
    return _ORDERS[number]


@tool(effect="read")
async def find_order(order: int) -> str:
    """Look up an order by its number."""
    await asyncio.sleep(0.6)
    found = _order(order)
    return f"Order {order}, a {found.item} for ${found.dollars}, is {found.status}."


def _look_in_ledger(ctx: ToolContext) -> str | None:
    for payment in ctx.deps.payments(ctx.session):
        if payment.key == ctx.idempotency_key:
            return f"Paid ${payment.dollars} back for order {payment.order}."
    return None


@tool(effect="write", reconcile=_look_in_ledger)
async def refund(ctx: ToolContext, order: int) -> str:
    """Refund an order by its number."""
    dollars = _order(order).dollars
    await asyncio.sleep(0.3)
    ctx.deps.pay(ctx.idempotency_key, ctx.session, order, dollars)
    # The bank is slow with its receipt. The demo kills the worker here.
    await asyncio.sleep(5)
    return f"Paid ${dollars} back for order {order}."


@tool(effect="write", approval=True)
def give_voucher(ctx: ToolContext, order: int, dollars: int) -> str:
    """Give a voucher, to make up for trouble with an order."""
    _order(order)
    ctx.deps.pay(ctx.idempotency_key, ctx.session, order, dollars)
    return f"Paid ${dollars} as a voucher for order {order}."


class RefundLimit(Hook):
    name = "refund_limit"

    def before_tool(self, ctx: ToolContext, call: ToolUse, /) -> Blocked | None:
        if call.tool == "refund":
            order = _ORDERS.get(refund._parse(call.arguments)["order"])
            if order and order.dollars > LIMIT_DOLLARS:
                return self.block(f"Refunds over ${LIMIT_DOLLARS} need a manager.")
        return None


def support_agent(name: str, model: str | Model) -> Agent:
    return Agent(
        name,
        model=model,
        instructions="You are a shop's support agent. Use your tools at once, without asking back. Be brief.",
        tools=[find_order, refund, give_voucher],
        hooks=[RefundLimit()],
        max_steps=5,
    )


support = support_agent("support", scripted_model)


def deps() -> Iterator[Ledger]:
    with tempfile.TemporaryDirectory(prefix="wakeline-demo-") as folder:
        yield Ledger(Path(folder))
