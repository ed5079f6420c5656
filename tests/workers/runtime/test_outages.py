"""Outages and `Fallback`, as a pool of workers meets them."""

import socket

import pytest

from tests.support.mock_provider import Answer, Call, Gate, HttpError, MockProvider
from tests.support.waiting import logged, metric, outcome, until, until_logged
from tests.workers.jobs.test_provider_runs import add, shown
from wakeline import Agent, Budget, Fallback, OpenAIModel, Price, SetupError, State
from wakeline.projections.spending import list_usage
from wakeline.workers.runtime import model_health

OVERLOADED = HttpError(529, "Overloaded.")


@pytest.fixture
def first():
    with MockProvider(lambda seen: OVERLOADED) as provider:
        yield provider


@pytest.fixture
def second():
    with MockProvider(lambda seen: "From the second.") as provider:
        yield provider


@pytest.fixture
def closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


async def test_a_run_outlasts_five_failures(serve, client, first):
    first.script = [*[OVERLOADED] * 5, "At last."]
    await serve(Agent("a", model=first.model()))
    assert (await outcome(client, "a", "Go")).text == "At last."


async def test_a_host_that_has_never_answered_gets_five_tries(serve, client, closed_port):
    await serve(Agent("a", model=OpenAIModel("m", base_url=f"http://127.0.0.1:{closed_port}")))

    assert (await outcome(client, "a", "Go", session="s")).failure.kind == "provider"
    assert [each.retry_until for each in await logged(client, "s", "reasoning_failed")] == [None] * 5


async def test_a_new_worker_knows_that_a_host_has_answered_the_pool(serve, client):
    with MockProvider(["Fine."]) as provider:
        agent = Agent("a", model=provider.model())
        worker = await serve(agent, drain=5)
        await outcome(client, "a", "Go")
        await worker.__aexit__()
    await serve(agent)
    await client.send("a", "Go", session="s")

    failure, *_ = await until_logged(client, "s", "reasoning_failed")
    assert (failure.retry_until - failure.at).total_seconds() == 600


async def test_the_next_model_answers_and_is_named_and_priced(serve, client, first, second):
    gate = Gate()
    first.script = [Answer(["Wrong start ", gate], error="overloaded_error")]
    free, dear = first.model("anthropic", "one", price=Price(input=0, output=0)), Price(input=1e5, output=0)
    model = Fallback(free, second.model("responses", "two", price=dear))
    worker = await serve(Agent("a", model=model, budget=Budget(usd=100)))
    run, items = await client.send("a", "Go", session="s"), []
    async for item in run.stream():
        items.append(item)
        if item.type == "delta":
            gate.open()

    result = await run.result()
    assert (shown(items), result.text, result.usage.usd) == ("From the second.", "From the second.", 1)
    assert [each.model for each in await logged(client, "s", "reasoning_started")] == [
        "anthropic:one",
        "openai:two",
    ]
    usage = await list_usage(await client._store(), agent="a", since=None)
    assert {each.model: each.usd for each in usage} == {"anthropic:one": 0, "openai:two": 1}
    assert metric(worker, "model_calls_total", agent="a", model="openai:two", outcome="reply") == 1
    assert metric(worker, "model_calls_total", agent="a", model="anthropic:one", outcome="failure") == 1


async def test_the_pool_leaves_a_model_that_is_down_and_returns_to_it(
    serve, client, first, second, monkeypatch
):
    monkeypatch.setattr(model_health, "DOWN_MS", 3_600_000)
    agent = Agent("a", model=Fallback(first.model(), second.model()))
    worker = await serve(agent, drain=5)
    texts = [(await outcome(client, "a", "Go")).text for _ in range(5)]
    await worker.__aexit__()
    worker = await serve(agent)
    texts.append((await outcome(client, "a", "Go")).text)
    assert (set(texts), len(first.requests)) == ({"From the second."}, model_health.FAILURES_TO_BE_DOWN)


async def test_a_model_that_was_down_is_tried_again(serve, client, first, second, monkeypatch):
    async def is_back():
        return (await outcome(client, "a", "Go")).text == "Back."

    monkeypatch.setattr(model_health, "DOWN_MS", 300)
    await serve(Agent("a", model=Fallback(first.model(), second.model())))
    for _ in range(model_health.FAILURES_TO_BE_DOWN):
        await is_back()
    first.script = lambda seen: "Back."

    await until(is_back)
    assert await is_back()


async def test_a_model_that_said_429_is_left_alone_for_its_pause(serve, client, first, second):
    first.script = [HttpError(429, headers={"retry-after": "600"})]
    await serve(Agent("a", model=Fallback(first.model(), second.model())))
    assert {(await outcome(client, "a", "Go")).text for _ in range(3)} == {"From the second."}


@pytest.mark.parametrize("protocol", ["openai", "anthropic", "responses"])
@pytest.mark.parametrize("other", ["openai", "anthropic", "responses"])
async def test_a_session_moves_between_any_two_protocols_in_the_middle_of_a_turn(
    serve, client, first, second, protocol, other
):
    turn = Answer("Adding.", [Call("add", {"a": 1, "b": 2})], thinking="A sum.")
    first.script, second.script = [turn, OVERLOADED, "It is 3."], [turn]
    await serve(Agent("a", model=Fallback(first.model(protocol), second.model(other)), tools=[add]))

    assert (await outcome(client, "a", "Go")).text == "It is 3."
    assert (first.requests[-1].results, "A sum." in str(second.requests[0].body)) == (["3", "3"], False)


async def test_a_fallback_stands_wherever_a_model_does_and_survives_a_deploy(serve, client, first, second):
    model = Fallback(first.model(name="one"), Fallback(first.model(name="two"), second.model(name="three")))
    old = await serve(Agent("a", model=second.model(), states=[State("only", model=model)]))
    await outcome(client, "a", "Go", session="s")
    [started, *_] = await logged(client, "s", "run_started")
    await old.__aexit__()
    await serve(Agent("a", model=second.model(), instructions="New.", states=[State("only", model=model)]))

    assert (await outcome(client, "a", "Go", version=started.version)).text == "From the second."
    assert [each.body["model"] for each in second.requests] == ["three", "three"]
    with pytest.raises(SetupError, match="two models or more"):
        Fallback("openai:m")
