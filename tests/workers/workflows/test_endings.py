"""Exceptions, cancels and deadlines, and what `resume` may do after each."""

import asyncio
import sys
import threading
from datetime import timedelta

import pytest

from tests.support.waiting import logged, outcome, until, until_logged
from tests.workers.workflows.helpers import Shop, ended, shouter
from wakeline import StepFailed, ToolContext, tool, workflow


def saga(shop, undo=None):
    @workflow
    async def order(flow):
        await flow.call(shop.charge, 5)
        try:
            await flow.wait_for("packed")
            await flow.call(shop.ship)
        except BaseException:
            if undo:
                await undo(flow)
            await flow.call(shop.refund, 5)
            raise

    return order


async def parked(client, agent, **options):
    run = await client.send(agent, "go", session="s", **options)
    assert (await run.result()).status == "waiting"
    return run


@pytest.mark.parametrize("cause", ["failure", "cancel", "interrupt", "deadline"])
async def test_a_saga_compensates_once_and_cannot_be_resumed(serve, client, cause):
    shop = Shop()
    await serve(saga(shop), shouter)
    run = await client.send(
        "order", "go", session="s", deadline=timedelta(seconds=0.3 if cause == "deadline" else 60)
    )
    await run.result()
    if cause == "failure":
        await client.signal("s", "packed")
    elif cause == "cancel":
        await client.cancel("s")
    elif cause == "interrupt":
        await client.send(shouter, "stop", session="s", on_busy="interrupt")
    result = await ended(run)
    expected = {"failure": "workflow", "deadline": "deadline"}.get(cause, "cancelled")
    assert (result.failure.kind if result.failure else result.status) == expected
    for _ in range(0 if cause == "interrupt" else 2):
        assert "cannot be resumed" in (await ended(await client.resume("s"))).failure.message
    assert shop.done == ["charge 5", "refund 5"]
    await logged(client, "s")


@pytest.mark.parametrize("is_late", [False, True])
async def test_a_compensation_may_run_agents_and_ask_people(serve, client, is_late):
    async def undo(flow):
        assert await flow.approval(await flow.run(shouter, "refund?"))

    await serve(saga(shop := Shop(), undo), shouter)
    run = await client.send("order", "go", session="s", deadline=timedelta(seconds=0.3 if is_late else 60))
    await run.result()
    if not is_late:
        await client.cancel("s")
    [asked] = await until(client.approvals)
    assert asked.reason == "REFUND?"
    assert await client.approve("s", asked.call)
    assert (await ended(run)).status == ("failed" if is_late else "cancelled")
    assert shop.done == ["charge 5", "refund 5"]


async def test_a_second_cancel_ends_the_compensation_of_a_parent_and_its_child(serve, client):
    child = saga(shop := Shop(), lambda flow: flow.sleep(3600))

    @workflow
    async def parent(flow):
        await flow.run(child)

    await serve(parent, child)
    run = await parked(client, parent)
    [started] = await logged(client, "s", "child_started")
    await client.cancel("s")
    await until_logged(client, started.child, "wait_started", 2)
    assert await client.cancel("s")
    assert (await ended(run)).status == "cancelled"
    await until_logged(client, started.child, "run_cancelled")
    assert shop.done == ["charge 5"]


async def test_a_child_compensates_before_its_parent(serve, client):
    child = saga(shop := Shop())

    @workflow
    async def parent(flow):
        try:
            await flow.run(child)
        finally:
            await flow.call(shop.refund, 9)

    await serve(parent, child)
    run = await parked(client, parent)
    await client.cancel("s")
    assert (await ended(run)).status == "cancelled"
    assert shop.done == ["charge 5", "refund 5", "refund 9"]


async def test_a_cancel_interrupts_a_write_which_a_resume_does_not_repeat(serve, client):
    shop = Shop()

    @workflow
    async def order(flow):
        try:
            return await flow.call(shop.hold)
        except StepFailed as failed:
            return failed.outcome

    await serve(order)
    run = await client.send(order, "go", session="s")
    await shop.holding.wait()
    await client.cancel("s")
    assert (await ended(run)).status == "cancelled"
    assert (await ended(await client.resume("s"))).text == "unknown"


async def test_an_interrupted_idempotent_step_is_resumed_with_its_key_and_approved_arguments(serve, client):
    keys = []

    @tool(effect="idempotent", approval=True)
    async def upload(ctx: ToolContext, to: str) -> int:
        keys.append((ctx.idempotency_key, to))
        await asyncio.sleep(3600 if len(keys) < 3 else 0)
        return len(keys)

    @workflow
    async def order(flow):
        return await flow.call(upload, "everyone")

    await serve(order)
    run = await client.send(order, "go", session="s")
    await client.approve("s", (await run.result()).waiting_for[0].call, arguments={"to": "me"})
    for attempt in (1, 2):
        await until(lambda attempt=attempt: len(keys) == attempt)
        await client.cancel("s")
        assert (await ended(run)).status == "cancelled"
        run = await client.resume("s")
    assert ((await ended(run)).output, len(set(keys))) == (3, 1)
    await logged(client, "s")


