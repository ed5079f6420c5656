"""Each kind of step, and the ways to combine them."""

import asyncio
from datetime import timedelta

import pytest

from tests.support.waiting import logged, outcome, until
from tests.workers.workflows.helpers import Shop, ended, shouter
from wakeline import Limits, Refused, StepFailed, ToolContext, ask_user, tool, workflow


async def test_a_workflow_takes_every_kind_of_step(serve, client):
    shop = Shop()

    @workflow
    async def review(flow, text: str) -> str:
        started = flow.now()
        parts = await flow.map(lambda part: flow.run(shouter, part), text.split(), limit=2)
        if await flow.approval("Publish these?", parts):
            await flow.call(shop.charge, cents=len(parts))
        await flow.sleep(timedelta(milliseconds=20))
        reply = await flow.wait_for("reply", timeout=3600)
        return f"{parts} {reply} {flow.now() - started >= timedelta(milliseconds=20)}"

    await serve(review, shouter)
    run = await client.send(review, "a b c", session="s")
    assert (await run.result()).status == "waiting"
    [asked] = await client.approvals()
    assert (asked.reason, asked.arguments["details"]) == ("Publish these?", ["A", "B", "C"])
    with pytest.raises(Refused, match="yes or a no"):
        await client.approve("s", asked.call, arguments={"details": []})
    with pytest.raises(Refused, match="yes or a no"):
        await client.answer("s", asked.call, "yes")
    await client.approve("s", asked.call)
    await client.signal("s", "reply", {"ok": 1})
    result = await ended(run)
    assert (result.text, result.output, shop.done) == ("['A', 'B', 'C'] {'ok': 1} True", None, ["charge 3"])
    steps = [each.step for each in await logged(client, "s", "step_scheduled")]
    children = [f"map#1[{index}]/run:shouter#1" for index in range(3)]
    assert steps == [*children, "approval#1", "call:charge#1", "sleep#1", "wait_for:reply#1"]
    assert [each.text for each in await client.transcript("s")] == ["a b c", result.text]


async def test_a_result_is_stored_with_the_next_steps_start(serve, client):
    shop = Shop()

    @workflow
    async def three(flow):
        return [await flow.call(shop.charge, cents) for cents in range(3)]

    await serve(three)
    assert (await outcome(client, three, "go", session="s")).output == [0, 1, 2]
    assert sum(each.type == "commit" for each in await client.events("s")) == 4


async def test_a_denied_or_expired_approval_is_false_and_a_missing_signal_times_out(serve, client):
    @workflow
    async def ask(flow):
        answers = [await flow.approval("First?"), await flow.approval("Second?")]
        with pytest.raises(TimeoutError, match="'never' did not come"):
            await flow.wait_for("never", timeout=0.01)
        return answers

    await serve(ask, limits=Limits(approval_seconds=0.5))
    run = await client.send(ask, "go", session="s")
    await client.deny("s", (await run.result()).waiting_for[0].call)
    assert (await ended(run)).output == [False, False]


async def test_a_failed_step_says_how_it_ended(serve, client):
    shop = Shop()

    @tool
    def crash():
        raise ValueError("password=hunter2")

    @tool(approval=True)
    def guarded():
        return "ran"

    @workflow
    async def attempt(flow):
        failures = await flow.map(flow.call, [shop.ship, crash, guarded, shop.charge], return_exceptions=True)
        assert all(type(each) is StepFailed for each in failures)
        return [(each.tool, each.outcome) for each in failures]

    await serve(attempt)
    run = await client.send(attempt, "go", session="s")
    await client.deny("s", (await run.result()).waiting_for[0].call)
    expected = [["ship", "error"], ["crash", "unknown"], ["guarded", "blocked"], ["charge", "error"]]
    assert (await ended(run)).output == expected


async def test_a_tool_may_wait_ask_and_retry_as_in_an_agent(serve, client):
    keys = []

    @tool
    def pay(ctx: ToolContext, order: int):
        return ctx.wait_for(f"paid:{order}")

    @tool(effect="idempotent", retries=1)
    def flaky(ctx: ToolContext) -> int:
        keys.append(ctx.idempotency_key)
        return 1 // (len(keys) - 1)

    @workflow
    async def order(flow):
        return [await flow.call(ask_user, "How many?"), await flow.call(pay, 7), await flow.call(flaky)]

    await serve(order)
    run = await client.send(order, "go", session="s")
    await client.answer("s", (await run.result()).waiting_for[0].call, "12")
    await client.signal("s", "paid:7", "24")
    assert (await ended(run)).output == ["12", "24", 1]
    assert keys == [keys[0]] * 2


