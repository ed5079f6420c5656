"""The list of runs on data that release 0.1 stored."""

import pytest
import redis.asyncio

from tests.compatibility import stored
from tests.compatibility.stored import NAMESPACE, command
from tests.compatibility.test_samples import SAMPLES
from tests.support.models import echo
from tests.support.run_rows import runs_in
from tests.support.servers import RedisServer
from tests.support.waiting import outcome
from wakeline import Agent, Client, Refused, Worker
from wakeline.projections.runs import place_of


@pytest.fixture
def url():
    with RedisServer() as server:
        yield server.url


async def in_logs(client):
    logs = [await client.events(each.session) for each in await client.sessions()]
    return sorted((row for log in logs for row in runs_in(log)), key=place_of, reverse=True)


async def test_format_1_refuses_and_a_rebuild_after_the_upgrade_lists_its_runs(url, monkeypatch):
    monkeypatch.setenv("WAKELINE_RUNS_SECONDS", "1000000000")
    async with redis.asyncio.from_url(url) as raw:
        await stored.load(raw, (SAMPLES[0] / "keys.txt").read_text("utf-8"))
        async with Client(url, namespace=NAMESPACE) as client:
            for listing in (client.runs(), client.sessions(order="activity")):
                with pytest.raises(Refused, match="needs storage format 2"):
                    await listing
            await command(url, "rebuild")
            assert await raw.keys("*:runs:*") == []
            rows = [row for key in await raw.keys("*:view:sessions") for row in await raw.hvals(key)]
            assert {row[:1] for row in rows} == {b"["}

            async with Worker(Agent("new", model=echo()), url, namespace=NAMESPACE):
                old = next(each for each in await client.sessions() if each.status == "succeeded")
                await outcome(client, "new", "Hi.", session=old.session)
            assert len(await client.runs(session=old.session)) == old.runs + 1
            await command(url, "rebuild")
            assert await client.runs(limit=1000) == await in_logs(client)


async def test_an_import_is_listed_at_once(url):
    await command(url, "import", str(SAMPLES[0] / "export.jsonl"), "--unfinished", "continue")
    async with Client(url, namespace=NAMESPACE) as client:
        assert await client.runs(limit=1000) == await in_logs(client) != []
