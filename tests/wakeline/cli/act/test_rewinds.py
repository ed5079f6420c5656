"""`rewind` and `retry`."""

import asyncio
from types import SimpleNamespace

import pytest

from tests.support.waiting import WAIT_SECONDS, logged, outcome
from tests.wakeline.cli import running
from tests.workers.rewinds.shop import Shop, boss, said
from wakeline import Flow, SyncClient, workflow
from wakeline.cli.act import bulk_retry
from wakeline.testing import call

cli = running.cli


@pytest.fixture
async def shop(serve):
    shop = Shop()
    await serve(*boss("boss", ["pay"], shop.agent()))
    return shop


@pytest.fixture
async def outage(client, shop):
    """Three sessions whose runs have paid, and then failed."""
    shop.plan = [call("pay", order=1), object()]
    runs = {session: (await outcome(client, "shop", "pay", session=session)).run for session in "abc"}
    shop.plan = [call("pay", order=1)]
    return runs


async def test_a_retry_says_what_stands_and_shows_the_new_run(cli, client, shop):
    await outcome(client, "shop", "pay", session="s")
    ran = await cli("retry", "s")
    assert (ran.code, ran.out, shop.paid) == (0, "receipt 1\n", [1])
    assert "This stands: pay(order=1)" in ran.err
    assert "recorded, not run again" in ran.err
    assert (await cli("retry", "s", "--json")).rows[0]["status"] == "succeeded"
    assert "to seq 0, to retry run_" in (await cli("events", "s")).out


async def test_a_retry_that_waits_shows_the_earlier_call(cli, client, shop):
    await outcome(client, "shop", "pay", session="s")
    shop.plan = [call("pay", order=2)]
    ran = await cli("retry", "s")
    assert (ran.code, 'this call succeeded: pay {"order":1}' in ran.err + ran.out) == (4, True)


async def test_a_rewind_lists_the_effects(cli, client, shop):
    await outcome(client, "shop", "pay", session="s")
    [row] = (await cli("rewind", "s", "--at", 1, "--json")).rows
    assert (row["to"], [each["arguments"] for each in row["effects"]]) == (1, [{"order": 1}])
    assert await said(client) == [("user", "pay")]
    assert (await cli("rewind", "s", "--at", 0)).out == "Session 's' goes on from event 0.\n"


async def test_many_are_retried_once_that_is_agreed_and_a_repeat_does_nothing(cli, client, shop, outage):
    await (await client.resume("b")).result(WAIT_SECONDS)
    declined = await cli("retry", "--status", "failed", stdin=b"n\n")
    assert "Of 3 matching runs, 2 can be retried.\nPassed over: 1 whose session has moved on." in declined.err
    assert (declined.code, await logged(client, "a", "session_rewound")) == (1, [])

    ran = await cli("retry", "--status", "failed", "--json", stdin=b"Y\r\n")
    assert [(each["session"], each["retried"]) for each in ran.rows] == [
        (each, outage[each]) for each in "ac"
    ]
    for row in ran.rows:
        assert (
            await (await client.run(row["session"], row["run"])).result(WAIT_SECONDS)
        ).status == "succeeded"
    again = await cli("retry", "--status", "failed", "--yes")
    assert (again.code, "0 can be retried" in again.err, shop.paid) == (0, True, [1, 1, 1])


async def test_a_session_that_moves_on_while_the_question_is_open_is_passed_over(
    cli, client, outage, url, namespace, monkeypatch
):
    def agree_late(_):
        with SyncClient(url, namespace=namespace) as other:
            other.retry("a").result(WAIT_SECONDS)
            other.rewind("b", at=0)
        return True

    monkeypatch.setattr(bulk_retry, "_agrees", agree_late)
    ran = await cli("retry", "--status", "failed", "--json")
    assert (ran.code, [each["status"] for each in ran.rows]) == (0, ["skipped", "skipped", "retried"])


async def test_retries_are_spaced_by_the_rate(cli, outage, monkeypatch):
    pauses = []

    async def note(seconds):
        pauses.append(round(seconds, -2))

    monkeypatch.setattr(
        "wakeline.admin.bulk_retry.asyncio", SimpleNamespace(**vars(asyncio) | {"sleep": note})
    )
    await cli("retry", "--status", "failed", "--rate", 0.001, "--yes")
    assert pauses == [0, 1000, 2000]


async def test_a_workflow_that_has_undone_its_steps_is_retried_only_by_name(cli, client, serve, shop):
    @workflow
    async def saga(flow: Flow, text: str) -> str:
        await flow.call(shop.pay, 1)
        try:
            return await flow.call(shop.pay, "no number")
        finally:
            await flow.call(shop.pay, -1)

    await serve(saga)
    await outcome(client, saga, "go", session="s")
    ran = await cli("retry", "--status", "failed", "--yes")
    assert (ran.code, "retry it by name" in ran.err, await logged(client, "s", "session_rewound")) == (
        1,
        True,
        [],
    )


async def test_a_delegates_run_is_left_to_its_parent(cli, client, shop):
    await outcome(client, "boss", "go", session="s")
    assert "1 of delegates" in (await cli("retry", "--tool", "pay", "--yes")).err


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["retry"], "Name a session"),
        (["retry", "a", "--rate", 2], "--rate is for many"),
        (["retry", "--status", "failed", "--run", "r"], "--run is for one"),
        (["retry", "--status", "failed", "--rate", "nan"], "--rate"),
        (["retry", "--status", "failed"], "Add --yes"),
        (["retry", "nowhere"], "no session"),
        (["rewind", "a"], "--at"),
        (["rewind", "a", "--at", 99], "has no event 99"),
    ],
)
async def test_bad_usage_is_named(cli, outage, arguments, words):
    ran = await cli(*arguments)
    assert (ran.code != 0, words in ran.err) == (True, True)
