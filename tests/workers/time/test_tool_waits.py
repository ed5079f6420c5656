"""Tools that return `ctx.sleep` or `ctx.wait_for`, and what ends their waits."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.models import calling
from tests.support.waiting import logged, metric, outcome, until, until_logged
from tests.workers.time.waiters import HOUR, park, results, team
from wakeline import Agent, Budget, Hook, Refused, ToolContext, Worker, local, tool
from wakeline.testing import FunctionModel, call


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
