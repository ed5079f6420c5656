"""Measure what a delete and retention cost beside a full results stream.

Sessions of one run are sent through the prompts stream, and other entries fill the results stream up.
Then 21 sessions are deleted one at a time, and the first delete is given apart from the median of the
others. Last, a worker starts with a retention under which all sessions are due. It is timed until their
results have left the stream.
"""

import asyncio
import statistics
import time

from redis.asyncio import Redis

from ops.benchmarks import part
from ops.benchmarks.disk import folder_on_disk
from ops.benchmarks.servers.redis import temporary
from wakeline import Agent, Client, Worker
from wakeline.testing import ScriptedModel

_AT_ONCE = 1000
_DELETES = 21
_ANSWER = "word " * 40
_FILL = """
for number = ARGV[1], ARGV[1] + 999 do
  redis.call('XADD', KEYS[1], '*', 'run', 'other' .. number, 'text', ARGV[2])
end
"""


def agent(retention: float | None = None) -> Agent:
    return Agent("a", model=ScriptedModel([_ANSWER]), retention=retention)


async def used_mb(raw: Redis) -> float:
    return (await raw.info("memory"))["used_memory"] / 1e6


async def server_seconds(raw: Redis) -> float:
    facts = await raw.info("cpu")
    return facts["used_cpu_user"] + facts["used_cpu_sys"]


async def measure(url: str, sessions: int, results: int) -> None:
    async with Redis.from_url(url) as raw, Client(url) as client:
        for first in range(0, results - sessions, _AT_ONCE):
            await raw.eval(_FILL, 1, "wakeline:results", first, _ANSWER)
        before = await raw.xlen("wakeline:results")
        async with Worker([agent()], url):
            for first in range(0, sessions, _AT_ONCE):
                async with raw.pipeline(transaction=False) as adding:
                    for number in range(first, first + _AT_ONCE):
                        adding.xadd("wakeline:prompts", {"agent": "a", "text": "Hi", "session": f"s{number}"})
                    await adding.execute()
                while await raw.xlen("wakeline:results") < before + first + _AT_ONCE:
                    await asyncio.sleep(0.05)

        seconds = []
        for number in range(_DELETES):
            began = time.monotonic()
            await client.delete(f"s{number * sessions // _DELETES}")
            seconds.append(time.monotonic() - began)
        print(f"The first delete: {seconds[0]:.2f} s. Later: {statistics.median(seconds[1:]) * 1000:.0f} ms.")

        began, memory, cpu = time.monotonic(), await used_mb(raw), await server_seconds(raw)
        own_cpu = time.process_time()
        async with Worker([agent(retention=0.001)], url):
            while await raw.xlen("wakeline:results") > before:
                await asyncio.sleep(0.1)
        print(
            f"Retention: {time.monotonic() - began:.0f} s, with {await server_seconds(raw) - cpu:.0f} s of "
            f"Redis's CPU and {time.process_time() - own_cpu:.0f} s of the worker's. "
            f"Memory: {memory:.0f} MB, then {await used_mb(raw):.0f} MB."
        )


def main() -> None:
    parser = part.parser("deleting", __doc__)
    parser.add_argument("--sessions", type=int, default=100_000, help="a multiple of 1,000")
    parser.add_argument("--results", type=int, default=1_000_000, help="in all")
    asked = parser.parse_args()
    if asked.sessions < _AT_ONCE or asked.sessions % _AT_ONCE:
        parser.error("--sessions must be a multiple of 1,000")
    with temporary(folder_on_disk(asked.folder)) as (server, _):
        asyncio.run(measure(server.url, asked.sessions, asked.results))


if __name__ == "__main__":
    part.run(main)
