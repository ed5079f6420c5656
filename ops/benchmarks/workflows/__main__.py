"""Run a workflow of ten steps beside DBOS. Then measure long workflows, replay and many parents."""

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

_TARGET_SPEED, _TARGET_GROWTH = 5, 1.5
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
    print(*setting, "", _side_by_side(results), "", *speed_verdicts(results), sep="\n", flush=True)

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


def speed_verdicts(results: Results) -> list[str]:
    """Against the form of DBOS that was faster."""
    lines, ours, speed = [], results[SUBJECT], "runs_per_second"
    for name in report.fastest_forms(results)[1:]:
        is_met = report.median_of(ours, speed) >= _TARGET_SPEED * report.median_of(results[name], speed)
        times = f"Steps a second, over those of {name}: {report.ratio(ours, results[name], speed)}"
        lines.append(part.verdict(f"{times}; {_TARGET_SPEED} or more", is_met))
    return lines


def _growth(disk: Path, steps: int) -> str:
    sizes = steps, steps * scale.TIMES_LONGER
    rows = [["Steps", *(f"{size:,}" for size in sizes), "Target"]]
    for shape, flow in _SHAPES.items():
        costs = _on_new_server(disk, shape, scale.step_costs, flow, steps)
        for measure, short, long in zip(("CPU", "wall"), *costs, strict=True):
            times = f"{long / short:.2f} times; at most {_TARGET_GROWTH}"
            target = part.verdict(times, long / short <= _TARGET_GROWTH)
            rows.append([f"{shape}: {measure} µs a step", f"{short:,.0f}", f"{long:,.0f}", target])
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
