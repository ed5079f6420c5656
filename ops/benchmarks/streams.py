"""Hold few and then many model streams open over HTTP in one worker, and print what they cost it.

The worker has a slot for each stream. A mock provider in another process speaks Chat Completions. Once
all streams are open, it sends each its tokens at a steady rate, out of step with the others.

CPU is the whole process's, from the first `send` to the last run's end. A busy worker handles several
tokens each time it wakes, so a token costs it less. Fewer tokens a second than were offered mean that the
worker or the provider fell behind. The benchmark fails unless each answer has every token once.
"""

import argparse
import asyncio
import resource
import sys
import time
from typing import NamedTuple

import uvloop

from ops.benchmarks import BenchmarkError, part, provider, tables
from ops.benchmarks.disk import folder_on_disk
from ops.benchmarks.servers import redis
from wakeline import Agent, Client, Worker
from wakeline.cli.serving.open_files import allow_many_open_files

_FEW = 10
_SPARE_SECONDS = 120
_POLL_SECONDS = 0.1
_ROWS = ("Tokens a second", "Worker, % of a core", "CPU µs a token", "Peak resident MB")


class Cost(NamedTuple):
    tokens_a_second: float
    core_percent: float
    token_us: float
    peak_mb: float


def main() -> None:
    options = _options()
    allow_many_open_files()
    with (
        redis.temporary(folder_on_disk(options.folder)) as (running, folder),
        provider.agent_on_provider(folder) as agent,
    ):
        server = redis.describe(running.url)
        few, many = uvloop.run(_measure(agent, running.url, options.streams, options.tokens, options.rate))
    rows = [[title, *(f"{each:,.0f}" for each in row)] for title, *row in zip(_ROWS, few, many, strict=True)]
    print(f"\nOne worker; each stream has {options.tokens} tokens, {options.rate} a second", server, sep="\n")
    print("", tables.markdown([["Open streams", str(_FEW), f"{options.streams:,}"], *rows]), sep="\n")


def _options() -> argparse.Namespace:
    parser = part.parser("streams", __doc__)
    parser.add_argument("--streams", type=part.count, default=1000, help="open at once (%(default)s)")
    parser.add_argument("--tokens", type=part.count, default=100, help="of each stream (%(default)s)")
    parser.add_argument("--rate", type=part.count, default=10, help="its tokens a second (%(default)s)")
    options = parser.parse_args()
    if options.streams <= _FEW:
        parser.error(f"--streams must be more than {_FEW}")
    return options


async def _measure(agent: Agent, url: str, streams: int, tokens: int, rate: int) -> tuple[Cost, Cost]:
    async with Worker(agent, url, concurrency=streams, drain=0) as worker, Client(url) as client:

        async def stream(count: int, tokens: int) -> Cost:
            prompt, began, cpu_began = (
                provider.prompt(count, tokens, rate),
                time.monotonic(),
                time.process_time(),
            )
            runs = await asyncio.gather(*(client.send(agent, prompt) for _ in range(count)))
            try:
                async with asyncio.timeout(_SPARE_SECONDS + tokens / rate):
                    # To wait on every run would add the cost of as many waiters.
                    await runs[0].result()
                    while worker.metrics.get_sample_value("wakeline_sessions_held"):
                        await asyncio.sleep(_POLL_SECONDS)
                    seconds, cpu = time.monotonic() - began, time.process_time() - cpu_began
                    results = [await run.result() for run in runs]
            except TimeoutError:
                raise BenchmarkError(f"{count:,} streams did not all open and end in time.") from None
            for result in results:
                if result.status != "succeeded":
                    raise BenchmarkError(f"A run ended as {result.status}: {result.failure}")
                provider.check_tokens(result.text, tokens)
            return Cost(count * tokens / seconds, 100 * cpu / seconds, cpu * 1e6 / count / tokens, _peak_mb())

        print(f"Opening {_FEW} streams, then {streams:,}", file=sys.stderr)
        await stream(1, 2)
        return await stream(_FEW, tokens), await stream(streams, tokens)


def _peak_mb() -> float:
    return (
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    )


if __name__ == "__main__":
    part.run(main)
