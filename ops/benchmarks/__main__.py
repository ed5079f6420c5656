"""Run workload W on each contender, turn about, and print the figures."""

import argparse
from pathlib import Path

from ops.benchmarks import chart, part, report, rounds
from ops.benchmarks.contenders import CONTENDERS
from ops.benchmarks.disk import folder_on_disk
from ops.benchmarks.workload import AT_ONCE

_USUAL = ("wakeline", "dbos-sync", "langgraph", "bare-loop")
"""DBOS is faster with plain functions than with async ones."""


def main() -> None:
    options = _options()
    parent = folder_on_disk(options.folder)
    results, setting = rounds.run("W", options.contenders, options.rounds, options.seconds, parent)
    print(f"\nWorkload W, {AT_ONCE} runs at once; rounds: {options.rounds} of about {options.seconds:g} s")
    print(*setting, "", report.table(results), "", *report.ratios(results), sep="\n")
    if options.chart:
        chart.draw(results, options.chart)


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m ops.benchmarks", description=__doc__)
    parser.add_argument(
        "--contenders", nargs="+", choices=CONTENDERS, default=_USUAL, help=f"({' '.join(_USUAL)})"
    )
    parser.add_argument("--rounds", type=int, default=3, help="trials of each contender (%(default)s)")
    parser.add_argument("--seconds", type=float, default=3, help="of load in a trial, roughly (%(default)s)")
    parser.add_argument("--folder", type=Path, help="where the servers' temporary folders go, on a disk")
    parser.add_argument("--chart", type=Path, help="an SVG file to draw the medians in")
    options = parser.parse_args()
    if options.chart and (options.chart.is_dir() or not options.chart.parent.is_dir()):
        parser.error("--chart must name a file in a folder that exists")
    if options.chart and set(options.contenders) == {report.CEILING}:
        parser.error(f"--chart needs a contender other than {report.CEILING}")
    if options.rounds < 1 or not 0 < options.seconds <= 600:
        parser.error("--rounds must be 1 or more, and --seconds above 0 and at most 600")
    return options


if __name__ == "__main__":
    part.run(main)
