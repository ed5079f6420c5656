"""Schedules on workers. A test moves a stored schedule into the past, instead of waiting for its ticks."""

import pytest

from tests.support.models import HeldEcho, calling, echo
from tests.support.servers import RedisServer
from tests.support.waiting import WAIT_SECONDS, entries, logged, metric, outcome, until
from wakeline import Agent, Client, NotFound, Refused, Schedule, SetupError, Worker, ask_user, local
from wakeline.admin import schedules as admin
from wakeline.kernel.types.times import ms_of
from wakeline.store.shared import schedules as stored
from wakeline.testing import call
from wakeline.workers.background import app_schedules, schedules
from wakeline.workers.schedules import changes, ticks

HOUR_MS = 3_600_000


@pytest.fixture(autouse=True)
def quick_rounds(monkeypatch):
    monkeypatch.setattr(schedules, "_POLL_MS", 20)
    monkeypatch.setattr(app_schedules, "_ROUND_SECONDS", 0.02)
    monkeypatch.setattr(ticks, "_SENDING_MS", 20)


def yearly(name="s", **options):
    return Schedule(name, **{"cron": "0 0 1 1 *", "agent": "a", "text": "go"} | options)


def agent(name="a", model=None):
    return Agent(name, model=model or echo())


async def make_due(store, name="s"):
    now_ms = store.clock.now_ms()
    await changes.update(store, name, lambda state: state.replace(next_ms=now_ms))
    return now_ms


async def shows(client, name="s", **expected):
    async def found():
        rows = [each for each in await client.schedules() if each.name == name]
        return rows and all(getattr(rows[0], field) == value for field, value in expected.items()) and rows[0]

    return await until(found)


async def text_of(client, row):
    return (await (await client.run(row.session, row.run)).result(WAIT_SECONDS)).text


async def test_a_schedule_fires_in_memory(namespace):
    each_second = yearly(cron="* * * * * *", agent=(a := agent()))
    async with local(a, "memory://", namespace=namespace, schedules=[each_second]) as client:
        assert await text_of(client, await shows(client, fired=1, source="app")) == "go"


async def test_a_tick_is_sent_with_its_options(serve, client, store):
    worker = await serve(agent())
    await client.schedule(yearly(session="desk", tenant="acme", priority=3, context={"k": 1}, deadline=60))
    assert metric(worker, "schedule_ticks_total", schedule="(run-time)", outcome="missed") == 0
    tick_ms = await make_due(store)
    assert await text_of(client, await shows(client, fired=1, session="desk")) == "go"
    [started] = await logged(client, "desk", "run_started")
    assert (started.tenant, started.priority, ms_of(started.deadline)) == ("acme", 3, tick_ms + 60_000)
    assert metric(worker, "schedule_ticks_total", schedule="(run-time)", outcome="fired") == 1
    assert metric(worker, "timer_lateness_seconds_count", kind="tick") == 1


@pytest.mark.parametrize(("overlap", "counts"), [("skip", (1, 1)), ("queue", (2, 0))])
async def test_a_tick_while_the_last_run_is_open(serve, client, store, overlap, counts):
    model = HeldEcho()
    await serve(agent(model=model), schedules=[yearly(text="hold", overlap=overlap)])
    await make_due(store)
    await shows(client, fired=1)
    await make_due(store)
    row = await shows(client, fired=counts[0], skipped=counts[1])
    model.release.set()
    await text_of(client, row)
    await make_due(store)
    assert (await shows(client, fired=counts[0] + 1)).skipped == counts[1]


async def test_a_parked_run_is_open_and_a_deleted_one_is_not(serve, client, store):
    await serve(
        Agent("a", model=calling(call("ask_user", question="Go?")), tools=[ask_user]), schedules=[yearly()]
    )
    await make_due(store)
    row = await shows(client, fired=1)
    assert (await (await client.run(row.session, row.run)).result(WAIT_SECONDS)).status == "waiting"
    await make_due(store)
    await shows(client, skipped=1)
    await client.delete(row.session)
    await make_due(store)
    await shows(client, fired=2, skipped=1)


async def test_a_pool_that_was_down_catches_up_while_another_pool_ran(serve, client, store, url, namespace):
    hourly = yearly(cron="0 * * * *", catch_up=7200)
    async with Worker(agent(), url, namespace=namespace, schedules=[hourly]):
        pass
    await serve(agent("other"))
    await changes.update(store, "s", lambda state: state.replace(next_ms=state.next_ms - 5 * HOUR_MS))
    await client.schedule(yearly("probe", agent="other"))
    await make_due(store, "probe")
    await shows(client, "probe", fired=1)
    assert await shows(client, fired=0, missed=0)
    worker = await serve(agent(), schedules=[hourly])
    assert await text_of(client, await shows(client, fired=1, missed=4)) == "go"
    assert metric(worker, "schedule_ticks_total", schedule="s", outcome="missed") == 4


@pytest.mark.parametrize("died", ["before sending", "after sending", "before a delete"])
async def test_a_pending_tick_is_finished_once_even_by_a_new_deploy(serve, client, store, died):
    await client.schedule(yearly())
    now_ms = await make_due(store)
    record = await changes.update(
        store, "s", lambda state: ticks.decided(state, now_ms, up_since_ms=0, is_last_open=False)
    )
    tick = record.state.pending
    if died != "before sending":
        await changes.send(store, record.state.spec, tick, client._limits)
    if died == "before a delete":
        await client.delete(tick.session)
    await client.schedule(yearly(text="new", cron="0 0 2 1 *", session="elsewhere"))
    await serve(agent())
    row = await shows(client, fired=1, refused=0, run=tick.run)
    if died == "before a delete":
        assert await client.sessions() == []
    else:
        assert await text_of(client, row) == ("new" if died == "before sending" else "go")
        assert len(await logged(client, tick.session, "run_started")) == 1


