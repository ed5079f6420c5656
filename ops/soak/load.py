"""A mix of runs that takes a worker down its usual paths, and some unhappy ones."""

import asyncio
from random import Random

from redis.asyncio import Redis

from tests.support.mock_provider import Call, Seen
from wakeline import Client, Run

NAMESPACE = "soak"
_AT_ONCE = 32
_PROMPTS_A_SESSION = 2
_WAIT_SECONDS = 120
_POLL_SECONDS = 0.05
_TOOLS = {
    "local": {"look": 8, "pay": 8, "nap": 2, "refuse": 1, "hang": 1},
    "errand": {"look": 2, "nap": 1, "hang": 1},
}
"""How often each is asked for. The others only look."""


class WrongOutcome(Exception):
    pass


def provider_step(seen: Seen) -> Call | str:
    return "It is done." if seen.follows_results else Call("look")


async def send_runs(client: Client, raw: Redis, numbers: range) -> None:
    """Returns once all have ended as they should."""
    firsts = iter(numbers[::_PROMPTS_A_SESSION])

    async def lane() -> None:
        for first in firsts:
            random = Random(first)
            [agent] = random.choices(["local", "openai", "anthropic", "errand"], [16, 1, 1, 2])
            for _ in range(min(_PROMPTS_A_SESSION, numbers.stop - first)):
                async with asyncio.timeout(_WAIT_SECONDS):
                    await _one_run(client, raw, agent, f"s{first}", random)

    async with asyncio.TaskGroup() as group:
        for _ in range(_AT_ONCE):
            group.create_task(lane())


async def _one_run(client: Client, raw: Redis, agent: str, session: str, random: Random) -> None:
    weights = _TOOLS.get(agent, {"look": 1})
    [tool] = random.choices(list(weights), weights.values())
    if tool == "hang":
        run = await client.send(agent, tool, session=session)
        await _cancel_at(client, run, "child_started" if agent == "errand" else "tool_started")
        status = await _last_status(run)
    elif random.random() < 0.25:
        stream = f"{NAMESPACE}:results:{session}"
        await raw.xadd(
            f"{NAMESPACE}:prompts", {"agent": agent, "text": tool, "session": session, "reply_to": session}
        )
        status, seen = "waiting", "0"
        while status == "waiting":
            [(_, [*_, (seen, result)])] = await raw.xread({stream: seen}, block=0)
            status = result["status"]
        await raw.delete(stream)
    else:
        status = await _last_status(await client.send(agent, tool, session=session))
    if status != ("cancelled" if tool == "hang" else "succeeded"):
        raise WrongOutcome(f"A run of {agent} that calls {tool}, in session {session}, ended as {status}.")


async def _cancel_at(client: Client, run: Run, event: str) -> None:
    """A stream ends when its run parks."""
    while True:
        async for item in run.stream():
            if item.type == event:
                await client.cancel(run.session)
                return
        await asyncio.sleep(_POLL_SECONDS)


async def _last_status(run: Run) -> str:
    while (status := (await run.result()).status) == "waiting":
        await asyncio.sleep(_POLL_SECONDS)
    return status
