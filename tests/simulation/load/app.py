"""The agents that simulated workers serve, and a user's views. They choose at random, and record it."""

import asyncio
import zlib
from dataclasses import dataclass

from tests.simulation.load.dice import Dice
from tests.simulation.load.waiting_tools import WAITING_TOOLS, observe
from tests.simulation.record import Planned
from wakeline import (
    Agent,
    Compaction,
    Hook,
    Projection,
    Skill,
    Speculation,
    State,
    ToolContext,
    ToolError,
    Transition,
    tool,
)


async def act(ctx, name, effect, word):
    world = ctx.deps
    world.record.ran(name, effect, ctx, word)
    world.record.note(f"runs {name} {ctx.call} of {ctx.session}")
    await asyncio.sleep(
        world.random.choice([0, 0.01, 0.1, 0.4, 1.5 if world.is_rough else 0, 2.5 * world.is_rough])
    )
    if world.is_rough and world.random.random() < 0.1:
        world.record.mishaps.add(ctx.call)
        raise Planned
    # A workflow's steps have `=` in their words, and their results are checked to the letter.
    length = world.random.choice([0, 25, 100]) if world.has_archive and "=" not in word else 0
    return f"{name} done for {word}" + " and so on" * length


@tool(effect="read", timeout=2)
async def look(ctx: ToolContext, word: str):
    return await act(ctx, "look", "read", word)


@tool(effect="idempotent", timeout=2)
async def reserve(ctx: ToolContext, word: str):
    return await act(ctx, "reserve", "idempotent", word)


@tool(timeout=2)
async def pay(ctx: ToolContext, word: str):
    if ctx.deps.random.random() < 0.1:
        raise ToolError("Declined.")
    return await act(ctx, "pay", "write", word)


async def find_transfer(ctx: ToolContext, word: str):
    return "transfer done" if any(each.call == ctx.call for each in ctx.deps.record.effects) else None


@tool(timeout=2, sequential=True, reconcile=find_transfer)
async def transfer(ctx: ToolContext, word: str):
    return await act(ctx, "transfer", "write", word)


@tool(timeout=2)
async def refund(ctx: ToolContext, word: str):
    return await act(ctx, "refund", "write", word)


TOOLS = [look, reserve, pay, transfer]


class Meddler(Hook):
    async def before_model(self, ctx, request):
        await asyncio.sleep(ctx.deps.random.choice([0, 0.05]))
        return request.replace(instructions=f"{request.instructions} {len(request.messages)} so far")

    async def before_tool(self, ctx, call):
        await asyncio.sleep(ctx.deps.random.choice([0, 0.05]))
        return self.block("Not now.") if ctx.deps.random.random() < 0.2 else None

    async def after_tool(self, ctx, call, result):
        await asyncio.sleep(ctx.deps.random.choice([0, 0.05]))
        return result.text + "!"

    async def on_run_start(self, ctx):
        await asyncio.sleep(0.01)


async def by_chance(ctx):
    await asyncio.sleep(ctx.deps.random.choice([0, 0.05]))
    return ctx.deps.random.random() < 0.15


@dataclass
class Answer:
    said: str


ARCHIVE_AFTER = 0.2
OTHER_MODEL = Dice("other")
COMMON = {
    "model": Dice(),
    "tools": TOOLS,
    "allowed_models": [OTHER_MODEL],
    "max_steps": 4,
    "max_attempts": 3,
    "archive_after": ARCHIVE_AFTER,
}
ROUTED = COMMON | {
    "router": Dice("router"),
    "strategy": "auto",
    "skills": [
        Skill("refunds", description="Money back.", instructions="Refund.", tools=[refund], routed=True)
    ],
    "states": [
        State(
            "desk",
            transitions=[Transition("till", when="it is time to pay"), Transition("door", guard=by_chance)],
        ),
        State(
            "till",
            instructions="Take the money.",
            tools=[refund],
            model=Dice("cashier"),
            transitions=[
                Transition("desk", when="it is not"),
                Transition("door", when="paid", check="after"),
            ],
        ),
        State("door", instructions="Wave.", transitions=[Transition("desk", guard=by_chance, check="after")]),
    ],
}


def _agents(tools):
    common, routed = COMMON | {"tools": tools}, ROUTED | {"tools": tools}
    return [
        Agent("plain", **common),
        Agent("hooked", **common, hooks=[Meddler()]),
        Agent("serial", **routed, output=Answer),
        Agent("drafting", **routed, speculation=Speculation(), shadow=Dice("shadow")),
        Agent("hooked-drafting", **routed, speculation=Speculation(), hooks=[Meddler()], output=Answer),
        Agent("narrow", **routed, speculation=Speculation(max_calls=2), shadow=Dice("shadow")),
        Agent("auto", **common, strategy="auto", speculation=Speculation()),
    ]


AGENTS = _agents(TOOLS)
WAITING_AGENTS = _agents([look, transfer, *WAITING_TOOLS])
SCOUT = Agent("scout", **COMMON | {"tools": [observe], "max_steps": 2})
COMPACTING = Agent("compacting", **COMMON, compaction=Compaction(at_tokens=1), shadow=Dice("shadow"))


class Tally(Projection):
    """Its checksum changes if an event is skipped, repeated, or from a log that a failover has undone."""

    name = "tally"

    def fold(self, row, event):
        count, checksum = row or (0, 0)
        return [count + 1, zlib.crc32(f"{event.seq} {event.type} {event.at}".encode(), checksum)]


class KeptTally(Tally):
    """In the user's own database, which is slow, and which no failover rewinds."""

    def __init__(self, random):
        self.rows, self._random = {}, random

    async def load(self, session):
        await asyncio.sleep(self._random.choice([0, 0.05]))
        return self.rows.get(session)

    async def save(self, session, position, row, previous):
        await asyncio.sleep(self._random.choice([0, 0.05]))
        if is_unchanged := self.rows.get(session, [None])[0] == previous:
            self.rows[session] = [position, row]
        return is_unchanged

    async def delete(self, session):
        await asyncio.sleep(self._random.choice([0, 0.05]))
        self.rows.pop(session, None)