async def test_map_keeps_a_sliding_window_and_the_order(serve, client):
    gates, running, drawn = [asyncio.Event() for _ in range(6)], set(), []

    @tool(effect="read")
    async def work(number: int) -> int:
        running.add(number)
        await gates[number].wait()
        running.remove(number)
        return number * 2

    @workflow
    async def doubles(flow):
        numbers = (drawn.append(each) or each for each in range(6))
        return await flow.map(lambda each: flow.call(work, each), numbers, limit=3)

    await serve(doubles)
    run = await client.send(doubles, "go")
    await until(lambda: running == {0, 1, 2})
    gates[1].set()
    await until(lambda: running == {0, 2, 3})
    assert drawn == [0, 1, 2, 3]
    for gate in reversed(gates):
        gate.set()
    assert (await ended(run)).output == [0, 2, 4, 6, 8, 10]


async def test_a_failure_in_a_group_lets_a_running_write_finish_before_the_compensation(serve, client):
    shop = Shop()

    @workflow
    async def order(flow):
        try:
            async with asyncio.TaskGroup() as group:
                for step in (flow.call(shop.hold), flow.sleep(3600), flow.call(shop.ship)):
                    group.create_task(step)
        except* StepFailed:
            await flow.call(shop.refund, 5)
        return "undone"

    await serve(order)
    run = await client.send(order, "go", session="s")
    await shop.holding.wait()

    async def has_asked_to_refund():
        return "refund" in [each.tool for each in await logged(client, "s", "step_scheduled")]

    await until(has_asked_to_refund)
    shop.gate.set()
    assert ((await ended(run)).text, shop.done) == ("undone", ["held", "refund 5"])


async def test_the_loser_of_a_race_is_withdrawn(serve, client):
    @workflow
    async def race(flow):
        tasks = [asyncio.create_task(flow.approval("Go?")), asyncio.create_task(flow.wait_for("stop"))]
        done, [loser] = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        loser.cancel()
        await flow.wait_for(done.pop().result())

    await serve(race)
    run = await client.send(race, "go", session="s")
    await run.result()
    await client.signal("s", "stop", "next")

    async def waits():
        return [each.name for each in (await run.result()).waiting_for] == ["next"]

    await until(waits)
    assert await client.approvals() == []


async def test_steps_past_the_limit_wait_their_turn_and_waits_keep_no_call_out(serve, client):
    shop = Shop()

    @workflow
    async def wide(flow):
        waits = asyncio.gather(*(flow.wait_for(f"n{each}") for each in range(3)))
        return await asyncio.gather(*(flow.call(shop.charge, each) for each in range(7))), await waits

    await serve(wide, limits=Limits(max_calls_per_reply=2))
    run = await client.send(wide, "go", session="s")
    assert [each.name for each in (await run.result()).waiting_for] == ["n0", "n1"]
    assert len(shop.done) == 7
    for each in (2, 1, 0):
        await client.signal("s", f"n{each}", each)
    assert (await ended(run)).output == [list(range(7)), [0, 1, 2]]


async def test_a_time_out_does_not_queue_behind_many_approvals_whose_details_are_logged_once(serve, client):
    @workflow
    async def ask(flow):
        asked = asyncio.gather(*(flow.approval("Go?", number) for number in range(25)))
        await asyncio.wait([asked, asyncio.create_task(flow.sleep(0.2))], return_when=asyncio.FIRST_COMPLETED)
        return await flow.map(flow.sleep, {0, -1})

    await serve(ask, limits=Limits(max_calls_per_reply=20))
    assert (await ended(await client.send(ask, "go", session="s"))).output == [None, None]
    [parked] = await logged(client, "s", "run_waiting")
    assert [each.arguments for each in parked.waiting_for] == [{}] * 21


async def test_an_endless_loop_fails_at_the_limit_of_steps(serve, client):
    @workflow
    async def endless(flow):
        while True:
            await flow.sleep(0)

    await serve(endless, limits=Limits(max_workflow_steps=20))
    result = await ended(await client.send(endless, "go", session="s"))
    assert (result.failure.kind, len(await logged(client, "s", "step_scheduled"))) == ("limit", 20)


async def test_a_prompt_that_steers_does_not_cut_a_sleep_short(serve, client):
    @workflow
    async def nap(flow):
        await asyncio.gather(flow.sleep(3600), flow.wait_for("a"), flow.wait_for("b"))

    await serve(nap)
    run = await client.send(nap, "go", session="s")
    await run.result()
    await client.send(nap, "hurry", session="s", on_busy="steer")
    await client.signal("s", "a")
    [ended_wait] = await until(lambda: logged(client, "s", "wait_ended"))
    assert (ended_wait.name, [each.kind for each in (await run.result()).waiting_for]) == (
        "a",
        ["signal", "sleep"],
    )
