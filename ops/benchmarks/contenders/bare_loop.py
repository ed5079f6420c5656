"""Workload W as nothing but a fenced commit for the prompt and for each step: the ceiling for Wakeline.

It has no queue, takeover, events or views, so nobody could go on with a run that was cut off.
"""

import asyncio
import hashlib
import secrets
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import hiredis
import msgspec

from ops.benchmarks import BenchmarkError
from ops.benchmarks.contenders import Runner
from ops.benchmarks.workload import Workload


class _Pipeline(asyncio.Protocol):
    """The commands of one turn of the event loop share a write, and so an fsync."""

    def connection_made(self, transport: Any) -> None:
        self._transport, self._loop, self._reader = transport, asyncio.get_running_loop(), hiredis.Reader()
        self._unsent: list[bytes] = []
        self._waiting: deque[asyncio.Future[Any]] = deque()

    def ask(self, *command: str | bytes | int) -> asyncio.Future[Any]:
        if not self._unsent:
            self._loop.call_soon(self._flush)
        self._unsent.append(hiredis.pack_command(command))
        self._waiting.append(reply := self._loop.create_future())
        return reply

    def _flush(self) -> None:
        self._transport.write(b"".join(self._unsent))
        self._unsent.clear()

    def data_received(self, data: bytes) -> None:
        self._reader.feed(data)
        while (reply := self._reader.gets()) is not False:
            self._waiting.popleft().set_result(reply)


@asynccontextmanager
async def runner(url: str, workload: Workload) -> AsyncIterator[Runner]:
    address = urlsplit(url)
    loop = asyncio.get_running_loop()
    transport, redis = await loop.create_connection(_Pipeline, address.hostname, address.port)
    script = await redis.ask("SCRIPT", "LOAD", Path(__file__).with_name("bare_commit.lua").read_text())
    logs: list[str] = []

    async def run(prompt: str) -> str:
        session, token, last = secrets.token_hex(8), secrets.token_hex(8), ""
        head, log = f"head:{session}", f"log:{session}"
        logs.append(log)

        async def commit(text: str) -> None:
            nonlocal last
            body = msgspec.json.encode({"parent": last, "text": text})
            parent, last = last, hashlib.blake2b(body, digest_size=8).hexdigest()
            if (reply := await redis.ask("EVALSHA", script, 2, head, log, token, parent, last, body)) != 1:
                raise BenchmarkError(f"A commit was refused: {reply}")

        await commit(shown := prompt)
        while True:
            is_call, text = workload.model([shown])
            await commit(text)
            if not is_call:
                return text
            await commit(shown := workload.tool(text))

    async def stored_steps() -> list[list[str]]:
        runs = [await redis.ask("XRANGE", log, "-", "+") for log in logs]
        return [[msgspec.json.decode(fields[-1])["text"] for _, fields in steps] for _prompt, *steps in runs]

    with closing(transport):
        yield Runner(run, stored_steps)
