"""Collects overdue invoices. No process is held while it waits, for a morning, a customer or a payment."""

import os
from datetime import timedelta

from wakeline import Agent, Client, Schedule, ToolContext, Webhook, tool
from wakeline.testing import FunctionModel, call

OVERDUE = [7]
PATIENCE = timedelta(days=float(os.environ.get("FOLLOW_UP_DAYS", 3)))

deps = Client  # Each worker opens one, and tools get it as `ctx.deps`.


@tool(effect="idempotent")
async def open_cases(ctx: ToolContext) -> str:
    """Give each overdue invoice to the clerk."""
    for number in OVERDUE:
        session = f"invoice-{number}"
        if session not in [each.session for each in await ctx.deps.sessions(prefix=session, limit=1)]:
            await ctx.deps.send(
                clerk, f"Collect invoice {number}.", session=session, key="open", reply_to="crm"
            )
    return f"Overdue: {OVERDUE}."


@tool
def write_to_customer(ctx: ToolContext, text: str):
    """Send a letter, and wait three days for an answer."""
    print(f"To the customer of {ctx.session}: {text}", flush=True)
    return ctx.sleep(PATIENCE)  # An answer is sent as a prompt that steers, which ends the sleep.


@tool
def charge(ctx: ToolContext):
    """Charge the customer's card, once they agree. It gives the provider's confirmation."""
    print(f"To the payment provider: charge {ctx.session}, as {ctx.idempotency_key}", flush=True)
    return ctx.wait_for("paid", timeout=timedelta(days=3))


def play_office(request):
    last = request.messages[-1]
    return last.text if last.role == "tool" else call("open_cases")


def play_clerk(request):
    last = request.messages[-1].text
    if last.startswith("Collect"):
        return call("write_to_customer", text="Your invoice is overdue.")
    if last.startswith("Slept"):
        return call("write_to_customer", text="We have not heard from you.")
    return call("charge") if last.startswith("The customer") else f"The provider says: {last}"


MODEL = os.environ.get("MODEL")

office = Agent(
    "office", model=MODEL or FunctionModel(play_office), tools=[open_cases], retention=timedelta(days=30)
)
clerk = Agent(
    "clerk",
    model=MODEL or FunctionModel(play_clerk),
    instructions="Write to the customer until they answer. Charge them only if they agree.",
    tools=[write_to_customer, charge],
)

morning = Schedule(
    "morning", cron="0 9 * * 1-5", timezone="Europe/Oslo", agent=office, text="Open today's cases."
)
crm = Webhook("crm", url=os.environ["CRM_URL"], secret=os.environ["CRM_SECRET"])
