"""What goes back to the Responses API, which keeps nothing of a reply and is strict about its parts."""

import json

import pytest

from tests.support.mock_provider import Answer, Call, HttpError, Raw
from tests.workers.models.aids import (
    ADD,
    PICTURE,
    ask,
    assistant,
    completed,
    done,
    failure_of,
    item,
    logged,
    parse,
    result,
    results,
    user,
)
from tests.workers.models.test_recordings import WIRE, payloads, replay
from wakeline import OpenAIResponsesModel, SetupError, Text, Thinking, ToolUse
from wakeline.kernel.types.request import ModelRequest
from wakeline.workers.models.responses.request import encode_input

# Azure's was recorded with no encrypted reasoning.
RECORDINGS = sorted(each for each in WIRE.glob("more/responses/*.sse") if "azure" not in each.stem)
TURN = Answer("One moment.", [Call("add", {"a": 1}), Call("add", {"a": 2})], thinking="Two sums.")


@pytest.fixture
def model(provider):
    return provider.model("responses")


def kinds(seen):
    return [each.get("type", each.get("role")) for each in seen.body["input"]]


@pytest.mark.skipif(not RECORDINGS, reason="no recorded streams beside the checkout")
@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.stem)
async def test_recorded_items_go_back_as_they_came(path):
    def essence(fields):
        parts = {
            name: [(each["text"], each.get("annotations")) for each in fields.get(name) or ()]
            for name in PARTS
        }
        arguments = {"arguments": json.loads(fields.get("arguments", "{}"))}
        return {
            name: value
            for name, value in (fields | parts | arguments).items()
            if value and name not in UNSENT
        }

    PARTS, UNSENT = ("summary", "content"), ("status", "encrypted_content")
    events = payloads(path)
    finished = {each["output_index"]: each["item"] for each in events if each["type"].endswith("item.done")}
    final = events[-1]["response"]["output"]
    reply, _ = await replay(path)

    sent = encode_input(ModelRequest([user("Go"), *logged(reply)]), "here")[1 : len(finished) + 1]

    assert list(map(essence, sent)) == [essence(finished[index]) for index in sorted(finished)]
    issued = {each.get("encrypted_content") for each in (*final, *finished.values())}
    assert [bool(each.get("encrypted_content")) for each in sent] == [
        bool(each.get("encrypted_content")) for each in final
    ]
    assert {each.get("encrypted_content") for each in sent} <= issued


async def test_reasoning_and_phase_go_back_and_the_provider_stores_nothing(provider, model):
    provider.script = [TURN, "Done."]
    first = await ask(model, tools=(ADD,), instructions="Add.")
    await ask(model, user("Hello"), *logged(first), tools=(ADD,), instructions="Add.")

    one, two = (each.body for each in provider.requests)
    assert kinds(provider.requests[1]) == [
        *("system", "user", "reasoning", "message", "function_call", "function_call"),
        *["function_call_output"] * 2,
    ]
    assert (two["input"][2]["summary"][0]["text"], two["input"][3]["phase"]) == ("Two sums.", "commentary")
    assert (two["store"], two["reasoning"]) == (False, {"summary": "auto"})
    assert (one["prompt_cache_key"], one["input"]) == (two["prompt_cache_key"], two["input"][:2])
    assert "Two sums." not in json.dumps(first.blocks[0].native)


@pytest.mark.parametrize(
    "edit",
    [
        lambda blocks: blocks[1:],
        lambda blocks: (blocks[0], *blocks[2:]),
        lambda blocks: (blocks[0], Text("Redacted."), *blocks[2:]),
        lambda blocks: blocks[:3],
    ],
)
async def test_a_reply_that_lost_an_item_goes_back_with_no_reasoning_and_no_ids(provider, model, edit):
    provider.script = [TURN, "Done."]
    first = await ask(model, tools=(ADD,))
    await ask(model, user("Hello"), *logged(first.replace(blocks=edit(first.blocks))), tools=(ADD,))

    assert [each for each in provider.requests[1].body["input"] if "id" in each] == []


async def test_words_that_a_hook_edited_in_place_go_back_edited(provider, model):
    provider.script = [Answer("A secret.", thinking="Hm."), "Done."]
    thought, text = (first := await ask(model)).blocks
    edited = first.replace(blocks=(thought, text.replace(text="A long redaction.")))
    await ask(model, user("Hello"), *logged(edited), user("More"))

    assert provider.requests[1].body["input"][2]["content"][0]["text"] == "A long redaction."


