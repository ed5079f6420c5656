"""Delegates and handoffs, within one pool and between pools."""

import asyncio

import pytest

from tests.support.models import HeldEcho, calling, echo
from tests.support.waiting import logged, outcome, until, until_logged
from wakeline import (
    Agent,
    Delegate,
    Hook,
    Limits,
    NotFound,
    Reply,
    SetupError,
    Text,
    ToolContext,
    Usage,
    local,
    tool,
)
from wakeline.testing import FunctionModel, call


def boss(name, *children, **settings):
    names = [
        getattr(each, "name", None) or getattr(getattr(each, "agent", None), "name", each)
        for each in children
    ]
    return Agent(
        name,
        model=calling(*(call(each, task=f"for {each}") for each in names)),
        delegates=children,
        **settings,
    )


async def children_of(client, session, count=1):
    return [each.child for each in await until_logged(client, session, "child_started", count)]


async def test_children_run_side_by_side_in_another_pool_and_their_cost_counts(serve, client):
    both = asyncio.Barrier(2)

    async def work(request):
        await both.wait()
        return Reply((Text(f"{request.messages[-1].text} of {request.instructions}"),), usage=Usage(5, 1))

    await serve(boss("boss", "x", "y"), concurrency=1)
    await serve(
        *(Agent(name, model=FunctionModel(work), instructions=lambda ctx: ctx["tenant"]) for name in "xy")
    )

    result = await outcome(client, "boss", "go", session="s", context={"tenant": "acme"})

    own = sum((each.usage for each in await logged(client, "s", "assistant_message")), Usage())
    assert (result.text, result.usage) == ("for x of acme\nfor y of acme", own + Usage(10, 2))
    [started] = await logged(client, (await children_of(client, "s", 2))[0], "run_started")
    assert (started.role, started.parent.session, started.parent.run) == ("delegate", "s", result.run)


async def test_a_parent_holds_no_slot_that_its_child_needs(serve, client):
    leaf = Agent("leaf", model=echo())
    await serve(boss("top", "middle"), boss("middle", leaf), leaf, concurrency=1)

    assert (await outcome(client, "top", "go")).text == "for leaf"


@pytest.mark.parametrize("asked", ["the root", "the grandchild"])
async def test_a_grandchilds_approval_surfaces_and_its_email_goes_once(serve, client, asked):
    ran = []

    @tool(approval=True)
    async def refund(ctx: ToolContext):
        ran.append("refund")
        return "refunded"

    @tool
    async def email(ctx: ToolContext):
        ran.append(ctx.session)

    leaf = Agent("leaf", model=calling(call("email"), call("refund")), tools=[refund, email])
    await serve(boss("top", "middle"), boss("middle", leaf), leaf)
    run = await client.send("top", "go", session="s")
    [wait] = (await run.result(30)).waiting_for
    assert [(each.session, each.call, each.tool) for each in await client.approvals()] == [
        ("s", wait.call, "refund")
    ]
    [grandchild] = await until(lambda: ran[:])

    await client.approve("s" if asked == "the root" else grandchild, wait.call, by="ann")

    [ended] = await until_logged(client, "s", "run_succeeded")
    assert (ended.text.splitlines()[-1], ran) == ("refunded", [grandchild, "refund"])
    assert [(each.decision, each.by) for each in await logged(client, "s", "approval_decided")] == [
        ("approve", "ann")
    ]


async def test_a_cancel_reaches_a_grandchild(serve, client):
    reached, stopped = asyncio.Event(), asyncio.Event()

    async def work(request):
        reached.set()
        try:
            await asyncio.Event().wait()
        finally:
            stopped.set()

    await serve(boss("top", "middle"), boss("middle", "leaf"), Agent("leaf", model=FunctionModel(work)))
    run = await client.send("top", "go", session="s")
    await reached.wait()

    await client.cancel("s")

    await stopped.wait()
    [child] = await children_of(client, "s")
    assert await until_logged(client, *await children_of(client, child), "run_cancelled")
    assert (await run.result(30)).status == "cancelled"


async def test_a_failed_unknown_or_too_deep_delegate_is_an_error_that_the_model_reads(serve, client):
    def broken(request):
        raise ValueError

    limits = Limits(unknown_agent_seconds=0.01, max_delegation_depth=2)
    await serve(
        boss("a", "bad", "nobody"),
        Agent("bad", model=FunctionModel(broken)),
        boss("self", "self"),
        limits=limits,
    )

    failed, unknown = (await outcome(client, "a", "go")).text.splitlines()

    assert ("(provider_permanent)" in failed, "(unknown_agent)" in unknown) == (True, True)
    assert "max_delegation_depth" in (await outcome(client, "self", "go")).text


