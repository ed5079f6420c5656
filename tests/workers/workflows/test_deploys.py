"""A parked run meets other code."""

import asyncio
import contextlib
from dataclasses import dataclass

import pytest

from tests.support.waiting import logged, until, until_logged
from tests.workers.workflows.helpers import Shop, ended
from wakeline import Limits, StepFailed, Worker, tool, workflow


@tool(effect="read")
def rate() -> int:
    return 2


@pytest.fixture
def deployed(url, namespace):
    def deploy(function, *others, **options):
        return Worker(
            [workflow(function, name="order", **options), *others], url, namespace=namespace, drain=0
        )

    return deploy


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
def first(shop):
    async def first(flow):
        await flow.call(shop.look, "stock")
        await flow.call(shop.charge, 5)
        await flow.call(shop.look, str(flow.now()))
        await asyncio.gather(flow.wait_for("packed"), flow.wait_for("sent"))
        return await flow.call(shop.charge, 6)

    return first


@pytest.fixture
async def run(client, deployed, first, shop):
    async with deployed(first):
        run = await client.send("order", "go", session="s")
        assert (await run.result()).status == "waiting"
    await client.signal("s", "packed")
    shop.done.clear()
    return run


async def test_code_may_add_steps_and_drop_reads(client, deployed, shop, run):
    async def second(flow):
        factor = await flow.call(rate)
        await flow.call(shop.charge, 5)
        await flow.call(shop.refund, 1)
        await asyncio.gather(flow.sleep(0), flow.wait_for("sent"), flow.wait_for("packed"))
        return await flow.call(shop.charge, 6 * factor)

    async with deployed(second):
        await until(lambda: shop.done)
    async with deployed(second):
        await client.signal("s", "sent")
        assert ((await ended(run)).output, shop.done) == (12, ["refund 1", "charge 12"])


@pytest.mark.parametrize("change", ["arguments", "renamed", "removed", "returned", "type"])
async def test_code_that_does_not_fit_stops_before_any_effect_and_resumes_after_a_fix(
    client, deployed, first, shop, run, change
):
    @tool(name="charge")
    def listed(cents: int) -> list[int]:
        raise AssertionError

    async def second(flow):
        if change == "returned":
            return
        try:
            if change != "removed":
                charge = {"renamed": shop.refund, "type": listed}.get(change, shop.charge)
                await flow.call(charge, 7 if change == "arguments" else 5)
            await flow.wait_for("packed")
        finally:
            await flow.call(shop.refund, 5)

    async with deployed(second):
        failure = (await ended(run)).failure
    assert (failure.kind, shop.done) == ("nondeterministic", [])
    assert "call:charge#1" in failure.message
    if change == "arguments":
        assert '{"cents":5} in the log, and {"cents":7} in the code' in failure.message
    async with deployed(first):
        resumed = await client.resume("s")
        await client.signal("s", "sent")
        assert ((await ended(resumed)).output, shop.done) == (6, ["charge 6"])
    await logged(client, "s")


@pytest.mark.parametrize("added", ["read", "wait"])
async def test_a_cancel_is_raised_behind_the_logged_effects_and_not_in_an_added_step(
    client, deployed, shop, run, added
):
    async def second(flow):
        await (flow.call(rate) if added == "read" else flow.wait_for("never"))
        await flow.call(shop.charge, 5)
        try:
            await flow.wait_for("sent")
        finally:
            await flow.call(shop.refund, 5)

    await client.cancel("s")
    async with deployed(second):
        result = await ended(run)
    if added == "read":
        assert (result.status, shop.done) == ("cancelled", ["refund 5"])
    else:
        assert (result.failure.kind, shop.done) == ("nondeterministic", [])


async def test_a_run_that_does_not_fit_lets_its_child_finish(client, deployed, shop, caplog):
    @workflow
    async def child(flow):
        return await flow.call(shop.charge, await flow.wait_for("cents"))

    def parent(seconds):
        async def function(flow):
            return await asyncio.gather(flow.run(child), flow.wait_for("go", timeout=seconds))

        return function

    async with deployed(parent(60), child):
        run = await client.send("order", "go", session="s")
        await until_logged(client, "s", "wait_started", 2)
    async with deployed(parent(70), child):
        await client.signal("s", "go", "went")
        await until(lambda: "The workflow is stopped" in caplog.text)
        await client.signal("s", "cents", 5)
        assert (await ended(run)).failure.kind == "nondeterministic"
    async with deployed(parent(60), child):
        assert ((await ended(await client.resume("s"))).output, shop.done) == ([5, "went"], ["charge 5"])


async def test_a_typo_before_the_logged_children_leaves_them_running(client, deployed, shop, caplog):
    @workflow
    async def child(flow):
        return await flow.wait_for("cents")

    async def parent(flow):
        return await asyncio.gather(flow.run(child), flow.wait_for("go"))

    async def broken(flow):
        raise NameError

    async with deployed(parent, child):
        run = await client.send("order", "go", session="s")
        await until_logged(client, "s", "wait_started", 2)
    async with deployed(broken, child):
        await client.signal("s", "go")
        await until(lambda: "The workflow is stopped" in caplog.text)
    async with deployed(parent, child):
        await client.signal("s", "cents", 5)
        assert (await ended(run)).output == [5, None]


