"""People who retry, edit and rewind their sessions, and an app that tends to make the same calls again.

A call's word starts with its turn, such as `t3`, so two turns never make the same call.
"""

import asyncio
import contextlib
import re
from functools import partial

from tests.simulation.load.app import COMMON, look, pay, reserve, transfer
from tests.simulation.load.dice import Dice, the_world
from tests.simulation.load.senders import a_client, persist
from tests.simulation.record import ModelCall
from wakeline import (
    Agent,
    Compaction,
    Delegate,
    Flow,
    NotFound,
    Refused,
    Reply,
    StepFailed,
    Text,
    ToolUse,
    workflow,
)
from wakeline.workers.common.logs import log_context
from wakeline.workers.models.base import ModelFailure


class Habit(Dice):
    async def _complete(self, request, emit):
        world, (session, run) = the_world.get(), log_context.get()
        random, last = world.random, request.messages[-1]
        question = "summary" if "Summarise the conversation" in last.text else None
        intent = world.record.intent_of(session, run, self.name, question, request)
        world.record.model_calls.append(ModelCall(session, request, intent))
        await asyncio.sleep(random.choice([0, 0.03]))
        if world.is_rough and random.random() < 0.15:
            raise ModelFailure("provider", "Overloaded.")
        prompts = [
            each.text for each in request.messages if re.match(r"t\d", each.text) and each.role == "user"
        ]
        if not (request.tools and prompts and random.random() < (0.9 if last.role == "user" else 0.3)):
            return Reply((Text("ok"),))
        # All that is known of an ephemeral delegate is its task.
        stem = prompts[-1] if request.instructions == "runner" else prompts[-1].split()[0]
        uses = [
            ToolUse(
                spec.name, {"task" if spec.kind == "delegate" else "word": f"{stem} {random.choice('aab')}"}
            )
            for spec in random.choices(request.tools, k=random.randint(1, 2))
        ]
        return Reply(tuple(uses))


def _agent(name, **settings):
    return Agent(name, **COMMON | {"model": Habit(), "instructions": name, "max_steps": 3} | settings)


_RUNNER = _agent("runner", tools=[pay])
_HELPER = _agent("helper", tools=[pay, reserve])


@workflow(archive_after=COMMON["archive_after"])
async def payroll(flow: Flow, text: str) -> str:
    turn = text.split()[0]
    with contextlib.suppress(StepFailed):
        await flow.run(_HELPER, turn)
    steps = [(pay, "x"), (reserve, "y"), (pay, "z")]
    await flow.map(lambda step: flow.call(step[0], f"{turn} {step[1]}="), steps, limit=2)
    return "ok"


PROMPTED = [
    _agent("desk", tools=[look, pay, reserve, transfer], delegates=[_HELPER]),
    _agent("chief", tools=[pay], delegates=[_HELPER, Delegate(_RUNNER, persistence="ephemeral")]),
    _agent("forgetful", tools=[pay, reserve], compaction=Compaction(at_tokens=1)),
    payroll,
]
AGENTS = [*PROMPTED, _HELPER, _RUNNER]


async def go_back_and_forth(world, session):
    """Each act may lose its reply and be done again, and a rival may be at the same session."""
    random, agent = world.random, world.random.choice(PROMPTED).name
    async with a_client(world) as client:

        async def send(text):
            world.record.turns += 1
            key = f"k{world.record.turns}"
            return await persist(partial(client.send, agent, text, session=session, key=key))

        async def act():
            log = await persist(partial(client.events, session))
            prompts = [each for each in log if each.type == "user_message"]
            way, prompt = random.choice(["retry"] * 4 + ["edit", "rewind", "send"]), random.choice(prompts)
            world.record.note(f"will {way} in {session}")
            if way == "retry":
                return await persist(partial(client.retry, session, random.choice([None, None, prompt.run])))
            if way != "send":
                at = prompt.seq - 1 if way == "edit" else random.randint(0, len(log))
                await persist(partial(client.rewind, session, at=at))
            if way == "edit":
                return await send(f"{prompt.blocks[0].text} edited")
            if way == "rewind" and random.random() < 0.7:
                return await persist(partial(client.resume, session, agent=agent, key=f"r{len(log)}"))
            return await send(f"t{world.record.turns}")

        run = await send(f"t{world.record.turns}")
        for _ in range(random.randint(2, 4)):
            await _see_out(world, client, run)
            with contextlib.suppress(Refused):
                run = await act()
        await _see_out(world, client, run)


async def retry_as_a_rival(world, session):
    async with a_client(world) as client:
        for _ in range(3):
            await asyncio.sleep(world.random.random() * 2)
            with contextlib.suppress(Refused, NotFound):
                await _see_out(world, client, await persist(partial(client.retry, session)))


async def _see_out(world, client, run):
    if world.random.random() < 0.15:
        await asyncio.sleep(world.random.random() * 0.5)
        await persist(partial(client.cancel, run.session, run=run))
    while (result := await persist(run.result)).status == "waiting":
        for wait in result.waiting_for:
            with contextlib.suppress(NotFound):
                await persist(
                    partial(world.random.choice([client.approve, client.deny]), run.session, wait.id)
                )
        await asyncio.sleep(0.1)
