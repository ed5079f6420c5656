"""Run workload W on Wakeline, DBOS and LangGraph, each with an fsync at every step.

A run is a new session: a 200 B prompt, three rounds of a model call with 100 B of arguments and a 1 KiB
tool result, then a 500 B answer. The text is random words, and 64 runs go at once. The model and the tool
answer at once, in process, so the figures show the runtime's own cost. A real model's latency would dwarf
it.

- wakeline: a Client and a Worker(concurrency=64), with intake, projectors and metrics on, as they are by
  default. The tool is a `write` tool. Redis has `appendfsync always`.
- dbos-sync: a workflow that is called directly from 64 threads, with no queue, and a step for each model
  call and tool call. In its favour, the pool has 68 connections instead of 20, and no ping before each
  use. PostgreSQL has `fsync` and `synchronous_commit` on.
- dbos-async: the same with async functions. It is the slower form, so it runs only when named.
- langgraph: a graph with a node for the model and one for the tool, on AsyncPostgresSaver with
  durability="sync", which stores each step before the next starts. In its favour, 16 savers share the
  runs, since one sends a query at a time, and the history is plain strings in a DeltaChannel.
- bare-loop: the ceiling. It makes eight pipelined Lua calls, which each check a token and a parent and
  append a text. It has no queue, takeover, events or views.

The contenders take turns for several rounds. Each trial has a new server on loopback TCP and one new
Python process on uvloop. It warms up with 448 runs, times 30 runs one at a time, and then runs under
load.

- Runs a second counts the time from the first prompt to the last answer, plus the client CPU that
  Wakeline's projector needs afterwards to catch up.
- CPU is user plus system time, with the child processes of the client and of the server.
- kB stored is the growth of Redis's memory for keys that do not expire, or of PostgreSQL's tables and
  indexes. Neither includes the append-only file or the write-ahead log.
- A ratio is Wakeline's median over the other product's, in that product's fastest form. `--repeats 3`
  makes three whole runs of the rounds, and gives the median of their three ratios. The table of figures
  then covers all the rounds.

A trial fails unless every run gave its answer, every step ran once and can be read back from the server,
and the server reports the durability settings above. A data folder in memory is refused, since an fsync
there is free.

Redis comes from PATH, and PostgreSQL from PATH or /usr/lib/postgresql. A missing server is installed from
conda-forge into .tools/, if micromamba, mamba or conda is at hand. Under root, PostgreSQL runs as
`nobody`, who must be able to reach its programs. The servers are stopped and their data is removed at the
end, also on Ctrl-C.
"""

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
    parent, trials = folder_on_disk(options.folder), options.repeats * options.rounds
    results, setting = rounds.run("W", options.contenders, trials, options.seconds, parent)
    print(f"\nWorkload W, {AT_ONCE} runs at once; rounds: {trials} of about {options.seconds:g} s")
    print(*setting, "", report.table(results), "", *report.ratios(results, repeats=options.repeats), sep="\n")
    if options.chart:
        chart.draw(results, options.chart)


def _options() -> argparse.Namespace:
    parser = part.parser("", __doc__)
    parser.add_argument(
        "--contenders", nargs="+", choices=CONTENDERS, default=_USUAL, help=f"({' '.join(_USUAL)})"
    )
    parser.add_argument("--rounds", type=int, default=3, help="trials of each contender (%(default)s)")
    parser.add_argument("--repeats", type=part.count, default=1, help="whole runs of those (%(default)s)")
    parser.add_argument("--seconds", type=float, default=3, help="of load in a trial, roughly (%(default)s)")
    parser.add_argument("--chart", type=Path, help="an SVG file of the medians, for light and dark pages")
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
