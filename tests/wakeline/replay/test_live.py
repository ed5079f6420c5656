"""Replays that ask the app's models."""

import asyncio

import pytest

from tests.support.waiting import outcome
from tests.wakeline.replay.desk import desk, differences, ran, reply
from wakeline import Budget, Plan, Price, Reply, Resolver, SetupError, Text, Usage
from wakeline.kernel.run.billing import estimated_usage
from wakeline.testing import FunctionModel, ScriptedModel, call
from wakeline.workers.models.base import ModelFailure

PLENTY = Budget(total_tokens=10**6)
LOOK = call("look_up", order=7)


@pytest.mark.parametrize(
    ("replies", "difference"),
    [
        ([LOOK, call("refund", cents="500", order=7), "Done."], "same"),
        ([LOOK, call("refund", order=7, cents=500), "All done."], "the answer differs"),
        ([LOOK, call("refund", order=7, cents=499), "Done."], "`refund` gets other arguments"),
        ([LOOK, *[call("refund", order=7, cents=500)] * 2], "a call of `refund` is new"),
        ([call("refund", order=7, cents=500), LOOK, "Done."], "the calls come in another order"),
        ([LOOK, "No."], "`refund` is no longer called"),
    ],
)
async def test_a_models_calls_get_their_records(client, serve, replay, replies, difference):
    await serve(desk())
    await outcome(client, "desk", "500")
    ran.clear()

    assert (differences(await replay(desk(model=ScriptedModel(replies)), budget=PLENTY)), ran) == (
        [difference],
        [],
    )


async def test_each_run_is_asked_with_its_own_history_and_the_new_instructions(client, serve, replay):
    await serve(desk())
    first = await outcome(client, "desk", "One", session="s")
    await outcome(client, "desk", "Two", session="s")
    asked = []
    model = FunctionModel(lambda request: asked.append(request) or "Other")

    rows = await replay(desk(model=model, instructions="Be long. " * 10), budget=PLENTY)

    assert [[each.text for each in request.messages] for request in asked] == [["One"], ["One", "One", "Two"]]
    assert rows[0].recorded_usage == first.usage
    assert rows[0].usage.total_tokens > first.usage.total_tokens + 20


@pytest.mark.parametrize("budget", [Budget(total_tokens=n) for n in (0, 3000, 40_000)] + [Budget(usd=0.01)])
async def test_the_budget_is_never_overspent(client, serve, replay, budget):
    await serve(desk())
    await asyncio.gather(*(outcome(client, "desk", "Hi") for _ in range(60)))
    spent = []

    async def wordy(request):
        await asyncio.sleep(0)
        length = min(request.max_output_tokens or 700, 700)
        spent.append(usage := Usage(3 * estimated_usage(request, "").input_tokens, length))
        return Reply((Text("Hi"),), "stop" if length == 700 else "length", usage=usage)

    rows = await replay(desk(model=FunctionModel(wordy, price=Price(input=1, output=1))), budget=budget)

    most, total = 10_000 if budget.usd else budget.total_tokens, sum(spent, Usage()).total_tokens
    assert most - 1000 < total <= most
    done = sum(each.output_tokens == 700 for each in spent)
    assert differences(rows) == ["same"] * done + ["the budget is used up"] * (60 - done)


async def test_a_budget_in_dollars_needs_a_price(replay):
    with pytest.raises(SetupError, match="needs the price of test:function"):
        await replay(desk(), budget=Budget(usd=1))


async def test_a_model_that_a_resolver_brings_needs_a_price_too(client, serve, replay):
    asked = []

    class Builds(Resolver):
        def resolve(self, ctx, request):
            return Plan(desk(model=FunctionModel(asked.append)))

    await serve(priced := desk(model=FunctionModel(reply, price=Price(input=1, output=1))))
    await outcome(client, "desk", "Hi")

    [row] = await replay(priced, resolvers={"default": Builds()}, budget=Budget(usd=1))

    assert (row.verdict, asked) == ("error", [])
    assert "needs the price of test:function" in row.reason


async def test_a_provider_is_tried_again_and_its_failure_is_an_error(client, serve, replay):
    await serve(desk())
    await outcome(client, "desk", "5")
    faults = [ModelFailure("provider", "Busy.", retry_after_ms=1)]

    def flaky(request):
        if faults:
            raise faults.pop()
        return reply(request)

    assert differences(await replay(desk(model=FunctionModel(flaky)), budget=PLENTY)) == ["same"]
    faults.append(ModelFailure("provider_permanent", "Bad key."))
    [row] = await replay(desk(model=FunctionModel(flaky)), budget=PLENTY)
    assert (row.verdict, row.reason) == ("error", "Bad key.")
