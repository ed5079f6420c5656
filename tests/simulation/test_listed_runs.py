"""After all faults, the list of runs agrees with the logs."""

import msgspec
import pytest

from tests.simulation import reading
from tests.simulation.checkers.view_checkers import true_runs
from tests.simulation.planted.planting import edit
from tests.simulation.world import simulate
from wakeline import Client
from wakeline.projections.runs import STATUSES, RunFilter
from wakeline.store.shared import views


@pytest.fixture(autouse=True)
def with_runs(monkeypatch):
    read_back = reading.read_back

    async def read_with_runs(world):
        await read_back(world)
        filters = [RunFilter(), RunFilter(outcome="unknown"), *(RunFilter(status=each) for each in STATUSES)]
        filters += [RunFilter(session=each.session) for each in world.record.listing]
        async with Client(world.url) as client:
            world.record.runs = {
                each: await client.runs(limit=10_000, **msgspec.structs.asdict(each)) for each in filters
            }

    monkeypatch.setattr(reading, "read_back", read_with_runs)


@pytest.mark.parametrize("seed", [*range(24), 1001, 1002])
def test_the_listed_runs_are_those_of_the_logs(backend, seed):
    assert list(true_runs(simulate(backend, seed))) == []


def test_a_row_that_is_written_only_once_is_caught(backend, monkeypatch):
    skip = b"if redis.call('HEXISTS', runs, ARGV[at]) == 1 then break end "
    edit(monkeypatch, views._WRITE, b"local previous = remove_run", skip + b"local previous = remove_run")

    assert any(list(true_runs(simulate(backend, seed))) for seed in range(10))
