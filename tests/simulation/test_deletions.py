import pytest

from tests.simulation.load.deletions import with_deletes
from tests.simulation.planted.planting import edit
from tests.simulation.world import World, has_archive
from wakeline.store.deleting import stream_entries, tombstones


@pytest.mark.parametrize("seed", [*range(8), 1001])
def test_nothing_is_left_or_comes_back_and_each_prompt_has_one_outcome(backend, seed):
    world = World(backend, seed)
    world.has_archive = has_archive(seed)

    assert world.run(with_deletes) == []


@pytest.mark.parametrize(
    ("script", "old", "new", "fault"),
    [
        (tombstones._DELETE, b"mark == 'child'", b"false", ":log:c_"),
        (stream_entries._REMOVE_RESULTS, b"if entry and is_unacked", b"if false", "has the outcomes set()"),
    ],
    ids=["children stay", "outcomes are lost"],
)
def test_a_planted_fault_is_caught(backend, monkeypatch, script, old, new, fault):
    edit(monkeypatch, script, old, new)

    assert any(fault in str(World(backend, seed).run(with_deletes)) for seed in range(1, 40, 2))


def test_a_delete_that_records_no_sweep_is_caught(backend, monkeypatch):
    edit(monkeypatch, tombstones._DELETE, b"if fields.archive then", b"if false then")

    def faults_of(seed):
        world = World(backend, seed)
        world.has_archive = True
        return world.run(with_deletes)

    assert any(each.endswith(".jsonl.zst is left.") for seed in range(1, 10) for each in faults_of(seed))
