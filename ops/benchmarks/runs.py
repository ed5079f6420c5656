"""Print what the list of runs takes in Redis, and how long a page from a million runs takes.

It runs sessions of workload W, and adds up MEMORY USAGE over the keys of the list of runs and of sessions
by activity. Longer names, a tenant and more tools would add to that.

Then it stores copies of one of those rows through the projector's script, spread over 29 days and 20
agents. One in 50 has failed, and each rare case has one row in 20,000. The times are those of
`client.runs` for a page of 100, with no run in progress: the median and the slowest of nine, or one try
for the search that reads every row. On a busy pool a listing takes longer, since it first folds in the
last second's commits. The longest command comes from Redis's slow log.

The benchmark fails unless every page is exactly the one expected.
"""

import argparse
import asyncio
import random
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import uvloop
from redis import Redis

from ops.benchmarks import BenchmarkError, part, tables
from ops.benchmarks.contenders import CONTENDERS
from ops.benchmarks.disk import folder_on_disk
from ops.benchmarks.servers import redis
from ops.benchmarks.workload import Workload, run_all
from wakeline import Client, RunInfo
from wakeline.kernel.types.times import ms_of, time_of
from wakeline.projections import projector, stored_runs
from wakeline.projections.runs import RunFilter, cursor_of
from wakeline.store.shared import views

_PAGE = 100
_TRIES = 9
_MONTH_MS = 29 * 86_400_000
_AT_ONCE = 8192
_AGENTS = 20
_RARE_ONE_IN = 20_000


def main() -> None:
    options = _options()
    disk, rows = folder_on_disk(options.folder), [["", "Result"]]
    with redis.temporary(disk) as (server, _):
        described = redis.describe(server.url)
        sample = uvloop.run(_run_workload(server.url, options.sessions))
        size = redis.stored_bytes(server.url, redis.RUN_INDEX) / options.sessions
        title = f"Bytes of Redis for each of {options.sessions:,} runs"
        rows.append([title, f"{size:.0f}"])
    with redis.temporary(disk) as (server, _):
        rows += uvloop.run(_pages(server.url, sample, options.runs))
    print("\nThe list of runs", described, "", tables.markdown(rows), sep="\n")


def _options() -> argparse.Namespace:
    parser = part.parser("runs", __doc__)
    parser.add_argument("--sessions", type=part.count, default=20_000, help="to measure (%(default)s)")
    parser.add_argument("--runs", type=part.count, default=1_000_000, help="to search (%(default)s)")
    return parser.parse_args()


async def _run_workload(url: str, count: int) -> RunInfo:
    print(f"Running {count:,} sessions", file=sys.stderr)
    workload = Workload()
    async with CONTENDERS["wakeline"].open(url, workload) as runner, Client(url) as client:
        await run_all(runner.run, workload.scripts(count))
        await runner.settle()
        listed: list[RunInfo] = []
        while page := await client.runs(tool="work", limit=10_000, after=listed[-1] if listed else None):
            listed += page
    if len({each.run for each in listed}) != count or len(listed) != count:
        raise BenchmarkError(f"Of {count:,} runs, {len(listed):,} are listed.")
    return listed[0]


def _copies(sample: RunInfo, count: int) -> Iterator[RunInfo]:
    """A month of runs, oldest first. One in 50 fails, and a few have a rare agent, status or tool."""
    draw, first_ms = random.Random(1), ms_of(sample.started) - _MONTH_MS
    rare: dict[int, dict[str, Any]] = {
        1: {"agent": "rare"},
        2: {"status": "cancelled"},
        3: {"tools": {"refund": {"unknown": 1}}},
        4: {"tools": {"rare": {"ok": 1}}},
    }
    for number in range(count):
        at_ms, run = first_ms + number * _MONTH_MS // count, f"run_{draw.randbytes(8).hex()}"
        failure = {} if number % 50 else {"status": "failed", "failure_kind": "provider"}
        yield sample.replace(
            session=f"s_{draw.randbytes(8).hex()}",
            run=run,
            agent=f"agent{number % _AGENTS}",
            started=time_of(at_ms),
            ended=time_of(at_ms + 100),
            cursor=cursor_of((at_ms, sample.seq, run)),
        ).replace(**rare.get(number % _RARE_ONE_IN, failure))


async def _pages(url: str, sample: RunInfo, count: int) -> list[list[str]]:
    print(f"Storing {count:,} rows", file=sys.stderr)
    searches: dict[str, dict[str, Any]] = {
        "no filter": {},
        "a common agent": {"agent": "agent7"},
        "a rare agent": {"agent": "rare"},
        "a common status": {"status": "succeeded"},
        "a rare status": {"status": "cancelled"},
        "an agent and a status": {"agent": "agent10", "status": "failed"},
        "a status, two weeks back": {
            "status": "failed",
            "until": time_of(ms_of(sample.started) - _MONTH_MS // 2),
        },
        "the outcome `unknown`": {"outcome": "unknown"},
        "a rare tool, which reads every row": {"tool": "rare"},
    }
    rows, expected = [], defaultdict[str, list[RunInfo]](list)
    async with Client(url) as client:
        for batch in _batches(_copies(sample, count)):
            await _store(client, batch)
            for title, given in searches.items():
                expected[title] = [*expected[title], *filter(RunFilter(**given).matches, batch)][-_PAGE:]
        with Redis.from_url(url) as server:
            server.config_set("slowlog-log-slower-than", 100)
            server.config_set("slowlog-max-len", 1_000_000)
            server.slowlog_reset()
            for title, given in searches.items():
                is_scan = "tool" in given
                times = [
                    await _timed(client, given, expected[title]) for _ in range(1 if is_scan else _TRIES)
                ]
                figure = (
                    f"{times[0]:,.0f}" if is_scan else f"{statistics.median(times):.0f}, {max(times):.0f}"
                )
                rows.append([f"Ms for a page of {count:,} runs: {title}", figure])
            longest = max((each["duration"] for each in server.slowlog_get(1_000_000)), default=100)
    return [*rows, ["Ms of the longest command in Redis meanwhile", f"{longest / 1000:.1f}"]]


def _batches(rows: Iterator[RunInfo]) -> Iterator[list[RunInfo]]:
    while batch := [row for _, row in zip(range(_AT_ONCE), rows, strict=False)]:
        yield batch


async def _store(client: Client, rows: list[RunInfo]) -> None:
    """Through the projector's own script, as if one session in each partition had had all its runs."""
    store, by_session = await client._store(), {row.session: row for row in rows}
    for partition, sessions in store.keys.by_partition(by_session).items():
        await store.link.call("ZADD", partition.index, 0, "filler")
        records = stored_runs.encode(map(by_session.__getitem__, sessions))
        await views.write_rows(
            store, partition, projector.VIEW, [views.Change("filler", b"", b"", {}, {}, records)]
        )


async def _timed(client: Client, given: dict[str, Any], expected: list[RunInfo]) -> float:
    await asyncio.sleep(0.05)
    began = time.perf_counter()
    page = await client.runs(limit=_PAGE, **given)
    elapsed_ms = 1000 * (time.perf_counter() - began)
    if page != expected[::-1]:
        raise BenchmarkError(f"The page for {given} is not the {len(expected)} runs that were stored.")
    return elapsed_ms


if __name__ == "__main__":
    part.run(main)
