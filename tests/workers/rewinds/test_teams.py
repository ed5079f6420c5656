"""Delegates' calls and workflows' steps after a rewind."""

import pytest

from tests.support import a2a_server
from tests.support.waiting import WAIT_SECONDS, logged, outcome, until, until_logged
from tests.workers.rewinds.shop import Shop, boss, retried
from wakeline import A2ABackend, Agent, Delegate, Flow, Refused, ToolContext, ToolError, tool, workflow
from wakeline.store.sessions import log
from wakeline.testing import call


async def test_a_delegate_two_levels_down_gets_the_record_however_its_task_is_worded(client, serve):
    shop, tasks = Shop(), ["Pay it."]
    await serve(*boss("top", tasks, *boss("middle", tasks, shop.agent())))
    await outcome(client, "top", "go", session="s")
    for tasks[0] in ("Please pay.", "Settle that."):
        assert ((await retried(client)).text, shop.paid) == ("receipt 1", [1])
    checks = await logged(client, "s", "record_checked")
    assert [bool(each.child and each.record) for each in checks] == [True, True]
    assert len(await logged(client, checks[0].child, "record_requested")) == 1


async def test_one_record_serves_one_of_two_delegates_and_the_other_asks(client, serve):
    shop, tasks = Shop(), ["a"]
    await serve(*boss("top", tasks, shop.agent()))
    await outcome(client, "top", "go", session="s")
    tasks.append("b")
    [wait] = (await retried(client)).waiting_for
    assert ("one more" in wait.reason, shop.paid) == (True, [1])


async def test_a_persons_consent_to_a_delegates_repeat_frees_its_later_calls(client, serve):
    shop = Shop()
    await serve(*boss("top", ["a"], shop.agent()))
    shop.faults[1] = OSError()
    await outcome(client, "top", "go", session="s")
    shop.plan = [call("pay", order=1), call("pay", order=2)]
    waiting = await retried(client)
    await client.approve("s", waiting.waiting_for[0].id)
    result = await (await client.run("s", waiting.run)).result(WAIT_SECONDS)
    assert (result.status, shop.paid) == ("succeeded", [1, 1, 2])


@pytest.mark.parametrize("gone", ["ephemeral", "deleted"])
async def test_a_delegate_whose_log_is_gone_counts_as_one_call(client, serve, store, gone):
    shop, tasks = Shop(), ["a"]
    persistence = {"persistence": "ephemeral"} if gone == "ephemeral" else {}
    await serve(*boss("top", tasks, Delegate(shop.agent(), **persistence)))
    await outcome(client, "top", "go", session="s")
    [started] = await logged(client, "s", "child_started")
    if gone == "deleted":
        await client.delete(started.child)

    async def is_gone():
        return await log.head(store, store.keys.of(started.child)) is None

    await until(is_gone)
    assert ((await retried(client)).text, shop.paid) == ("receipt 1", [1])
    tasks[0] = "b"
    assert ((await retried(client)).status, shop.paid) == ("waiting", [1])


async def test_an_ephemeral_delegate_that_only_reads_runs_afresh(client, serve):
    shop, tasks = Shop("read"), ["a"]
    await serve(*boss("top", tasks, Delegate(shop.agent(), persistence="ephemeral")))
    await outcome(client, "top", "go", session="s")
    assert (await retried(client)).text == "receipt 2"


async def test_a_delegates_own_session_is_not_rewound(client, serve):
    await serve(*boss("top", ["a"], Shop().agent()))
    await outcome(client, "top", "go", session="s")
    with pytest.raises(Refused, match="Go back in its parent, 's'"):
        await client.retry((await logged(client, "s", "child_started"))[0].child)


@pytest.mark.parametrize("limit", [1, 4])
async def test_a_workflow_pays_only_what_is_left(client, serve, limit):
    shop = Shop()

    @workflow
    async def payroll(flow: Flow, orders: list[int]) -> list[str]:
        return await flow.map(lambda order: flow.call(shop.pay, order), orders, limit=limit)

    await serve(payroll)
    shop.faults[6] = ToolError("The bank is closed.")
    assert (await outcome(client, payroll, str(list(range(12))), session="s")).failure.kind == "workflow"
    result = await retried(client)
    assert (result.status, sorted(shop.paid)) == ("succeeded", list(range(12)))
    assert result.output == [f"receipt {shop.paid.index(order) + 1}" for order in range(12)]
    assert (await retried(client)).output == result.output


