"""The workloads through Wakeline's public `Client` and `Worker`."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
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
from wakeline.workers.models.base import Model

_POLL_SECONDS = 0.05
_StepReader = Callable[[Client, str], Awaitable[list[Sequence[str]]]]


def runner(url: str, workload: Workload, model: Model | None = None) -> AbstractAsyncContextManager[Runner]:
    return _served(url, agent_of(workload, model), partial(_transcript_steps, workload))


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
        yield Runner(
            partial(answer_of, client, agent), partial(_stored_steps, client, steps_of), settler(redis)
        )


async def answer_of(client: Client, agent: Agent, prompt: str, session: str | None = None) -> str:
    result = await (await client.send(agent, prompt, session=session)).result()
    if result.status != "succeeded":
        raise BenchmarkError(f"A run ended as {result.status}: {result.failure}")
    return result.text


def settler(redis: Redis) -> Callable[[], Awaitable[None]]:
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


def agent_of(workload: Workload, model: Model | None = None) -> Agent:
    """With no `model`, the workload's own answers in process."""

    def reply(request: ModelRequest) -> ToolUse | str:
        turn = workload.model(request.messages, _said)
        return call("work", text=turn.text) if turn.is_call else turn.text

    @tool(effect="write")
    async def work(text: str) -> str:
        """Do one round of the work."""
        return workload.tool(text)

    return Agent("bench", model=model or FunctionModel(reply), tools=[work], max_steps=workload.rounds + 1)


async def _stored_steps(client: Client, steps_of: _StepReader) -> list[Sequence[str]]:
    runs, after = [], None
    while page := await client.sessions(after=after):
        for of_session in await asyncio.gather(*(steps_of(client, each.session) for each in page)):
            runs += of_session
        after = page[-1].session
    return runs


async def _transcript_steps(workload: Workload, client: Client, session: str) -> list[Sequence[str]]:
    return workload.runs_in([_said(message) for message in await client.transcript(session)])


async def _tool_results(client: Client, session: str) -> list[Sequence[str]]:
    return [[text_of(each.content) for each in await client.events(session) if type(each) is ToolExecuted]]


def _said(message: Message) -> str:
    return message.text or "".join(each.arguments["text"] for each in message.blocks if type(each) is ToolUse)


async def _is_projected(redis: Redis, feed: bytes) -> bool:
    last = (await redis.xinfo_stream(feed))["last-generated-id"]
    groups = await redis.xinfo_groups(feed)
    return bool(groups) and all(each["last-delivered-id"] == last and not each["pending"] for each in groups)
