"""The archive's safeguards are broken in turn, to show that the checkers would notice."""

import asyncio
import contextlib

import pytest

from tests.simulation.checkers.core_checkers import CHECKERS
from tests.simulation.planted.planting import edit, likeliest_first, shown_by, wrap
from tests.simulation.world import has_archive, simulate
from wakeline.store.archive import uploads
from wakeline.store.archiving import swapping
from wakeline.store.connection.bucket import ArchiveAway, Bucket


def the_swap_does_not_wait_for_the_put(monkeypatch):
    @wrap(monkeypatch, Bucket, "put")
    async def put(real, bucket, objects):
        async def quietly():
            with contextlib.suppress(ArchiveAway):
                await real(bucket, objects)

        if any(path.endswith(uploads.SUFFIX) for path in objects):
            asyncio.get_running_loop().create_task(quietly())
        else:
            await real(bucket, objects)


def the_swap_drops_more_than_its_segment(monkeypatch):
    edit(monkeypatch, swapping._SWAP, b"'MINID', seq .. '-1'", b"'MAXLEN', 0")


def the_sweep_removes_a_segment_in_use(monkeypatch):
    edit(monkeypatch, swapping._SWAP, b"redis.call('ZREM', sweeping, record)", b"")
    monkeypatch.setattr(uploads, "names_of", lambda *_: asyncio.sleep(0, ()))


@shown_by(14)
def the_loser_of_two_archivers_leaves_its_segment(monkeypatch):
    edit(monkeypatch, swapping._SWAP, b"redis.call('ZADD', sweeping, 0, record)", b"")


@shown_by(3)
def a_stub_forgets_its_keys(monkeypatch):
    edit(monkeypatch, swapping._SHRINK, b"SCRATCH[field] or", b"SCRATCH[field] or mark == 'key' or")


WITH_AN_ARCHIVE = [seed for seed in range(600) if has_archive(seed)]


@pytest.mark.timeout(300)
@pytest.mark.parametrize(
    ("plant", "checker"),
    [
        (the_swap_does_not_wait_for_the_put, "nothing_is_let_go_too_soon"),
        (the_swap_drops_more_than_its_segment, "nothing_is_let_go_too_soon"),
        (the_sweep_removes_a_segment_in_use, "nothing_is_let_go_too_soon"),
        (the_loser_of_two_archivers_leaves_its_segment, "nothing_strays"),
        (a_stub_forgets_its_keys, "readers_see_no_change"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_planted_fault_is_caught(backend, monkeypatch, plant, checker):
    plant(monkeypatch)

    [faults_in] = [each for each in CHECKERS if each.__name__ == checker]
    assert any(any(faults_in(simulate(backend, seed))) for seed in likeliest_first(WITH_AN_ARCHIVE, plant))
