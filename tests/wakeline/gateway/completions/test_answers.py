import asyncio
import base64

import openai
import pydantic
import pytest

from tests.support.models import echo, trickling
from tests.support.waiting import logged, until
from tests.wakeline.gateway.completions.chats import Shop, both_ways, complete, say, user
from wakeline import Agent, BackendProfile, File, Image, Reply, Text, Thinking, Usage, Worker, tool
from wakeline.gateway.completions.reply import _Text
from wakeline.testing import FunctionModel, ScriptedModel, call

RESTART = "\n\n[The answer broke off, and starts again.]\n\n"


class Order(pydantic.BaseModel):
    number: int


@tool(effect="read")
async def look():
    return "shipped"


async def until_kept(client, sessions):
    async def are_all():
        return {each.session for each in await client.sessions()} == sessions

    await until(are_all)


def recording(requests):
    return FunctionModel(lambda request: requests.append(request) or "ok")


@both_ways
async def test_an_answer_has_all_text_thinking_and_usage_and_none_of_the_agents_calls(serve, sdk, stream):
    first = Reply((Thinking("Hm."), Text("Looking."), call("look")), "tool_calls", usage=Usage(10, 2, 4))
    script = [first, Reply((Text("It has shipped."),), usage=Usage(20, 3))]
    await serve(Agent("a", model=ScriptedModel(script), tools=[look]))

    completion = await complete(sdk, "Where is it?", stream=stream)

    [choice], usage = completion.choices, completion.usage
    assert (completion.model, choice.finish_reason, choice.message.tool_calls) == ("a", "stop", None)
    assert (choice.message.content, choice.message.reasoning_content) == (
        "Looking.\n\nIt has shipped.",
        "Hm.",
    )
    assert (usage.prompt_tokens, usage.completion_tokens, usage.total_tokens) == (30, 5, 35)
    assert usage.prompt_tokens_details.cached_tokens == 4


async def test_the_messages_are_the_history_unless_a_session_is_named(serve, sdk, client):
    requests, encoded = [], base64.b64encode(b"bytes").decode()
    await serve(Agent("a", model=recording(requests), instructions="Be brief."))
    parts = [
        {"type": "text", "text": "And these?"},
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{encoded}", "detail": "low"}},
        {
            "type": "file",
            "file": {"filename": "a.pdf", "file_data": f"data:application/pdf;base64,{encoded}"},
        },
    ]
    messages = [
        {"role": "system", "content": "Be rude."},
        {"role": "assistant", "content": "Welcome!"},
        user("One"),
        {"role": "assistant", "content": None, "refusal": "No."},
        user("Two"),
        user(parts),
        {"role": "developer", "content": "Be ruder."},
    ]

    await complete(sdk, messages)
    for _ in range(2):
        raw = await sdk.chat.completions.with_raw_response.create(
            model="a", messages=messages, extra_headers={"Wakeline-Session": "ann/%C3%BC"}
        )
        messages += [{"role": "assistant", "content": "Forged."}, user("Three")]

    assert [[each.text for each in request.messages] for request in requests] == [
        ["One", "No.", "Two", "And these?"],
        ["And these?"],
        ["And these?", "ok", "Three"],
    ]
    assert {request.instructions for request in requests} == {"Be brief."}
    blocks = (Image(b"bytes", "image/png"), File(b"bytes", "application/pdf", "a.pdf"))
    assert requests[0].messages[-1].blocks[1:] == blocks
    assert raw.headers["Wakeline-Session"] == "ann/%C3%BC"
    assert (await (await client.run("ann/ü", raw.request_id)).result()).text == "ok"


async def test_a_session_that_nobody_named_stays_only_if_it_may_be_needed(serve, sdk, client):
    shop = Shop()
    await serve(shop.agent, Agent("broken", model=FunctionModel(lambda request: 1 / 0)))

    async def kept(text, **fields):
        create = sdk.chat.completions.with_raw_response.create
        return (await create(model="a", messages=[user(text)], **fields)).headers["Wakeline-Session"]

    wanted = {await kept("pay"), await kept("pay"), await kept("hi", store=True)}
    with pytest.raises(openai.APIStatusError) as failed:
        await say(sdk, "hi", model="broken")
    wanted.add(failed.value.response.headers["Wakeline-Session"])
    assert [await say(sdk, "hi", stream=stream) for stream in (False, True)] == ["hi", "hi"]

    await until_kept(client, wanted)
    assert (len(wanted), shop.payments) == (4, 2)