@pytest.mark.parametrize("answer", [Answer(thinking="Cut off.", stop="length"), Answer(thinking="No words.")])
async def test_reasoning_with_no_follower_stays_out(provider, model, answer):
    provider.script = [answer, "Done."]
    await ask(model, user("Hello"), *logged(await ask(model)), user("More"))

    assert kinds(provider.requests[1]) == ["user"]


async def test_reasoning_that_was_not_encrypted_stays_out(provider):
    provider.script = [TURN, "Done."]
    model = provider.model("responses", extra_body={"include": None})
    await ask(model, user("Hello"), *logged(await ask(model, tools=(ADD,))), tools=(ADD,))

    assert "reasoning" not in kinds(provider.requests[1])


async def test_an_image_stays_in_its_result(provider, model):
    provider.script = ["Seen."]
    await ask(
        model, user("Look"), assistant(ToolUse("add", call="c")), results(result("c", "A page", PICTURE))
    )

    assert [each["type"] for each in provider.requests[0].body["input"][-1]["output"]] == [
        "input_text",
        "input_image",
    ]


async def test_extra_fields_merge_with_ours(provider):
    extra = {
        "reasoning": {"context": "all_turns"},
        "include": ["web_search_call.results"],
        "tools": [{"type": "web_search"}],
    }
    provider.script = ["ok"]
    await ask(provider.model("responses", extra_body=extra), tools=(ADD,), reasoning_effort="high")

    body = provider.requests[0].body
    assert body["reasoning"] == {"summary": "auto", "context": "all_turns", "effort": "high"}
    assert (len(body["include"]), [each["type"] for each in body["tools"]]) == (2, ["web_search", "function"])
    with pytest.raises(SetupError, match="previous_response_id"):
        OpenAIResponsesModel("m", extra_body={"previous_response_id": "resp_1"})


def test_a_server_may_leave_out_indexes_deltas_or_all_but_the_last_event():
    output = [
        {"type": "reasoning", "id": "rs", "summary": [{"text": "a"}, {"text": "b"}]},
        {"type": "message", "id": "msg", "content": [{"text": "Hi"}]},
        {"type": "function_call", "call_id": "c", "name": "f", "arguments": '{"x": 1}'},
    ]
    with_no_deltas = [done(None, **each) for each in output]
    for events in ([completed(output=output)], [*with_no_deltas, completed(output=output)]):
        thought, text, call = parse("responses", events).blocks
        assert (type(thought), thought.text, text.text, call.arguments) == (
            Thinking,
            "a\n\nb",
            "Hi",
            {"x": 1},
        )
    assert parse("responses", [*item(None, {"type": "message"}, "H", "i"), completed()]).text == "Hi"


@pytest.mark.parametrize(
    ("code", "kind", "suspect"),
    [
        ("server_error", "provider_stream", None),
        ("rate_limit_exceeded", "provider_rate_limited", None),
        ("insufficient_quota", "provider_permanent", None),
        ("context_length_exceeded", "provider_permanent", "length"),
        ("failed_to_download_image", "provider_permanent", "old_images"),
        ("bio_policy", "content_filter", "failed_turns"),
    ],
)
async def test_a_failed_response_has_the_kind_of_its_code(provider, model, code, kind, suspect):
    as_event = f'event: error\ndata: {{"type": "error", "code": "{code}", "message": "No."}}\n\n'
    provider.script = [Answer("Some", error=code), Raw(as_event.encode())]
    for failure in (await failure_of(model), await failure_of(model)):
        assert (failure.kind, next(iter(failure.refusal.named), None)) == (kind, suspect)


@pytest.mark.parametrize(
    ("words", "setting"),
    [
        ("Your organization must be verified to generate reasoning summaries.", "reasoning_summary"),
        ("Unsupported parameter: 'reasoning' is not supported with this model.", "reasoning_summary"),
        ("Encrypted content is not supported with this model.", "encrypted_reasoning"),
        ("Unknown parameter: 'prompt_cache_key'.", "cache_key"),
        ("Item 'rs_1' of type 'reasoning' was provided without its required following item.", "native"),
    ],
)
async def test_a_refusal_points_to_what_it_names(provider, model, words, setting):
    provider.script = [HttpError(400, words)]
    assert (await failure_of(model)).refusal.named[0] == setting
