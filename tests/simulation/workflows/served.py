"""The workflow that simulated workers serve, its tools and agents, and a user who stops and resumes it."""

import asyncio
from functools import partial
from typing import TypedDict

from tests.simulation.load.app import AGENTS, ARCHIVE_AFTER, COMMON, act, look, refund, transfer
from tests.simulation.load.senders import a_client, next_prompt, persist, watch
from tests.simulation.load.team import wire
from tests.simulation.record import Planned, Sent
from tests.simulation.workflows.programs import run_program
from wakeline import Agent, Delegate, Flow, Hook, Refused, ToolContext, ToolError, tool, workflow


@tool(effect="idempotent", timeout=2, retries=2)
async def book(ctx: ToolContext, word: str) -> list[int | str]:
    done = await act(ctx, "book", "idempotent", word)
    if ctx.deps.random.random() < 0.3:
        ctx.deps.record.mishaps.add(ctx.call)
        raise Planned
    return [len(word), done]


@tool(timeout=2)
async def reject(word: str) -> str:
    raise ToolError(f"No {word}.")


class Said(TypedDict):
    said: str


class Dawdler(Hook):
    async def before_tool(self, ctx, call):
        await asyncio.sleep(ctx.deps.random.choice([0, 0.05]))

    async def after_tool(self, ctx, call, result):
        await asyncio.sleep(ctx.deps.random.choice([0, 0.05]))


_RESUMED = {"cancelled": 1, "failed": 0.5, "succeeded": 0.1}
_READER = COMMON | {"tools": [look], "max_steps": 3}
_AGENTS = [AGENTS[0], Agent("scout", **_READER), Agent("typed", **COMMON, output=Said)]
_PASSING = Agent("passing", **_READER)


def served(seed, is_hooked):
    """The first takes the prompts."""

    @workflow(hooks=[Dawdler()] * is_hooked, archive_after=ARCHIVE_AFTER)
    async def program(flow: Flow, text: str) -> list:
        return await run_program(flow, parts, seed, text)

    parts = {each.name: each for each in (program, *_AGENTS)}
    parts |= {each.function.__name__: each for each in (look, book, refund, transfer, wire, reject)}
    parts["passing"] = Delegate(_PASSING, persistence="ephemeral")
    return [program, *_AGENTS, _PASSING]


async def stop_and_resume(world, name):
    """In a session of its own, so that a resume finds the run that was stopped."""
    random = world.random
    await asyncio.sleep(random.random())
    sent, agent, _ = next_prompt(world, name, name)
    async with a_client(world) as client:
        send = partial(client.send, agent, sent.text)
        for number in range(3):
            settings = {"session": name, "key": f"{sent.text}-{number}"}
            settings["deadline"] = random.choice([None, None, None, random.uniform(0, 1.5)])
            settings["budget"] = {"total_tokens": random.choice([600, 3000])} if world.is_thrifty else None
            try:
                run = await persist(partial(send, **settings))
            except Refused as refusal:
                sent.refusal = refusal.kind
                return
            sent.run = run.id
            world.record.note(f"has {'a resume of ' * bool(number)}{sent.text} accepted as {run.id}")
            for _ in range(random.choice([0, 1, 1, 2] if number < 2 else [0])):
                await asyncio.sleep(random.choice([0.1, 0.5, 1.5]) * random.random())
                world.record.note(f"cancels {run.id}")
                await persist(partial(client.cancel, name, run=run.id))
            await watch(world, run, sent)
            if number == 2 or random.random() > _RESUMED[sent.result.status]:
                return
            sent, send = Sent(name, name, sent.text, world.loop.now), client.resume
            world.record.resumes.append(sent)
