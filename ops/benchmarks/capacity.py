"""Measure what a run of workload W costs each process, and work out what a large pool would need.

Runs are sent with no worker up, 64 at a time. Then one worker runs them all, until its projector has
caught up. Then their results are read. CPU is user plus system time, of this process and of Redis with
its children. The benchmark fails unless every run gave its answer.

Forwarding is measured on a new server, with one worker that serves another agent and so runs none of the
prompts. Each entry is a 200 B prompt for a new session. After 1,000 entries to warm up, the backlog is
written under another key and renamed to the prompts stream. The time runs from then until the stream is
empty, so it includes neither the writing nor the worker's start. The benchmark fails unless each
session's inbox then has its one prompt.

The figures for 100,000 runs a second are a calculation from those costs: no such pool is run. It takes a
core for each worker process and each master. It leaves out HTTP to a model, replicas, and the cost of a
client that waits for a run in progress.
"""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple

import uvloop
from redis.asyncio import Redis

from ops.benchmarks import BenchmarkError, part, tables
from ops.benchmarks.contenders.on_wakeline import agent_of, settler
from ops.benchmarks.cpu import cpu_seconds
from ops.benchmarks.disk import folder_on_disk
from ops.benchmarks.servers import redis
from ops.benchmarks.servers.process import Running
from ops.benchmarks.workload import AT_ONCE, Workload, check_answer
from wakeline import Agent, Client, Worker
from wakeline.testing import ScriptedModel

_POOL_RATE = 100_000
"""Runs a second."""
_PARTITIONS = 16
_PROMPTS, _BACKLOG = "wakeline:prompts", "backlog"
_PIPELINED = 1000
_POLL_SECONDS = 0.02
_STALL_SECONDS = 60
_SENDING, _RUNNING = "Sending, by `Client`", "Running"
_READING, _FORWARDING = "Reading the result", "Forwarding from the prompts stream"


class _Cost(NamedTuple):
    """Seconds for each run."""

    python: float
    redis: float
    wall: float


class _Meter:
    def __init__(self) -> None:
        self.costs: dict[str, _Cost] = {}

    @asynccontextmanager
    async def phase(self, name: str, server: Running, count: int) -> AsyncIterator[None]:
        of_server, own, began = cpu_seconds(server.pid), time.process_time(), time.perf_counter()
        yield
        own, wall = time.process_time() - own, time.perf_counter() - began
        self.costs[name] = _Cost(own / count, (cpu_seconds(server.pid) - of_server) / count, wall / count)


def main() -> None:
    parser = part.parser("capacity", __doc__)
    parser.add_argument("--runs", type=part.count, default=10_000, help="to send and run (%(default)s)")
    parser.add_argument("--entries", type=part.count, default=50_000, help="to forward (%(default)s)")
    options = parser.parse_args()
    disk, meter = folder_on_disk(options.folder), _Meter()
    with redis.temporary(disk) as (running, _):
        server = redis.describe(running.url)
        run_bytes, notices = uvloop.run(_run(meter, running, options.runs))
    with redis.temporary(disk) as (running, _):
        uvloop.run(_forward(meter, running, options.entries))
    rows = [["CPU a run", "Python, ms", "Redis, ms", f"Cores for {_POOL_RATE:,} a second (calculated)"]]
    for name, cost in meter.costs.items():
        cores = f"{_cores(cost.python)} and {_cores(cost.redis)}"
        rows.append([name, f"{cost.python * 1000:.3f}", f"{cost.redis * 1000:.3f}", cores])
    measured = (
        f"One worker forwards {1 / meter.costs[_FORWARDING].wall:,.0f} entries a second.",
        f"A run publishes {notices:.1f} notices, and adds {run_bytes / 1000:.2f} kB to `used_memory`.",
    )
    print("", server, "", tables.markdown(rows), "", *measured, "", sep="\n")
    print(*_calculated(meter.costs, run_bytes), sep="\n")


def _cores(seconds_a_run: float) -> int:
    return math.ceil(seconds_a_run * _POOL_RATE)


