"""Agents that ask people, delegate and hand off, in three editions that deploys put in each other's place."""

import asyncio
from functools import cache

from tests.simulation.load.app import COMMON, ROUTED, act, look, pay, transfer
from tests.simulation.load.waiting_tools import WAITING_TOOLS, observe
from wakeline import Agent, Delegate, Hook, Speculation, ToolContext, ask_user, tool
from wakeline.kernel.types.definition import version_of

EDITIONS = ("one", "two", "three")
LEAN_EDITION = "two"
"""It has no `cheque`, so its workers cannot finish the other editions' runs."""
POOLS = {"front": ("desk", "runner"), "back": ("helper", "clerk", "scout")}
STYLES = ("plain", "hooked", "drafting")
"""With " waiting" after its style, a team also has tools that wait."""
PICK = {"name": "pick", "parameters": {"type": "object", "properties": {"word": {"type": "string"}}}}


@tool(approval=True, timeout=2)
async def wire(ctx: ToolContext, word: str):
    return await act(ctx, "wire", "write", word)


@tool(approval=True, effect="idempotent", timeout=2)
async def cheque(ctx: ToolContext, word: str):
    return await act(ctx, "cheque", "idempotent", word)


class Wary(Hook):
    """It may ask about any call, so a question can wait twice: for its approval, then for its answer."""

    async def before_tool(self, ctx, call):
        await asyncio.sleep(ctx.deps.random.choice([0, 0.05]))
        return self.ask_approval("Sure?") if ctx.deps.random.random() < 0.25 else None

    async def after_tool(self, ctx, call, result):
        await asyncio.sleep(ctx.deps.random.choice([0, 0.05]))
        return result.text + "!"


@cache
def team(style, edition):
    """The first takes the prompts."""
    cheques, hooks = [cheque] * (edition != LEAN_EDITION), [Wary()] * ("hooked" in style)
    waiting = WAITING_TOOLS if "waiting" in style else ()

    def agent(name, base=COMMON, **settings):
        settings["tools"] += [each for each in waiting if name != "scout" or each is observe]
        return Agent(name, **base | {"max_steps": 3, "instructions": f"<{name} {edition}>"} | settings)

    scout, runner = agent("scout", tools=[look]), Delegate("runner", persistence="ephemeral")
    return [
        agent(
            "desk",
            ROUTED | {"speculation": Speculation()} if "drafting" in style else COMMON,
            tools=[look, pay, transfer, wire, ask_user, *cheques],
            delegates=["helper", Delegate(scout, persistence="ephemeral")],
            handoffs=["clerk"],
            hooks=hooks,
        ),
        agent("helper", tools=[wire, ask_user], delegates=[runner, scout], handoffs=["clerk"], hooks=hooks),
        agent("clerk", tools=[pay, wire], delegates=["runner"], handoffs=["desk"]),
        agent("runner", tools=[pay, wire, *cheques]),
        scout,
    ]


def served_by(pool, style, edition):
    """A worker of no pool serves them all."""
    return [agent for agent in team(style, edition) if pool is None or agent.name in POOLS[pool]]


def versions(style):
    """The agent and the edition that each version is of."""
    return {
        version_of(agent._definition): (agent.name, edition)
        for edition in EDITIONS
        for agent in team(style, edition)
    }
