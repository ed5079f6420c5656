"""A process is killed half-way through archiving a session, or through deleting an archived one."""

import asyncio
import sys

import pytest

from tests.faults.crew import Crew
from tests.support.archive import archived, files_in, is_in_redis, picture, segments_in
from tests.support.waiting import outcome, until
from wakeline import Agent, Worker
from wakeline.store.archive import uploads
from wakeline.store.archiving import swapping
from wakeline.testing import FunctionModel
from wakeline.workers.background import archiving

APP = """
from wakeline import Agent
from wakeline.testing import FunctionModel

counter = Agent("counter", model=FunctionModel(lambda request: str(len(request.messages))), archive_after=0)
"""
COUNTER = Agent("counter", model=FunctionModel(lambda request: str(len(request.messages))))


@pytest.fixture(autouse=True)
def _prompt_sweeps(monkeypatch):
    monkeypatch.setattr(archiving, "_SWEEP_SECONDS", 0.05)


def kill_before(proxy, script, process):
    """The script never reaches Redis."""

    def kill():
        process.kill()
        proxy.go_down()

    proxy.before_passing(script.sha, kill)


async def test_a_worker_killed_between_the_put_and_the_swap_loses_nothing_and_leaves_nothing(
    tmp_path, server, namespace, proxy, client, raw, folder_url
):
    (app := tmp_path / "app.py").write_text(APP)
    with Crew(tmp_path, proxy.url, namespace, app=app, variables={"WAKELINE_ARCHIVE": folder_url}) as crew:
        kill_before(proxy, swapping._SWAP, worker := crew.launch())
        await client.send("counter", "Hello", session="s")
        await until(lambda: worker.poll() is not None)
    store, events = await client._store(), await client.events("s")
    [orphan] = segments_in(folder_url)
    assert await is_in_redis(store, "s")

    async with Worker([COUNTER], server.url, namespace=namespace, drain=0):
        await archived(store, "s")
        # The dead worker's upload lapses now, and not in ten minutes.
        sweeping = store.keys.of("s").partition.sweeping
        await raw.zadd(sweeping, dict.fromkeys(await raw.zrange(sweeping, 0, -1), 0))
        await until(lambda: orphan not in segments_in(folder_url))

        assert len(segments_in(folder_url)) == 1
        assert await client.events("s") == events
        assert (await outcome(client, "counter", "Again", session="s")).text == "3"


async def test_a_worker_finishes_a_delete_whose_caller_is_killed_before_its_sweep(
    server, namespace, proxy, client, folder_url
):
    async with Worker([COUNTER], server.url, namespace=namespace, archive=folder_url, drain=0):
        await outcome(client, "counter", ["Keep this", picture()], session="kept")
        await archived(await client._store(), "kept")
        kept = segments_in(folder_url), files_in(folder_url)
        await outcome(client, "counter", ["Forget this", picture()], session="s")
        await archived(await client._store(), "s")
    command = ("-m", "wakeline", "delete", "s", "--url", proxy.url, "--namespace", namespace)
    caller = await asyncio.create_subprocess_exec(sys.executable, *command)
    kill_before(proxy, uploads._CLAIM, caller)

    assert await caller.wait() == -9
    assert (len(segments_in(folder_url)), len(files_in(folder_url))) == (2, 2)
    async with Worker([COUNTER], server.url, namespace=namespace, drain=0):
        await until(lambda: (segments_in(folder_url), files_in(folder_url)) == kept)
    assert [each.session for each in await client.sessions()] == ["kept"]