def _calculated(costs: dict[str, _Cost], run_bytes: float) -> list[str]:
    in_redis = sum(costs[name].redis for name in (_SENDING, _RUNNING, _READING))
    return [
        f"Calculated for {_POOL_RATE:,} runs a second, with every core fully busy:",
        f"- {_cores(costs[_RUNNING].python)} worker processes and {_cores(in_redis)} masters",
        f"- {_cores(costs[_SENDING].python + costs[_READING].python)} cores for the clients",
        f"- {run_bytes * _POOL_RATE / 1e9:.2f} GB more in Redis each second",
        f"- {_cores(costs[_FORWARDING].wall)} namespaces, if every prompt came by a prompts stream",
        f"{_PARTITIONS} partitions, a master each, would carry {_PARTITIONS / in_redis:,.0f} runs a second.",
    ]


async def _run(meter: _Meter, server: Running, runs: int) -> tuple[float, float]:
    """The bytes of memory and the notices, for each run."""
    workload = Workload()
    agent, scripts = agent_of(workload), workload.scripts(runs)
    batches = [slice(first, first + AT_ONCE) for first in range(0, runs, AT_ONCE)]
    async with Client(server.url) as client, Redis.from_url(server.url) as raw:
        memory, sent, results = (await raw.info("memory"))["used_memory"], [], []
        async with meter.phase(_SENDING, server, runs):
            for batch in batches:
                sent += await asyncio.gather(*(client.send(agent, each.prompt) for each in scripts[batch]))
        async with meter.phase(_RUNNING, server, runs), Worker(agent, server.url) as worker:
            labels = {"agent": agent.name, "status": "succeeded", "failure_kind": ""}
            async with asyncio.timeout(_STALL_SECONDS + runs / 10):
                while (worker.metrics.get_sample_value("wakeline_runs_total", labels) or 0) < runs:
                    await asyncio.sleep(0.5)  # Reading a metric collects them all.
            await settler(raw)()
        memory = (await raw.info("memory"))["used_memory"] - memory
        async with meter.phase(_READING, server, runs):
            for batch in batches:
                results += await asyncio.gather(*(run.result(0) for run in sent[batch]))
        notices = (await raw.info("commandstats")).get("cmdstat_publish", {"calls": 0})["calls"]
    for script, result in zip(scripts, results, strict=True):
        check_answer(script, result.text)
    return memory / runs, notices / runs


async def _forward(meter: _Meter, server: Running, entries: int) -> None:
    workload = Workload(rounds=0)
    agent, warm_up = agent_of(workload), min(entries, _PIPELINED)
    prompts = {f"s{number}": each.prompt for number, each in enumerate(workload.scripts(warm_up + entries))}
    fields = [{"agent": agent.name, "text": text, "session": session} for session, text in prompts.items()]
    async with Worker(agent, server.url):
        pass  # The namespace knows the agent from here on.
    async with Worker(Agent("other", model=ScriptedModel([])), server.url), Redis.from_url(server.url) as raw:
        await _write_backlog(raw, fields[:warm_up])
        await _release_backlog(raw)
        await _write_backlog(raw, fields[warm_up:])
        while (await raw.info("persistence"))["aof_rewrite_in_progress"]:
            await asyncio.sleep(_POLL_SECONDS)
        async with meter.phase(_FORWARDING, server, entries):
            await _release_backlog(raw)
        async with Client(server.url) as client, raw.pipeline(transaction=False) as batch:
            keys = (await client._store()).keys
            for session in prompts:
                batch.xlen(keys.of(session).inbox)
            if wrong := sum(length != 1 for length in await batch.execute()):
                raise BenchmarkError(f"{wrong:,} sessions do not have their one prompt in their inbox.")


async def _write_backlog(raw: Redis, entries: list[dict[str, str]]) -> None:
    for first in range(0, len(entries), _PIPELINED):
        async with raw.pipeline(transaction=False) as batch:
            for fields in entries[first : first + _PIPELINED]:
                batch.xadd(_BACKLOG, fields)
            await batch.execute()


async def _release_backlog(raw: Redis) -> None:
    """Make it the prompts stream, and wait until that is empty."""
    await raw.rename(_BACKLOG, _PROMPTS)
    before, moved_at = 0, time.monotonic()
    while left := await raw.xlen(_PROMPTS):
        if left != before:
            before, moved_at = left, time.monotonic()
        elif time.monotonic() - moved_at > _STALL_SECONDS:
            raise BenchmarkError(f"The worker has stopped forwarding, with {left:,} entries left.")
        await asyncio.sleep(_POLL_SECONDS)


if __name__ == "__main__":
    part.run(main)