async def test_a_workflow_gets_its_signal_and_its_agents_payment_again(client, serve):
    shop, is_broken = Shop(), [True]
    agent = shop.agent()

    @workflow
    async def order(flow: Flow, text: str) -> str:
        receipt, reply = await flow.run(agent, text), await flow.wait_for("shipped")
        if is_broken:
            raise RuntimeError("A bug.")
        return f"{receipt}, {reply}"

    await serve(order, agent)
    run = await client.send(order, "go", session="s")
    await run.result(WAIT_SECONDS)
    await client.signal("s", "shipped", "by post")
    await until_logged(client, "s", "run_failed")
    assert (await retried(client)).status == "failed"
    is_broken.clear()
    assert ((await retried(client)).text, shop.paid) == ("receipt 1, by post", [1])
    assert (await outcome(client, order, "again", session="s")).status == "waiting"


async def test_a_rewind_into_a_workflows_run_leaves_all_its_steps(client, serve):
    shop = Shop()

    @workflow
    async def both(flow: Flow, text: str) -> str:
        return await flow.call(shop.pay, 1) + await flow.call(shop.pay, 2)

    await serve(both)
    await outcome(client, both, "go", session="s")
    await client.rewind("s", at=(await logged(client, "s", "tool_executed"))[0].seq)
    assert ((await outcome(client, both, "go", session="s")).status, shop.paid) == ("succeeded", [1, 2])


async def test_what_a_remote_agent_has_done_is_not_done_again_unasked(client, serve):
    async with a2a_server.A2AServer(a2a_server.echo) as remote:
        tasks = ["a"]
        await serve(*boss("top", tasks, Agent("far", backend=A2ABackend(remote.url))))
        first = await outcome(client, "top", "go", session="s")
        assert (await retried(client)).text == first.text
        assert len(await logged(client, "s", "child_started")) == 1
        tasks[0] = "b"
        assert (await retried(client)).status == "waiting"
        await outcome(client, "far", "go", session="direct")
        with pytest.raises(Refused, match="the remote agent 'far' has been called"):
            await client.retry("direct")


async def test_a_delegate_that_has_gained_a_tool_since_its_parent_was_built_has_records(client, serve):
    top, _ = boss("top", ["a"], Agent("shop", model=(shop := Shop()).model))
    await serve(top, shop.agent())
    await outcome(client, "top", "go", session="s")
    assert ((await retried(client)).text, shop.paid) == ("receipt 1", [1])


async def test_a_delegate_that_is_resumed_by_hand_still_asks(client, serve):
    await serve(*boss("top", ["a"], (shop := Shop()).agent()))
    await outcome(client, "top", "go", session="s")
    shop.plan = [object()]
    await retried(client)
    shop.plan = [call("pay", order=1)]
    run = await client.resume((await logged(client, "s", "child_started"))[-1].child)
    assert ((await run.result(WAIT_SECONDS)).text, shop.paid) == ("receipt 1", [1])


@pytest.mark.parametrize("persistence", ["persistent", "ephemeral"])
async def test_a_signal_that_confirmed_a_delegates_payment_confirms_no_other(client, serve, persistence):
    @tool
    def wire(ctx: ToolContext):
        return ctx.wait_for("bank")

    (shop := Shop()).plan = [call("wire")]
    options = {"persistence": persistence} if persistence == "ephemeral" else {}
    await serve(*boss("top", ["a"], Delegate(shop.agent(tools=[wire]), **options)))
    await outcome(client, "top", "go", session="s")
    await client.signal("s", "bank", "confirmed")
    await until_logged(client, "s", "run_succeeded")
    assert (await retried(client)).text == "confirmed"
    assert len(await logged(client, "s", "signal_received")) == 1


async def test_a_signal_that_came_back_goes_with_the_records(client, serve):
    shop = Shop()

    @workflow
    async def ship(flow: Flow, order: int) -> str:
        await flow.wait_for("paid")
        return await flow.call(shop.pay, order)

    await serve(ship)
    await outcome(client, ship, "1", session="s")
    await client.signal("s", "paid")
    await until_logged(client, "s", "run_succeeded")
    await client.rewind("s", at=0)
    assert (await outcome(client, ship, "no number", session="s")).status == "failed"
    assert ((await outcome(client, ship, "1", session="s")).status, shop.paid) == ("waiting", [1])
