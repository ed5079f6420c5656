"""The probe's agents, which fill the fields that are mostly empty."""

import asyncio
from dataclasses import dataclass

from tests.compatibility.shop import Runs
from wakeline import (
    Agent,
    Artifact,
    Image,
    Native,
    Price,
    Projection,
    Reply,
    Text,
    Thinking,
    ToolError,
    ToolUse,
    Usage,
    ask_user,
    tool,
)
from wakeline.testing import FunctionModel, ScriptedModel, call

PICTURE = Image(b"\x89PNG", "image/png")
runs = Runs()


class Spare(Projection):
    """The worker keeps it, and `rebuild` does not find it in this module."""

    def __init__(self, name):
        self.name = name

    def fold(self, row, event):
        return event.seq


@dataclass
class Verdict:
    fine: bool


@tool(approval=True)
def refund(cents: int):
    """Pay back."""
    return "refunded"


@tool(effect="read")
def look(broken: bool):
    """Take a picture."""
    if broken:
        raise ToolError("Too dark.")
    return PICTURE


_NATIVE = {"id": 1}
_RICH = (
    Thinking("Hm.", _NATIVE),
    Text("Looking.", _NATIVE),
    Native(_NATIVE),
    Artifact("a", "text/plain", data=b"a"),
    Artifact("b", value={"b": 1}, url="urn:b"),
    ToolUse("look", {"broken": False}, provider_id="p1", native=_NATIVE),
    call("look", broken=True),
    ToolUse("look", unparsed="{"),
)


async def _reply(request):
    last = request.messages[-1]
    if last.text == "fail" or request.instructions == "fail":
        raise ValueError("No.")
    match last.text if last.role == "user" else "":
        case "hold":
            await asyncio.Event().wait()
        case "refund":
            return call("refund", cents=5)
        case "ask":
            return call("ask_user", question="Which?")
        case "clerk":
            return call("clerk", task="refund")
        case "locate":
            return call("locate")
        case "rich":
            return Reply(_RICH, "tool_calls", provider="test", usage=Usage(10, 5, 2, 1))
        case "cut":
            return Reply((Text("Half"),), "length")
    return "Done."


def _flaky():
    faults = [ConnectionError()]

    def reply(request):
        yield "Half"
        if faults:
            raise faults.pop()

    return FunctionModel(reply, name="flaky")


_MODEL = FunctionModel(_reply, price=Price(input=1, output=2))
clerk = Agent("clerk", model=_MODEL, tools=[refund])


def lasting():
    return [
        clerk,
        Agent("desk", model=_MODEL, instructions="Help.", tools=[refund, look, ask_user], delegates=[clerk]),
        Agent("judge", model=ScriptedModel(['{"fine": true}']), output=Verdict),
        Agent("flaky", model=_flaky()),
    ]


def changing(*, has_tool):
    """A deploy that drops the tool strands the runs that wait to call it."""
    return Agent("changing", model=_MODEL, tools=[refund] * has_tool)
