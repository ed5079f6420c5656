"""Measure how fast `wakeline replay` goes through runs of workload W, with recorded models.

The runs are stored in two layouts: a session for each, and all in one session. Each layout is replayed
from Redis and from an export. A figure is the median of several whole commands, with their start-up, and
the memory is the highest peak among them. The benchmark fails unless every run is replayed as `same`.
"""

import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from ops.benchmarks import BenchmarkError, part, tables
from ops.benchmarks.contenders.on_wakeline import agent_of
from ops.benchmarks.disk import folder_on_disk
from ops.benchmarks.servers.redis import temporary
from ops.benchmarks.workload import Workload, run_all
from wakeline import Client, Worker

_SESSIONS = {"short": "A session each", "long": "All in one session"}

agent = agent_of(Workload())
"""The app that is replayed. Its model and its tool know no script, so either would fail if it were called."""


def record(url: str, namespace: str, runs: int) -> None:
    asyncio.run(_record(url, namespace, runs))


async def _record(url: str, namespace: str, runs: int) -> None:
    workload, session = Workload(), "one" if namespace == "long" else None
    async with (
        Worker(agent_of(workload), url, namespace=namespace),
        Client(url, namespace=namespace) as client,
    ):

        async def run(prompt: str) -> str:
            return (await (await client.send("bench", prompt, session=session)).result()).text

        await run_all(run, workload.scripts(runs))


def replayed(runs: int, *source: str) -> tuple[float, float]:
    """The command's runs a second, with its start, and its peak memory in MB."""
    began = time.perf_counter()
    command = [sys.executable, "-m", "wakeline", "replay", "ops.benchmarks.replay", "--json", *source]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        same = sum(json.loads(line)["verdict"] == "same" for line in process.stdout)
        peak = os.wait4(process.pid, 0)[2].ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    if same != runs:
        raise BenchmarkError(f"Of {runs:,} runs, {same:,} were replayed as `same`.")
    return runs / (time.perf_counter() - began), peak / 1e6


def main() -> None:
    parser = part.parser("replay", __doc__)
    parser.add_argument("--runs", type=part.count, default=10_000, help="in each layout (%(default)s)")
    parser.add_argument("--rounds", type=part.count, default=3, help="replays of each (%(default)s)")
    asked = parser.parse_args()
    rows = [[f"{asked.runs:,} runs", "From", "Runs a second", "Range", "Peak MB"]]
    with temporary(folder_on_disk(asked.folder)) as (server, _), tempfile.TemporaryDirectory() as folder:
        for namespace, layout in _SESSIONS.items():
            stored, export = ("--url", server.url, "--namespace", namespace), str(Path(folder, namespace))
            # In a process of its own, since a command's peak memory starts at that of its parent.
            with ProcessPoolExecutor(1) as other:
                other.submit(record, server.url, namespace, asked.runs).result()
            subprocess.run(
                [sys.executable, "-m", "wakeline", "export", export, *stored], check=True, capture_output=True
            )
            for name, source in (("Redis", stored), ("An export", ("--export", export))):
                speeds, peaks = zip(
                    *(replayed(asked.runs, *source) for _ in range(asked.rounds)), strict=True
                )
                speed = statistics.median(speeds)
                spread = f"{min(speeds):,.0f}-{max(speeds):,.0f}"
                rows.append([layout, name, f"{speed:,.0f}", spread, f"{max(peaks):.0f}"])
    print("", tables.markdown(rows), sep="\n")


if __name__ == "__main__":
    part.run(main)
