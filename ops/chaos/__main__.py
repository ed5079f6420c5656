"""Send runs that pay and wait to real workers, break things meanwhile, and check the promises."""

import argparse
import sys
import time

from ops.chaos.checkers import CHECKERS, NEIGHBOUR_CHECKERS, check, exercised
from ops.chaos.faults import KILL, KINDS
from ops.chaos.neighbour import trial as neighbour
from ops.chaos.record import Record
from ops.chaos.trial import TOPOLOGIES, Plan, run_trial
from ops.running import run_to_the_end

_SHOWN_VIOLATIONS = 5
_STEPS = 10
_LEAST_QUIET_RUNS = 50
_NEIGHBOUR = "neighbour"


async def main(arguments: list[str] | None = None) -> int:
    asked = _parsed(arguments)
    tables = []
    if plans := _plans(asked):
        tables.append({plan.topology: await _figures(plan) for plan in plans})
    if _NEIGHBOUR in asked.on:
        tables.append({each: await _quiet_figures(each, asked.quiet_runs) for each in neighbour.NEIGHBOURS})
    for columns in tables:
        print(f"\n{'':32}", *(f"{name:>9}" for name in columns))
        for title in next(iter(columns.values())):
            print(f"{title:32}", *(f"{figures[title]:9,}" for figures in columns.values()))
    if _NEIGHBOUR in asked.on:
        alone, beside = (tables[-1][each][neighbour.P99] for each in (neighbour.ALONE, neighbour.HOSTILE))
        print(f"\nThe neighbour makes p99 {beside / alone:.1f} times as long.")
    columns = [figures for table in tables for figures in table.values()]
    violations = sum(figures.get(title, 0) for figures in columns for title in CHECKERS | NEIGHBOUR_CHECKERS)
    print(f"\nViolations: {violations:,}." if violations else "\nThe promises held.")
    return int(violations > 0)


async def _quiet_figures(name: str, runs: int) -> dict[str, int]:
    print(f"{name}: starting", file=sys.stderr)
    record, figures = await neighbour.run_trial(name, runs)
    counts = {"Quiet tenant's runs": len(record.sent), KILL: record.faults[KILL]}
    counts |= {"Runs taken over": record.events["run_taken_over"], "Calls unknown": record.events["unknown"]}
    return counts | figures | _violations(name, check(record, NEIGHBOUR_CHECKERS))


def _violations(name: str, violations: dict[str, list[str]]) -> dict[str, int]:
    for title, found in violations.items():
        for violation in found[:_SHOWN_VIOLATIONS]:
            print(f"{name}: {title}: {violation}", flush=True)
    return {title: len(found) for title, found in violations.items()}


async def _figures(plan: Plan) -> dict[str, int]:
    began, shown = time.monotonic(), 0

    def show(ended: int, faults: int) -> None:
        nonlocal shown
        if shown < (shown := ended * _STEPS // plan.runs):
            print(f"{plan.topology}: {ended:,} of {plan.runs:,} runs, {faults} faults", file=sys.stderr)

    print(f"{plan.topology}: starting, with durability={plan.durability}", file=sys.stderr)
    record = await run_trial(plan, show)
    seconds = {"Seconds": round(time.monotonic() - began)}
    return _counts(record) | seconds | _violations(plan.topology, check(record))


def _counts(record: Record) -> dict[str, int]:
    return {
        "Prompts accepted": len(record.sent),
        **exercised(record),
        "Effects in the ledger": len(record.effects),
        **{kind: record.faults[kind] for kind in KINDS},
        "Archivings": record.archivings,
        "Returns from the archive": record.returns,
        "Files in the archive": record.files,
        "Runs taken over": record.events["run_taken_over"],
        "Calls reconciled": record.events["reconciled"],
        "Calls unknown": record.events["unknown"],
        "- and reported late": record.events["tool_reported_late"],
    }


def _parsed(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m ops.chaos", description=__doc__)
    parser.add_argument(
        "--on", nargs="+", choices=[*TOPOLOGIES, _NEIGHBOUR], default=["single"], help="(single)"
    )
    parser.add_argument("--quiet-runs", type=int, default=1000, help="beside the neighbour (%(default)s)")
    parser.add_argument("--runs", type=int, default=Plan.runs, help="(%(default)s)")
    parser.add_argument("--faults", type=int, default=Plan.faults, help="(%(default)s)")
    parser.add_argument("--seed", type=int, default=Plan.seed, help="for the faults' order and lengths")
    parser.add_argument(
        "--no-wait", action="store_true", help="wait for no replica, to see what a failover then loses"
    )
    asked = parser.parse_args(arguments)
    if not 0 < asked.faults <= asked.runs:
        parser.error("--faults must be from 1 to the number of runs")
    if asked.quiet_runs < _LEAST_QUIET_RUNS:
        parser.error(f"--quiet-runs must be at least {_LEAST_QUIET_RUNS}")
    return asked


def _plans(asked: argparse.Namespace) -> list[Plan]:
    return [
        Plan(
            on,
            "master" if on == "single" or asked.no_wait else "replicated",
            asked.runs,
            asked.faults,
            asked.seed,
        )
        for on in asked.on
        if on != _NEIGHBOUR
    ]


if __name__ == "__main__":
    run_to_the_end(main())
