"""One contender measured once, in a process of its own. It reads a `Plan` and writes `Figures`, as JSON."""

import os
import statistics
import sys
import time
from collections.abc import Callable, Coroutine
from contextlib import redirect_stdout
from typing import Any

import msgspec
import uvloop

from ops.benchmarks import BenchmarkError
from ops.benchmarks.contenders import CHAIN_CONTENDERS, CONTENDERS
from ops.benchmarks.cpu import children_seconds, cpu_seconds
from ops.benchmarks.servers import server_of
from ops.benchmarks.servers.process import Running
from ops.benchmarks.workload import AT_ONCE, Chain, Workload, run_all

WORKLOADS = {"W": (Workload, CONTENDERS), "chain": (Chain, CHAIN_CONTENDERS)}
_WARM_UP_RUNS = 5 * AT_ONCE
"""Enough for DBOS to open its whole pool and to use each connection several times."""
_LEAST_RUNS = 2 * AT_ONCE
_RUNS_ALONE = 30


class Plan(msgspec.Struct, frozen=True):
    workload: str
    contender: str
    server: Running
    seconds: float


class Figures(msgspec.Struct, frozen=True):
    """All but the first two are for one run."""

    runs: int
    runs_per_second: float
    client_cpu_ms: float
    server_cpu_ms: float
    alone_ms: float
    stored_kb: float

    @property
    def cpu_ms(self) -> float:
        return self.client_cpu_ms + self.server_cpu_ms


async def measure(plan: Plan) -> Figures:
    new_workload, contenders = WORKLOADS[plan.workload]
    contender, workload, (url, pid) = contenders[plan.contender], new_workload(), plan.server
    server = server_of(contender.server)
    async with contender.open(url, workload) as runner:
        await run_all(runner.run, workload.scripts(_WARM_UP_RUNS))
        # This batch tells how many runs fill the time.
        rate = _LEAST_RUNS / await run_all(runner.run, workload.scripts(_LEAST_RUNS))
        alone = [await run_all(runner.run, [script], at_once=1) for script in workload.scripts(_RUNS_ALONE)]
        runs = max(round(rate * plan.seconds), _LEAST_RUNS)
        scripts = workload.scripts(runs)
        await runner.settle()

        stored_before = server.stored_bytes(url)
        children_before = children_seconds(os.getpid())
        server_before, client_before = cpu_seconds(pid), time.process_time()
        seconds = await run_all(runner.run, scripts)
        client_answered = time.process_time()
        await runner.settle()
        client_after, server_after = time.process_time(), cpu_seconds(pid)
        children = children_seconds(os.getpid()) - children_before
        stored = server.stored_bytes(url) - stored_before
        workload.check_steps(await runner.stored_steps())

    # Deferred work counts as time too, but not the idle wait for the timer that starts it.
    seconds += client_after - client_answered
    return Figures(
        runs=runs,
        runs_per_second=runs / seconds,
        client_cpu_ms=(client_after - client_before + children) * 1000 / runs,
        server_cpu_ms=(server_after - server_before) * 1000 / runs,
        alone_ms=statistics.median(alone) * 1000,
        stored_kb=stored / 1000 / runs,
    )


def serve(measure: Callable[[Any], Coroutine[Any, Any, msgspec.Struct]], plan: type[msgspec.Struct]) -> None:
    try:
        with redirect_stdout(sys.stderr):
            figures = uvloop.run(measure(msgspec.json.decode(sys.stdin.read(), type=plan)))
    except BenchmarkError as error:
        sys.exit(str(error))
    sys.stdout.buffer.write(msgspec.json.encode(figures))


if __name__ == "__main__":
    serve(measure, Plan)