async def test_a_child_that_does_not_fit_stops_its_parent_and_is_resumed_with_it(client, deployed, shop):
    def child(cents):
        async def function(flow):
            return [await flow.call(shop.charge, cents), await flow.wait_for("a"), await flow.wait_for("b")]

        return workflow(function, name="child")

    async def parent(flow):
        try:
            return await flow.run("child")
        except StepFailed:
            await flow.call(shop.refund, 5)

    async with deployed(parent, child(5)):
        run = await client.send("order", "go", session="s")
        await run.result()
    async with deployed(parent, child(6)):
        await client.signal("s", "a")
        failure = (await ended(run)).failure
    assert (failure.kind, '{"cents":5} in the log' in failure.message) == ("nondeterministic", True)
    async with deployed(parent, child(5)):
        resumed = await client.resume("s")
        assert [each.name for each in (await resumed.result()).waiting_for] == ["b"]
        await client.signal("s", "b", 1)
        assert ((await ended(resumed)).output, shop.done) == ([5, None, 1], ["charge 5"])
    await logged(client, "s")


async def test_a_write_that_was_lost_under_code_that_did_not_fit_is_reconciled_on_resume(
    client, deployed, shop
):
    @tool(reconcile=lambda: "paid")
    async def pay(cents: int) -> str:
        shop.holding.set()
        await asyncio.Event().wait()

    def paying(cents):
        async def function(flow):
            return await flow.call(pay, cents)

        return function

    async with deployed(paying(5)):
        run = await client.send("order", "go", session="s")
        await shop.holding.wait()
    async with deployed(paying(6)):
        assert (await ended(run)).failure.kind == "nondeterministic"
    async with deployed(paying(5)):
        assert (await ended(await client.resume("s"))).text == "paid"
    assert len(await logged(client, "s", "tool_started")) == 1


async def test_a_read_that_became_a_write_before_it_started_is_not_repeated(client, deployed, shop):
    def calling(effect):
        async def function(flow):
            return await flow.call(guarded)

        guarded = tool(shop.hold, effect=effect, approval=True)
        return function

    async with deployed(calling("read")):
        run = await client.send("order", "go", session="s")
        [asked] = (await run.result()).waiting_for
    async with deployed(calling("write")):
        await client.approve("s", asked.call)
        await shop.holding.wait()
        await client.cancel("s")
        await ended(run)
        assert "(unknown)" in (await ended(await client.resume("s"))).failure.message


async def test_a_wait_that_the_code_has_dropped_is_withdrawn(client, deployed, run):
    async def second(flow):
        await flow.call(Shop().charge, 5)
        await flow.approval("Go on?")

    async with deployed(second):
        await until_logged(client, "s", "approval_requested")
        assert [each.kind for each in (await run.result()).waiting_for] == ["approval"]


async def test_an_older_worker_leaves_a_log_that_it_does_not_fit_to_the_newer_deploy(
    client, deployed, first, shop, caplog, url, namespace
):
    async def older(flow):
        await flow.call(shop.charge, 4)

    @workflow
    async def blocker(flow):
        await flow.call(shop.hold)

    newer = workflow(first, name="order")
    async with deployed(first):
        run = await client.send("order", "go", session="t")
        await run.result()
    async with contextlib.AsyncExitStack() as rollout:
        await rollout.enter_async_context(deployed(older))
        async with Worker([newer, blocker], url, namespace=namespace, concurrency=1, drain=0):
            await client.send(blocker, "go")
            await shop.holding.wait()
            await client.signal("t", "packed")
            await client.signal("t", "sent")
            await until(lambda: "left to a newer deploy" in caplog.text)
            await rollout.aclose()
            shop.gate.set()
            assert (await ended(run)).output == 6


async def test_an_added_read_in_a_map_holds_no_new_item_up_for_good(client, deployed, shop):
    def pipeline(checks):
        async def one(flow, number):
            if checks and number == 1:
                await flow.call(shop.look)
            if number == 2:
                await flow.wait_for("go")
            return await flow.call(shop.charge, number)

        async def function(flow):
            return await flow.map(lambda number: one(flow, number), range(3))

        return function

    async with deployed(pipeline(False)):
        run = await client.send("order", "go", session="s")
        await run.result()
    await client.signal("s", "go")
    async with deployed(pipeline(True)):
        assert (await ended(run)).output == [0, 1, 2]
    assert shop.done == ["charge 0", "charge 1", "look", "charge 2"]


async def test_a_set_in_another_order_is_the_same_argument(client, deployed):
    @dataclass
    class Tagged:
        tags: set[int]

    @tool
    def count(tagged: Tagged) -> int:
        return len(tagged.tags)

    def counting(*tags):
        async def function(flow):
            return await asyncio.gather(flow.call(count, Tagged(set(tags))), flow.wait_for("go"))

        return function

    assert list({*(0, 8)}) != list({*(8, 0)})
    async with deployed(counting(0, 8)):
        run = await client.send("order", "go", session="s")
        await run.result()
    async with deployed(counting(8, 0)):
        await client.signal("s", "go")
        assert (await ended(run)).output == [2, None]


@pytest.mark.parametrize(("cache_bytes", "starts"), [(64 << 20, 1), (1, 31)])
async def test_a_parked_function_is_kept_in_memory_if_there_is_room(serve, client, shop, cache_bytes, starts):
    started = []

    @workflow
    async def counter(flow):
        started.append(flow.now())
        return [await flow.call(shop.charge, await flow.wait_for("next")) for _ in range(30)]

    await serve(counter, limits=Limits(max_cache_bytes=cache_bytes))
    run = await client.send(counter, "go", session="s")
    for number in range(30):
        await until_logged(client, "s", "run_waiting", number + 1)
        await client.signal("s", "next", number)
    assert (await ended(run)).output == list(range(30))
    assert (len(started), len(set(started)), len(shop.done)) == (starts, 1, 30)
