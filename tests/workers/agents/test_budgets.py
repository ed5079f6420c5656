"""Budgets and prices on a real worker."""

import asyncio
import json

import pytest

from tests.support.mock_provider import PROTOCOLS, Answer, HttpError, MockProvider, Raw
from tests.support.models import echo
from tests.support.waiting import entries, logged, outcome
from tests.workers.models.aids import block, completed, delta, item, stop
from wakeline import (
    Agent,
    AnthropicModel,
    Budget,
    Hook,
    OpenAIModel,
    Price,
    RateLimits,
    Refused,
    Reply,
    SetupError,
    Skill,
    Speculation,
    Text,
    Usage,
    tool,
)
from wakeline.kernel.run.billing import estimated_usage
from wakeline.kernel.types.budget import dollars
from wakeline.testing import FunctionModel, call

PRICE = Price(input=1000, output=4000)


@tool(effect="read")
async def look():
    return "seen " * 10


class Billing(FunctionModel):
    """Bills as a provider does: the request by its size, and a reply up to its cap."""

    def __init__(self, reply, bill, length=30, **settings):
        super().__init__(self._reply, **settings)
        self.reply, self.bill, self.length = reply, bill, length

    async def _reply(self, request):
        await asyncio.sleep(0)
        usage = Usage(estimated_usage(request, "").input_tokens, min(self.length, request.max_output_tokens))
        self.bill.append(usage)
        said = self.reply(request)
        blocks = (Text(said),) if isinstance(said, str) else tuple(said)
        return Reply(blocks, "length" if usage.output_tokens < self.length else "stop", usage=usage)


def looping(bill, **settings):
    return Billing(lambda request: [call("look")], bill, **settings)


def total(bill):
    return sum(each.total_tokens for each in bill)


async def test_a_looping_model_stops_within_its_budget_and_resumes_with_a_larger_one(serve, client):
    bill = []
    model = Billing(lambda request: [call("look")] if len(request.messages) < 25 else "Done.", bill)
    await serve(Agent("a", model=model, tools=[look], budget=Budget(total_tokens=1000)))

    stopped = await outcome(client, "a", "go", session="s")

    assert (stopped.failure.kind, stopped.usage.total_tokens) == ("budget", total(bill))
    assert 700 < total(bill) <= 1000
    assert "its budget of 1,000 tokens. Resume it" in stopped.failure.message
    resumed = await client.resume("s", budget=Budget(total_tokens=50_000))
    assert (await resumed.result(30)).text == "Done."
    assert await logged(client, "s")


async def test_a_model_that_reports_nothing_is_estimated_and_stopped(serve, client):
    await serve(Agent("a", model=FunctionModel(lambda request: call("look")), tools=[look]))

    result = await outcome(client, "a", "go", session="s", budget={"total_tokens": 1000})
    again = await (await client.resume("s")).result(30)

    for each in (result, again):
        assert (each.failure.kind, each.usage.estimated) == ("budget", True)
        assert 0 < each.usage.total_tokens <= 1000


async def test_a_provider_that_counts_more_than_the_size_suggests_is_believed(serve, client):
    model = FunctionModel(lambda request: Reply((call("look"),), usage=Usage(260, 60)))
    await serve(Agent("a", model=model, tools=[look], budget=Budget(total_tokens=1000)))

    assert (await outcome(client, "a", "go")).usage.total_tokens == 960


class Noting(Hook):
    def before_model(self, ctx, request):
        return request.replace(instructions="Be brief.")


@pytest.mark.parametrize("hooks", [[], [Noting()]])
@pytest.mark.parametrize("budget", [Budget(total_tokens=1000), Budget(usd=2)])
async def test_four_children_a_draft_and_a_shadow_stay_within_it_together(serve, client, budget, hooks):
    bill, names = [], ["w", "x", "y", "z"]
    boss = Agent(
        "boss",
        model=Billing(lambda request: [call(name, task="Look.") for name in names], bill, price=PRICE),
        router=Billing(lambda request: "none", bill, length=1, price=PRICE),
        skills=[Skill("maths", description="Sums.", instructions="Add up.", routed=True)],
        speculation=Speculation(),
        shadow={"temperature": 1},
        delegates=names,
        hooks=hooks,
        budget=budget,
    )
    await serve(boss, *(Agent(name, model=looping(bill, price=PRICE), tools=[look]) for name in names))

    result = await outcome(client, "boss", "go", session="s")

    usd = sum(each.input_tokens + 4 * each.output_tokens for each in bill) / 1000
    assert (result.failure.kind, result.usage.total_tokens) == ("budget", total(bill))
    assert result.usage.usd == pytest.approx(usd)
    assert 0.5 < (usd / 2 if budget.usd else total(bill) / 1000) <= 1
    assert [(each.purpose, each.status) for each in await client.branches("s")] == [
        ("skill", "discarded"),
        ("draft", "committed"),
        ("shadow", "cancelled"),
    ]
    assert len({each.budget for each in (await logged(client, "s", "child_started"))[:4]}) <= 2, (
        "equal, but for rounding"
    )


