"""The workloads through Wakeline's public `Client` and `Worker`."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial

from redis.asyncio import Redis

from ops.benchmarks import BenchmarkError
from ops.benchmarks.contenders import Runner
from ops.benchmarks.workload import AT_ONCE, Workload
from wakeline import Agent, Client, Flow, Message, ModelRequest, ToolUse, Worker, tool, workflow
from wakeline.kernel.log.events import ToolExecuted
from wakeline.kernel.types.messages import text_of
from wakeline.testing import FunctionModel, call

_POLL_SECONDS = 0.05
_StepReader = Callable[[Client, str], Awaitable[list[str]]]


def runner(url: str, workload: Workload) -> AbstractAsyncContextManager[Runner]:
    return _served(url, agent_of(workload), _transcript_steps)


def chain_runner(url: str, workload: Workload) -> AbstractAsyncContextManager[Runner]:
    @tool(effect="write")
    async def work(text: str) -> str:
        """Do one step of the work."""
        return workload.tool(text)

    @workflow
    async def chain(flow: Flow, text: str) -> str:
        for _ in range(workload.rounds):
            text = await flow.call(work, text)
        return text

    return _served(url, chain, _tool_results)


@asynccontextmanager
async def _served(url: str, agent: Agent, steps_of: _StepReader) -> AsyncIterator[Runner]:
    async with Worker(agent, url, concurrency=AT_ONCE), Client(url) as client, Redis.from_url(url) as redis:

        async def run(prompt: str) -> str:
            result = await (await client.send(agent, prompt)).result()
            if result.status != "succeeded":
                raise BenchmarkError(f"A run ended as {result.status}: {result.failure}")
            return result.text

        yield Runner(run, partial(_stored_steps, client, steps_of), _settler(redis))


def _settler(redis: Redis) -> Callable[[], Awaitable[None]]:
    """A function that waits until the projector has caught up."""
    feeds: set[bytes] = set()

    async def settle() -> None:
        # Only the first call scans, after the warm-up, since a scan would count as the server's CPU.
        if not feeds:
            feeds.update([key async for key in redis.scan_iter("*}:feed", count=1000)])
        if not feeds:
            raise BenchmarkError("No feed was found, so the projector's work cannot be waited for.")
        for feed in feeds:
            while not await _is_projected(redis, feed):
                await asyncio.sleep(_POLL_SECONDS)

    return settle


def agent_of(workload: Workload) -> Agent:
    def model(request: ModelRequest) -> ToolUse | str:
        turn = workload.model(request.messages[-1].text)
        return call("work", text=turn.text) if turn.is_call else turn.text

    @tool(effect="write")
    async def work(text: str) -> str:
        """Do one round of the work."""
        return workload.tool(text)

    return Agent("bench", model=FunctionModel(model), tools=[work], max_steps=workload.rounds + 1)


async def _stored_steps(client: Client, steps_of: _StepReader) -> list[list[str]]:
    runs, after = [], None
    while page := await client.sessions(after=after):
        runs += await asyncio.gather(*(steps_of(client, each.session) for each in page))
        after = page[-1].session
    return runs


async def _transcript_steps(client: Client, session: str) -> list[str]:
    _prompt, *steps = await client.transcript(session)
    return [_said(message) for message in steps]


async def _tool_results(client: Client, session: str) -> list[str]:
    return [text_of(each.content) for each in await client.events(session) if type(each) is ToolExecuted]


def _said(message: Message) -> str:
    return "".join(each.arguments["text"] for each in message.blocks if type(each) is ToolUse) or message.text


async def _is_projected(redis: Redis, feed: bytes) -> bool:
    last = (await redis.xinfo_stream(feed))["last-generated-id"]
    groups = await redis.xinfo_groups(feed)
    return bool(groups) and all(each["last-delivered-id"] == last and not each["pending"] for each in groups)
