"""The app that the stored samples were written by. Add to it, but keep what their unfinished runs need."""

from wakeline import Agent, Compaction, Hook, Projection, State, ToolContext, Transition, tool
from wakeline.testing import FunctionModel, call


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
        Agent("office", model=model, delegates=[till]),
        Agent("door", model=model, states=states),
        Agent("diary", model=model, compaction=Compaction(at_tokens=150, keep_tokens=20)),
    ]
