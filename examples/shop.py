"""An agent to watch in the inspector. Run `wakeline dev examples/shop.py`, and open the address it prints.

Ask "Where is order 7?": the router misses, so its branch is discarded and the draft is the answer. Then say
"I want a refund.": the router wins, the draft is discarded, and the payment waits for your approval.

The models are scripted, so no key is needed. For real ones, use strings such as "openai:gpt-6.2-sol".
"""

import asyncio
import re

from wakeline import Agent, Speculation, State, Transition, tool
from wakeline.testing import FunctionModel, call


@tool(effect="read")
async def find_order(number: int) -> dict[str, str | int]:
    """Look an order up."""
    await asyncio.sleep(0.2)
    return {"item": "teapot", "state": "delivered on Monday", "cents": 2400}


@tool(approval=True)
def refund(number: int, cents: int) -> str:
    """Pay money back."""
    return f"Refunded {cents} cents for order {number}."


async def route(request):
    """Stands in for a router. It is slow, so that the draft can be seen to finish first."""
    await asyncio.sleep(1)
    question = request.messages[0].text
    wants_refund = "refund" in question.rpartition("user: ")[2].partition("\n")[0].lower()
    if "billing:" in question:
        return "billing" if wants_refund else "none"
    return "none" if wants_refund else "front"


def next_step(request):
    """The words of the reply, and its calls."""
    last, is_billing = request.messages[-1], any(each.name == "refund" for each in request.tools)
    said = last.text.lower()
    if last.role == "user":
        if is_billing:
            return "I will see what you paid.", [call("find_order", number=7)]
        if "refund" in said:
            return "I am sorry, the front desk cannot pay money back.", []
        if "order" in said:
            return "", [call("find_order", number=7)]
        return 'Hello! Ask me "Where is order 7?", or say "I want a refund."', []
    # A manager may have edited the call or denied it, so only its result tells what was paid.
    if paid := re.fullmatch(r"refunded (-?\d+) cents for order (-?\d+)\.", said):
        return f"I have refunded {int(paid[1]) / 100:.2f} for order {paid[2]}.", []
    if not said.startswith('{"item"'):
        return "I may not refund it.", []
    if is_billing:
        return "The teapot cost 24.00. A manager has to agree.", [call("refund", number=7, cents=2400)]
    return "Order 7 is a teapot. It was delivered on Monday.", []


async def answer(request):
    text, calls = next_step(request)
    if "Apologise" in request.instructions:
        text = text and f"I am sorry for the trouble. {text}"
    for place, word in enumerate(text.split()):
        await asyncio.sleep(0.04)
        yield f" {word}" if place else word
    for each in calls:
        yield each


shop = Agent(
    "shop",
    model=FunctionModel(answer, name="answer"),
    router=FunctionModel(route, name="router"),
    instructions="You help the customers of a tea shop.",
    tools=[find_order],
    states=[
        State("front", transitions=[Transition("billing", when="the user wants money back")]),
        State(
            "billing",
            instructions="Look the order up before you refund it.",
            tools=[refund],
            transitions=[Transition("front", when="the user asks about something else")],
        ),
    ],
    speculation=Speculation(),
)