async def test_with_room_to_spare_calls_still_run_side_by_side(serve, client):
    together = asyncio.Barrier(3)

    async def reply(request):
        await together.wait()
        return "Hi."

    await serve(Agent("a", model=FunctionModel(reply), max_output_tokens=100))
    run = await client.try_variants("a", "go", variants=[{}] * 3, budget=Budget(total_tokens=400))

    assert len((await run.result(30)).waiting_for) == 3


async def test_a_router_that_cannot_be_paid_for_is_no_miss(serve, client):
    skill = Skill("maths", description="Sums. " * 100, instructions="Add up.", routed=True)
    await serve(Agent("a", model=echo(), skills=[skill], budget=Budget(total_tokens=100)))

    assert (await outcome(client, "a", "go")).failure.kind == "budget"


async def test_a_childs_own_budget_and_a_handoffs_can_only_lower_the_runs(serve, client):
    def reply(request):
        return call("child", task="t") if len(request.messages) == 1 else call("transfer_to_next")

    first = Agent(
        "first",
        model=FunctionModel(reply),
        delegates=["child"],
        handoffs=["next"],
        budget=Budget(total_tokens=5000),
    )
    await serve(
        first,
        Agent("child", model=echo(), budget=Budget(total_tokens=300)),
        Agent("next", model=echo(), budget=Budget(total_tokens=9000)),
    )
    assert (await outcome(client, "first", "go", session="s")).status == "succeeded"

    (child,), (handed,) = (
        await logged(client, "s", "child_started"),
        await logged(client, "s", "run_resolved"),
    )
    assert (await logged(client, child.child, "run_started"))[0].plan.budget == Budget(total_tokens=300)
    assert handed.plan.budget == Budget(total_tokens=5000)


@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_the_provider_gets_the_cap_and_a_reply_cut_by_it_fails_as_budget(serve, client, protocol):
    script = [Answer("Once upon", stop="length", output_tokens=count) for count in (94, 500, 5)]
    with MockProvider(script) as provider:
        await serve(Agent("a", model=provider.model(protocol), max_output_tokens=500))
        tight = await outcome(client, "a", "A story", budget=Budget(total_tokens=100))
        ample = await outcome(client, "a", "A story", budget=Budget(total_tokens=9000))
        out_of_context = await outcome(client, "a", "A story", budget=Budget(total_tokens=100))

    assert [each.failure.kind for each in (tight, ample, out_of_context)] == [
        "budget",
        "truncated",
        "truncated",
    ]
    field = "max_output_tokens" if protocol == "responses" else "max_tokens"
    assert [each.body[field] for each in provider.requests] == [94, 500, 94]


async def test_a_reply_that_was_cut_off_takes_no_room_from_the_resumed_run(serve, client):
    model = FunctionModel(lambda request: Reply((Text("word " * 720),), "length", usage=Usage(100, 900)))
    await serve(Agent("a", model=model))

    await outcome(client, "a", "A story", session="s", budget=Budget(total_tokens=1000))
    await (await client.resume("s", budget=Budget(total_tokens=1500))).result(30)

    assert [each.max_output_tokens for each in await logged(client, "s", "reasoning_started")] == [994, 1400]


async def test_a_cap_below_the_thinking_budget_fails_as_budget(serve, client):
    refusal = HttpError(400, "`max_tokens` must be greater than `thinking.budget_tokens`.")
    with MockProvider([refusal]) as provider:
        await serve(Agent("a", model=provider.model("anthropic")))

        assert (await outcome(client, "a", "go", budget=Budget(total_tokens=500))).failure.kind == "budget"


async def test_dollars_on_a_model_with_no_price_are_refused_before_any_call(serve, client):
    with pytest.raises(SetupError, match=r"Agent `b`: .* the price of test:function"):
        await serve(Agent("b", model=echo(), budget=Budget(usd=1)))
    await serve(Agent("a", model=echo()))

    failure = (await outcome(client, "a", "go", session="s", budget=Budget(usd=1))).failure

    assert (failure.kind, "Give the model a `price`" in failure.message) == ("invalid_prompt", True)
    assert await logged(client, "s", "reasoning_started") == []


async def cost_of(model):
    async with model._connect() as connection:
        return connection.cost


async def test_prices_come_from_the_model_or_else_the_tables():
    usage = Usage(1_000_000, 100_000, cached_tokens=400_000)
    own = Price(input=2, output=10, cached=1)

    assert (await cost_of(OpenAIModel("gpt-5", api_key="k")))(usage) == 0.75 + 0.05 + 1
    assert (await cost_of(OpenAIModel("gpt-5", base_url="http://127.0.0.1:1/v1")))(usage) == 1.8
    assert (await cost_of(OpenAIModel("gpt-5", api_key="k", price=own)))(usage) == 2.6
    assert (await cost_of(OpenAIModel("gpt-5", api_key="k", price=own)._renamed("openai:my-own"))) is None
    assert (await cost_of(AnthropicModel("claude-sonnet-4", api_key="k")))(Usage(0, 0, 0, 1_000_000)) == 3.75


