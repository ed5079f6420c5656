"""Hold many viewers on one gateway process, a tenth of them stalled, and print what they cost it.

Nine viewers in ten follow live sessions, nine to a session, in which a model streams 20 tokens a second.
The tenth asks for a session with 12 MB of frames, and never reads. The benchmark fails unless every
viewer that reads got each token once. It reads /proc, so it needs Linux.
"""

import argparse
import asyncio
import contextlib
import json
import re
import socket
import sys
from collections.abc import AsyncIterator
from pathlib import Path

import aiohttp

from ops.benchmarks import BenchmarkError, part, tables
from ops.benchmarks.disk import folder_on_disk
from ops.benchmarks.servers import redis
from ops.benchmarks.servers.process import HOST, free_port, spawned, wait_until
from ops.soak import gauges
from wakeline import Agent, Client, ModelRequest, Worker
from wakeline.cli.serving.open_files import allow_many_open_files
from wakeline.testing import FunctionModel

_PER_SESSION = 9
_TOKEN_SECONDS = 0.05
_LONG_RUNS = 500
"""With 8 kB each, their frames come to 12 MB, three times what Linux buffers for a socket."""
_MOST_SECONDS = 300
_ROWS = ("Viewers", "- of them stalled", "Redis connections", "Peak resident MB")


def main() -> None:
    options = _options()
    allow_many_open_files()
    with redis.temporary(folder_on_disk(options.folder)) as (running, folder):
        port, own_folder = free_port(), folder / "gateway"
        own_folder.mkdir()
        command = [sys.executable, "-m", "wakeline", "serve", "--url", running.url, "--port", str(port)]
        with spawned(command, own_folder) as gateway:
            wait_until(lambda log: "Ready at" in log, gateway, own_folder)
            server = redis.describe(running.url)
            trial = _Trial(running.url, port, gateway.pid, options.tokens)
            few, many = asyncio.run(trial.measure(options.viewers))
    rows = [
        [name, *(f"{each:,}" for each in figures)] for name, *figures in zip(_ROWS, few, many, strict=True)
    ]
    print(f"\nOne gateway; each viewer that reads got all {options.tokens} tokens", server, "", sep="\n")
    print(tables.markdown([["", "Few", "Many"], *rows]))


def _options() -> argparse.Namespace:
    parser = part.parser("viewers", __doc__)
    parser.add_argument("--viewers", type=int, default=1000, help="a multiple of ten (%(default)s)")
    parser.add_argument("--tokens", type=int, default=200, help="of each answer, 20 a second (%(default)s)")
    options = parser.parse_args()
    if options.viewers < 10 or options.viewers % 10 or options.tokens < 1:
        parser.error("--viewers must be a multiple of ten, and --tokens 1 or more")
    return options


class _Trial:
    def __init__(self, url: str, port: int, pid: int, tokens: int) -> None:
        self._url, self._port, self._pid = url, port, pid
        self._tokens = [f"t{number} " for number in range(tokens)]

    async def measure(self, viewers: int) -> tuple[list[int], list[int]]:
        agents = [
            Agent("live", model=FunctionModel(self._reply)),
            Agent("long", model=FunctionModel(lambda request: "x" * 8000)),
        ]
        async with (
            asyncio.timeout(_MOST_SECONDS),
            Worker(agents, self._url, concurrency=viewers, drain=0),
            Client(self._url) as client,
        ):
            runs = [await client.send("long", "Go on.", session="long") for _ in range(_LONG_RUNS)]
            await runs[-1].result()
            return await self._round(client, 10), await self._round(client, viewers)

    async def _reply(self, request: ModelRequest) -> AsyncIterator[str]:
        for token in self._tokens:
            await asyncio.sleep(_TOKEN_SECONDS)
            yield token

    async def _round(self, client: Client, viewers: int) -> list[int]:
        """The figures of `_ROWS`. All viewers are connected before the first token, and until the last."""
        print(f"Streaming to {viewers:,} viewers", file=sys.stderr)
        sessions = [f"s{viewers}-{number}" for number in range(viewers // 10)]
        async with contextlib.AsyncExitStack() as stack:
            connector, timeout = aiohttp.TCPConnector(limit=0), aiohttp.ClientTimeout()
            base = f"http://{HOST}:{self._port}"
            http = await stack.enter_async_context(
                aiohttp.ClientSession(base, connector=connector, timeout=timeout)
            )
            streams = []
            for session in sessions:
                await client.create(session)
                stalled = stack.enter_context(socket.create_connection((HOST, self._port)))
                stalled.sendall(b"GET /v1/sessions/long/stream HTTP/1.1\r\nHost: localhost\r\n\r\n")
                for _ in range(_PER_SESSION):
                    streams.append(
                        await stack.enter_async_context(http.get(f"/v1/sessions/{session}/stream"))
                    )
            for session in sessions:
                await client.send("live", "Go on.", session=session)
            texts = await asyncio.gather(*map(_text_of, streams))
            if missed := sum(text != "".join(self._tokens) for text in texts):
                raise BenchmarkError(f"{missed} viewers did not get each token once.")
            async with http.get("/metrics") as page:
                [held] = re.findall(r"^wakeline_http_viewers (\d+)", await page.text(), re.MULTILINE)
            connections = gauges.read(self._pid, int(self._url.rpartition(":")[2])).redis_connections
        [peak_kb] = re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{self._pid}/status").read_text())
        return [int(held), len(sessions), connections, int(peak_kb) * 1024 // 10**6]


async def _text_of(response: aiohttp.ClientResponse) -> str:
    text = ""
    async for line in response.content:
        data = json.loads(line[5:]) if line.startswith(b"data:") else {}
        if data.get("type") == "run_succeeded":
            break
        text += data["text"] if data.get("type") == "delta" else ""
    return text


if __name__ == "__main__":
    part.run(main)
