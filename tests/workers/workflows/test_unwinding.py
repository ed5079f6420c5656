"""A cancel reaches every task once, and leaves its compensation alone."""

import asyncio
import gc

import pytest

from tests.support.waiting import logged, until, until_logged
from tests.workers.workflows.helpers import Shop, ended
from wakeline import StepFailed, workflow


async def booking(flow, shop, *amounts):
    for cents in amounts:
        await flow.call(shop.charge, cents)
    try:
        await flow.wait_for("never")
    finally:
        for cents in amounts:
            await asyncio.gather(flow.call(shop.refund, cents), flow.sleep(0))


async def cancelled(serve, client, function):
    await serve(workflow(function, name="order"))
    run = await client.send("order", "go", session="s")
    assert (await run.result()).status == "waiting"
    await client.cancel("s")
    return run


async def test_each_branch_of_a_gather_compensates_in_full(serve, client):
    shop = Shop()

    async def order(flow):
        await asyncio.gather(booking(flow, shop, 1), booking(flow, shop, 2, 3, 4), flow.approval("Go?"))

    assert (await ended(await cancelled(serve, client, order))).status == "cancelled"
    assert sorted(shop.done) == [f"{what} {cents}" for what in ("charge", "refund") for cents in (1, 2, 3, 4)]


async def test_tasks_that_a_function_leaves_compensate_before_its_run_ends(serve, client):
    shop = Shop()

    @workflow
    async def order(flow):
        tasks = [asyncio.create_task(booking(flow, shop, cents)) for cents in (1, 2)]
        await flow.wait_for("go")
        tasks[0].cancel()

    await serve(order)
    run = await client.send(order, "go", session="s")
    await run.result()
    await client.signal("s", "go")
    assert ((await ended(run)).status, sorted(shop.done[2:])) == ("succeeded", ["refund 1", "refund 2"])


async def test_a_compensations_write_finishes_though_its_sibling_fails(serve, client):
    shop = Shop()

    async def order(flow):
        try:
            await flow.wait_for("never")
        finally:
            await flow.map(flow.call, [shop.hold, shop.ship])

    run = await cancelled(serve, client, order)
    await until_logged(client, "s", "step_cancelled", 2)
    shop.gate.set()
    assert ((await ended(run)).failure.kind, shop.done) == ("workflow", ["held"])


async def test_a_map_that_is_unwinding_does_not_lose_the_cancel(serve, client):
    shop = Shop()

    async def slow_to_undo(flow):
        try:
            await flow.wait_for("never")
        finally:
            await flow.wait_for("undone")

    async def order(flow):
        with pytest.raises(StepFailed):
            await flow.map(lambda part: part(flow), [slow_to_undo, lambda flow: flow.call(shop.ship)])
        await flow.call(shop.charge, 100)

    run = await cancelled(serve, client, order)
    await client.signal("s", "undone")
    assert ((await ended(run)).status, shop.done) == ("cancelled", [])


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("step", ["asyncio", "invalid", "dropped"])
async def test_a_loop_that_catches_everything_cannot_block_the_worker(serve, client, monkeypatch, step):
    monkeypatch.setattr("wakeline.workers.workflows.loop._MAX_CALLBACKS", 1000)
    shop, caught, catches = Shop(), [], BaseException if step == "dropped" else Exception

    @workflow
    async def stubborn(flow):
        steps = {"asyncio": lambda: asyncio.sleep(1), "invalid": lambda: flow.call(shop.charge, "x")}
        for _ in range(5000):
            try:
                await steps.get(step, lambda: flow.wait_for("never"))()
            except catches as error:
                caught.append(type(error))

    await serve(stubborn)
    result = await (await client.send(stubborn, "go", session="s")).result()
    if step == "dropped":
        await client.delete("s")
        await until(lambda: gc.collect() >= 0 and GeneratorExit in caught)
    else:
        assert (result.failure.kind, await logged(client, "s", "step_scheduled")) == ("workflow", [])
    assert len(caught) <= 1000
