"""Today's code on a namespace and an export that the real released code has just written."""

import asyncio
import json
import signal
from pathlib import Path
from typing import NamedTuple

import pytest
import redis

from tests.compatibility import portable, shop
from tests.compatibility.released import CURRENT, Pool, released
from tests.compatibility.test_samples import without_additions
from tests.support.servers import RedisServer
from tests.support.waiting import WAIT_SECONDS, logged, outcome, until
from wakeline import Client, Refused

_OLD, _NEW = "old", "new"
_WRITER = "tests.compatibility.write_released"


class Written(NamedTuple):
    keys: dict
    export: Path
    readings: dict


@pytest.fixture(scope="module")
def url():
    with RedisServer() as server:
        yield server.url


@pytest.fixture(scope="module")
def written(url, tmp_path_factory):
    code, folder = released(), tmp_path_factory.mktemp("released")
    export = folder / "export.jsonl"
    with Pool(url, _OLD, folder) as pool:
        worker = asyncio.run(pool.start(code))
        code.run(_WRITER, "with_a_worker", url, _OLD)
        asyncio.run(worker.stop())
    readings = json.loads(code.run(_WRITER, "with_no_worker", url, _OLD, export))
    with redis.from_url(url) as raw:
        keys = {key: (max(raw.pttl(key), 0), raw.dump(key)) for key in raw.keys(f"{_OLD}:*")}
    return Written(keys, export, readings)


@pytest.fixture(params=[_OLD, _NEW], ids=["in place", "imported"])
async def namespace(request, written, url):
    """The namespace as the release left it, or a new one with its export."""
    with redis.from_url(url) as raw:
        raw.flushall()
        if request.param == _OLD:
            for key, (left_ms, value) in written.keys.items():
                # A key with a short life may have ended while it was copied.
                if value:
                    raw.restore(key, left_ms, value)
            return _OLD
    [summary] = await portable.command(url, _NEW, "import", written.export, "--unfinished=continue", "--json")
    assert (summary["status"], summary["imported"]) == ("ok", len(written.readings["sessions"]))
    return _NEW


def test_a_released_process_can_import_no_module_of_the_checkout():
    code = released()
    then, now = ({path.stem for path in each.folder.glob("wakeline/[a-z]*")} for each in (code, CURRENT))
    module = f"wakeline.{min(now - then)}"

    assert f"{module} is not in {code.folder}" in code.attempt(module).stderr


def test_the_release_wrote_what_these_tests_are_about(written):
    then = written.readings
    statuses = {row["session"]: row["status"] for row in then["sessions"]}

    assert {statuses[each] for each in ("finished", "delegated", "compacted")} == {"succeeded"}
    assert {statuses[each] for each in ("parent", "variants")} == {"waiting"}
    assert {statuses[each] for each in ("queued", "parked")} == {"queued"}
    assert "context_compacted" in {event["type"] for event in then["events compacted"]}
    assert then["transcript fork"] == then["transcript finished"]
    assert [(row["session"], bool(row["child"])) for row in then["approvals"]] == [
        ("parent", True),
        ("parked", False),
    ]
    assert [row["fields"]["session"] for row in then["dead"]] == ["bad"]


async def test_it_verifies_and_reads_as_the_release_read_it(written, url, namespace):
    then = dict(written.readings)
    if namespace == _NEW:
        # An export has no dead stream, and the usage is a view that a worker makes again.
        del then["dead"], then["usage"]

    [summary] = await portable.command(url, namespace, "verify", "--json")
    now = await portable.readings(url, namespace)

    assert (summary["status"], summary["sessions"]) == ("ok", len(then["sessions"]))
    for title, rows in then.items():
        assert without_additions(now[title], rows) == rows, title


async def test_its_keys_hold_and_its_unfinished_runs_end(written, url, namespace, client, tmp_path):
    runs = {row["session"]: row["run"] for row in written.readings["sessions"]}
    unread = ["unread"] if namespace == _OLD else []

    async def check_keys():
        again = await client.send(
            "shop", "pay", session="finished", key="k", context={"brief": True, "é": [1.0]}
        )
        assert (again.id, (await again.result(WAIT_SECONDS)).text) == (runs["finished"], "paid")
        derived = await client.send("shop", "pay", key="with no session")
        assert derived.id == runs[derived.session]
        with pytest.raises(Refused) as refused:
            await client.send("shop", "Something else", session="finished", key="k")
        assert refused.value.kind == "key_conflict"
        return await client.send("shop", "pay", session="queued", key="k", tenant="acme", priority=3)

    async def is_at_rest():
        statuses = {row.session: row.status for row in await client.sessions()}
        return statuses.keys() >= {*unread} and not {*statuses.values()} & {"running", "queued", "waiting"}

    async def answers(session):
        return [event.text for event in await logged(client, session, "run_succeeded")]

    queued = await check_keys()
    with Pool(url, namespace, tmp_path) as pool:
        worker = await pool.start(CURRENT)
        [own], [childs] = await client.approvals("parked"), await client.approvals("parent")
        assert await client.approve("parked", own.call)
        assert await client.approve("parent", childs.call)
        await client.commit_branch("variants", (await client.branches("variants"))[-1].id)
        for agent, session in (("diary", "compacted"), ("shop", "fork"), ("shop", "delegated")):
            assert (await outcome(client, agent, "Again", session=session)).text == "Again"
        assert (await check_keys()).id == queued.id
        await until(is_at_rest)
        await worker.stop()

    assert await answers("parked") == ["refunded", "Next"]
    assert await answers("parent") == await answers("decided") == ["refunded"]
    assert await answers("variants") == await answers("queued") == await answers("finished") == ["paid"]
    assert sorted(entry.session for entry in pool.ledger.entries()) == sorted(
        [childs.child, "decided", "parked", "queued", "variants", *unread]
    )
    assert await client.view(shop.Runs(), "parked") == 2
    assert (await portable.command(url, namespace, "verify", "--json"))[-1]["status"] == "ok"


async def test_a_pools_worker_can_be_held_in_a_tool_frozen_and_killed(url, tmp_path):
    with Pool(url, "signals", tmp_path) as pool:
        worker = await pool.start(released())
        async with Client(url, namespace="signals") as client:
            pool.ledger.hold("s")
            run = await client.send("shop", "pay", session="s")
            assert await until(pool.ledger.entries) == [("s", "paid", worker.pid)]
            worker.freeze()
            pool.ledger.release("s")
            assert await logged(client, "s", "tool_executed") == []
            worker.thaw()
            assert (await run.result(WAIT_SECONDS)).text == "paid"
        worker.kill()

    assert worker.exit_code == -signal.SIGKILL
