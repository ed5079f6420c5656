"""The samples' app for the archive, timers, rollouts and schedules, which the first release does not have."""

import asyncio

from tests.compatibility import orders, shop
from wakeline import Agent, Delegate, File, Schedule, ToolContext, tool
from wakeline.testing import FunctionModel

PDF = File(b"%PDF-" + b"\n" * 70_000, "application/pdf", "terms.pdf")
PAGE = "naïve " * 400
# At any later time, the last tick is recent enough to fire.
_DAILY = {"cron": "0 9 * * *", "timezone": "Europe/Oslo", "catch_up": 2 * 86400, "agent": "shop"}
DIGEST = Schedule("digest", text="Digest", session="digest", **_DAILY)
REMINDER = Schedule("reminder", text="Reminder", session="reminder", **_DAILY)


@tool(effect="read")
def fetch() -> str:
    """Get a long page."""
    return PAGE


@tool(effect="read")
def nap(ctx: ToolContext):
    """Wait for an hour."""
    return ctx.sleep(3600)


@tool(effect="idempotent")
async def grind(ctx: ToolContext) -> str:
    """Get halfway, and finish only on a rerun."""
    if not ctx.last_checkpoint:
        ctx.progress("Halfway")
        ctx.checkpoint({"from": "halfway"})
        await asyncio.Event().wait()
    return ctx.last_checkpoint["from"]


def greeter(greeting, *tools):
    """Each greeting is a version."""
    model = FunctionModel(lambda request: request.instructions, name="greeter")
    return Agent("greeter", model=model, instructions=greeting, tools=tools)


def agents():
    """All that a sample's unfinished runs need."""
    model, shops = FunctionModel(shop.reply), shop.agents()
    helper = Delegate(shops[0], persistence="ephemeral")
    reader = Agent("reader", model=model, tools=[fetch, nap, grind], delegates=[helper])
    return [*shops, orders.order, reader, greeter("Newest")]
