"""How signals are sent, kept, limited and used."""

import asyncio
from datetime import UTC, datetime

import pytest

from tests.support.models import calling
from tests.support.waiting import entries, logged, outcome, until, until_logged
from tests.workers.time.waiters import park, results
from wakeline import Agent, Client, Hook, Limits, Refused, ToolContext, Worker, tool
from wakeline.kernel.log.commands import SIGNAL_MS, NamedSignal
from wakeline.kernel.types.times import ms_of, time_of
from wakeline.store.sessions import named_signals
from wakeline.testing import call
from wakeline.workers.sessions.runner import SessionRunner


async def test_early_signals_are_kept_across_runs_and_each_is_used_once(serve, client, waiter):
    await client.create("s")
    sent = [await client.signal("s", "paid", data, key=key) for data, key in ((1, "a"), (1, "a"), (2, None))]
    with pytest.raises(Refused, match="other content"):
        await client.signal("s", "paid", 9, key="a")
    await serve(waiter())

    texts = [(await outcome(client, "a", "x", session="s")).text for _ in range(2)]

    assert (sent, texts, await logged(client, "s", "run_waiting")) == ([True, False, True], ["1", "2"], [])
    assert not await client.signal("s", "paid", 1, key="a")
    await park(client)


async def test_two_calls_that_wait_for_one_name_take_a_signal_each(serve, client, waiter):
    await serve(waiter(calls=2))
    run, _ = await park(client)

    await client.signal("s", "paid", "first")
    assert len((await run.result(30)).waiting_for) == 1
    await client.signal("s", "paid")

    assert (await run.result(30)).status == "succeeded"
    assert await results(client) == [("ok", "first"), ("ok", "The signal 'paid' has come, with no data.")]


async def test_a_signal_is_kept_for_seven_days(serve, client, store, waiter):
    await client.create("s")
    for data, age_ms in (("stale", SIGNAL_MS + 1000), ("fresh", SIGNAL_MS - 60_000)):
        signal = NamedSignal(data, "paid", store.clock.now_ms() - age_ms, data)
        await named_signals.post(store, "s", signal, Limits(max_queued_prompts=1))
    await serve(waiter())

    assert (await outcome(client, "a", "x", session="s")).text == "fresh"


@pytest.mark.parametrize(("is_in_time", "told"), [(True, "ok"), (False, "unknown")])
async def test_with_no_worker_up_it_counts_when_a_signal_was_sent(
    serve, client, store, url, namespace, waiter, is_in_time, told
):
    async with Worker(waiter(seconds=0.7), url, namespace=namespace):
        _, wait = await park(client)
    await until(lambda: datetime.now(UTC) > wait.until)
    sent_ms = int(wait.until.timestamp() * 1000) + (-5 if is_in_time else 5)
    for number in range(40):
        await client.signal("s", f"other {number}")
    await named_signals.post(store, "s", NamedSignal("id", "paid", sent_ms), Limits())

    await serve(waiter(seconds=0.7))

    [executed] = await until_logged(client, "s", "tool_executed")
    assert executed.outcome == told


async def test_a_signal_that_waited_in_the_stream_is_in_time_too(serve, client, raw, url, namespace, waiter):
    async with Worker(waiter(seconds=1), url, namespace=namespace):
        _, wait = await park(client)
    await raw.xadd(
        f"{namespace}:prompts", {"op": "signal", "session": "s", "name": "paid"}, id=f"{ms_of(wait.until)}-0"
    )
    await until(lambda: datetime.now(UTC) > wait.until)

    await serve(waiter(seconds=1))

    assert [each.outcome for each in await until_logged(client, "s", "tool_executed")] == ["ok"]


async def test_unused_signals_have_limits_that_an_awaited_one_passes(serve, url, namespace, waiter):
    await serve(waiter())
    limits = Limits(max_queued_prompts=2, max_prompt_bytes=100, max_tool_result_bytes=80)
    async with Client(url, namespace=namespace, limits=limits) as client:
        run, _ = await park(client)
        with pytest.raises(Refused, match="max_tool_result_bytes"):
            await client.signal("s", "paid", "x" * 80)
        await client.signal("s", "a:1:2 b", "x" * 60)
        with pytest.raises(Refused, match="no room"):
            await client.signal("s", "large", "x" * 60)
        await client.signal("s", "small")
        with pytest.raises(Refused, match="no room"):
            await client.signal("s", "third")

        await client.signal("s", "paid", "x" * 60)

        assert (await run.result(30)).status == "succeeded"
        with pytest.raises(Refused, match="no room"):
            await client.signal("s", "paid")


