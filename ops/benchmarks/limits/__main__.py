"""Run worker processes against a provider with a rate limit, once told of the limit and once not.

All prompts are sent at once, and each run makes two model calls. The provider is a mock on loopback. It
answers in 0.2 s, or with a 429 if it has taken `--rate` requests in the last second. The model has that
limit as its `requests_per_minute` in one round, and no limits in the other.

The share of the limit that was used is the rate from the first request taken to the last. The benchmark
fails unless every run succeeded in the round with limits.
"""

import argparse
import asyncio
import contextlib
import os
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from subprocess import DEVNULL, Popen

from redis.asyncio import Redis

from ops.benchmarks import BenchmarkError, part, tables
from ops.benchmarks.disk import folder_on_disk
from ops.benchmarks.limits.provider import Provider
from ops.benchmarks.servers import redis

_START_SECONDS = 60
_ROWS = ("Runs that succeeded", "Requests taken", "Requests refused", "% of the limit used")


def main() -> None:
    options = _options()
    with redis.temporary(folder_on_disk(options.folder)) as (running, folder):
        server = redis.describe(running.url)
        told, untold = (
            asyncio.run(_measure(running.url, folder, options, is_told=each)) for each in (True, False)
        )
    rows = [[name, *(f"{each:,g}" for each in row)] for name, *row in zip(_ROWS, told, untold, strict=True)]
    print(
        f"\n{options.workers} workers, and a provider that allows {options.rate} requests a second",
        server,
        sep="\n",
    )
    print(f"\n{tables.markdown([['', 'With limits', 'With 429s alone'], *rows])}")
    if (succeeded := told[0]) != options.runs:
        raise BenchmarkError(f"Only {succeeded} of {options.runs} runs succeeded under the limits.")


def _options() -> argparse.Namespace:
    parser = part.parser("limits", __doc__)
    parser.add_argument("--runs", type=int, default=300, help="of two model calls each (%(default)s)")
    parser.add_argument("--rate", type=int, default=20, help="requests allowed a second (%(default)s)")
    parser.add_argument("--workers", type=int, default=3, help="processes (%(default)s)")
    options = parser.parse_args()
    if min(options.runs, options.rate, options.workers) < 1:
        parser.error("--runs, --rate and --workers must be 1 or more")
    return options


async def _measure(url: str, folder: Path, options: argparse.Namespace, *, is_told: bool) -> list[float]:
    """The figures of `_ROWS`."""
    runs, rate = options.runs, options.rate
    print(f"Sending {runs:,} prompts, {'with' if is_told else 'without'} limits", file=sys.stderr)
    provider, namespace = Provider(rate), "told" if is_told else "untold"
    async with provider.serving() as base_url, Redis.from_url(url, decode_responses=True) as server:
        variables = {"OPENAI_BASE_URL": base_url, "REQUESTS_PER_MINUTE": str(60 * rate * is_told)}
        variables |= {"WAKELINE_URL": url, "WAKELINE_NAMESPACE": namespace}
        logs = [folder / f"{namespace}-{number}.log" for number in range(options.workers)]
        with contextlib.ExitStack() as workers:
            for log in logs:
                workers.enter_context(_worker(variables, log))

            async def are_ready() -> bool:
                return all("Ready" in log.read_text() for log in logs)

            async def have_ended() -> bool:
                return bool(await server.xlen(f"{namespace}:results") >= runs)

            await _until(are_ready, _START_SECONDS, logs[0])
            async with server.pipeline(transaction=False) as batch:
                for _ in range(runs):
                    batch.xadd(f"{namespace}:prompts", {"agent": "desk", "text": "Look it up."})
                await batch.execute()
            await _until(have_ended, _START_SECONDS + 20 * runs / rate, logs[0])
        results = {each["run"]: each["status"] for _, each in await server.xrange(f"{namespace}:results")}
    taken = provider.taken
    used = 100 * (len(taken) - 1) / (taken[-1] - taken[0]) / rate if len(taken) > 1 else 0
    return [list(results.values()).count("succeeded"), len(taken), provider.refused, round(used, 1)]


@contextlib.contextmanager
def _worker(variables: dict[str, str], log: Path) -> Iterator[None]:
    # A proxy or a key of the caller's has no business with the mock.
    own = {
        name: value
        for name, value in os.environ.items()
        if not (name.upper().endswith("_PROXY") or name.startswith("OPENAI_"))
    }
    command = [sys.executable, "-m", "wakeline", "worker", Path(__file__).with_name("app.py")]
    with (
        log.open("wb") as output,
        Popen(command, env=own | variables, stdin=DEVNULL, stdout=output, stderr=output) as process,
    ):
        try:
            yield
        finally:
            process.kill()


async def _until(condition: Callable[[], Awaitable[bool]], seconds: float, log: Path) -> None:
    gives_up = time.monotonic() + seconds
    while not await condition():
        if time.monotonic() > gives_up:
            raise BenchmarkError(f"The workers took over {seconds:g} s. One said:\n{log.read_text()[-2000:]}")
        await asyncio.sleep(0.1)


if __name__ == "__main__":
    part.run(main)
