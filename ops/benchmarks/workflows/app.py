"""The workflows that are measured on Wakeline alone. Each doubles the numbers below its input."""

from collections import Counter

from wakeline import Agent, Flow, ModelRequest, tool, workflow
from wakeline.testing import FunctionModel

WAIT_EVERY = 10
SLEEP_SECONDS = 0.01

doubled = Counter[int]()
"""How often the tool or the model was given each number."""


def _double(number: int) -> int:
    doubled[number] += 1
    return 2 * number


def _reply(request: ModelRequest) -> str:
    return str(_double(int(request.messages[-1].text)))


doubler = Agent("doubler", model=FunctionModel(_reply))


@tool(effect="write")
async def double(number: int) -> int:
    """Double a number."""
    return _double(number)


def is_wait(step: int) -> bool:
    return step % WAIT_EVERY == WAIT_EVERY - 1


@workflow
async def map_of_tools(flow: Flow, steps: int) -> list[int]:
    return await flow.map(lambda number: flow.call(double, number), range(steps))


@workflow
async def map_of_children(flow: Flow, steps: int) -> list[int]:
    answers = await flow.map(lambda number: flow.run(doubler, str(number)), range(steps))
    return [int(each) for each in answers]


@workflow
async def loop(flow: Flow, steps: int) -> list[int]:
    values = []
    for number in range(steps):
        if is_wait(number):
            await flow.sleep(SLEEP_SECONDS)
        else:
            values.append(await flow.call(double, number))
    return values


@workflow
async def paused(flow: Flow, steps: int) -> list[int]:
    values = [await flow.call(double, number) for number in range(steps)]
    await flow.wait_for("go")
    return values


@workflow
async def parent(flow: Flow, number: int) -> int:
    return int(await flow.run(doubler, str(number)))
