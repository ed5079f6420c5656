"""A process that serves turns, or the mock provider, and the trial's handle on it.

They exchange lines of JSON on a socket, which is the process's standard input. It ends when that closes,
so it cannot outlive its trial.
"""

import asyncio
import itertools
import os
import socket
import sys
import time
import traceback
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

import msgspec
import uvloop

from ops.benchmarks import BenchmarkError
from ops.benchmarks.contenders import CONVERSATION_CONTENDERS
from ops.benchmarks.workload import Conversations

_MOST_LINE_BYTES = 1 << 30
_STOP_SECONDS = 30


class Process:
    def __init__(self, pid: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.pid = pid
        self._writer, self._numbers = writer, itertools.count()
        self._waiting: dict[int, asyncio.Future[list[Any]]] = {}
        self._reading = asyncio.create_task(self._read(reader))

    @property
    def load(self) -> int:
        return len(self._waiting)

    async def ask(self, method: str, *arguments: object) -> Any:
        """Call a method of `_Host` there."""
        if self._reading.done():
            raise BenchmarkError("A process of the trial has ended.")
        number = next(self._numbers)
        self._waiting[number] = reply = asyncio.get_running_loop().create_future()
        self._writer.write(msgspec.json.encode([number, method, arguments]) + b"\n")
        error, value = await reply
        if error:
            raise BenchmarkError(error)
        return value

    async def _read(self, reader: asyncio.StreamReader) -> None:
        try:
            async for line in reader:
                number, *reply = msgspec.json.decode(line)
                self._answer(number, reply)
        finally:
            for number in list(self._waiting):
                self._answer(number, ["A process of the trial has ended.", None])

    def _answer(self, number: int, reply: list[Any]) -> None:
        if not (waiter := self._waiting.pop(number)).cancelled():
            waiter.set_result(reply)


@asynccontextmanager
async def started() -> AsyncIterator[Process]:
    ours, theirs = socket.socketpair()
    # A proxy of the caller's has no business with the mock provider.
    variables = {name: value for name, value in os.environ.items() if not name.upper().endswith("_PROXY")}
    variables["WAKELINE_DRAIN"] = "0"  # After Ctrl-C, a worker would wait for a server that is gone.
    with theirs:
        child = await asyncio.create_subprocess_exec(
            sys.executable, "-m", __name__, stdin=theirs.fileno(), stdout=2, env=variables
        )
    reader, writer = await asyncio.open_unix_connection(sock=ours, limit=_MOST_LINE_BYTES)
    try:
        yield Process(child.pid, reader, writer)
    finally:
        writer.close()
        try:
            await asyncio.wait_for(child.wait(), _STOP_SECONDS)
        except TimeoutError:
            child.kill()


class _Host:
    """The provider is imported only where it is needed, so that a rival's process loads no Wakeline."""

    def __init__(self, stack: AsyncExitStack) -> None:
        self._stack, self._workload = stack, Conversations()

    async def provide(self) -> str:
        from ops.benchmarks import provider

        return self._stack.enter_context(provider.answering(self._workload))

    async def serve(self, name: str, url: str, provider_url: str) -> None:
        contender, options = CONVERSATION_CONTENDERS[name], {}
        if contender.protocol:
            from ops.benchmarks import provider

            options["model"] = provider.model_at(provider_url, contender.protocol)
        self._runner = await self._stack.enter_async_context(contender.open(url, self._workload, **options))

    async def prepare(self, sessions: int, turns: int) -> None:
        """Every process makes the same scripts, from the same seed."""
        self._workload.sessions(sessions, turns)

    async def run(self, prompt: str, session: str) -> str:
        return await self._runner.run(prompt, session)

    async def settle(self) -> None:
        await self._runner.settle()

    async def cpu_seconds(self) -> float:
        return time.process_time()

    async def calls(self) -> int:
        return self._workload.calls

    async def worked_on(self) -> list[str]:
        return self._workload.worked_on

    async def stored_steps(self) -> object:
        return await self._runner.stored_steps()


async def _main() -> None:
    reader, writer = await asyncio.open_unix_connection(sock=socket.socket(fileno=os.dup(0)))
    tasks: set[asyncio.Task[None]] = set()

    async def answer(number: int, method: str, arguments: list[Any]) -> None:
        try:
            reply = [number, "", await getattr(host, method)(*arguments)]
        except BenchmarkError as error:
            reply = [number, str(error), None]
        except Exception:
            reply = [number, traceback.format_exc(), None]
        if not writer.is_closing():
            writer.write(msgspec.json.encode(reply) + b"\n")

    async with AsyncExitStack() as stack:
        host = _Host(stack)
        async for line in reader:
            request = msgspec.json.decode(line)
            if request[1] in ("provide", "serve"):
                await answer(*request)  # A block must be left by the task that entered it.
            else:
                tasks.add(task := asyncio.create_task(answer(*request)))
                task.add_done_callback(tasks.discard)
        for task in tasks:
            task.cancel()


if __name__ == "__main__":
    uvloop.run(_main())
