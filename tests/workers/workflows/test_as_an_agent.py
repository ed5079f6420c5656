"""What agents have, workflows have."""

import asyncio
from datetime import timedelta

import pytest

from tests.support.waiting import entries, logged, metric, outcome, until_logged
from tests.workers.workflows.helpers import Shop, ended, shouter
from wakeline import (
    Agent,
    Budget,
    Hook,
    Limits,
    Reply,
    Schedule,
    StepFailed,
    Text,
    ToolContext,
    Usage,
    Worker,
    tool,
    workflow,
)
from wakeline.testing import FunctionModel, ScriptedModel, call


def spend(request):
    tokens = request.max_output_tokens
    return Reply((Text("ok"),), "stop" if tokens == 98 else "length", usage=Usage(2, tokens))


spender = Agent("spender", model=FunctionModel(spend), max_output_tokens=98)


async def test_many_parents_share_few_slots(serve, client):
    @workflow
    async def parent(flow, text: str):
        return await flow.run(shouter, text)

    await serve(parent, shouter, concurrency=2)
    results = await asyncio.gather(*(outcome(client, parent, f"n{number}") for number in range(100)))
    assert [each.text for each in results] == [f"N{number}" for number in range(100)]


async def test_keys_queues_and_the_streams(serve, client, raw, namespace):
    shop = Shop()

    @workflow
    async def pay(flow, cents: int):
        return {"paid": await flow.call(shop.charge, cents)}

    for cents in (1, 1, 2):
        await raw.xadd(f"{namespace}:prompts", {"agent": "pay", "session": "s", "text": cents, "key": cents})
    await serve(pay)
    results = await entries(raw, f"{namespace}:results", 3)
    assert [each["output"] for each in results] == ['{"paid":1}', '{"paid":1}', '{"paid":2}']
    assert shop.done == ["charge 1", "charge 2"]


async def test_tools_and_children_get_the_tenant_and_the_context_and_hooks_see_them(serve, client):
    seen = []

    class Guard(Hook):
        def before_tool(self, ctx, call):
            seen.append(call.tool)
            return self.block("not today") if call.tool == "shouter" else None

        def after_tool(self, ctx, call, result):
            seen.append(result.text)

    @tool(effect="read")
    def who(ctx: ToolContext) -> str:
        return f"{ctx.tenant} {ctx['user']}"

    @workflow
    async def child(flow):
        return await flow.call(who)

    @workflow(hooks=[Guard()])
    async def parent(flow):
        await flow.sleep(0)
        with pytest.raises(StepFailed, match="blocked by Guard: not today"):
            await flow.run(shouter, "hi")
        return [await flow.call(who), await flow.run(child)]

    worker = await serve(parent, child)
    result = await ended(await client.send(parent, "go", tenant="acme", context={"user": "ada"}))
    assert (result.output, seen) == (["acme ada"] * 2, ["shouter", "who", "acme ada", "child", "acme ada"])
    assert metric(worker, "tool_calls_total", agent="parent", tool="who", outcome="ok") == 1
    assert metric(worker, "model_seconds_count", agent="parent") == 0


async def test_children_share_the_budget_and_their_usage_adds_up(serve, client):
    @workflow(budget=Budget(total_tokens=1000))
    async def parent(flow):
        results = await flow.map(
            lambda _: flow.run(spender, "go"), range(20), limit=3, return_exceptions=True
        )
        return [each == "ok" for each in results]

    await serve(parent, spender)
    result = await outcome(client, parent, "go")
    assert 700 <= 100 * sum(result.output) <= result.usage.total_tokens <= 1000


async def test_a_child_waits_for_its_share_while_another_holds_the_whole_budget(serve, client):
    shop = Shop()
    slow = Agent("slow", model=ScriptedModel([call("hold"), "done"]), tools=[shop.hold])

    @workflow(budget=Budget(total_tokens=50_000))
    async def parent(flow):
        first = asyncio.create_task(flow.run(slow, "go"))
        await flow.sleep(0)
        return await flow.run(spender, "go"), await first

    await serve(parent, slow, spender)
    run = await client.send(parent, "go", session="s")
    await until_logged(client, "s", "step_scheduled", 3)
    shop.gate.set()
    assert (await ended(run)).output == ["ok", "done"]


