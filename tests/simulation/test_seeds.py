import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.simulation.checkers.core_checkers import check
from tests.simulation.checkers.workflow_checkers import runs
from tests.simulation.trace import trace_of
from tests.simulation.world import simulate


@pytest.mark.parametrize("first", range(0, 154, 11))
def test_the_promises_hold(backend, first):
    for seed in range(first, first + 11):
        record = simulate(backend, seed)
        assert check(record) == [], f"Replay it with `make simulate SEED={seed}`.\n{trace_of(record)}"


@pytest.mark.parametrize("seed", range(1001, 1005))
def test_generated_workflows_end_as_they_do_on_plain_asyncio(backend, seed):
    record = simulate(backend, seed)

    assert check(record) == [], f"Replay it with `make simulate SEED={seed}`.\n{trace_of(record)}"
    assert any(run.ending and run.ending.status for run in runs(record))


def test_going_back_repeats_no_effect(backend):
    seen = set()
    for seed in range(800, 810):
        record = simulate(backend, seed)
        assert check(record) == [], f"Replay it with `make simulate SEED={seed}`.\n{trace_of(record)}"
        seen |= {event.type for log in record.logs.values() for event in log}
    assert {"session_rewound", "record_requested", "record_checked", "approval_requested"} <= seen


def command(*arguments, **variables):
    return subprocess.check_output(
        [sys.executable, "-m", "tests.simulation", *arguments],
        cwd=Path(__file__).parents[2],
        env=os.environ | variables,
        text=True,
    )


@pytest.mark.parametrize("seed", [3, 8])
def test_a_seed_replays_in_another_process(backend, seed):
    replay = command("--seed", str(seed), PYTHONHASHSEED=str(seed))

    assert replay == trace_of(simulate(backend, seed)) + "\n"
    assert "appends to" in replay


@pytest.mark.usefixtures("backend")
def test_the_command_runs_many_seeds():
    assert "2 of 2 seeds pass." in command("--seeds", "2")
