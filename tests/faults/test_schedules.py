"""Worker processes die by SIGKILL at each step of a tick."""

import contextlib
import signal
from itertools import pairwise

from tests.support.waiting import logged, until
from tests.wakeline.cli.launching import launched
from wakeline.admin import schedules as admin

APP = """
import os, signal
from wakeline import Agent, Schedule
from wakeline.testing import FunctionModel
from wakeline.workers.schedules import changes

agent = Agent("a", model=FunctionModel(lambda request: "done"))
tick = Schedule("s", cron="* * * * * *", agent=agent, text="go", session="desk", overlap="queue", deadline=60)

def dies(step):
    # The test creates the file once enough workers are up, and one of them takes it.
    try:
        os.remove(step)
    except FileNotFoundError:
        return
    os.kill(os.getpid(), signal.SIGKILL)

async def send(*arguments, send=changes.send):
    dies("decided")
    await send(*arguments)
    dies("sent")

changes.send = send
"""


async def test_each_tick_fires_once_while_workers_are_killed(tmp_path, server, namespace, client):
    (tmp_path / "app.py").write_text(APP)
    flags = "--url", server.url, "--namespace", namespace, "--lease", 0.5

    async def fired(least):
        [row] = await client.schedules()
        return row.fired >= least and row

    async with contextlib.AsyncExitStack() as stack:
        workers = [
            await stack.enter_async_context(launched(tmp_path, "worker", "app", *flags)) for _ in range(3)
        ]
        for each in workers:
            await each.says("Ready on")
        before = await until(lambda: fired(1))
        for deaths, step in enumerate(("decided", "sent"), 1):
            (tmp_path / step).touch()
            await until(
                lambda n=deaths: [each._process.returncode for each in workers].count(-signal.SIGKILL) == n
            )
        await until(lambda: fired(before.fired + 4))
        await admin.set_paused(client._connection, "s", True)

        async def all_started():
            row, started = await fired(0), await logged(client, "desk", "run_started")
            return len(started) == row.fired and (row, started)

        row, started = await until(all_started)
    # A run's deadline counts from its tick.
    times = [each.deadline for each in started[before.fired - 1 :]]
    assert {(later - earlier).total_seconds() for earlier, later in pairwise(times)} == {1}
    assert (row.missed, row.skipped, row.refused) == (before.missed, 0, 0)