async def test_a_parked_child_leaves_budget_for_other_branches_and_a_cancelled_one_gives_its_back(
    serve, client
):
    shop = Shop()

    @workflow
    async def parked(flow):
        await flow.wait_for("never")

    @workflow(budget=Budget(total_tokens=50_000))
    async def parent(flow):
        beside = asyncio.create_task(flow.run(parked))
        await flow.call(shop.look)
        first = await flow.run(spender, "go")
        alone = asyncio.create_task(flow.run(parked))
        await flow.sleep(0)
        beside.cancel()
        alone.cancel()
        return first, await flow.run(spender, "go")

    await serve(parent, parked, spender)
    assert (await ended(await client.send(parent, "go"))).output == ["ok", "ok"]


async def test_max_descendants_bounds_each_child_of_a_workflow_at_the_top(serve, client):
    @workflow
    async def fan(flow, depth: int):
        step = (lambda _: flow.run(fan, depth - 1)) if depth else (lambda _: flow.run(shouter, "hi"))
        return [
            each if isinstance(each, str | list) else None
            for each in await flow.map(step, range(3), return_exceptions=True)
        ]

    await serve(fan, shouter, limits=Limits(max_descendants=2))
    assert [each.count("HI") for each in (await outcome(client, fan, "1")).output] == [2, 2, 2]


async def test_an_agent_delegates_to_a_workflow_whose_approval_reaches_the_top(serve, client):
    requests = []

    @workflow
    async def refund(flow, cents: int):
        """Refund an order."""
        return {"approved": await flow.approval("Refund?", cents)}

    def model(request):
        requests.append(request)
        return request.messages[-1].text if len(request.messages) > 1 else call("refund", task="5")

    await serve(desk := Agent("desk", model=FunctionModel(model), delegates=[refund]), refund)
    run = await client.send(desk, "go", session="s")
    await client.approve("s", (await run.result()).waiting_for[0].call)
    assert (await ended(run)).text == '{"approved":true}'
    [offered] = requests[0].tools
    assert "Refund an order." in offered.description
    assert '{"type":"integer"}' in offered.parameters["properties"]["task"]["description"]


async def test_what_needs_a_model_is_refused(serve, client):
    @workflow
    async def plain(flow): ...

    await serve(
        plain, desk := Agent("desk", model=ScriptedModel([call("transfer_to_plain")]), handoffs=["plain"])
    )
    assert (await outcome(client, desk, "go")).failure.kind == "unsupported_target"
    assert (
        await outcome(client, plain, "go", overrides={"temperature": 1})
    ).failure.kind == "capability_mismatch"


async def test_a_tenant_far_over_its_bytes_is_stopped(serve, client):
    shop = Shop()

    @workflow
    async def endless(flow):
        while True:
            await flow.call(shop.look, "x" * 1000)

    await serve(endless, limits=Limits(max_tenant_bytes=10_000))
    assert (
        "max_tenant_bytes" in (await outcome(client, endless, "go", session="s", tenant="t")).failure.message
    )
    await logged(client, "s")


async def test_a_drain_hands_the_run_on_between_steps(serve, client, url, namespace):

    shop = Shop()

    @workflow
    async def order(flow):
        return [await flow.call(shop.hold), await flow.call(shop.charge, 5)]

    async with Worker([order], url, namespace=namespace):
        run = await client.send(order, "go", session="s")
        await shop.holding.wait()
        asyncio.get_running_loop().call_soon(shop.gate.set)
    assert shop.done == ["held"]
    await serve(order)
    assert ((await ended(run)).output, shop.done) == (["held", 5], ["held", "charge 5"])


def test_the_fixture_serves_the_named_agents_and_skips_a_sleep_and_a_schedule(wakeline):
    def shout(flow, text):
        return flow.run(shouter, text)

    @workflow
    async def digest(flow) -> str:
        start = flow.now()
        await flow.sleep(timedelta(days=3))
        return await shout(flow, f"slept {(flow.now() - start).days} days")

    client = wakeline([digest])
    run = client.send(digest, "go")
    wakeline.skip(timedelta(days=3))
    assert run.result().text == "SLEPT 3 DAYS"
    client.schedule(Schedule("daily", cron="0 9 * * *", agent=digest, text="go", session="daily"))
    wakeline.skip(timedelta(days=4, seconds=1))
    assert client.transcript("daily")[1].text == "SLEPT 3 DAYS"
