import asyncio

from tests.support.models import calling, echo
from tests.support.waiting import outcome, until, until_logged
from tests.wakeline.cli import running
from tests.wakeline.gateway import conftest
from wakeline import Agent, Delegate, Price, Reply, Skill, Speculation, Text, Usage
from wakeline.store.keys import Keys
from wakeline.testing import FunctionModel, call

cli, gateway = running.cli, conftest.gateway


def priced(name="priced"):
    reply = Reply((Text("Hi."),), usage=Usage(1000, 100, 400))
    return FunctionModel(lambda request: reply, name=name, price=Price(input=10, output=50, cached=1))


def by_model(ran):
    return {(row["agent"], row["model"]): row for row in ran.rows}


async def test_it_sums_by_day_agent_and_model_with_no_projector_up(serve, client, cli, gateway):
    await serve(Agent("a", model=priced()), Agent("b\x1b[2J", model=echo()), projectors=False)
    for agent in ("a", "a", "a", "b\x1b[2J"):
        await outcome(client, agent, "Hello there.", session="s")
    day = f"{(await client.events('s'))[-1].at:%Y-%m-%d}"

    table, rows = await cli("usage"), (await cli("usage", "--json")).rows

    assert [" ".join(line.split()) for line in table.out.splitlines()] == [
        "DAY AGENT MODEL CALLS TOKENS IN CACHED TOKENS OUT COST",
        f"{day} a test:priced 3 3,000 1,200 300 $0.0342",
        f"{day} b\\x1b[2J test:function 1 ~1,012 0 ~3 ?",
        "Total 4 ~4,012 1,200 ~303 ~$0.0342 + ?",
    ]
    assert rows[0] == {
        "day": day,
        "agent": "a",
        "model": "test:priced",
        "calls": 3,
        "usd": 0.0342,
        "input_tokens": 3000,
        "output_tokens": 300,
        "cached_tokens": 1200,
        "cache_write_tokens": 0,
        "estimated_calls": 0,
        "unpriced_calls": 0,
    }
    assert (await (await gateway()).get("/v1/usage", params={"agent": "a", "since": day})).json() == rows[:1]
    assert "No such model call" in (await cli("usage", "--since", "2999-01-01")).err
    assert (await cli("usage", "--since", "yesterday")).code == 2


async def test_a_rebuild_counts_the_same_and_a_delete_takes_nothing_away(serve, client, cli, raw, namespace):
    child = Delegate(Agent("child", model=priced()), persistence="ephemeral")
    await serve(
        Agent("a", model=calling(call("child", task="t")), delegates=[child]), child.agent, projectors=False
    )
    await outcome(client, "a", "go", session="s")
    (started,) = await until_logged(client, "s", "child_started")
    await until(lambda: raw.hexists(Keys(namespace, 16).of(started.child).head, "deleted"))
    before = await cli("usage", "--json")

    await cli("rebuild")
    assert await cli("usage", "--json") == before
    await outcome(client, "child", "go", session="t")
    await client.delete("t")

    calls = {key: row["calls"] for key, row in by_model(await cli("usage", "--json")).items()}
    assert calls == {("a", "test:function"): 2, ("child", "test:priced"): 2}


async def test_the_view_adds_up_to_the_runs_usage_with_a_draft_that_was_stopped(serve, client, cli):
    drafting = asyncio.Event()

    async def answer(request):
        if "Add up." not in request.instructions:
            drafting.set()
            await asyncio.Event().wait()
        return "4"

    async def route(request):
        await drafting.wait()
        return "maths"

    skill = Skill("maths", description="Sums.", instructions="Add up.", routed=True)
    router = FunctionModel(route, name="router")
    await serve(
        Agent("a", model=FunctionModel(answer), router=router, skills=[skill], speculation=Speculation())
    )
    result = await outcome(client, "a", "2 + 2")

    rows = (await cli("usage", "--json")).rows

    assert [(row["model"], row["calls"]) for row in rows] == [("test:function", 2), ("test:router", 1)]
    assert sum(row["input_tokens"] + row["output_tokens"] for row in rows) == result.usage.total_tokens
