"""Whatever a history holds, the request is one that a strict provider accepts. The mock is the judge."""

import json
from collections.abc import Iterator

import anthropic.types
import openai.types.chat
import pydantic
import pytest

from tests.support.mock_provider import Answer, Call, HttpError, MockProvider
from tests.workers.models.aids import (
    ADD,
    CALLER,
    HELLO,
    PICTURE,
    Viewer,
    ask,
    assistant,
    connected,
    failure_of,
    logged,
    result,
    results,
    user,
)
from wakeline.kernel.types.messages import Image, Native, Text, Thinking, ToolUse, Usage
from wakeline.kernel.types.request import ModelRequest
from wakeline.workers.models.anthropic.request import encode_messages
from wakeline.workers.models.base import CallOptions, ModelFailure
from wakeline.workers.models.http.endpoint import find_endpoint
from wakeline.workers.models.openai import OpenAIModel
from wakeline.workers.models.openai.model import ChatCompletions


def use(call, tool="add", **fields):
    return ToolUse(tool, call=call, **fields)


def answered(*parts, outcome="ok"):
    return [user("Go"), assistant(use("c1")), results(result("c1", *parts, outcome=outcome))]


def histories(own):
    foreign = {"signature": "foreign"}
    ids = ["", "same", "same", "has space", "functions.add:0"]
    server_call = Native({"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}})
    return {
        "nothing": [user("")],
        "one role twice": [user("a"), user("b"), assistant("c"), assistant("d"), user("e")],
        "assistant first": [assistant("Welcome"), user("Hi")],
        "assistant last": [user("Hi"), assistant("Supplied ")],
        "cut off last": [user("Hi"), assistant("Half ", provider=own, incomplete=True)],
        "empty turns": [user("a", " "), assistant(provider=own), user("\n"), assistant("", " "), user("b")],
        "an empty prompt after a reply": [user("a"), assistant("b", provider=own), user(" ")],
        "only thinking": [user("a"), assistant(Thinking("Hm", foreign), provider=own), user("b")],
        "unsigned thinking": [user("a"), assistant(Thinking("Hm"), "b", provider=own), user("c")],
        "another provider": [
            user("a"),
            assistant(
                Thinking("foreign", foreign),
                Native({"type": "foreign"}),
                Text("b", foreign),
                use("c1", provider_id="foreign", native=foreign),
                provider="openai:elsewhere",
            ),
            results(result("c1", "3")),
        ],
        "bad ids": [
            user("a"),
            assistant(*(use(f"c{at}", provider_id=id) for at, id in enumerate(ids)), provider=own),
            results(*(result(f"c{at}", "3") for at in range(len(ids)))),
            assistant(use("c0", provider_id="same"), provider=own),
            results(result("c0", "3")),
        ],
        "invented tool": [
            user("a"),
            assistant(use("c", "é.x y" * 20, unparsed="{")),
            results(result("c", "no")),
        ],
        "user after results": [*answered("3"), user("Also this")],
        "empty result": answered(),
        "blank error": answered(" ", outcome="error"),
        "unknown outcome": answered("It may have run.", outcome="unknown"),
        "image result": answered(PICTURE),
        "image error": [*answered("Failed", PICTURE, outcome="error"), user("Well?")],
        "images": [user(PICTURE, Image(url="https://example.com/a.png")), assistant(PICTURE), user("And?")],
        "surrogates": [
            user("\ud83d"),
            assistant(use("c", arguments={"a": "\udc00"})),
            results(result("c", "3")),
        ],
        "unanswered server call": [user("a"), assistant("b", server_call, provider=own), user("Never mind")],
    }


SDK_TYPES = {
    "openai": pydantic.TypeAdapter(
        openai.types.chat.completion_create_params.CompletionCreateParamsStreaming
    ),
    "anthropic": pydantic.TypeAdapter(anthropic.types.message_create_params.MessageCreateParamsStreaming),
}


def unrolled(value):
    """pydantic checks an iterable only as it is read."""
    if isinstance(value, dict):
        return {key: unrolled(item) for key, item in value.items()}
    return [unrolled(item) for item in value] if isinstance(value, list | Iterator) else value


@pytest.mark.parametrize(
    ("protocol", "name"), [("openai", "gpt"), ("openai", "mistral"), ("anthropic", "claude")]
)
@pytest.mark.parametrize("tools", [(), (ADD,)], ids=["no tools", "tools"])
async def test_every_history_is_accepted_and_fits_the_official_types(provider, protocol, name, tools):
    provider.script = lambda seen: "ok"
    async with connected(provider.model(protocol, name)) as complete:
        own = (await complete(HELLO, Viewer())).provider
        for title, history in histories(own).items():
            reply = await complete(ModelRequest(history, "Be brief.", tools), Viewer())
            body = provider.requests[-1].body
            assert reply.text == "ok", title
            assert "foreign" not in json.dumps(body), title
            # Fields that the SDK does not know are dropped here, and so would make a difference.
            assert unrolled(SDK_TYPES[protocol].validate_python(body)) == body, title


async def test_a_tool_loop_with_thinking_goes_on_from_another_connection(provider, protocol):
    calls = [Call("add", {"a": 1}), Call("add", {"a": 2})]
    provider.script = [Answer("One moment.", calls, thinking="Two sums.", cached_tokens=4), "Done."]
    first = await ask(provider.model(protocol), tools=(ADD,), instructions="Add.", temperature=0)
    assert [type(block) for block in first.blocks] == [Thinking, Text, ToolUse, ToolUse]
    assert (first.stop_reason, first.usage, first.model) == ("tool_calls", Usage(10, 5, 4), "mock")
    assert first.provider.endswith(f"{protocol}:{provider.url.removeprefix('http://')}")
    assert (provider.requests[0].instructions, provider.requests[0].body["temperature"]) == ("Add.", 0)

    second = await ask(provider.model(protocol), user("Hello"), *logged(first), tools=(ADD,))
    assert second.text == "Done."
    assert provider.requests[1].results == ["done", "done"]
    assert first.blocks[2].provider_id in json.dumps(provider.requests[1].body)


async def test_thinking_is_not_sent_to_another_host(provider, protocol):
    provider.script = [Answer(calls=[Call("add")], thinking="Private.")]
    first = await ask(provider.model(protocol))
    with MockProvider(["ok"]) as other:
        await ask(other.model(protocol), user("Hello"), *logged(first))
    assert "Private." not in json.dumps(other.requests[0].body)


@pytest.mark.parametrize("protocol", ["openai", "anthropic"])
async def test_the_mock_refuses_lost_thinking_and_unanswered_calls(provider, protocol):
    model = provider.model(protocol, extra_body={"thinking": {"type": "enabled", "budget_tokens": 1024}})
    provider.script = [Answer(calls=[Call("add")], thinking="Needed.")]
    reply, answers = logged(await ask(provider.model(protocol)))
    for rest in ([reply.replace(blocks=reply.blocks[1:]), answers], [reply, user("And?")]):
        assert (await failure_of(model, user("Hello"), *rest)).kind == "provider_permanent"
    assert len(provider.complaints) == 2
    provider.complaints.clear()


async def test_images_and_errors_in_results_reach_the_model(provider, protocol):
    provider.script = ["ok"]
    await ask(provider.model(protocol), *answered("No such page", PICTURE, outcome="error"))
    [seen] = provider.requests
    assert len(seen.images) == 1
    assert "bm90IHJlYWxseSBhIFBORw==" in json.dumps(seen.images)
    if protocol != "anthropic":
        assert seen.results[0].split()[:4] == ["Error:", "No", "such", "page"]
    else:
        assert seen.messages[-1]["content"][0]["is_error"] is True


async def test_a_paused_turn_is_sent_back_to_be_continued(provider):
    provider.script = [Answer("Searching.", stop="pause"), "Found.", "More."]
    model = provider.model("anthropic")
    paused = await ask(model)
    history = [user("Hello"), *logged(paused)]
    history += logged(await ask(model, *history))
    await ask(model, *history, user("Thanks"))
    assert paused.stop_reason == "pause"
    assert provider.requests[1].messages[-1]["role"] == "assistant"
    kinds = [part["type"] for part in provider.requests[2].messages[1]["content"]]
    assert kinds == ["text", "server_tool_use", "web_search_tool_result", "text"]


def test_a_server_call_stays_open_only_until_the_user_speaks():
    server_call = Native({"type": "server_tool_use", "id": "s"})
    history = [user("Go"), assistant(server_call, use("c"), provider="here"), results(result("c", "3"))]
    assert "server_tool_use" in str(encode_messages(history, "here"))
    assert "server_tool_use" not in str(encode_messages([*history, user("Stop")], "here"))


def cached_prefixes(body):
    """The prompt up to each breakpoint, without the marks."""
    blocks = [
        *body["tools"],
        *body["system"],
        *(part for turn in body["messages"] for part in turn["content"]),
    ]
    bare = [{key: value for key, value in block.items() if key != "cache_control"} for block in blocks]
    return [bare[: at + 1] for at, block in enumerate(blocks) if "cache_control" in block]


async def test_each_request_of_a_tool_loop_reads_what_the_last_one_cached(provider):
    provider.script = [[Call("add", id="")] * 30, Answer(calls=[Call("add")], thinking="Hm."), "Done."]
    history = [user("Go")]
    for turn in range(3):
        history += logged(
            await ask(provider.model("anthropic"), *history, tools=(ADD,), instructions="Add."), turn
        )
    first, second, third = (cached_prefixes(seen.body) for seen in provider.requests)
    assert first[-1] in second
    assert second[-1] in third
    assert first[0] == third[0]
    assert first[0][-1]["text"] == "Add."


async def test_prompt_caching_can_be_turned_off(provider):
    provider.script = ["ok"]
    await ask(provider.model("anthropic", prompt_caching=False), tools=(ADD,), instructions="Add.")
    assert cached_prefixes(provider.requests[0].body) == []


async def test_extra_body_adds_fields_and_tools_but_yields_to_the_agent(provider):
    provider.script = ["ok", "ok"]
    search = {"type": "web_search_20250305", "name": "web_search"}
    model = provider.model("anthropic", extra_body={"tools": [search], "max_tokens": 99, "temperature": 1})
    await ask(model, tools=(ADD,), temperature=0)
    await ask(provider.model("openai", extra_body={"stream_options": None, "tool_choice": "auto"}))
    first, second = provider.requests
    assert (first.tools, first.body["max_tokens"], first.body["temperature"]) == (
        ["web_search", "add"],
        99,
        0,
    )
    assert set(second.body) == {"model", "stream", "messages"}


def body_for(base_url, request, name="m", field=None):
    endpoint = find_endpoint(OpenAIModel._vendor, base_url, "key", {})
    return ChatCompletions(name, endpoint, {}, field).body(request, CallOptions(CALLER))


@pytest.mark.parametrize(
    ("base_url", "setting", "field"),
    [
        (None, None, "max_completion_tokens"),
        ("https://mine.openai.azure.com/openai/v1", None, "max_completion_tokens"),
        ("http://localhost:11434/v1", None, "max_tokens"),
        (None, "max_tokens", "max_tokens"),
        ("http://localhost:11434/v1", "max_completion_tokens", "max_completion_tokens"),
    ],
)
def test_the_cap_goes_in_the_field_that_the_server_knows(base_url, setting, field):
    body = body_for(base_url, HELLO.replace(max_output_tokens=7), field=setting)
    assert {name: value for name, value in body.items() if name.startswith("max_")} == {field: 7}


async def test_a_server_that_asks_for_the_newer_field_gets_it_on_the_next_attempt(provider):
    refusal = HttpError(
        400, "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
    )
    provider.script = lambda seen: refusal if "max_tokens" in seen.body else "ok"
    request = HELLO.replace(max_output_tokens=7)
    async with connected(provider.model()) as complete:
        with pytest.raises(ModelFailure) as raised:
            await complete(request, Viewer())
        await complete(request, Viewer())
    assert raised.value.kind == "provider"
    assert provider.requests[1].body["max_completion_tokens"] == 7
    fixed = provider.model(max_tokens_field="max_tokens")
    assert (await failure_of(fixed, max_output_tokens=7)).kind == "provider_permanent"


def test_hosts_get_what_they_need_beside_calls():
    request = ModelRequest(answered("3"))
    assert body_for("https://api.deepseek.com", request)["messages"][1]["reasoning_content"] == ""
    gemini = body_for("https://generativelanguage.googleapis.com/v1beta/openai/", request)
    assert gemini["messages"][1]["tool_calls"][0]["extra_content"]["google"]["thought_signature"]
    assert "stream_options" not in body_for("https://api.mistral.ai/v1", request)


@pytest.mark.parametrize(("host", "kept"), [("api.openai.com", False), ("gateway.example", True)])
def test_a_long_id_goes_back_only_where_it_is_legal(host, kept):
    reply = assistant(use("c", provider_id="x" * 41), provider=f"openai:{host}")
    body = body_for(f"https://{host}/v1", ModelRequest([user("a"), reply, results(result("c", "3"))]))
    assert (body["messages"][2]["tool_call_id"] == "x" * 41) is kept