async def test_the_prompts_stream_takes_a_budget(serve, raw, namespace):
    await serve(Agent("a", model=echo()))
    for session, budget in {"tight": '{"total_tokens": 3}', "odd": '{"tokens": 3}'}.items():
        await raw.xadd(
            f"{namespace}:prompts", {"agent": "a", "text": "x", "session": session, "budget": budget}
        )

    results = {each["session"]: each for each in await entries(raw, f"{namespace}:results", 2)}

    assert (results["tight"]["failure_kind"], results["odd"]["failure_kind"]) == ("budget", "invalid_prompt")
    assert json.loads(results["tight"]["usage"])["input_tokens"] == 0


@pytest.mark.parametrize(
    "given",
    [
        {},
        {"total_tokens": -1},
        {"total_tokens": 1.5},
        {"total_tokens": True},
        {"usd": float("nan")},
        {"usd": "1"},
    ],
)
async def test_a_budget_that_makes_no_sense_is_refused(client, given):
    with pytest.raises(SetupError, match="budget"):
        Budget(**given)
    with pytest.raises(Refused, match="`budget` may hold"):
        await client.send("a", "x", budget=given)


def test_other_wrong_settings_name_the_way_out():
    with pytest.raises(SetupError, match=r"takes `Budget\("):
        Agent("a", model=echo(), budget=1000)
    with pytest.raises(SetupError, match=r"takes `Price\("):
        OpenAIModel("m", price=3)
    with pytest.raises(SetupError, match="`output` is -1"):
        Price(input=1, output=-1)


def test_small_amounts_are_not_shown_as_nothing():
    assert list(map(dollars, [0, 0.0001234, 0.5, 1234.567])) == ["$0.00", "$0.000123", "$0.50", "$1,234.57"]


@pytest.mark.parametrize(
    ("protocol", "usd", "cap"),
    [
        ("anthropic", 100, 32_000),
        ("anthropic", 0.2, 20_000),
        ("responses", 100, None),
        ("responses", 0.2, 20_000),
    ],
)
async def test_the_cap_falls_only_as_far_as_the_budget_requires(serve, client, protocol, usd, cap):
    with MockProvider(["Fine."]) as provider:
        model = provider.model(protocol, "claude-sonnet-5-6", price=Price(input=0, output=10))
        await serve(Agent("a", model=model, budget=Budget(usd=usd)))
        await outcome(client, "a", "Go")

    body = provider.requests[0].body
    assert body.get("max_tokens", body.get("max_output_tokens")) == cap


def streamed(*events):
    return Raw("".join(f"data: {json.dumps(each)}\n\n" for each in events).encode())


HOUR_WRITES = {
    "cache_creation_input_tokens": 100_000,
    "cache_creation": {"ephemeral_1h_input_tokens": 100_000},
}
OPENAI_USAGE = {"input_tokens": 100_000, "prompt_tokens": 100_000}


@pytest.mark.parametrize(
    ("protocol", "name", "report", "usd"),
    [
        ("anthropic", "claude-opus-5-5", {"cache_creation_input_tokens": 100_000}, 0.5),
        ("anthropic", "claude-opus-5-5", HOUR_WRITES, 0.8),
        ("anthropic", "claude-opus-5-5", {"input_tokens": 100_000, "speed": "fast"}, 0.8),
        (
            "anthropic",
            "claude-opus-5-5",
            {"input_tokens": 100_000, "server_tool_use": {"web_search_requests": 2}},
            0.42,
        ),
        ("responses", "gpt-6.2-sol", {"service_tier": "default"}, 0.2),
        ("responses", "gpt-6.2-sol", {"service_tier": "priority"}, 0.4),
        ("openai", "gpt-6.2-sol", {"service_tier": "priority"}, 0.4),
    ],
)
async def test_a_call_costs_what_the_provider_charges_for_its_tier(
    serve, client, protocol, name, report, usd
):
    reported = {"usage": OPENAI_USAGE, **report}
    events = {
        "anthropic": [
            {"type": "message_start", "message": {"usage": report}},
            *block(0, {"type": "text", "text": "Hi"}),
            stop(),
        ],
        "responses": [*item(0, {"type": "message"}, "Hi"), completed(**reported)],
        "openai": [delta("stop", content="Hi") | reported],
    }[protocol]
    with MockProvider([streamed(*events)]) as provider:
        await serve(Agent("a", model=provider.model(protocol, name)))
        assert (await outcome(client, "a", "Go")).usage.usd == usd


async def test_a_cap_that_counts_against_a_rate_limit_stays_low(serve, client):
    with MockProvider(["Fine."]) as provider:
        model = provider.model(limits=RateLimits(tokens_per_minute=200_000))
        await serve(Agent("a", model=model, budget=Budget(total_tokens=100_000)))
        await outcome(client, "a", "Go")
    assert provider.requests[0].body["max_tokens"] == 8192
