"""What earlier releases stored is still read, and still runs. Never rewrite a sample to make these pass."""

import contextlib
import json
import typing
from pathlib import Path

import pytest
import redis.asyncio

from tests.compatibility import back_office, shop, stored
from tests.compatibility.stored import NAMESPACE, command
from tests.support.servers import RedisServer
from tests.support.waiting import logged, outcome, until, until_logged
from wakeline import Client, NotFound, Worker
from wakeline.kernel.log.events import Commit, StoredEvent
from wakeline.kernel.types.definition import version_of
from wakeline.store.shared import agents

SAMPLES = sorted(Path(__file__).with_name("samples").iterdir())


def recorded(sample):
    found = {}
    for title, row in map(json.loads, (sample / "readings.jsonl").read_text().splitlines()):
        found.setdefault(title, []).append(row)
    return found


def without_additions(now, then):
    """A later release may add fields."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {name: without_additions(now[name], then[name]) for name in then if name in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return [*map(without_additions, now, then)]
    return now


@pytest.fixture(scope="module")
def url():
    with RedisServer() as server:
        yield server.url


@pytest.fixture(params=SAMPLES, ids=lambda path: path.name)
def sample(request):
    return request.param


@pytest.fixture(params=["keys", "export"])
async def source(request, sample, url, tmp_path):
    async with redis.asyncio.from_url(url) as raw:
        await raw.flushall()
    if request.param == "keys":
        await stored.load_sample(url, sample, tmp_path)
    else:
        archive = ("--archive", tmp_path.as_uri()) if (sample / "archive").exists() else ()
        await command(url, "import", str(sample / "export.jsonl"), "--unfinished", "continue", *archive)
    return request.param


def test_the_samples_have_every_type_of_event():
    lists = [
        rows for each in SAMPLES for title, rows in recorded(each).items() if title.startswith("events ")
    ]
    known = {each.__struct_config__.tag for each in typing.get_args(StoredEvent | Commit)}

    assert {event["type"] for events in lists for event in events} == known, (
        "Bring the new event about in write_sample.py, and write one more sample beside the others."
    )


async def test_a_sample_verifies_and_reads_as_it_did(sample, source, url):
    then = recorded(sample)
    if source == "export":
        # An export has only sessions, and nothing of deleted or ephemeral ones.
        for title in ("dead", "usage", "schedules", "rollouts"):
            then.pop(title, None)
        if "runs" in then:
            then["runs"] = [row for row in then["runs"] if row["parent"] != "helped"]

    [summary] = await command(url, "verify")
    now = await stored.readings(url)

    assert (summary["status"], summary["sessions"]) == ("ok", len(then["sessions"]))
    for title, rows in then.items():
        assert without_additions(now[title], rows) == rows, title
    async with Client(url, namespace=NAMESPACE) as client:
        store = await client._store()
        for version in await agents.published(store):
            assert version_of(await agents.definition(store, version)) == version
        with pytest.raises(NotFound):
            await client.events("deleted")


async def test_a_samples_unfinished_sessions_go_on(sample, source, url):
    ledger = []

    def book(session, word):
        ledger.append(session)
        return word

    async def is_at_rest():
        rows = await client.sessions()
        return not {row.status for row in rows} & {"running", "queued", "waiting"}

    async def answers(session):
        return [event.text for event in await logged(client, session, "run_succeeded")]

    settings = {"deps": lambda: contextlib.nullcontext(book), "projections": [shop.Runs()], "drain": 0}
    async with (
        Worker(back_office.agents(), url, namespace=NAMESPACE, **settings),
        Client(url, namespace=NAMESPACE) as client,
    ):
        [own], [childs] = await client.approvals("parked"), await client.approvals("parent")
        await client.approve("parked", own.call)
        await client.approve("parent", childs.call)
        for agent, session in (("diary", "compacted"), ("shop", "fork"), ("shop", "deleted")):
            assert (await outcome(client, agent, "Again", session=session)).text == "Again"
        if "events waiting" in recorded(sample):
            assert await client.signal("waiting", "paid", "at last")
            assert [each.text for each in await until_logged(client, "waiting", "run_succeeded")] == [
                "at last"
            ]
            assert [each.data for each in await logged(client, "waiting", "signal_received")] == [
                *("kept", "unread", "at last")
            ]
            assert [each.text for each in await until_logged(client, "delayed", "run_succeeded")] == ["Later"]
        if "events ordering" in recorded(sample):
            await client.approve("ordering", (await client.approvals("ordering"))[0].call)
            await client.signal("ordering", "shipped", "Friday")
            [ended] = await until_logged(client, "ordering", "run_succeeded")
            assert ended.output == {"labels": ["Tea 0", "Tea 1"], "paid": "paid", "shipped": "Friday"}
        if "events sleeping" in recorded(sample):
            assert (await until_logged(client, "sleeping", "wait_ended"))[0].reason == "elapsed"
            assert (await until_logged(client, "grinding", "run_succeeded"))[0].text == "halfway"
            assert (await until_logged(client, "stranded", "run_failed"))[0].kind == "deadline"
            assert (await (await client.retry("retried")).result(30)).status == "succeeded"
        unread = ["unread"] if source == "keys" else []
        await until(lambda: not unread or "unread" in ledger)
        await until(is_at_rest)

        assert await answers("parked") == ["refunded", "Next"]
        assert await answers("parent") == await answers("decided") == ["refunded"]
        assert await answers("queued") == ["paid"]
        assert [each.outcome for each in await logged(client, "crashed", "tool_executed")] == ["unknown"]
        assert sorted(ledger) == sorted([childs.child, "decided", "parked", "queued", *unread])
        assert await client.view(shop.Runs(), "parked") == 2
    assert (await command(url, "verify"))[-1]["status"] == "ok"