async def test_the_newest_deploy_wins_and_a_rollback_undoes_it(serve, client, store, url, namespace):
    await serve(agent(), schedules=[yearly(text="old"), yearly("dropped"), yearly("paused")])
    await admin.set_paused(client._connection, "paused", True)
    newer = [yearly(text="new"), yearly("added", agent="elsewhere"), yearly("paused", text="changed")]
    async with Worker(agent(), url, namespace=namespace, schedules=newer):
        revision = await stored.revision(store)
        for count in (1, 2, 3):
            await make_due(store)
            assert await text_of(client, await shows(client, fired=count)) == "new"
        listed = {each.name: each.status for each in await client.schedules()}
        assert listed == {"added": "active", "paused": "paused", "s": "active"}
        assert await stored.revision(store) == revision

    async def is_rolled_back():
        return [each.name for each in await client.schedules()] == ["dropped", "paused", "s"]

    await until(is_rolled_back)
    await make_due(store)
    assert await text_of(client, await shows(client, fired=4)) == "old"


async def test_two_apps_that_declare_one_name_are_told(serve, caplog):
    for name in ("sales", "billing"):
        await serve(agent(name), schedules=[Schedule("s", cron="0 0 1 6 *", agent=name, text="x")])

    await until(lambda: all(f"the app of the agent {each!r}" in caplog.text for each in ("sales", "billing")))


async def test_the_two_kinds_do_not_share_a_name(serve, client, url, namespace):
    await client.schedule(yearly("mine"))
    with pytest.raises(SetupError, match="added at run time"):
        await serve(agent(), schedules=[yearly("mine")])
    async with Worker(agent(), url, namespace=namespace, schedules=[yearly()]):
        with pytest.raises(Refused, match="declared by an app"):
            await client.schedule(yearly())
        with pytest.raises(Refused, match="deploy the app without it"):
            await client.unschedule("s")
    await client.unschedule("s")
    assert [each.name for each in await client.schedules()] == ["mine"]
    with pytest.raises(NotFound, match="no schedule 's'"):
        await client.unschedule("s")


async def test_a_refused_tick_is_counted_and_not_tried_again(serve, client, store, caplog):
    await serve(agent(model=HeldEcho()), schedules=[yearly(session="desk", on_busy="reject")])
    await client.send("a", "hold", session="desk")
    await make_due(store)
    row = await shows(client, refused=1, fired=0)
    assert "is busy" in row.refusal
    assert (await changes.existing(store, "s")).state.pending is None
    await client.delete("desk")
    await make_due(store)
    assert await text_of(client, await shows(client, fired=1, refusal=None)) == "go"
    assert caplog.text.count("was refused") == 1


async def test_a_bad_stored_schedule_stops_no_other(serve, client, store, caplog):
    for name in ("damaged", "lost zone", "gone", "s"):
        await client.schedule(yearly(name))
        await make_due(store, name)
    await changes.update(store, "lost zone", lambda each: each.replace(spec=each.spec.replace(timezone="X")))
    await store.link.call("HSET", store.keys.schedules, "damaged", b"\xff")
    await store.link.call("HDEL", store.keys.schedules, "gone")
    worker = await serve(agent())
    assert await text_of(client, await shows(client, fired=1)) == "go"
    assert caplog.text.count("is held up") == 2
    assert metric(worker, "schedule_ticks_total", schedule="(run-time)", outcome="refused") == 2
    await shows(client, "damaged", status="damaged")
    await client.unschedule("damaged")
    assert sorted(await stored.owned_by(store, "")) == ["lost zone", "s"]


async def test_an_apps_schedule_returns_after_redis_has_lost_it(serve, client, store):
    await serve(agent(), schedules=[yearly()])
    keys = store.keys
    await store.link.call("DEL", keys.schedules, keys.schedules_revision, keys.schedules_due("a"))
    assert await shows(client, status="active", fired=0)


async def test_a_full_redis_refuses_ticks_and_new_schedules(namespace):
    with RedisServer() as server:
        async with (
            Worker(agent(), server.url, namespace=namespace, drain=0, schedules=[yearly(reply_to="crm")]),
            Client(server.url, namespace=namespace) as client,
        ):
            store = await client._store()
            await outcome(client, "a", "warm")
            await store.link.call("CONFIG", "SET", "maxmemory", 1)
            await make_due(store)
            assert "out of memory" in (await shows(client, refused=1)).refusal
            with pytest.raises(Refused, match="out of memory"):
                await client.schedule(yearly("new"))
            await store.link.call("CONFIG", "SET", "maxmemory", 0)


async def test_a_tick_replies_to_a_results_stream(serve, client, store, raw, namespace):
    await serve(agent(), schedules=[yearly(reply_to="crm")])
    await make_due(store)
    [result] = await entries(raw, f"{namespace}:results:crm", 1)
    assert (result["text"], result["run"]) == ("go", (await shows(client, fired=1)).run)