async def test_a_cancel_that_no_step_followed_is_lifted_by_a_resume(serve, client):
    shop = Shop()

    @workflow
    async def order(flow):
        await flow.call(shop.charge, 5)
        return await asyncio.gather(flow.wait_for("packed"), flow.sleep(3600))

    await serve(order)
    run = await parked(client, order)
    before = (await run.result()).waiting_for
    await client.cancel("s")
    assert (await ended(run)).status == "cancelled"
    after = (await (await client.resume("s")).result()).waiting_for
    assert ([each.kind for each in after], after[1].until) == (["signal", "sleep"], before[1].until)
    assert shop.done == ["charge 5"]
    await logged(client, "s")


async def test_an_exception_names_its_place_but_not_its_message_and_can_be_resumed(serve, client):
    shop, bugs = Shop(), ["password=hunter2"]

    async def check(flow):
        await shop_is_holding(flow)
        if bugs:
            raise KeyError(bugs.pop())

    async def shop_is_holding(flow):
        await flow.call(shop.look)

    @workflow
    async def order(flow):
        return await asyncio.gather(flow.call(shop.hold), check(flow))

    await serve(order)
    run = await client.send(order, "go", session="s")
    await until_logged(client, "s", "step_cancelled")
    shop.gate.set()
    failure = (await ended(run)).failure
    assert failure.kind == "workflow"
    assert "KeyError (test_endings.py, line" in failure.message
    assert "hunter2" not in failure.message
    assert (await ended(await client.resume("s"))).output == ["held", None]
    assert (await ended(await client.resume("s"))).output == ["held", None]
    assert shop.done == ["look", "held"]


async def test_a_compensation_in_another_task_also_rules_out_a_resume(serve, client):
    shop = Shop()

    async def guarded(flow):
        try:
            await flow.sleep(3600)
        finally:
            await flow.call(shop.refund, 5)

    async def broken(flow):
        await flow.call(shop.look)
        raise ValueError

    @workflow
    async def order(flow):
        await flow.map(lambda part: part(flow), [guarded, broken])

    await serve(order)
    assert "ValueError" in (await ended(await client.send(order, "go", session="s"))).failure.message
    assert "cannot be resumed" in (await ended(await client.resume("s"))).failure.message


async def test_a_compensation_with_a_bug_goes_on_after_a_fix(serve, client):
    bugs = [lambda: asyncio.sleep(1), lambda: {}["typo"]]

    async def undo(flow):
        await (bugs[0]() if bugs else flow.call(shop.look))

    await serve(saga(shop := Shop(), undo))
    run = await parked(client, "order")
    await client.cancel("s")
    while bugs:
        assert (await ended(run)).failure.kind == "workflow"
        del bugs[0]
        run = await client.resume("s")
    assert ((await ended(run)).status, shop.done) == ("cancelled", ["charge 5", "look", "refund 5"])


async def test_a_prompt_that_was_cancelled_in_the_queue_is_started_by_a_resume(serve, client):
    run = await client.send("order", "go", session="s")
    await client.cancel("s")
    await serve(saga(shop := Shop()))
    assert ((await ended(run)).status, shop.done) == ("cancelled", [])
    assert ((await (await client.resume("s", agent="order")).result()).status, shop.done) == (
        "waiting",
        ["charge 5"],
    )


async def test_a_fork_has_nothing_to_resume(serve, client):
    await serve(saga(shop := Shop()))
    await parked(client, "order")
    await client.fork("s", to="copy")
    assert "nothing to resume" in (await ended(await client.resume("copy", agent="order"))).failure.message
    assert shop.done == ["charge 5"]


async def test_a_delete_unwinds_the_function_and_starts_no_step(serve, client):
    unwound = []

    async def undo(flow):
        unwound.append(1)

    await serve(saga(shop := Shop(), undo))
    await parked(client, "order")
    await client.delete("s")
    await until(lambda: unwound)
    assert shop.done == ["charge 5"]


async def spin():
    while True:
        await asyncio.sleep(0)


async def in_any_order():
    for each in asyncio.as_completed([asyncio.sleep(0)]):
        await each


@pytest.mark.parametrize(
    ("other", "told"),
    [
        (lambda: asyncio.sleep(1), "Use `flow.sleep`"),
        (lambda: asyncio.wait_for(asyncio.Future(), 1), "uses a timer"),
        (lambda: asyncio.to_thread(threading.get_ident), "I/O or a thread"),
        (lambda: asyncio.open_connection("127.0.0.1", 1), "I/O or a thread"),
        (lambda: asyncio.Event().wait(), "what will never come"),
        (lambda: Shop().charge(1), "calls the tool `charge` directly"),
        (in_any_order, "Give it tasks"),
        (spin, "takes no step"),
    ],
)
async def test_awaiting_anything_else_stops_the_run_even_if_it_is_caught(
    serve, client, monkeypatch, other, told
):
    monkeypatch.setattr("wakeline.workers.workflows.loop._MAX_CALLBACKS", 5000)
    shop = Shop()

    @workflow
    async def careless(flow):
        try:
            await other()
        finally:
            await flow.call(shop.charge, 1)

    await serve(careless)
    failure = (await outcome(client, careless, "go")).failure
    assert (failure.kind, shop.done) == ("workflow", [])
    assert told in failure.message


async def test_a_future_of_the_workers_loop_and_an_exit_fail_only_their_run(serve, client):
    outside = asyncio.get_running_loop().create_future()

    @workflow
    async def careless(flow, what: str):
        await outside if what == "future" else sys.exit()

    await serve(careless)
    assert "only its steps" in (await outcome(client, careless, "future")).failure.message
    assert "SystemExit" in (await outcome(client, careless, "exit")).failure.message
