"""Time the imports and `wakeline --help`, each in a new Python process.

The lines take turns, and each time includes Python's own start, which `pass` shows. The package loads a
name on first use, so `Client`, `Agent` and `Worker` are timed too.
"""

import statistics
import subprocess
import sys
import time

from ops.benchmarks import BenchmarkError, part, tables

_LINES = (
    "pass",
    "import wakeline",
    "from wakeline import Client",
    "from wakeline import Agent",
    "from wakeline import Worker",
    "wakeline --help",
)


def main() -> None:
    parser = part.parser("start_up", __doc__, has_folder=False)
    parser.add_argument("--rounds", type=part.count, default=7, help="starts of each (%(default)s)")
    rounds = [{line: _seconds(line) for line in _LINES} for _ in range(parser.parse_args().rounds)]
    rows = [["With Python's own start", "Median s", "Least s"]]
    for line in _LINES:
        seconds = [each[line] for each in rounds]
        median = statistics.median(seconds)
        rows.append([f"`{line}`", f"{median:.2f}", f"{min(seconds):.2f}"])
    print("", tables.markdown(rows), sep="\n")


def _seconds(line: str) -> float:
    arguments = ["-m", *line.split()] if line.startswith("wakeline") else ["-c", line]
    began = time.perf_counter()
    if subprocess.run([sys.executable, *arguments], stdout=subprocess.DEVNULL).returncode:
        raise BenchmarkError(f"`{line}` failed.")
    return time.perf_counter() - began


if __name__ == "__main__":
    part.run(main)
