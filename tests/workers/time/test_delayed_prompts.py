"""Prompts that are sent with `at`."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.models import HeldEcho, echo
from tests.support.waiting import entries, logged, metric, outcome, until
from wakeline import Agent, Client, Limits, NotFound, Refused, ResultTimeout, Schedule, SyncClient, local
from wakeline.admin.verify import verify
from wakeline.workers.metrics.pool_gauges import PoolGauges

HOUR = timedelta(hours=1)
PAST = datetime(2020, 1, 1, tzinfo=UTC)


async def asked(client, session="s"):
    return [each.text for each in await client.transcript(session) if each.role == "user"]


async def findings(url, namespace):
    return [each async for each in verify(url, namespace)]


async def test_it_starts_at_its_time_and_blocks_nothing_meanwhile(serve, client):
    worker = await serve(Agent("a", model=echo()))
    await client.send("a", "much later", session="s", at=HOUR)
    assert (await outcome(client, "a", "now", session="s", on_busy="reject")).text == "now"
    at = datetime.now(UTC).replace(microsecond=0) + timedelta(seconds=1)

    assert (await outcome(client, "a", "soon", session="s", at=at)).text == "soon"

    assert (await logged(client, "s", "run_started"))[-1].at >= at - timedelta(milliseconds=5)
    assert [each.text for each in await client.delayed("s")] == ["much later"]
    assert metric(worker, "timer_lateness_seconds_count", kind="prompt") == 1


async def test_it_works_in_memory():
    async with local(Agent("a", model=echo()), "memory://") as client:
        assert (await outcome(client, "a", "x", at=0.05, tenant="t")).text == "x"


async def test_order_counts_from_the_time_even_with_no_worker_up(serve, client):
    for text, seconds in (("second", 2), ("first", 1), ("third", 2)):
        await client.send(
            "b" if text == "first" else "a", text, session="s", at=PAST + timedelta(seconds=seconds)
        )
    last = await client.send("a", "last", session="s")

    await serve(Agent("a", model=echo()), Agent("b", model=echo()))
    await last.result(30)

    assert await asked(client) == ["first", "second", "third", "last"]


async def test_with_no_worker_up_a_gauge_counts_what_is_due(client, store):
    await client.send("a", "x", at=PAST)
    await client.send("a", "x", at=HOUR)
    await client.schedule(Schedule("each second", cron="* * * * * *", agent="a", text="x"))
    await client.schedule(Schedule("yearly", cron="0 0 1 6 *", agent="a", text="x"))
    store.clock.set(store.clock.now_ms() + 5000)

    await (gauges := PoolGauges()).read(store)

    assert [each.samples[0].value for each in gauges.collect() if each.name == "wakeline_timers_overdue"] == [
        2
    ]


async def test_a_relative_deadline_counts_from_the_time(serve, client):
    await serve(Agent("a", model=echo()))

    late = await outcome(client, "a", "x", session="s", at=PAST, deadline=60)

    [started] = await logged(client, "s", "run_started")
    assert (late.failure.kind, started.deadline) == ("deadline", PAST + timedelta(seconds=60))


async def test_it_is_listed_by_session_and_time(client, url, namespace):
    for session, hours in (("b", 2), ("b", 1), ("a", 3), ("other", 1)):
        run = await client.send("x", "é" * 2000, session=session, at=hours * HOUR, key=f"k{hours}")

    def names(found):
        return [(each.session, each.key) for each in found]

    assert names(await client.delayed(limit=2)) == [("a", "k3"), ("b", "k1"), ("b", "k2")]
    assert names(await client.delayed(after="b")) == names(await client.delayed(prefix="o"))
    [listed] = await client.delayed("other")
    assert (listed.run, listed.agent, listed.text) == (run.id, "x", "é" * 1000)
    assert abs(listed.at - datetime.now(UTC) - HOUR) < timedelta(minutes=1)
    assert await findings(url, namespace) == []


async def test_a_key_makes_a_resend_harmless(client):
    first, again = [await client.send("a", "x", at=HOUR, key="k") for _ in range(2)]
    with pytest.raises(Refused, match="other content"):
        await client.send("a", "y", at=HOUR, key="k")

    assert (again.id, len(await client.delayed())) == (first.id, 1)


async def test_its_key_is_remembered_from_its_time(url, namespace):
    async with Client(url, namespace=namespace, limits=Limits(key_seconds=0.001)) as client:
        runs = {(await client.send("a", "x", at=HOUR, key="k")).id for _ in range(20)}
        with pytest.raises(ResultTimeout, match="It is delayed"):
            await (await client.send("a", "x", at=HOUR, key="k")).result(0)

    assert len(runs) == 1


async def test_what_waited_in_the_stream_goes_before_a_later_time(serve, client, raw, namespace):
    at, prompts = datetime.now(UTC) + timedelta(seconds=0.3), f"{namespace}:prompts"
    runs = [await client.send("a", text, session="s", at=at, key=text) for text in ("called off", "second")]
    for number, fields in enumerate(({"op": "cancel", "key": "called off"}, {"agent": "a", "text": "first"})):
        await raw.xadd(prompts, fields | {"session": "s"}, id=f"{int(at.timestamp() * 1000) - 100}-{number}")
    await until(lambda: datetime.now(UTC) > at)

    await serve(Agent("a", model=echo()))

    assert [(await each.result(30)).status for each in runs] == ["cancelled", "succeeded"]
    assert await asked(client) == ["first", "second"]


async def test_a_cancelled_one_ends_at_once_and_never_joins_the_conversation(serve, client, url, namespace):
    run = await client.send("a", "never", session="s", at=HOUR, key="k")
    waiting = asyncio.create_task(run.result(30))
    assert await client.cancel("s") is None

    assert (await client.cancel("s", run=run.id)).id == run.id

    again = await client.send("a", "never", session="s", at=HOUR, key="k")
    for result in (await waiting, await (await client.run("s", again.id)).result(30)):
        assert (result.run, result.status) == (run.id, "cancelled")
    assert [(each.type, each.event.reason) async for each in run.stream()] == [("run_cancelled", "cancel")]
    await serve(Agent("a", model=echo()))
    await outcome(client, "a", "now", session="s")
    assert (await asked(client), await client.delayed(), await findings(url, namespace)) == (["now"], [], [])


async def test_cancel_takes_any_one_run(serve, client):
    await serve(Agent("a", model=(model := HeldEcho())))
    first, second, third = [await client.send("a", text, session="s") for text in ("hold", "2", "3")]
    await model.reached.wait()

    await client.cancel("s", run=second)
    model.release.set()

    statuses = [(await each.result(30)).status for each in (first, second, third)]
    assert statuses == ["succeeded", "cancelled", "succeeded"]
    assert await client.cancel("s", run=first.id) is None
    with pytest.raises(NotFound, match="has no run"):
        await client.cancel("s", run="run_none")


@pytest.mark.parametrize(
    ("on_busy", "statuses"), [("interrupt", ["cancelled", "succeeded"]), ("reject", ["succeeded", "failed"])]
)
async def test_on_busy_applies_at_the_time(serve, client, on_busy, statuses):
    await serve(Agent("a", model=(model := HeldEcho())))
    held = await client.send("a", "hold", session="s")
    await model.reached.wait()
    await client.send("a", "not yet", session="s", at=HOUR, on_busy=on_busy)

    due = await outcome(client, "a", "x", session="s", at=0.01, on_busy=on_busy)
    model.release.set()

    assert [(await held.result(30)).status, due.status] == statuses
    assert due.failure is None or due.failure.kind == "busy"


async def test_a_delete_takes_it_along(client, raw, namespace):
    run = await client.send("a", "secret", session="s", at=HOUR, tenant="t")

    await client.delete("s")

    assert ((await run.result(30)).status, await client.delayed()) == ("cancelled", [])
    assert await raw.keys(f"{namespace}:*delay*") == await raw.keys(f"{namespace}:*tenant-bytes") == []


async def test_retention_spares_its_session(serve, client):
    await serve(Agent("a", model=echo(), retention=0.2))
    await client.send("a", "x", session="kept", at=HOUR)
    await client.cancel("never", run=await client.send("a", "x", session="never", at=HOUR))
    for session in ("kept", "old"):
        await outcome(client, "a", "x", session=session)

    async def is_swept():
        return [each.session for each in await client.sessions()] == ["kept"]

    await until(is_swept)
    assert await asked(client, "kept") == ["x"]


async def test_the_stream_takes_it_and_cancels_it(serve, client, raw, namespace):
    prompts, named = f"{namespace}:prompts", {"agent": "a", "session": "s"}
    await client.send("a", "first", session="s", at=PAST)
    await raw.xadd(prompts, named | {"text": "never", "at": "2999-01-01T09:00:00+01:00"})
    await raw.xadd(prompts, named | {"text": "second"})
    await raw.xadd(prompts, named | {"text": "third", "at": datetime.now(UTC).isoformat()})
    await raw.xadd(prompts, named | {"text": "bad", "at": "tomorrow"})
    await serve(Agent("a", model=echo()))
    await entries(raw, f"{namespace}:results", 3)
    [never] = await client.delayed()

    await raw.xadd(prompts, {"op": "cancel", "session": "s", "run": never.run})

    *others, last = await entries(raw, f"{namespace}:results", 4)
    assert (last["run"], last["status"], "deleted" in last) == (never.run, "cancelled", False)
    assert any("RFC 3339" in each.get("failure_message", "") for each in others)
    assert await asked(client) == ["first", "second", "third"]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"at": datetime(2030, 1, 1)}, "with its zone"),
        ({"at": 1_900_000_000}, "counts seconds from now"),
        ({"at": float("nan")}, "counts seconds from now"),
        ({"at": True}, "counts seconds from now"),
        ({"at": HOUR, "deadline": PAST}, "not after `at`"),
        ({"at": HOUR, "decisions": {"c": "approve"}}, "apply at once"),
    ],
)
async def test_a_bad_time_is_refused(client, settings, cause):
    with pytest.raises(Refused, match=cause):
        await client.send("a", "x", **settings)
    assert await client.sessions() == []


async def test_a_session_holds_only_so_many(url, namespace):
    async with Client(url, namespace=namespace, limits=Limits(max_queued_prompts=1)) as client:
        await client.send("a", "x", session="s", at=HOUR)
        await client.send("a", "not delayed", session="s")
        with pytest.raises(Refused, match="1 delayed prompts"):
            await client.send("a", "x", session="s", at=HOUR)


def test_the_blocking_client_has_the_same_calls(url, namespace):
    with SyncClient(url, namespace=namespace) as client:
        run = client.send("a", "x", session="s", at=HOUR)
        assert (len(client.delayed()), client.signal("s", "early")) == (1, True)
        assert client.cancel("s", run=run).result(30).status == "cancelled"
