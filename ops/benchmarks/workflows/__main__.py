"""Run a workflow of ten steps beside DBOS. Then measure long workflows, replay and many parents.

The first workflow calls an async `write` tool ten times in a row. Each call is given the 40 B result of
the one before, and answers at once. 64 workflows go at once. The set-ups, the method and the checks are
those of workload W, which `python -m ops.benchmarks --help` describes. Wakeline's workflows go through
Client and a queue, and those of DBOS are called directly. dbos-sync has plain functions on 64 threads.

The long workflows run on Wakeline alone, one at a time.

- A map has ten items under way at a time. An item is a call of a `write` tool, or a child agent with one
  model call.
- The loop calls the tool nine times and then sleeps for 10 ms, over and over. A sleep counts as a step.
  The run parks and gives up its lease at each, and the same worker claims it again, with the function
  still in memory.
- CPU is that of the process, which holds the worker and a client that waits. It includes the children.
  The projector is off.
- Wall time runs from the log's `run_started` to its `run_succeeded`, less 10 ms for each sleep. So a late
  wake-up counts.
- Each shape has a new server. It runs 100 steps to warm up, then a short run, the long one, and a short
  one again. The first column is the mean of the two short runs.
- Replay starts from a run that made its calls in a row and parked on `wait_for`. Its worker is stopped,
  and a new one is started in the same process. The time runs from the signal to the result.
- The parents are all sent before a worker with four slots starts. The time runs from its start to the
  last result.

The benchmark fails unless every workflow gave the right values, every step ran once, and the loop parked
at every sleep.
"""

import argparse
import sys
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any, TypeVar

import uvloop

from ops.benchmarks import part, report, rounds, tables
from ops.benchmarks.contenders import CHAIN_CONTENDERS
from ops.benchmarks.disk import folder_on_disk
from ops.benchmarks.report import SUBJECT, Results
from ops.benchmarks.servers import redis
from ops.benchmarks.workflows import app, scale
from ops.benchmarks.workload import AT_ONCE, CHAIN_STEPS
from wakeline import Limits

T = TypeVar("T")

_OTHERS = [name for name in CHAIN_CONTENDERS if name != SUBJECT]
_SHAPES = {"Map of tools": app.map_of_tools, "Map of children": app.map_of_children, "Loop": app.loop}
_MEASURES = (
    ("Steps a second", "runs_per_second", CHAIN_STEPS),
    ("CPU µs a step", "cpu_ms", 1000 / CHAIN_STEPS),
    ("- in the client", "client_cpu_ms", 1000 / CHAIN_STEPS),
    ("- in the server", "server_cpu_ms", 1000 / CHAIN_STEPS),
    ("One workflow alone, ms", "alone_ms", 1),
    ("kB stored a workflow", "stored_kb", 1),
)


def main() -> None:
    options = _options()
    disk = folder_on_disk(options.folder)
    results, setting = rounds.run("chain", [SUBJECT, *options.beside], options.rounds, options.seconds, disk)
    print(f"\nWorkflows of {CHAIN_STEPS} steps, {AT_ONCE} at once; rounds: {options.rounds}")
    print(
        *setting,
        "",
        _side_by_side(results),
        "",
        *report.ratios(results, {"runs_per_second": "Steps a second"}),
        sep="\n",
        flush=True,
    )

    growth = _growth(disk, options.steps)
    seconds = _on_new_server(disk, "Parents", scale.parents_seconds, options.parents)
    parents = f"{options.parents:,} parents with a child each, on {scale.PARENT_SLOTS} slots: {seconds:.1f} s"
    print("\nLong workflows, one at a time", "", growth, "", parents, sep="\n")


def _options() -> argparse.Namespace:
    parser = part.parser("workflows", __doc__)
    parser.add_argument("--beside", nargs="*", choices=_OTHERS, default=_OTHERS, help="%(default)s")
    parser.add_argument("--rounds", type=part.count, default=3, help="trials of each contender (%(default)s)")
    parser.add_argument("--seconds", type=part.count, default=3, help="of load (%(default)s)")
    parser.add_argument("--steps", type=part.count, default=1000, help="and ten times as many (%(default)s)")
    parser.add_argument("--parents", type=part.count, default=1000, help="with a child each (%(default)s)")
    options = parser.parse_args()
    if options.steps > (most := Limits().max_workflow_steps // scale.TIMES_LONGER - 1):
        parser.error(f"--steps must be at most {most}, or a run would pass max_workflow_steps")
    return options


def _side_by_side(results: Results) -> str:
    rows = [["Median (range)", *results]]
    for title, measure, factor in _MEASURES:
        values = ([getattr(each, measure) * factor for each in trials] for trials in results.values())
        rows.append([title, *map(report.summary, values)])
    return tables.markdown(rows)


def _growth(disk: Path, steps: int) -> str:
    sizes = steps, steps * scale.TIMES_LONGER
    rows = [["Steps", *(f"{size:,}" for size in sizes), "Ratio"]]
    for shape, flow in _SHAPES.items():
        costs = _on_new_server(disk, shape, scale.step_costs, flow, steps)
        for measure, short, long in zip(("CPU", "wall"), *costs, strict=True):
            rows.append(
                [f"{shape}: {measure} µs a step", f"{short:,.0f}", f"{long:,.0f}", f"{long / short:.2f}"]
            )
    replays = [_on_new_server(disk, f"Replay of {size:,}", scale.replay_seconds, size) for size in sizes]
    rows.append(["Replay on a new worker, ms", *(f"{each * 1000:,.0f}" for each in replays), ""])
    return tables.markdown(rows)


def _on_new_server(
    disk: Path, title: str, measure: Callable[..., Coroutine[Any, Any, T]], *given: object
) -> T:
    print(title, file=sys.stderr)
    with redis.temporary(disk) as (running, _):
        redis.describe(running.url)  # Raises unless it fsyncs.
        return uvloop.run(measure(running.url, *given))


if __name__ == "__main__":
    part.run(main)
