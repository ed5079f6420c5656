"""Measures long workflows, their replay, and many parents on few slots. Each result is checked."""

import asyncio
import statistics
import time
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ops.benchmarks import BenchmarkError
from ops.benchmarks.workflows import app
from ops.benchmarks.workload import AT_ONCE
from wakeline import Agent, Client, Result, Run, Worker

TIMES_LONGER = 10
PARENT_SLOTS = 4
_WARM_UP_STEPS = 100
_POLL_SECONDS = 0.25
_RUN_SECONDS = 600


class StepCost(NamedTuple):
    cpu_us: float
    wall_us: float


async def step_costs(url: str, flow: Agent, steps: int) -> tuple[StepCost, StepCost]:
    """Of short runs and of a long one. It comes between them, so that a drift in speed cancels out."""
    # Waiting for the projector's timer would add a fixed cost to each run, and so flatter the long one.
    worker = Worker([flow, app.doubler], url, concurrency=AT_ONCE, projectors=False)
    async with worker, Client(url) as client:

        async def cost(size: int) -> StepCost:
            numbers = [each for each in range(size) if not (flow is app.loop and app.is_wait(each))]
            sleeps, began = size - len(numbers), time.process_time()
            run = await client.send(flow, str(size))
            result = await _ended(run)
            cpu_seconds = time.process_time() - began
            check(result.output, numbers)
            seconds = await _logged_seconds(client, run.session, sleeps) - sleeps * app.SLEEP_SECONDS
            return StepCost(cpu_seconds * 1e6 / size, seconds * 1e6 / size)

        await cost(min(steps, _WARM_UP_STEPS))
        before, long, after = [await cost(size) for size in (steps, steps * TIMES_LONGER, steps)]
    return StepCost(*map(statistics.mean, zip(before, after, strict=True))), long


async def replay_seconds(url: str, steps: int) -> float:
    """From the signal to the result, on a worker that has not seen the run."""
    async with Client(url) as client:
        async with Worker(app.paused, url):
            run = await client.send(app.paused, str(steps))
            if (result := await run.result(_RUN_SECONDS)).status != "waiting":
                raise BenchmarkError(f"A run ended as {result.status}: {result.failure}")
        async with Worker(app.paused, url):
            began = time.perf_counter()
            await client.signal(run.session, "go")
            result = await _ended(run, poll_seconds=0.005)
            seconds = time.perf_counter() - began
    check(result.output, range(steps))
    return seconds


async def parents_seconds(url: str, parents: int) -> float:
    """All are sent before the worker starts, so they would fill its slots if a waiting parent held one."""
    async with Client(url) as client:
        runs = [await client.send(app.parent, str(number)) for number in range(parents)]
        began = time.perf_counter()
        async with Worker([app.parent, app.doubler], url, concurrency=PARENT_SLOTS):
            results = [await _ended(run) for run in runs]
            seconds = time.perf_counter() - began
    check([each.output for each in results], range(parents))
    return seconds


def check(output: object, numbers: Sequence[int]) -> None:
    """Since the last check, each number must have been doubled once."""
    doubled = app.doubled.copy()
    app.doubled.clear()
    if output != [2 * each for each in numbers]:
        raise BenchmarkError(f"A workflow gave the wrong values: {output!r:.60}")
    if doubled != Counter(numbers):
        raise BenchmarkError(f"Not each of {len(numbers):,} steps ran once. {doubled.total():,} ran.")


async def _ended(run: Run, poll_seconds: float = _POLL_SECONDS) -> Result:
    try:
        async with asyncio.timeout(_RUN_SECONDS):
            while (result := await run.result()).status == "waiting":
                await asyncio.sleep(poll_seconds)
    except TimeoutError:
        raise BenchmarkError(f"A run did not end in {_RUN_SECONDS} s.") from None
    if result.status != "succeeded":
        raise BenchmarkError(f"A run ended as {result.status}: {result.failure}")
    return result


async def _logged_seconds(client: Client, session: str, sleeps: int) -> float:
    """The run's time by its log, which leaves out the client's polling."""
    events = await client.events(session)
    if (parks := sum(each.type == "run_waiting" for each in events)) < sleeps:
        raise BenchmarkError(f"The run parked for only {parks:,} of its {sleeps:,} sleeps.")
    started, ended = (each.at for each in events if each.type in ("run_started", "run_succeeded"))
    assert started and ended
    return (ended - started).total_seconds()
