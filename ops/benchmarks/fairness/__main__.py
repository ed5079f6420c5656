"""Flood one worker process with prompts, and print how long those of quiet tenants wait behind them.

The worker has 64 slots, and each run is one slow model call. A flood is sent until at least `--prompts`
wait. Then five quiet tenants send one prompt each, the first at once and the others 0.7 of a model call
apart. The table has the seconds from sending to the model call.

Each cell has a new server and worker. By stream, the flood is written in pipelines of 100, so most of it
is still in the stream when the first quiet prompt comes. The waits grow on a machine with no spare CPU.
"""

import argparse
import asyncio
import statistics
import sys
from pathlib import Path

from ops.benchmarks import BenchmarkError, part, tables
from ops.benchmarks.disk import folder_on_disk
from ops.benchmarks.fairness.trial import DOORS, FLOODS, PROBES, Flood, Trial
from ops.benchmarks.servers import redis
from ops.benchmarks.servers.process import spawned, wait_until
from ops.benchmarks.settings import use_default_settings
from ops.benchmarks.stopping import unwind_on_signals
from wakeline import WakelineError

_APP = Path(__file__).with_name("app.py")


def main() -> None:
    options = _options()
    unwind_on_signals()
    use_default_settings()
    rows, doors = [], dict.fromkeys(options.doors)
    for flood in (FLOODS[number - 1] for number in options.floods):
        rows.append([flood.title])
        for door in doors:
            print(f"{flood.title}, by {door}", file=sys.stderr)
            server, waits = _measure(options, flood, door)
            rows[-1].append(f"{statistics.median(waits):.2f} ({max(waits):.2f})")
    title = f"Seconds until a quiet tenant starts behind {options.prompts:,} prompts"
    print(f"\n{title}, with {options.call_seconds:g} s model calls", server, "", sep="\n")
    print(tables.markdown([[f"Median (worst) of {PROBES}", *(f"By {door}" for door in doors)], *rows]))


def _options() -> argparse.Namespace:
    parser = part.parser("fairness", __doc__)
    rows = range(1, len(FLOODS) + 1)
    parser.add_argument("--prompts", type=int, default=10_000, help="that wait (%(default)s)")
    parser.add_argument("--call-seconds", type=float, default=1, help="of each model call (%(default)s)")
    parser.add_argument("--floods", type=int, nargs="+", choices=rows, default=rows, help="the table's rows")
    parser.add_argument("--doors", nargs="+", choices=DOORS, default=DOORS, help="the table's columns")
    options = parser.parse_args()
    # With shorter calls, the worker could take prompts faster than they can be sent.
    if options.prompts < 1 or not 0.2 <= options.call_seconds <= 60:
        parser.error("--prompts must be 1 or more, and --call-seconds from 0.2 to 60")
    return options


def _measure(options: argparse.Namespace, flood: Flood, door: str) -> tuple[str, list[float]]:
    with redis.temporary(folder_on_disk(options.folder)) as (running, folder):
        (own_folder := folder / "worker").mkdir()
        command = [sys.executable, "-m", "wakeline", "worker", _APP, "--url", running.url, "--drain", "0"]
        with spawned(command, own_folder) as worker:
            wait_until(lambda log: "Ready" in log, worker, own_folder)
            trial = Trial(running.url, door, options.call_seconds)
            return redis.describe(running.url), asyncio.run(trial.measure(flood, options.prompts))


if __name__ == "__main__":
    try:
        main()
    except (BenchmarkError, WakelineError) as error:
        sys.exit(str(error))
