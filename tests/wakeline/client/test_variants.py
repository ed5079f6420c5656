"""Branches on request, and forks."""

import asyncio

import pytest

from tests.support.models import calling, echo
from tests.support.waiting import logged, outcome, until_logged
from wakeline import (
    Agent,
    Limits,
    NotFound,
    Refused,
    ResultTimeout,
    State,
    ToolContext,
    Transition,
    Worker,
    tool,
)
from wakeline.testing import FunctionModel, call

TWO = [{"instructions": "One"}, {"instructions": "Two", "temperature": 1}]
AGENT = Agent("a", model=FunctionModel(lambda request: request.instructions or "plain"))


@pytest.fixture
async def run(serve, client):
    await serve(AGENT)
    run = await client.try_variants("a", "go", variants=TWO, session="s")
    await run.result(30)
    return run


async def texts(client, session="s"):
    return [message.text for message in await client.transcript(session)]


async def test_the_run_waits_and_goes_on_from_the_variant_that_is_committed(client, run):
    waiting, before = await run.result(30), [item async for item in run.stream()]
    assert (waiting.status, [each.id for each in waiting.waiting_for]) == ("waiting", ["b1", "b2"])
    assert [(each.result, each.variant) for each in await client.branches("s")] == [
        ("One", TWO[0]),
        ("Two", TWO[1]),
    ]
    assert (before[-1].type, (await client.sessions())[0].status) == ("run_waiting", "waiting")

    same = await client.commit_branch("s", "b2")

    assert (same.id, (await run.result(30)).text, await texts(client)) == (run.id, "Two", ["go", "Two"])
    items = [item async for item in run.stream()]
    assert items == before + [item async for item in run.stream(before[-1].cursor)]
    assert [item.text for item in items if item.type == "delta"] == ["Two"]
    assert [each.status for each in await client.branches("s")] == ["discarded", "committed"]
    assert (await client.commit_branch("s", "b2")).id == run.id


async def test_of_racing_commits_one_wins(client, run):
    answers = await asyncio.gather(
        *(client.commit_branch("s", each) for each in ("b1", "b2")), return_exceptions=True
    )

    [refusal] = [each for each in answers if isinstance(each, Refused)]
    assert "another variant was committed" in str(refusal)
    assert await texts(client) == ["go", "Two" if answers[0] is refusal else "One"]


async def test_a_refusal_says_why_and_changes_nothing(client, run):
    await client.discard_branch("s", "b1")
    assert [each.id for each in (await run.result(30)).waiting_for] == ["b2"]
    await outcome(client, "a", "next", session="s")
    events = await client.events("s")

    for branch, kind, why in (("b1", "settled_branch", "is discarded"), ("b2", "stale_branch", "is stale")):
        with pytest.raises(Refused, match=why) as refused:
            await client.commit_branch("s", branch)
        assert refused.value.kind == kind
    for branch in ("b3", "b0", "1", None):
        with pytest.raises(NotFound, match="unknown"):
            await client.commit_branch("s", branch)

    assert await client.events("s") == events
    assert ((await run.result(30)).status, await texts(client)) == ("cancelled", ["go", "next", "plain"])


async def test_a_choice_waits_for_a_worker(serve, client, url, namespace):
    async with Worker(AGENT, url, namespace=namespace):
        run = await client.try_variants("a", "go", variants=TWO, session="s")
        await run.result(30)

    with pytest.raises(ResultTimeout, match="The choice is stored"):
        await client.commit_branch("s", "b1", timeout=0)

    await serve(AGENT)
    assert (await until_logged(client, "s", "run_succeeded"))[0].text == "One"


async def test_undecided_variants_expire(serve, client):
    await serve(AGENT, limits=Limits(undecided_seconds=0.05))
    await client.try_variants("a", "go", variants=TWO, session="s")
    await until_logged(client, "s", "run_cancelled")

    with pytest.raises(Refused, match="has expired"):
        await client.commit_branch("s", "b1")


