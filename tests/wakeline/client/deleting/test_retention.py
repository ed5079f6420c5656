from datetime import timedelta

import pytest

from tests.support.waiting import WAIT_SECONDS, entries, metric, outcome, until
from tests.wakeline.client.deleting.aids import SECRET, Gate, asking, delegating, echo, listed
from wakeline import Agent, SetupError, TextBackend, Worker
from wakeline.store.deleting import expiry
from wakeline.store.shared import agents

BRIEF = timedelta(milliseconds=1)


async def until_gone(client, session):
    async def is_gone():
        return session not in await listed(client)

    await until(is_gone)


async def after_a_whole_sweep(client):
    """The second of these is made after one sweep has found the first, so another has been through all."""
    for session in ("canary1", "canary2"):
        await client.send("echo", "Hello", session=session)
        await until_gone(client, session)


async def test_old_sessions_go_with_their_children_and_results(
    serve, client, url, raw, namespace, traces, publish
):
    helper = echo("helper")
    async with Worker([delegating("top", helper), helper], url, namespace=namespace):
        await publish(agent="top", text=SECRET, session="s")
        await entries(raw, f"{namespace}:results", 1)

    worker = await serve(delegating("top", helper, retention=BRIEF))

    async def is_clean():
        return not await traces()

    await until(is_clean)
    assert await listed(client) == []
    assert metric(worker, "sessions_expired_total", agent="top") == 1


async def test_all_that_is_young_busy_or_anothers_is_spared(serve, client):
    gate = Gate()
    others = echo("keeper"), echo("patient", retention=3600)
    await serve(echo(retention=BRIEF), gate.agent(retention=BRIEF), asking(retention=BRIEF), *others)
    await client.send("payer", "x", session="running")
    await outcome(client, "asker", "x", session="parked")
    await outcome(client, "keeper", "x", session="kept")
    await outcome(client, "patient", "x", session="young")
    await client.create("unowned")
    await until(gate.entered.is_set)

    await after_a_whole_sweep(client)

    assert await listed(client) == ["kept", "parked", "running", "unowned", "young"]
    gate.open.set()
    await until_gone(client, "running")


async def test_a_prompt_that_comes_after_the_look_or_waits_in_the_stream_spares_its_session(
    serve, client, url, namespace, publish, monkeypatch
):
    async with Worker([echo()], url, namespace=namespace):
        for session in ("late", "unforwarded"):
            await outcome(client, "echo", "x", session=session)
    await publish(agent="echo", text="x", session="unforwarded")
    expired, found = expiry.expired, set()

    async def then_a_prompt(*arguments):
        async for page in expired(*arguments):
            found.update(page)
            if "late" in page:
                await client.send("absent", "x", session="late")
            yield page

    monkeypatch.setattr(expiry, "expired", then_a_prompt)
    await serve(echo(retention=BRIEF), intake=False)
    await until(lambda: found == {"late", "unforwarded"})

    await after_a_whole_sweep(client)

    assert await listed(client) == ["late", "unforwarded"]


async def test_a_result_that_is_still_owed_spares_its_session(serve, client, publish):
    worker = await serve(echo(retention=BRIEF), outbox=False)
    await publish(agent="echo", text="x", session="s")
    await until(lambda: metric(worker, "runs_total", agent="echo", status="succeeded", failure_kind=""))

    await after_a_whole_sweep(client)

    assert await listed(client) == ["s"]


async def test_a_child_that_is_busy_outlives_its_parent(serve, client, url, namespace):
    helper = echo("helper")
    async with Worker([delegating("top", helper), helper], url, namespace=namespace):
        await (await client.send("top", "x", session="s")).result(WAIT_SECONDS)
    child, _ = await listed(client)
    await client.send("absent", "x", session=child)

    await serve(delegating("top", helper, retention=BRIEF), echo(retention=BRIEF))
    await until_gone(client, "s")
    await after_a_whole_sweep(client)

    assert await listed(client) == [child]


async def test_the_newest_deploy_says_what_is_kept(serve, store):
    await serve(echo(retention=60), Agent("remote", backend=TextBackend("http://127.0.0.1:9"), retention=5))
    assert await agents.retentions_ms(store) == {"echo": 60_000, "remote": 5000}

    await serve(echo())

    assert await agents.retentions_ms(store) == {"remote": 5000}


@pytest.mark.parametrize("given", [0, -1, True, "30d", float("nan"), float("inf"), timedelta(0)])
def test_a_retention_that_is_no_span_of_time_is_refused(given):
    with pytest.raises(SetupError, match=r"`retention` is .* Give a timedelta or seconds"):
        echo(retention=given)
