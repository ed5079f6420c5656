"""Tools that return `ctx.sleep` or `ctx.wait_for`, and the signals that end their waits."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.models import calling
from tests.support.waiting import entries, logged, metric, outcome, until, until_logged
from wakeline import Agent, Budget, Client, Hook, Limits, NotFound, Refused, ToolContext, Worker, local, tool
from wakeline.kernel.log.commands import SIGNAL_MS, NamedSignal
from wakeline.kernel.types.times import ms_of
from wakeline.store.sessions import named_signals
from wakeline.testing import FunctionModel, call

HOUR = timedelta(hours=1)


@pytest.fixture
def ran():
    return []


@pytest.fixture
def waiter(ran):
    """An agent whose tool waits for the signal `paid`, or sleeps."""

    def make(name="a", *, seconds=3600, sleeps=False, calls=1, hooks=(), **options):
        @tool(**options)
        def charge(ctx: ToolContext):
            ran.append(ctx.session)
            return ctx.sleep(seconds) if sleeps else ctx.wait_for("paid", timeout=seconds)

        return Agent(name, model=on_x(*[call("charge")] * calls), tools=[charge], hooks=hooks)

    return make


def on_x(*calls):
    """Makes the calls for the prompt "x", and echoes all else."""
    return FunctionModel(lambda request: list(calls) if (text := request.messages[-1].text) == "x" else text)


def team(leaf):
    middle = Agent("middle", model=calling(call(leaf.name, task="x")), delegates=[leaf])
    return Agent("a", model=on_x(call("middle", task="x")), delegates=[middle]), middle, leaf


async def park(client, **settings):
    run = await client.send("a", "x", session="s", **settings)
    result = await run.result(30)
    assert result.status == "waiting"
    return run, result.waiting_for[0]


async def results(client, session="s"):
    return [(each.outcome, each.content[0].text) for each in await logged(client, session, "tool_executed")]


@pytest.mark.parametrize("effect", ["read", "idempotent", "write"])
async def test_a_signal_is_the_result_and_the_tool_runs_once(
    serve, client, url, namespace, waiter, ran, effect
):
    async with Worker(waiter(effect=effect), url, namespace=namespace) as first:
        run, wait = await park(client)
        await until(lambda: metric(first, "sessions_held") == 0)
    assert (wait.kind, wait.name, wait.tool) == ("signal", "paid", "charge")
    assert ([each.status for each in await client.sessions()], await client.approvals()) == (["waiting"], [])

    assert await client.signal("s", "other") and await client.signal("s", "paid", {"cents": 2400})
    await serve(waiter(effect=effect))

    assert ((await run.result(30)).text, ran) == ('{"cents":2400}', ["s"])


@pytest.mark.parametrize("end", [0.2, timedelta(seconds=0.2), "a time", -5])
async def test_a_sleep_ends_at_its_time(serve, client, end):
    @tool(effect="read")
    async def nap(ctx: ToolContext):
        return ctx.sleep(datetime.now(UTC) + timedelta(seconds=0.2) if end == "a time" else end)

    worker = await serve(Agent("a", model=calling(call("nap")), tools=[nap]))
    await client.send("a", "x", session="s")

    [done] = await until_logged(client, "s", "run_succeeded")
    started, ended = await logged(client, "s", "wait_started", "wait_ended")
    assert (ended.at >= started.until, ended.reason, done.text[:11]) == (True, "elapsed", "Slept until")
    assert metric(worker, "timer_lateness_seconds_count", kind="sleep") == 1


async def test_it_works_in_memory(waiter):
    async with local(waiter(), "memory://") as client:
        run, _ = await park(client)
        await client.signal("s", "paid", "Paid.", key="k")
        assert (await run.result(30)).text == "Paid."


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


@pytest.mark.parametrize(
    ("effect", "told"), [("write", "unknown"), ("idempotent", "error"), ("read", "error")]
)
async def test_a_time_out_is_a_result_and_a_later_signal_is_for_the_next_wait(
    serve, client, waiter, effect, told
):
    await serve(waiter(seconds=0.05, effect=effect))
    await client.send("a", "x", session="s")

    await until_logged(client, "s", "run_succeeded")
    [(found, text)] = await results(client)
    assert (found, "timed out" in text, "'paid'" in text) == (told, True, True)
    await client.signal("s", "paid", "late")
    assert (await outcome(client, "a", "x", session="s")).text == "late"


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


@pytest.mark.parametrize("ending", ["cancel", "deadline"])
@pytest.mark.parametrize(("effect", "told"), [("write", "unknown"), ("read", "error")])
async def test_a_run_that_ends_first_answers_the_call(serve, client, waiter, ending, effect, told):
    await serve(waiter(effect=effect))
    if ending == "cancel":
        await park(client)
        await client.cancel("s")
    else:
        await client.send("a", "x", session="s", deadline=0.7)

    [executed] = await until_logged(client, "s", "tool_executed")

    [ended] = await logged(client, "s", "wait_ended")
    assert (executed.outcome, ended.reason) == (told, "withdrawn")


@pytest.mark.parametrize("is_delegated", [False, True])
async def test_a_prompt_that_steers_ends_a_sleep(serve, client, waiter, is_delegated):
    sleeper = waiter("leaf" if is_delegated else "a", sleeps=True)
    await serve(*(team(sleeper) if is_delegated else [sleeper]))
    run, wait = await park(client)
    assert wait.kind == "sleep"

    steered = await client.send("a", "I have answered.", session="s", on_busy="steer")
    await until_logged(client, "s", "run_succeeded")

    assert (await steered.result(30)).run == run.id
    *_, result, prompt, _ = await client.transcript("s")
    assert ("ended early, because a new message" in result.text, prompt.text) == (True, "I have answered.")


@pytest.mark.parametrize("is_early", [False, True])
async def test_one_that_cannot_join_the_run_ends_the_sleeps_of_one_reply(serve, client, is_early):
    @tool(effect="read")
    async def nap(ctx: ToolContext):
        return ctx.sleep(HOUR)

    agent = Agent("a", model=FunctionModel(lambda request: [call("nap"), call("nap")]), tools=[nap])
    if is_early:
        await client.send("a", "x", session="s")
    else:
        await serve(agent)
        await park(client)

    steering = await client.send("a", "y", session="s", on_busy="steer", context={"page": 2})
    await serve(agent)

    await until_logged(client, "s", "run_waiting", 1 if is_early else 2)
    assert [(each.reason, each.prompt) for each in await logged(client, "s", "wait_ended")] == [
        ("steered", steering.id)
    ] * 2


@pytest.mark.parametrize(("sleeps", "on_busy"), [(True, "queue"), (False, "steer")])
async def test_no_other_prompt_ends_a_wait(serve, client, waiter, sleeps, on_busy):
    await serve(waiter(sleeps=sleeps))
    await park(client)

    await client.send("a", "x", session="s", on_busy=on_busy)
    await client.signal("s", "other")

    await until_logged(client, "s", "signal_received")
    assert await logged(client, "s", "wait_ended") == []


@pytest.mark.parametrize("sleeps", [False, True])
async def test_no_decision_ends_it(serve, client, waiter, sleeps):
    await serve(waiter(sleeps=sleeps))
    run, wait = await park(client)

    for decision in (
        client.approve("s", wait.call),
        client.deny("s", wait.call),
        client.answer("s", wait.call, "x"),
        client.send("a", "x", session="s", decisions={wait.call: "deny"}),
    ):
        with pytest.raises(Refused, match="no decision ends"):
            await decision

    assert ((await run.result(30)).status, (await client.sessions())[0].queued) == ("waiting", 0)


async def test_an_approved_call_may_wait_and_is_not_approved_twice(serve, client, waiter, ran):
    await serve(waiter(approval=True))
    run, wait = await park(client)

    assert await client.approve("s", wait.call)
    assert [each.kind for each in (await run.result(30)).waiting_for] == ["signal"]
    assert not await client.approve("s", wait.call)
    await client.signal("s", "paid", "Paid.")

    assert ((await run.result(30)).text, ran) == ("Paid.", ["s"])


async def test_the_hooks_see_the_result_once(serve, client, waiter):
    class Shouts(Hook):
        def after_tool(self, ctx, use, result):
            seen.append(result.content[0].text)
            return seen[-1].upper()

    seen = []
    await serve(waiter(hooks=[Shouts()]))
    run, _ = await park(client)

    await client.signal("s", "paid", "paid")

    assert ((await run.result(30)).text, seen) == ("PAID", ["paid"])


@pytest.mark.parametrize("way", ["early", "to the root", "to the leaf"])
async def test_a_delegates_wait_parks_its_root_and_a_signal_to_either_ends_it(
    serve, client, waiter, ran, way
):
    await serve(*team(waiter("leaf")))
    if way == "early":
        await client.create("s")
        await client.signal("s", "paid", "Paid.")
        run = await client.send("a", "x", session="s")
    else:
        run, wait = await park(client)
        assert (wait.kind, wait.name) == ("signal", "paid")
        await client.signal("s" if way == "to the root" else ran[0], "paid", "Paid.")
    if way == "to the leaf":
        await until_logged(client, "s", "wait_ended")

    assert (await run.result(30)).text == "Paid."
    await park(client)


async def test_a_signal_that_a_delegate_had_no_use_for_stays_with_the_root(
    serve, client, url, namespace, waiter, ran
):
    async with Worker(team(waiter("leaf")), url, namespace=namespace):
        run, _ = await park(client)
    await client.signal(ran[0], "paid", "the leaf's")
    await client.signal("s", "paid", "the root's")
    *above, leaf = team(waiter("leaf"))
    await serve(*above)
    await until_logged(client, "s", "wait_forwarded")
    await serve(leaf)

    texts = [(await run.result(30)).text, (await outcome(client, "a", "x", session="s")).text]

    assert texts == ["the leaf's", "the root's"]


async def test_a_cancel_and_a_delete_reach_a_delegate_that_waits(serve, client, waiter, ran):
    await serve(*team(waiter("leaf")))
    await park(client)
    await client.cancel("s")
    await until_logged(client, ran[0], "run_cancelled")
    assert (await results(client, ran[0]))[0][0] == "unknown"
    run, _ = await park(client)

    await client.delete("s")

    assert ((await run.result(30)).status, await client.sessions()) == ("cancelled", [])
    with pytest.raises(NotFound, match="no session"):
        await client.signal("s", "paid")


async def test_a_fork_takes_neither_the_wait_nor_the_signals(serve, client, waiter):
    await serve(waiter(sleeps=True), waiter("b"))
    await park(client)
    await client.signal("s", "paid")
    await until_logged(client, "s", "signal_received")

    await client.fork("s", to="fork")

    assert (await outcome(client, "b", "x", session="fork")).status == "waiting"
    assert (await results(client, "fork"))[0][0] == "error"


async def test_the_budget_holds_across_a_wait(serve, client, waiter):
    await serve(waiter())
    await client.create("free")
    await client.signal("free", "paid", "word " * 2000)
    spent = (await outcome(client, "a", "x", session="free")).usage.total_tokens
    run, _ = await park(client, budget=Budget(total_tokens=spent // 2))

    await client.signal("s", "paid", "word " * 2000)

    assert (await run.result(30)).failure.kind == "budget"


@pytest.mark.parametrize("is_committed", [True, False])
async def test_a_variant_stops_at_a_wait_and_uses_no_signal(serve, client, waiter, ran, is_committed):
    await serve(waiter(effect="read"))
    await client.create("s")
    await client.signal("s", "paid", "Paid.")
    run = await client.try_variants("a", "x", variants=[{}], session="s")
    [wait] = (await run.result(30)).waiting_for

    if is_committed:
        run = await client.commit_branch("s", wait.id)
    else:
        await client.discard_branch("s", wait.id)
        run = await client.send("a", "x", session="s")

    assert ((await run.result(30)).text, len(ran)) == ("Paid.", 1 if is_committed else 2)
    assert len(await logged(client, "s", "wait_ended")) == 1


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


async def test_a_cancel_before_the_hooks_have_seen_a_signal_says_that_it_came(serve, client, waiter):
    class Slow(Hook):
        async def after_tool(self, ctx, use, result):
            await asyncio.Event().wait()

    await serve(waiter(hooks=[Slow()]))
    await park(client)
    await client.signal("s", "paid", "a card's number")
    await until_logged(client, "s", "wait_ended")

    await client.cancel("s")

    await until_logged(client, "s", "run_cancelled")
    [(told, text)] = await results(client)
    assert (told, "'paid' had come" in text, "card" in text) == ("unknown", True, False)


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


async def test_a_write_tool_that_outlives_its_workers_drain_still_waits(serve, client, url, namespace, ran):
    began, go_on = asyncio.Event(), asyncio.Event()

    @tool(reconcile=lambda ctx: ctx.wait_for("paid"))
    async def charge(ctx: ToolContext):
        ran.append(ctx.session)
        began.set()
        await go_on.wait()

    agent = Agent("a", model=calling(call("charge")), tools=[charge])
    async with Worker(agent, url, namespace=namespace, drain=0):
        run = await client.send("a", "x", session="s")
        await began.wait()
    await serve(agent)

    assert [each.kind for each in (await run.result(30)).waiting_for] == ["signal"]
    await client.signal("s", "paid", "Paid.")
    assert ((await run.result(30)).text, ran) == ("Paid.", ["s"])


@pytest.mark.parametrize("end", [datetime(2030, 1, 1), "3 days", None, float("inf")])
async def test_a_bad_duration_fails_the_call_and_is_logged_with_the_way_out(
    serve, client, waiter, caplog, end
):
    await serve(waiter(seconds=end, sleeps=True, effect="read"))

    assert "SetupError" in (await outcome(client, "a", "x")).text
    assert "Give seconds or a timedelta" in caplog.text


async def test_a_wait_that_is_not_returned_is_warned_of(serve, client, caplog):
    @tool
    def nap(ctx: ToolContext):
        ctx.sleep(HOUR)

    await serve(Agent("a", model=calling(call("nap")), tools=[nap]))

    assert (await outcome(client, "a", "x")).status == "succeeded"
    assert "Tool `nap` does not wait" in caplog.text
