"""A tool that kills its worker each time."""

import asyncio

import pytest

from tests.support.waiting import logged, until
from wakeline.kernel.run.lifecycle import CRASH_LOOP_CRASHES

LEASE = ("--lease", 0.5)


@pytest.mark.timeout(300)  # Six workers start in turn, and `until` bounds the wait for each.
async def test_its_run_fails_and_the_sessions_that_died_with_it_are_spared(crew, client):
    crew.hold("browse")
    [worker] = await crew.start(1, *LEASE)
    neighbours = [await client.send("shop", "browse", session=f"n{number}") for number in range(4)]
    await until(lambda: len(crew.effects("browse")) == len(neighbours))
    killer = await client.send("shop", "crash", session="s")
    behind = await client.send("shop", "pay", session="s")
    results = asyncio.gather(*(run.result() for run in (killer, behind, *neighbours)))

    # As a service manager would, start a worker whenever the last has died.
    while await until(lambda: results.done() or worker.poll() is not None) and not results.done():  # noqa: B023
        worker = crew.launch(*LEASE)

    failed, *others = await results
    assert failed.failure.kind == "crash_loop"
    assert len(crew.effects("crash")) == CRASH_LOOP_CRASHES
    assert {result.status for result in others} == {"succeeded"}
    for run in neighbours:
        assert await logged(client, run.session, "run_taken_over")
    assert worker.poll() is None
