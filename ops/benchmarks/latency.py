"""Time each token from the mock provider, through a worker and Redis, to `Run.stream` in a third process.

Each stream carries 20 tokens a second, and a token's text is the time at which the provider sent it.
There is no warm-up, and the delay includes the 15 ms for which a worker gathers tokens. The benchmark
fails unless each viewer got every token once.
"""

import argparse
import asyncio
import math
import multiprocessing
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import uvloop

from ops.benchmarks import BenchmarkError, part, provider, tables
from ops.benchmarks.disk import folder_on_disk
from ops.benchmarks.servers import redis
from wakeline import Agent, Client, Delta, Worker
from wakeline.cli.serving.open_files import allow_many_open_files

_RATE = 20
_SPARE_SECONDS = 60


def main() -> None:
    options = _options()
    allow_many_open_files()
    with (
        redis.temporary(folder_on_disk(options.folder)) as (running, folder),
        provider.agent_on_provider(folder) as agent,
    ):
        server = redis.describe(running.url)
        print(f"Viewing {options.streams:,} streams", file=sys.stderr)
        delays = sorted(uvloop.run(_serve(agent, running.url, options.streams, options.tokens)))
    median, p99, most = (1000 * delays[math.ceil(share * len(delays)) - 1] for share in (0.5, 0.99, 1))
    rows = [
        ["From the provider to a viewer", ""],
        ["Tokens", f"{len(delays):,}"],
        ["Median, ms", f"{median:.1f}"],
        ["99th percentile, ms", f"{p99:.1f}"],
        ["Slowest, ms", f"{most:.1f}"],
    ]
    print(f"\n{options.streams:,} streams of {_RATE} tokens a second", server, "", sep="\n")
    print(tables.markdown(rows))


def _options() -> argparse.Namespace:
    parser = part.parser("latency", __doc__)
    parser.add_argument("--streams", type=part.count, default=10, help="each with a viewer (%(default)s)")
    parser.add_argument("--tokens", type=part.count, default=200, help="of each stream (%(default)s)")
    return parser.parse_args()


async def _serve(agent: Agent, url: str, streams: int, tokens: int) -> list[float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as viewers:
        async with Worker(agent, url, concurrency=streams, drain=0):
            return await asyncio.wrap_future(viewers.submit(_view, agent.name, url, streams, tokens))


def _view(agent: str, url: str, streams: int, tokens: int) -> list[float]:
    """Each token's delay in seconds."""

    async def follow(client: Client) -> list[float]:
        run = await client.send(agent, provider.prompt(streams, tokens, _RATE))
        arrivals = [(time.monotonic(), item.text) async for item in run.stream() if isinstance(item, Delta)]
        provider.check_tokens("".join(text for _, text in arrivals), tokens)
        return [arrived - sent for arrived, text in arrivals for sent in provider.sent_times(text)]

    async def follow_all() -> list[float]:
        async with asyncio.timeout(_SPARE_SECONDS + tokens / _RATE), Client(url) as client:
            delays = await asyncio.gather(*(follow(client) for _ in range(streams)))
        return [delay for each in delays for delay in each]

    try:
        return uvloop.run(follow_all())
    except TimeoutError:
        raise BenchmarkError("The viewers did not get their tokens in time.") from None


if __name__ == "__main__":
    part.run(main)
