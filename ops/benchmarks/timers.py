"""Measure what pending timers cost an idle worker, and how late many fire that are due together.

One worker is watched before and after timers are set for the next day, each in its own session. Half are
sleeps, and half are delayed prompts. CPU is user plus system time.

Beside those, more timers come due in the same millisecond, in several rounds of each kind. A sleep counts
as late until its `wait_ended`, and a delayed prompt until its `run_started`. The one worker also finishes
each run meanwhile, with a model that answers at once, so its CPU sets the pace. A burst that is larger
than the pool's free slots waits for them, as any prompts do.

The benchmark fails if a timer fires early or twice.
"""

import argparse
import asyncio
import statistics
import sys
import time
from collections.abc import Awaitable, Callable, Iterable
from datetime import UTC, datetime, timedelta
from itertools import chain

import uvloop

from ops.benchmarks import BenchmarkError, idle, part, tables
from ops.benchmarks.disk import folder_on_disk
from ops.benchmarks.servers import redis
from ops.benchmarks.workload import AT_ONCE
from wakeline import Agent, Client, ModelRequest, ToolContext, ToolUse, ToolWait, Worker, tool
from wakeline.testing import FunctionModel, call

_RESULT_SECONDS = 120
_SETUP_SECONDS_EACH = 0.004
_KINDS = {"Sleeps": "wait_ended", "Delayed prompts": "run_started"}
"""Each kind of timer, and the event that shows that it has fired."""


@tool(effect="read")
async def nap(ctx: ToolContext, until: datetime) -> ToolWait:
    """Sleep."""
    return ctx.sleep(until)


def _reply(request: ModelRequest) -> ToolUse | str:
    text = request.messages[-1].text
    return call("nap", until=text.removeprefix("Until ")) if text.startswith("Until ") else "Done."


def main() -> None:
    options = _options()
    with redis.temporary(folder_on_disk(options.folder)) as (running, _):
        server = redis.describe(running.url)
        before, after, lateness = uvloop.run(_measure(running.url, options))
    rows = [
        [name, f"{first:,.2f}", f"{last:,.2f}"]
        for name, first, last in zip(idle.ROWS, before, after, strict=True)
    ]
    print(f"\nAn idle worker, for {options.seconds:g} s", server, "", sep="\n")
    print(tables.markdown([["", "Before", "After"], ["Timers pending", "0", f"{options.pending:,}"], *rows]))

    rows = []
    for kind, rounds in lateness.items():
        median, p99 = statistics.median(chain(*rounds)), _p99(chain(*rounds))
        each_round = sorted(map(_p99, rounds))
        rows.append([kind, f"{median:.2f}", f"{p99:.2f}", f"{each_round[0]:.2f}-{each_round[-1]:.2f}"])
    titles = [f"{options.due:,} due together, s late", "Median", "p99", "p99 by round"]
    print("", tables.markdown([titles, *rows]), sep="\n")


def _p99(seconds: Iterable[float]) -> float:
    return statistics.quantiles(seconds, n=100, method="inclusive")[-1]


def _options() -> argparse.Namespace:
    parser = part.parser("timers", __doc__)
    parser.add_argument("--pending", type=part.count, default=100_000, help="half of each kind (%(default)s)")
    parser.add_argument("--due", type=part.count, default=1000, help="of each kind in turn (%(default)s)")
    parser.add_argument("--rounds", type=part.count, default=5, help="of those (%(default)s)")
    parser.add_argument("--seconds", type=float, default=30, help="of each idle reading (%(default)s)")
    options = parser.parse_args()
    if options.due < 2 or not 0 < options.seconds <= 3600:
        parser.error("--due must be 2 or more, and --seconds above 0 and at most 3600")
    return options


async def _measure(
    url: str, options: argparse.Namespace
) -> tuple[idle.Cost, idle.Cost, dict[str, list[list[float]]]]:
    agent = Agent("desk", model=FunctionModel(_reply), tools=[nap])
    async with Worker(agent, url, drain=0), Client(url) as client:
        before = await idle.cost(url, options.seconds)
        print(f"Setting {options.pending:,} timers", file=sys.stderr)
        tomorrow, kinds = datetime.now(UTC) + timedelta(days=1), list(_KINDS)
        await _for_each(options.pending, lambda n: _set(client, kinds[n % 2], f"pending-{n}", tomorrow))
        after = await idle.cost(url, options.seconds)
        lateness: dict[str, list[list[float]]] = {kind: [] for kind in kinds}
        for number, kind in enumerate(kinds * options.rounds):
            lateness[kind].append(await _lateness(client, kind, f"due-{number}", options.due))
        return before, after, lateness


async def _set(client: Client, kind: str, session: str, at: datetime) -> None:
    if kind != "Sleeps":
        await client.send("desk", "Any news?", session=session, at=at)
        return
    run = await client.send("desk", f"Until {at.isoformat()}", session=session)
    if (result := await run.result(_RESULT_SECONDS)).status != "waiting":
        raise BenchmarkError(f"A run did not sleep, but ended as {result.status}: {result.failure}")


async def _lateness(client: Client, kind: str, prefix: str, count: int) -> list[float]:
    """By the times in the logs. Nothing is read while timers fire, since that would slow the worker."""
    print(f"Firing {count:,} {kind.lower()}", file=sys.stderr)
    at = datetime.fromtimestamp(int(time.time() + 2 + count * _SETUP_SECONDS_EACH), UTC)
    await _for_each(count, lambda n: _set(client, kind, f"{prefix}-{n}", at))
    if time.time() >= at.timestamp():
        raise BenchmarkError(
            "The timers were due before all were set. Run it on a machine that is less busy."
        )
    await asyncio.sleep(at.timestamp() - time.time() + count * _SETUP_SECONDS_EACH)
    late: list[float] = []

    async def read(number: int) -> None:
        async with asyncio.timeout(_RESULT_SECONDS):
            while not (
                fired := [e.at for e in await client.events(f"{prefix}-{number}") if e.type == _KINDS[kind]]
            ):
                await asyncio.sleep(0.1)
        late.extend((each - at).total_seconds() for each in fired if each)

    await _for_each(count, read)
    if len(late) != count or min(late) < 0:
        raise BenchmarkError(f"One of the {kind.lower()} fired early, or twice.")
    return late


async def _for_each(count: int, work: Callable[[int], Awaitable[None]]) -> None:
    numbers = iter(range(count))

    async def take() -> None:
        for number in numbers:
            await work(number)

    await asyncio.gather(*(take() for _ in range(AT_ONCE)))


if __name__ == "__main__":
    part.run(main)
