"""Measure what a run of workload W with many rounds stores, and what each of its steps costs.

After one run to warm up, it measures ten short runs, one at a time. On a new server it does the same with
one run that is ten times as long. Each contender of `--beside` gets five short runs.

A step is a model call or a tool call. The kernel's time is the CPU spent in `decide`, and the client's is
the whole process's. Stored bytes and the checks are those of workload W. A checkpoint expires, so it is
given apart from the stored bytes.
"""

import argparse
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple
from unittest.mock import patch

import uvloop
from redis import Redis

from ops.benchmarks import BenchmarkError, part, servers, tables
from ops.benchmarks.contenders import CONTENDERS
from ops.benchmarks.disk import folder_on_disk
from ops.benchmarks.workload import Workload, run_all
from wakeline.workers.sessions import runner

_TIMES_LONGER = 10
_ROWS = {
    "run_kb": "kB stored a run",
    "checkpoint_kb": "kB of checkpoint, for a day",
    "step_bytes": "Bytes stored a step",
    "kernel_us": "Kernel's CPU µs a step",
    "client_us": "Client's CPU µs a step",
}


class Cost(NamedTuple):
    run_kb: float
    step_bytes: float
    kernel_us: float
    client_us: float
    checkpoint_kb: float


def main() -> None:
    options = _options()
    disk, rounds = folder_on_disk(options.folder), options.rounds
    # Wakeline's two trials have as many rounds in all.
    trials = [("wakeline", rounds, _TIMES_LONGER), ("wakeline", rounds * _TIMES_LONGER, 1)]
    trials += [(name, rounds, _TIMES_LONGER // 2) for name in options.beside]
    costs, described = [], {}
    for name, length, runs in trials:
        print(f"Runs of {length:,} rounds on {name}", file=sys.stderr)
        server = servers.server_of(kind := CONTENDERS[name].server)
        with servers.temporary(server, disk) as (running, _):
            described[kind] = server.describe(running.url)
            costs.append(uvloop.run(measure(name, running.url, length, runs)))
    if not costs[0].kernel_us:
        raise BenchmarkError("No call of the kernel was timed.")

    rows = [["Rounds", *(f"{name}, {length:,}" for name, length, _ in trials)]]
    for measure_name, title in _ROWS.items():
        values = [getattr(each, measure_name) for each in costs]
        rows.append([title, *(f"{each:,.0f}" if each else "" for each in values)])
    print("\nLong runs, one at a time", *described.values(), "", tables.markdown(rows), sep="\n")


def _options() -> argparse.Namespace:
    parser = part.parser("long_runs", __doc__)
    parser.add_argument("--rounds", type=part.count, default=200, help="and ten times as many (%(default)s)")
    parser.add_argument("--beside", nargs="*", choices=CONTENDERS, default=["dbos-sync"], help="%(default)s")
    return parser.parse_args()


async def measure(name: str, url: str, rounds: int, runs: int) -> Cost:
    contender, workload = CONTENDERS[name], Workload(rounds)
    server = servers.server_of(contender.server)
    async with contender.open(url, workload) as runner:
        await run_all(runner.run, workload.scripts(1))
        await runner.settle()
        scripts, stored_before = workload.scripts(runs), server.stored_bytes(url)
        with _timing_the_kernel() as decisions:
            began = time.process_time()
            await run_all(runner.run, scripts, at_once=1)
            await runner.settle()
            seconds = time.process_time() - began
        stored = server.stored_bytes(url) - stored_before
        workload.check_steps(await runner.stored_steps())
    steps = sum(len(each.steps) for each in scripts)
    checkpoint_kb = _checkpoint_kb(url) if name == "wakeline" else 0
    return Cost(
        stored / 1000 / runs,
        stored / steps,
        sum(decisions) * 1e6 / steps,
        seconds * 1e6 / steps,
        checkpoint_kb,
    )


def _checkpoint_kb(url: str) -> float:
    """The mean size. Checkpoints expire, so they are not among the stored bytes."""
    with Redis.from_url(url) as redis:
        sizes = [redis.memory_usage(key) or 0 for key in redis.scan_iter("*}:checkpoint:*", count=1000)]
    return sum(sizes) / 1000 / max(len(sizes), 1)


@contextmanager
def _timing_the_kernel() -> Iterator[list[float]]:
    """The CPU seconds of each call of `decide`, which also folds the events that it makes."""
    decide, seconds = runner.decide, []

    def timed(*arguments: Any, **options: Any) -> Any:
        began = time.thread_time()
        step = decide(*arguments, **options)
        seconds.append(time.thread_time() - began)
        return step

    with patch.object(runner, "decide", timed):
        yield seconds


if __name__ == "__main__":
    part.run(main)