async def test_each_call_that_waits_lets_one_signal_past_the_limits(serve, url, namespace, waiter):
    async with Client(url, namespace=namespace, limits=Limits(max_queued_prompts=1)) as client:
        async with Worker(waiter(calls=3), url, namespace=namespace):
            run, _ = await park(client)
            await client.signal("s", "other")
            await client.signal("s", "paid")
            await until_logged(client, "s", "wait_ended")
        for _ in range(2):
            await client.signal("s", "paid")
        with pytest.raises(Refused, match="no room"):
            await client.signal("s", "paid")
        await serve(waiter(calls=3))

        assert (await run.result(30)).status == "succeeded"


async def test_a_used_signal_makes_room(serve, url, namespace, waiter):
    await serve(waiter())
    async with Client(url, namespace=namespace, limits=Limits(max_queued_prompts=1)) as client:
        await client.create("s")
        for data in ("1", "2"):
            await client.signal("s", "paid", data)
            assert (await outcome(client, "a", "x", session="s")).text == data


@pytest.mark.parametrize(
    ("name", "data", "cause"), [("", None, "`name`"), ("x" * 300, None, "`name`"), ("x", object(), "JSON")]
)
async def test_a_bad_signal_is_refused(client, name, data, cause):
    await client.create("s")
    with pytest.raises(Refused, match=cause):
        await client.signal("s", name, data)


async def test_the_stream_takes_signals(serve, client, raw, namespace, waiter):
    signal = {"op": "signal", "session": "s", "name": "paid", "data": '{"cents": 5}', "key": "evt"}
    prompt = {"agent": "a", "text": "x", "session": "s"}
    for fields in (prompt, signal, signal, signal | {"session": "none"}, signal | {"data": "{"}, prompt):
        await raw.xadd(f"{namespace}:prompts", fields)

    await serve(waiter())

    reasons = sorted(each["reason"][:25] for each in await entries(raw, f"{namespace}:dead", 2))
    assert reasons == ["There is no session 'none", "`data` cannot be read (In"]
    await until_logged(client, "s", "wait_started", 2)
    assert (await results(client), len(await logged(client, "s", "signal_received"))) == (
        [("ok", '{"cents":5}')],
        1,
    )


async def test_a_signal_that_stays_in_the_inbox_is_not_logged_twice(serve, client, url, namespace):
    class Slow(Hook):
        async def after_tool(self, ctx, use, result):
            reached.set()
            await go_on.wait()

    reached, go_on = asyncio.Event(), asyncio.Event()
    agent = Agent("a", model=calling(call("pick")), hooks=[Slow()])
    async with Worker(agent, url, namespace=namespace, drain=0):
        run, wait = await park(client, client_tools=[{"name": "pick"}])
        await client.answer("s", wait.call, "red")
        await reached.wait()
        await client.signal("s", "paid")
        await until_logged(client, "s", "signal_received")
    go_on.set()
    await serve(agent)

    assert (await run.result(30)).text == "red"
    assert len(await logged(client, "s", "signal_received")) == 1


@pytest.mark.parametrize("is_sent", [True, False])
async def test_a_wait_whose_time_is_up_as_it_starts_hears_a_signal_that_came_in_time(
    serve, client, store, monkeypatch, is_sent
):
    monkeypatch.setattr(SessionRunner, "notify", lambda _: None)  # The notice is lost.

    @tool(effect="read")
    async def wait(ctx: ToolContext):
        if is_sent:
            await client.signal("s", "paid", "in time")
        end_ms = store.clock.now_ms() + 5
        await until(lambda: store.clock.now_ms() > end_ms + 5)
        return ctx.wait_for("paid", timeout=time_of(end_ms))

    await serve(Agent("a", model=calling(call("wait")), tools=[wait]))

    assert (await outcome(client, "a", "x", session="s")).status == "succeeded"
    assert [each.reason for each in await logged(client, "s", "wait_ended")] == [
        "signal" if is_sent else "timeout"
    ]
    assert await logged(client, "s", "run_waiting") == []
