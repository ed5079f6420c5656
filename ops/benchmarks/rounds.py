"""Runs a workload's trials on several contenders, turn about."""

import os
import platform
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from ops.benchmarks import BenchmarkError, trial
from ops.benchmarks.contenders import Contender
from ops.benchmarks.disk import file_system_of
from ops.benchmarks.report import Results
from ops.benchmarks.servers import server_of, temporary
from ops.benchmarks.servers.process import Running
from ops.benchmarks.trial import WORKLOADS, Figures, Plan

T = TypeVar("T")

_SPARE_SECONDS = 90


def run(
    workload: str, names: Sequence[str], rounds: int, seconds: float, parent: Path
) -> tuple[Results, list[str]]:
    """One of the workloads of `trial`, each time for about `seconds`."""
    _, known = WORKLOADS[workload]

    def measure(name: str, server: Running) -> Figures:
        plan = Plan(workload, name, server, seconds)
        return in_new_process(trial.__name__, plan, Figures, _SPARE_SECONDS + 5 * seconds)

    return turn_about({name: known[name] for name in names}, rounds, parent, measure)


def turn_about(
    contenders: Mapping[str, Contender], rounds: int, parent: Path, measure: Callable[[str, Running], Any]
) -> tuple[Results, list[str]]:
    """The figures, and lines that describe the machine, the packages and the servers."""
    for kind in {each.server for each in contenders.values()}:
        server_of(kind).find()  # A missing server is reported before any trial has taken time.
    results: dict[str, list[Any]] = {name: [] for name in contenders}
    servers: dict[str, str] = {}
    print(f"Running {', '.join(contenders)}, turn about, each on a new server.", file=sys.stderr)
    for round_number in range(1, rounds + 1):
        for name, contender in contenders.items():
            server = server_of(contender.server)
            with temporary(server, parent) as (running, _):
                servers[contender.server] = server.describe(running.url)
                figures = measure(name, running)
            results[name].append(figures)
            progress = f"{name}, {figures.runs:,} runs, {figures.runs_per_second:,.0f} a second"
            print(f"Round {round_number} of {rounds}: {progress}", file=sys.stderr)

    packages = dict.fromkeys([*(each.package for each in contenders.values()), "uvloop"])
    return results, [
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, {file_system_of(parent)}",
        ", ".join([f"Python {platform.python_version()}", *(f"{name} {version(name)}" for name in packages)]),
        *servers.values(),
    ]


def in_new_process(module: str, plan: Any, figures: type[T], limit_seconds: float) -> T:
    """Runs a module that ends in `trial.serve`."""
    try:
        # On any exception, Ctrl-C included, `run` kills the process.
        done = subprocess.run(
            [sys.executable, "-m", module],
            input=msgspec.json.encode(plan),
            stdout=subprocess.PIPE,
            start_new_session=True,
            timeout=limit_seconds,
        )
    except subprocess.TimeoutExpired:
        raise BenchmarkError(f"The trial of {plan.contender} did not end in {limit_seconds:g} s.") from None
    if done.returncode:
        raise BenchmarkError(f"The trial of {plan.contender} failed, with status {done.returncode}.")
    return msgspec.json.decode(done.stdout, type=figures)