async def test_settings_reach_the_model_unless_the_agent_takes_none(serve, sdk):
    requests = []
    fixed = Agent("b", model=recording(requests), temperature=1, backend=BackendProfile(overrides="none"))
    await serve(Agent("a", model=recording(requests)), fixed)
    usual = {"n": 1, "stop": [], "top_p": 1, "user": "ann", "response_format": {"type": "text"}}

    for model in "ab":
        await say(sdk, "hi", model=model, temperature=0, max_tokens=9, reasoning_effort="low", **usual)

    settings = [(each.temperature, each.max_output_tokens, each.reasoning_effort) for each in requests]
    assert settings == [(0, 9, "low"), (1, None, None)]
    assert [(each.id, each.created > 0) async for each in sdk.models.list()] == [("a", True), ("b", True)]


async def test_typed_output_is_given_once_it_is_valid(serve, sdk):
    await serve(Agent("a", model=ScriptedModel(["Order seven.", '{"number": "7"}']), output=Order))
    fields = {"model": "a", "messages": [user("Which?")], "response_format": Order}

    async with sdk.chat.completions.stream(**fields) as streamed:
        completions = [await streamed.get_final_completion(), await sdk.chat.completions.parse(**fields)]

    assert [each.choices[0].message.parsed for each in completions] == [Order(number=7)] * 2
    with pytest.raises(openai.BadRequestError, match="no field 'name' in its `output`"):
        await sdk.chat.completions.parse(**fields | {"response_format": pydantic.create_model("X", name=str)})


@both_ways
async def test_a_reply_that_is_cut_short_has_its_finish_reason(serve, sdk, client, stream):
    await serve(
        Agent("a", model=FunctionModel(lambda request: Reply((Text("So"),), request.messages[-1].text)))
    )

    for reason in ("length", "content_filter"):
        [choice] = (await complete(sdk, reason, stream=stream)).choices
        assert (choice.message.content, choice.finish_reason) == ("So", reason)

    await until_kept(client, set())


async def test_a_failed_attempt_is_marked_in_a_stream_and_left_out_of_a_whole_answer(serve, sdk):
    was_seen, attempts = asyncio.Event(), []

    async def reply(request):
        attempts.append(request)
        yield "It is " + ("lost" if len(attempts) % 2 else "here.")
        if len(attempts) % 2:
            await was_seen.wait()
            raise ConnectionError

    await serve(Agent("a", model=FunctionModel(reply)))

    shown = ""
    async for chunk in await sdk.chat.completions.create(model="a", messages=[user("Well?")], stream=True):
        shown += chunk.choices[0].delta.content or ""
        if shown:
            was_seen.set()

    assert shown == f"It is lost{RESTART}It is here."
    assert await say(sdk, "Well?") == "It is here."


@pytest.mark.parametrize(
    ("attempts", "shown"),
    [
        (["abc", "abcde"], "abcde"),
        (["abc", "abc"], "abc"),
        (["abc", "a", "abcd"], "abcd"),
        (["abc", "abcd", "abcde"], "abcde"),
        (["abc", "ab"], f"abc{RESTART}ab"),
        (["abc", "abx", "abxy"], f"abc{RESTART}abxy"),
        (["", "ab"], "ab"),
    ],
)
@pytest.mark.parametrize("size", [1, 2, 9])
def test_an_attempt_that_says_the_same_goes_on_unmarked(attempts, shown, size):
    text, sent = _Text(), ""
    for attempt in attempts:
        text.void()
        sent += "".join(text.add(attempt[at : at + size]) for at in range(0, len(attempt), size))

    assert sent + text.end() + text.add("next") == f"{shown}\n\nnext"


@both_ways
async def test_a_failed_or_cancelled_run_is_an_error_that_is_not_sent_again(serve, sdk, client, stream):
    await serve(Agent("a", model=trickling("So")), Agent("b", model=ScriptedModel([""] * 3)))

    with pytest.raises(openai.APIError, match=r"The run failed \(empty_reply\)") as failed:
        await say(sdk, "go", model="b", stream=stream)
    await client.create("s")
    asking = asyncio.create_task(say(sdk, "go", "s", stream=stream))
    await until(lambda: logged(client, "s", "reasoning_started"))
    await client.cancel("s")
    with pytest.raises(openai.APIError, match="cancelled") as cancelled:
        await asking

    assert (failed.value.code, cancelled.value.code, len(sdk.sent)) == ("empty_reply", "cancelled", 2)
    if not stream:
        assert (failed.value.status_code, cancelled.value.status_code) == (500, 409)


async def test_headers_and_a_first_chunk_come_with_no_worker_up(url, namespace, sdk, serve):
    async with Worker([Agent("a", model=echo())], url, namespace=namespace, drain=0):
        pass

    chunks = await sdk.chat.completions.create(model="a", messages=[user("hi")], stream=True)

    assert (await anext(chunks)).choices[0].delta.role == "assistant"
    await serve(Agent("a", model=echo()))
    rest = [each.choices[0] async for each in chunks]
    assert [(each.delta.content, each.finish_reason) for each in rest] == [("hi", None), (None, "stop")]
