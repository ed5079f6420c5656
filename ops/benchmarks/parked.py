"""Measure an idle worker before and after many runs have parked on it.

One worker with default settings is watched while it is idle. Then the runs park on an approval, each in
its own session, and it is watched again. CPU is user plus system time, and the slots are the gauge
`wakeline_sessions_held`. The benchmark fails unless every run parked, and one that is then approved goes
on.
"""

import argparse
import asyncio
import sys

from ops.benchmarks import BenchmarkError, idle, part, tables
from ops.benchmarks.disk import folder_on_disk
from ops.benchmarks.servers import redis
from ops.benchmarks.workload import AT_ONCE
from wakeline import Agent, Client, ModelRequest, ToolUse, Worker, tool
from wakeline.testing import FunctionModel, call

_RESULT_SECONDS = 60
_ROWS = ("Runs parked", "Worker slots held", *idle.ROWS)


@tool(approval=True)
async def refund(cents: int) -> str:
    """Pay money back."""
    return "refunded"


def _reply(request: ModelRequest) -> ToolUse | str:
    last = request.messages[-1]
    return last.text if last.role == "tool" else call("refund", cents=2400)


def main() -> None:
    options = _options()
    with redis.temporary(folder_on_disk(options.folder)) as (running, _):
        server = redis.describe(running.url)
        before, after = asyncio.run(_measure(running.url, options.runs, options.seconds))
    rows = [
        [name, *(f"{each:,.2f}" if isinstance(each, float) else f"{each:,}" for each in figures)]
        for name, *figures in zip(_ROWS, before, after, strict=True)
    ]
    print(f"\nAn idle worker, for {options.seconds:g} s", server, "", sep="\n")
    print(tables.markdown([["", "Before", "After"], *rows]))


def _options() -> argparse.Namespace:
    parser = part.parser("parked", __doc__)
    parser.add_argument("--runs", type=int, default=10_000, help="runs to park (%(default)s)")
    parser.add_argument("--seconds", type=float, default=30, help="of each idle reading (%(default)s)")
    options = parser.parse_args()
    if options.runs < 1 or not 0 < options.seconds <= 3600:
        parser.error("--runs must be 1 or more, and --seconds above 0 and at most 3600")
    return options


async def _measure(url: str, runs: int, seconds: float) -> tuple[list[float], list[float]]:
    async with Worker(Agent("desk", model=FunctionModel(_reply), tools=[refund]), url, drain=0) as worker:
        before = await _idle(worker, url, seconds)
        async with Client(url) as client:
            numbers = iter(range(runs))

            async def park() -> None:
                for number in numbers:
                    run = await client.send("desk", "Refund order 7.", session=f"s{number}")
                    if (result := await run.result(_RESULT_SECONDS)).status != "waiting":
                        raise BenchmarkError(f"A run ended as {result.status}: {result.failure}")

            print(f"Parking {runs:,} runs", file=sys.stderr)
            await asyncio.gather(*(park() for _ in range(AT_ONCE)))
        after = await _idle(worker, url, seconds)
        async with Client(url) as client:
            [waiting] = await client.approvals("s0")
            await client.approve("s0", waiting.call)
            if (await (await client.run("s0", waiting.run)).result(_RESULT_SECONDS)).text != "refunded":
                raise BenchmarkError("A parked run did not go on once it was approved.")
    return before, after


async def _idle(worker: Worker, url: str, seconds: float) -> list[float]:
    """The figures of `_ROWS`."""
    cost = await idle.cost(url, seconds)
    return [await _parked(url), int(worker.metrics.get_sample_value("wakeline_sessions_held")), *cost]


async def _parked(url: str) -> int:
    count, after = 0, None
    async with Client(url) as client:
        while page := await client.approvals(after=after):
            count, after = count + len(page), page[-1].session
    return count


if __name__ == "__main__":
    part.run(main)