async def test_an_ephemeral_child_leaves_only_its_result_after_the_hooks(serve, client):
    class Redact(Hook):
        def after_tool(self, ctx, use, result):
            return result.text.replace("4111", "****")

    child = Agent("child", model=FunctionModel(lambda request: "Card 4111"))
    await serve(boss("a", Delegate(child, persistence="ephemeral"), hooks=[Redact()]), child)
    assert (await outcome(client, "a", "go", session="s")).text == "Card ****"
    [session] = await children_of(client, "s")

    async def is_gone():
        try:
            await client.events(session)
        except NotFound:
            return True

    await until(is_gone)
    assert [each.session for each in await client.sessions()] == ["s"]
    assert "Card 4111" not in repr(await client.events("s"))


async def test_results_that_wait_for_a_hook_do_not_hide_those_behind_them(serve, client):
    count = 40  # More than one look in the inbox brings.
    everyone = asyncio.Barrier(count)

    class Gather(Hook):
        async def after_tool(self, ctx, use, result):
            await everyone.wait()

    model = calling(*[call("leaf", task="x")] * count)
    await serve(Agent("a", model=model, delegates=["leaf"], hooks=[Gather()]), Agent("leaf", model=echo()))

    assert (await outcome(client, "a", "go")).text.split() == ["x"] * count


async def test_a_child_may_hand_off_and_may_be_cancelled_on_its_own(serve, client):
    model = HeldEcho()
    await serve(
        Agent("top", model=calling(call("middle", task="go")), delegates=["middle"]),
        Agent("middle", model=calling(call("transfer_to_last")), handoffs=["last"]),
        Agent("last", model=echo()),
        Agent("other", model=calling(call("held", task="hold")), delegates=["held"]),
        Agent("held", model=model),
    )
    assert (await outcome(client, "top", "go")).text == "The conversation is now with last."
    run = await client.send("other", "go", session="s")
    await model.reached.wait()

    await client.cancel(*await children_of(client, "s"))

    assert (await run.result(30)).text == "The delegate was cancelled before it had finished."


async def test_a_variant_runs_only_delegates_that_just_read(serve, client):
    @tool(effect="read")
    async def look():
        return "seen"

    @tool
    async def pay():
        return "paid"

    reader, writer = (
        Agent(name, model=calling(call(each.__name__)), tools=[each])
        for name, each in (("reader", look), ("writer", pay))
    )
    await serve(boss("reads", reader), boss("writes", writer), reader, writer)
    for agent, stopped_at, text in (("reads", None, "seen"), ("writes", "writer", "paid")):
        run = await client.try_variants(agent, "go", variants=[{}], session=agent)
        await run.result(30)
        assert (await client.branches(agent))[0].stopped_at == stopped_at

        await client.commit_branch(agent, "b1")

        assert (await run.result(30)).text == text
        assert len({each.child for each in await logged(client, agent, "child_started")}) == 1


async def test_a_handoff_goes_on_in_another_pool_after_the_replys_other_calls(serve, client):
    @tool
    async def note():
        return "noted"

    model = calling(call("transfer_to_billing"), call("note"), call("transfer_to_sales"))
    await serve(Agent("desk", model=model, tools=[note], handoffs=["billing", "sales"]))
    run = await client.send("desk", "go", session="s", overrides={"temperature": 0.5})
    await until_logged(client, "s", "handed_off")

    await serve(
        Agent(
            "billing",
            model=FunctionModel(lambda request: f"{request.temperature} {request.messages[-1].text}"),
        )
    )

    result = await run.result(30)
    assert (result.run, result.text.splitlines()[:2]) == (
        run.id,
        ["None The conversation is now with billing.", "noted"],
    )
    [resolved] = await logged(client, "s", "run_resolved")
    assert (resolved.plan.target, (await client.sessions())[0].agent) == ("handoff", "billing")
    for session in ("s", await client.fork("s")):
        assert (await (await client.resume(session)).result(30)).text == result.text
        assert (await logged(client, session, "run_started"))[-1].agent == "billing"


async def test_a_handoff_loop_or_one_to_nobody_is_a_named_failure(serve, client):
    def passing(name, to):
        return Agent(name, model=FunctionModel(lambda request: call(f"transfer_to_{to}")), handoffs=[to])

    await serve(
        passing("a", "b"),
        passing("b", "a"),
        passing("c", "nobody"),
        limits=Limits(unknown_agent_seconds=0.01),
    )

    assert "max_handoffs" in (await outcome(client, "a", "go")).failure.message
    assert (await outcome(client, "c", "go")).failure.kind == "unknown_agent"


async def test_local_serves_the_whole_team(url, namespace):
    async with local(
        boss("top", boss("middle", Agent("leaf", model=echo()))), url, namespace=namespace
    ) as client:
        assert (await outcome(client, "top", "go")).text == "for leaf"


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (lambda: {"delegates": ["x", "x"]}, "two tools, delegates or handoffs"),
        (lambda: {"delegates": [3]}, "an Agent or a name"),
        (lambda: {"handoffs": "billing"}, "takes a list"),
        (lambda: Delegate("x", persistence="forever"), "ephemeral"),
    ],
)
def test_a_team_that_cannot_work_is_refused(settings, cause):
    with pytest.raises(SetupError, match=cause):
        Agent("a", model=echo(), **settings())
