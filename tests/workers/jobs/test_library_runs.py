"""Whole runs on models of Pydantic AI: the way to other providers, and to a model of one's own."""

import asyncio

import pytest
from pydantic_ai import messages as ai
from pydantic_ai.exceptions import ModelHTTPError
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.function import DeltaThinkingPart, DeltaToolCall, FunctionModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

from tests.support.mock_provider import Answer, Call, Gate, HttpError, MockProvider, Raw
from tests.support.waiting import logged, outcome, until_logged
from tests.workers.agents.test_compaction import Small, history
from tests.workers.jobs.test_provider_runs import add
from tests.workers.jobs.test_repairs import Total
from wakeline import Agent, Budget, Image, Price, PydanticAIModel, RateLimits, tool
from wakeline.admin.model_calls import model_call


@pytest.fixture
def provider():
    with MockProvider() as provider:
        yield provider


def through_library(provider):
    return OpenAIChatModel(
        "mock", provider=OpenAIProvider(base_url=f"{provider.url}/v1", api_key=provider.key)
    )


async def test_a_signature_survives_its_worker(serve, client):
    started, seen = asyncio.Event(), []

    @tool(effect="read")
    async def look():
        if not started.is_set():
            started.set()
            await asyncio.Event().wait()
        return "seen"

    async def stream(messages, info):
        seen[:] = messages
        if len(messages) > 1:
            yield "Done."
        else:
            yield {0: DeltaThinkingPart(content="Hm.", signature="signed")}
            yield {1: DeltaToolCall(name="look", json_args="{}", tool_call_id="c1")}

    agent = Agent("a", model=FunctionModel(stream_function=stream), tools=[look], instructions="Look.")
    first = await serve(agent)
    run = await client.send("a", "Go", session="s")
    await started.wait()
    await first.__aexit__()
    await serve(agent)

    assert (await run.result(30)).text == "Done."
    (thought, use), (result,) = seen[1].parts, seen[2].parts
    assert (thought.content, thought.signature, seen[2].instructions) == ("Hm.", "signed", "Look.")
    assert (use.tool_call_id, result.tool_call_id, result.content) == ("c1", "c1", "seen")


async def test_a_model_that_cannot_stream_answers_and_its_errors_get_our_kinds(serve, client):
    errors = [ModelHTTPError(503, "mine"), ConnectionError(), None, KeyError("a secret")]

    def reply(messages, info):
        if error := errors.pop(0):
            raise error
        return ai.ModelResponse([ai.TextPart("Fine.")])

    await serve(Agent("a", model=FunctionModel(reply)))
    assert (await outcome(client, "a", "Go", session="s")).text == "Fine."
    assert "a secret" not in (await outcome(client, "a", "Go", session="s")).failure.message
    kinds = [each.kind for each in await logged(client, "s", "reasoning_failed")]
    assert kinds == ["provider", "provider", "provider_permanent"]


async def test_retries_are_ours_and_the_request_can_be_shown(serve, client, provider):
    provider.script = [HttpError(503), Call("add", {"a": 1, "b": 2}), "It is 3."]
    await serve(Agent("a", model=through_library(provider), tools=[add]))

    assert (await outcome(client, "a", "Go", session="s")).text == "It is 3."
    started = await logged(client, "s", "reasoning_started")
    asked = await model_call(await client._store(), "s", await client.events("s"), started[-1].seq)
    assert (len(started), asked.model, asked.messages[-1].text) == (3, "openai:mock", "3")


async def test_a_budget_and_rate_limits_hold(serve, client, provider):
    provider.script = ["Fine."]
    settings = {"price": Price(input=0, output=1000), "limits": RateLimits(requests_per_minute=1)}
    await serve(
        Agent("a", model=PydanticAIModel(through_library(provider), **settings), budget=Budget(usd=0.1))
    )

    assert (await outcome(client, "a", "Go")).usage.usd == 0.005
    assert provider.requests[0].body["max_completion_tokens"] == 100
    await client.send("a", "Go", session="s")
    await until_logged(client, "s", "reasoning_deferred")


async def test_a_cancel_stops_the_stream_and_keeps_what_was_shown(serve, client, provider):
    gate = Gate()
    provider.script = [Answer(["Once ", gate, "upon"])]
    await serve(Agent("a", model=through_library(provider)))
    run = await client.send("a", "Go", session="s")
    async for item in run.stream():
        if item.type == "delta":
            await client.cancel("s")
    await gate.abandoned()

    assert (await run.result()).text == "Once "


async def test_a_stalled_stream_is_tried_again(serve, client, provider):
    provider.script = [Answer(["Once ", Gate()]), "Fine."]
    await serve(Agent("a", model=PydanticAIModel(through_library(provider), timeout=1)))

    assert (await outcome(client, "a", "Go", session="s")).text == "Fine."
    assert "sent nothing for 1 s" in (await logged(client, "s", "reasoning_failed"))[0].message


async def test_a_long_history_is_compacted_and_a_refused_image_withheld(serve, client, provider):
    provider.script, provider.refuse_images = Small(), True
    await client.create("s", history=history(8))
    await serve(Agent("a", model=through_library(provider)))

    assert (await outcome(client, "a", ["Look", Image(b"x", "image/png")], session="s")).text == "Done."
    assert len(await logged(client, "s", "context_compacted", "image_withheld")) == 2


@pytest.mark.parametrize(
    ("step", "kind", "repairs"),
    [
        (Raw(b'data: {"choices": [{"index": 0, "delta": {"content": "Half"}}]}\n\n'), "provider_stream", 0),
        (HttpError(500, "image input is not supported"), "provider_permanent", 1),
    ],
)
async def test_what_the_library_takes_for_an_answer_or_an_outage_may_be_neither(
    serve, client, provider, step, kind, repairs
):
    provider.script = [step, "Fine."]
    await serve(Agent("a", model=through_library(provider)))

    assert (await outcome(client, "a", ["Look", Image(b"x", "image/png")], session="s")).text == "Fine."
    failure, *tried = await logged(client, "s", "reasoning_failed", "repair_tried")
    assert (failure.kind, len(tried)) == (kind, repairs)


async def test_a_passing_failure_costs_no_linked_image(serve, client):
    errors = [ConnectionError()]

    def reply(messages, info):
        if errors:
            raise errors.pop()
        return ai.ModelResponse([ai.TextPart(str("ImageUrl" in repr(messages)))])

    await serve(Agent("a", model=FunctionModel(reply)))
    assert (await outcome(client, "a", [Image(url="https://example.com/a.png")])).text == "True"


async def test_the_librarys_own_fallback_and_responses_model_work_and_store_nothing(serve, client, provider):
    provider.script = [
        '{"cents": 5}',
        Answer(calls=[Call("add", {"a": 1, "b": 2})], thinking="Hm."),
        '{"cents": 3}',
    ]
    host = OpenAIProvider(base_url=f"{provider.url}/v1", api_key=provider.key)
    await serve(
        Agent("a", model=FallbackModel(through_library(provider), through_library(provider)), output=Total),
        Agent("b", model=OpenAIResponsesModel("gpt-6.2-sol", provider=host), output=Total, tools=[add]),
    )
    assert [(await outcome(client, name, "Go")).output for name in "ab"] == [{"cents": 5}, {"cents": 3}]
    assert provider.requests[-1].body["store"] is False