async def test_only_the_committed_variant_writes(serve, client):
    ran = []

    @tool(effect="read")
    async def look(ctx: ToolContext):
        ran.append(f"look in {ctx.purpose}")

    @tool
    async def pay(who: str):
        ran.append(who)

    def model(name):
        script = [call("look"), call("pay", who=name), "Paid."]
        return FunctionModel(lambda request: script[len(request.messages) // 2], name=name)

    await serve(Agent("a", model=model("own"), allowed_models=[model("other")], tools=[look, pay]))
    run = await client.try_variants("a", "go", variants=[{}, {"model": "test:other"}], session="s")
    await run.result(30)
    assert ([each.stopped_at for each in await client.branches("s")], ran) == (
        ["pay"] * 2,
        ["look in variant"] * 2,
    )

    await client.commit_branch("s", "b2")

    assert ((await run.result(30)).text, ran[2:]) == ("Paid.", ["other"])
    assert len(await client.transcript("s")) == 6


@pytest.mark.parametrize(
    ("variants", "cause"),
    [
        ([], "one or more"),
        ({"temperature": 1}, "must be a list"),
        (["gpt"], "Variant 1 is a dict"),
        ([{}, {"temp": 1}], "Variant 2 .* unknown field `temp`"),
        ([{"temperature": -1}], "number from 0"),
        ([{}] * 17, "max_variants"),
        ([{"instructions": "x" * (9 << 20)}], "max_prompt_bytes"),
    ],
)
async def test_bad_variants_are_refused(client, variants, cause):
    with pytest.raises(Refused, match=cause):
        await client.try_variants("a", "go", variants=variants)
    assert await client.sessions() == []


async def test_a_key_covers_the_variants(client):
    first = await client.try_variants("a", "go", variants=TWO, key="k")

    assert (await client.try_variants("a", "go", variants=TWO, key="k")).id == first.id
    with pytest.raises(Refused, match="other content"):
        await client.try_variants("a", "go", variants=TWO[:1], key="k")


async def test_a_fork_goes_its_own_way_in_the_same_state(serve, client):
    states = [
        State("front", transitions=[Transition("back", guard=lambda ctx, said: said[-1].text == "move")]),
        State("back", model=FunctionModel(lambda request: "in back")),
    ]
    await serve(Agent("a", model=echo(), states=states))
    for text in ("one", "move"):
        await outcome(client, "a", text, session="s")
    [first, _] = await logged(client, "s", "run_succeeded")

    early, late = await client.fork("s", at=first.seq, to="early"), await client.fork("s")

    assert await client.transcript(late) == await client.transcript("s")
    assert [(await outcome(client, "a", "two", session=each)).text for each in (early, late)] == [
        "two",
        "in back",
    ]
    assert (await texts(client, "early"), len(await texts(client))) == (["one", "one", "two", "two"], 4)
    assert (await logged(client, "early"))[0].source == "s"


async def test_a_fork_in_the_middle_of_a_payment_does_not_pay_again(serve, client):
    paid = []

    @tool
    async def pay(ctx: ToolContext):
        paid.append(ctx.session)

    await serve(Agent("a", model=calling(call("pay")), tools=[pay]))
    await outcome(client, "a", "go", session="s")

    for event in await logged(client, "s", "assistant_message", "tool_started"):
        if event.type == "tool_started" or event.stop_reason == "tool_calls":
            resumed = await client.resume(await client.fork("s", at=event.seq))
            assert "No result was recorded" in (await resumed.result(30)).text

    assert paid == ["s"]


async def test_a_fork_needs_its_point_and_a_free_id(client, run):
    with pytest.raises(NotFound, match="has no event 999"):
        await client.fork("s", at=999)
    with pytest.raises(Refused, match="exists already"):
        await client.fork("s", to="s")
    assert await texts(client, await client.fork("s")) == ["go"]


async def test_a_fork_goes_on_with_the_agent_that_had_the_conversation_there(serve, client):
    billing, sales = (Agent(name, model=echo()) for name in ("billing", "sales"))
    await serve(Agent("desk", model=calling(call("transfer_to_billing")), handoffs=[billing]), billing, sales)
    for agent in ("desk", "sales"):
        await outcome(client, agent, "go", session="s")
    points = await logged(client, "s", "user_message", "handed_off", "run_succeeded")

    agents = []
    for point in points:
        resumed = await client.resume(await client.fork("s", at=point.seq))
        await resumed.result(30)
        agents += [each.agent for each in await logged(client, resumed.session, "run_started")]

    assert agents == ["desk", "billing", "billing", "sales", "sales"]


async def test_a_prompt_that_joined_is_named_in_the_wait_for_a_choice(serve, client):
    await client.try_variants("a", "go", variants=TWO, session="s")
    joined = await client.send("a", "also", session="s", on_busy="steer")
    await serve(Agent("a", model=echo(), strategy="cot"))  # It joins before the notes are made.

    assert (await joined.result(30)).status == "waiting"
    assert [each.joined for each in await logged(client, "s", "run_waiting")] == [(joined.id,)]
