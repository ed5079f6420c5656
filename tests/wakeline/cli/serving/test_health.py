"""`/healthz` and `/readyz` on a worker's metrics port."""

import contextlib
import os
import signal

import httpx
import pytest

from tests.support.servers import RedisServer, free_port
from tests.support.waiting import WAIT_SECONDS, until
from tests.wakeline.cli.launching import APP, launched
from wakeline.store.keys import Keys
from wakeline.store.shared import agents
from wakeline.store.store import Store

SERVING = r'"pid":(\d+),"message":"Worker \w+ serves'
HELD_START = """
import asyncio
async def deps():
    logging.info("Opening")
    while not pathlib.Path("open").exists():
        await asyncio.sleep(0.01)
"""
SOON_STALE = """
from wakeline.workers.background import maintenance
from wakeline.workers.metrics import pool_gauges
maintenance._MEASURE_SECONDS, pool_gauges._STALE_SECONDS = 0.1, 1.5
"""


@pytest.fixture
def worker(tmp_path, real_url, namespace):
    """Yields the command, and a function from a path to the status or the reason that it answers with."""

    @contextlib.asynccontextmanager
    async def start(*flags, url=real_url, more_code="", **variables):
        (tmp_path / "app.py").write_text(APP + more_code)
        port = free_port()
        flags += ("--url", url, "--namespace", namespace, "--metrics-port", port, "--log-format", "json")

        async def probe(path):
            answer = await http.get(f"http://127.0.0.1:{port}{path}", timeout=WAIT_SECONDS)
            if answer.status_code == 200:
                return answer.json()["status"]
            assert (answer.status_code, answer.json()["error"]["kind"]) == (503, "unavailable")
            return answer.json()["error"]["message"]

        async with (
            httpx.AsyncClient() as http,
            launched(tmp_path, "worker", "app.py", *flags, **variables) as command,
        ):
            yield command, probe

    return start


async def until_said(probe, path, words):
    async def is_said():
        return words in await probe(path)

    await until(is_said)


@pytest.mark.parametrize("processes", [1, 2])
async def test_it_is_ready_from_its_start_to_its_drain(worker, client, tmp_path, processes):
    async with worker("--processes", processes, more_code=HELD_START) as (command, probe):
        await command.says("Opening")
        assert (await probe("/healthz"), await probe("/readyz")) == ("ok", "The worker is starting.")

        (tmp_path / "open").touch()
        await command.says("Ready")
        assert (await probe("/healthz"), await probe("/readyz")) == ("ok", "ready")

        await client.send("shop", "wait")
        await command.says("Working on wait")
        command.signal(signal.SIGTERM)
        await command.says("Draining")
        assert (await probe("/healthz"), await probe("/readyz")) == ("ok", "The worker is draining.")


async def test_it_is_alive_but_not_ready_while_redis_is_away(worker):
    with RedisServer() as server:
        async with worker(url=server.url, more_code=SOON_STALE) as (command, probe):
            await command.says("Ready")
            server.freeze()
            await until_said(probe, "/readyz", "Redis is away")
            assert await probe("/healthz") == "ok"

            server.thaw()
            await until_said(probe, "/readyz", "ready")


async def test_it_is_alive_while_a_tool_blocks_the_loop_within_the_limit(worker, client):
    async with worker(more_code=SOON_STALE) as (command, probe):
        await client.send("shop", "block")
        await command.says("Blocking the loop")
        await until_said(probe, "/readyz", "a tool blocks")

        assert await probe("/healthz") == "ok"


async def test_it_is_not_alive_once_the_loop_has_been_blocked_past_the_limit(worker, client):
    async with worker(WAKELINE_BLOCKED_LOOP_SECONDS="0.1") as (command, probe):
        await client.send("shop", "block")
        await command.says("Blocking the loop")

        await until_said(probe, "/healthz", "blocked_loop_seconds")


async def test_a_parent_is_ready_while_one_child_serves_and_not_alive_while_one_hangs(worker, tmp_path):
    async with worker("--processes", 2, WAKELINE_BLOCKED_LOOP_SECONDS="1.5") as (command, probe):
        await command.says("Ready")
        first, second = map(int, await command.says(SERVING, 2))
        (tmp_path / "broken").touch()
        os.kill(first, signal.SIGSTOP)
        try:
            await until_said(probe, "/healthz", "blocked_loop_seconds")
            await until_said(probe, "/readyz", "ready")
        finally:
            os.kill(first, signal.SIGKILL)
        os.kill(second, signal.SIGKILL)
        await command.says("Another starts", 2)

        assert (await probe("/healthz"), await probe("/readyz") != "ready") == ("ok", True)


async def test_a_worker_that_waits_for_format_1_workers_passes_both_probes(worker, raw, real_url, namespace):
    await raw.set(Keys(namespace, 16).format, "1 16")
    store = await Store.open(real_url, namespace, patience=5)
    await agents.report_presence(store, "old", agents.Presence(store.clock.now_ms(), "host", (), ()))
    await store.close()

    async with worker() as (command, probe):
        await command.says(r"(?s)waits, since.*Ready")

        assert (await probe("/healthz"), await probe("/readyz")) == ("ok", "ready")
