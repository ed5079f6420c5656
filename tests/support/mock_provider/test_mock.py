"""The mock, as the official clients see it."""

import anthropic
import openai
import pytest
from openai.types.responses import ResponseStreamEvent
from pydantic import TypeAdapter

from tests.support.mock_provider import Answer, Call, Gate, MockProvider
from tests.support.mock_provider.binding import BETA
from tests.support.mock_provider.sdk_types import validate


def closed(**properties):
    return {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }


def formatted(schema):
    return {"text": {"format": {"type": "json_schema", "name": "out", "strict": True, "schema": schema}}}


def without(item, key):
    return {name: value for name, value in item.items() if name != key}


HI = {"role": "user", "content": "Hi"}
NUMBER = {"type": "integer"}
ADD = {"type": "function", "name": "add", "parameters": closed(default=NUMBER), "strict": True}
ASK = {
    "model": "mock",
    "input": [HI],
    "store": False,
    "include": ["reasoning.encrypted_content"],
    "tools": [ADD],
}
CLAUDE = {"model": "mock", "max_tokens": 99, "tools": [{"name": "add", "input_schema": closed()}]}
TURN = Answer("Let me add.", [Call("add", {"a": 1})], thinking="A sum.", cached_tokens=4)


@pytest.fixture
def provider():
    with MockProvider(lambda seen: "Done." if seen.follows_results else TURN) as provider:
        yield provider


@pytest.fixture
def gpt(provider):
    with openai.OpenAI(base_url=f"{provider.url}/v1", api_key=provider.key, max_retries=0) as client:
        yield client


@pytest.fixture
def claude(provider):
    with anthropic.Anthropic(base_url=provider.url, api_key=provider.key, max_retries=0) as client:

        def ask(*messages, **fields):
            with client.beta.messages.stream(**CLAUDE | fields, messages=messages) as stream:
                return stream.get_final_message()

        yield ask


def events_of(gpt, **fields):
    return list(gpt.responses.create(**ASK | fields, stream=True))


def turn_of(gpt):
    """The reasoning, the message, the call and its output."""
    items = [event.item.to_dict() for event in events_of(gpt) if event.type == "response.output_item.done"]
    return [*items, {"type": "function_call_output", "call_id": items[-1]["call_id"], "output": "3"}]


def claude_turn(claude, *messages, **fields):
    blocks = [block.to_dict() for block in claude(*messages, **fields).content]
    result = {"type": "tool_result", "tool_use_id": blocks[-1]["id"], "content": "3"}
    return {"role": "assistant", "content": blocks}, {"role": "user", "content": [result]}


def refused(provider, words, ask, *arguments, **fields):
    with pytest.raises((openai.APIStatusError, anthropic.APIStatusError)) as raised:
        ask(*arguments, **fields)
    assert words in provider.complaints.pop()
    return raised.value


def test_a_turn_with_reasoning_and_a_call_goes_round(provider, gpt):
    turn = turn_of(gpt)
    assert turn[0]["summary"] == [{"type": "summary_text", "text": "A sum."}]
    assert (turn[1]["phase"], turn[2]["arguments"]) == ("commentary", '{"a": 1}')

    picture = {"type": "input_image", "image_url": "data:image/png;base64,AA==", "detail": "auto"}
    turn[3]["output"] = [{"type": "input_text", "text": "3"}, picture]
    history = [{"role": "developer", "content": "Be brief."}, HI, HI, *turn]
    with gpt.responses.stream(**ASK | {"input": history}) as stream:
        final = stream.get_final_response()
    assert (final.output_text, final.output[0].phase) == ("Done.", "final_answer")

    seen = provider.requests[1]
    validate("responses", seen.body)
    assert [message["role"] for message in seen.messages] == ["user", "assistant", "user"]
    assert (seen.instructions, seen.prompts, seen.results) == ("Be brief.", ["Hi\nHi"], ["3"])
    assert (seen.tools, seen.images) == (["add"], [picture])


def test_events_have_the_types_of_the_sdk(gpt):
    events, adapter = events_of(gpt), TypeAdapter(ResponseStreamEvent)
    for number, event in enumerate(events):
        assert adapter.validate_python(event.to_dict()).sequence_number == number
    assert events[-1].response.usage.input_tokens_details.cached_tokens == 4
    assert events_of(gpt, include=[])[-1].response.output[0].encrypted_content is None


def test_a_reply_can_stop_fail_be_held_and_be_cut(provider, gpt):
    gate = Gate()
    provider.script = [Answer("So", stop="length"), Answer(error="server_error"), Answer(["A", gate, "B"])]
    assert events_of(gpt)[-1].response.incomplete_details.reason == "max_output_tokens"
    assert events_of(gpt)[-1].response.error.code == "server_error"
    stream = gpt.responses.create(**ASK, stream=True)
    gate.wait_reached()
    gate.open()
    assert list(stream)[-1].response.output_text == "AB"
    provider.script = [Answer("So", cut=True)]
    with pytest.raises(Exception, match=r"(?i)connection"):
        events_of(gpt)


def test_a_turn_without_ids_and_reasoning_is_taken(gpt):
    _, _, call, output = turn_of(gpt)
    history = [HI, {"role": "assistant", "content": "Let me add."}, without(call, "id"), output]
    assert events_of(gpt, input=history)[-1].type == "response.completed"


def test_broken_histories_are_refused(provider, gpt):
    thought, said, call, output = turn_of(gpt)
    long_id = {"call_id": "c" * 65}
    for words, items in [
        ("required following item", [thought, HI]),
        ("required following item", [thought, call, output]),
        ("required 'reasoning' item", [said]),
        ("required 'reasoning' item", [call, output]),
        ("could not be verified", [thought | {"encrypted_content": "gAAAAAother"}, said]),
        ("could not be verified", [thought | {"id": "rs_other"}, said]),
        ("Duplicate item", [thought, said, said]),
        ("begins with 'fc'", [call | {"id": "call_1"}, output]),
        ("keep its phase", [thought, without(said, "phase")]),
        ("No tool output found", [thought, said, call]),
        ("No tool call found", [output]),
        ("string too long", [thought, said, call | long_id, output | long_id]),
        ("illegal tool name", [thought, said, call | {"name": "a.b"}, output]),
        ("value: 'input_text'", [{"role": "assistant", "content": [{"type": "input_text", "text": "a"}]}]),
        ("value: 'output_text'", [{"role": "user", "content": said["content"]}]),
    ]:
        assert refused(provider, words, events_of, gpt, input=[HI, *items]).status_code == 400
    history = [HI, without(thought, "encrypted_content"), said]
    assert refused(provider, "not persisted", events_of, gpt, input=history).status_code == 404


def test_broken_settings_are_refused(provider, gpt):
    for words, fields in [
        ("store must be false", {"store": True}),
        ("Expected a value >= 16", {"max_output_tokens": 15}),
        ("illegal tool name", {"tools": [ADD | {"name": "a b"}]}),
        ("must be an object", {"tools": [ADD | {"parameters": NUMBER}]}),
        ("missing items", {"tools": [ADD | {"parameters": closed(a={"type": "array"})}]}),
        ("'required' is required", {"tools": [ADD | {"parameters": closed(a=NUMBER) | {"required": []}}]}),
        ("'additionalProperties' is required", formatted(closed(a={"type": "object"}))),
        ("'oneOf' is not permitted", formatted(closed(a={"oneOf": [NUMBER]}))),
        ("must have a 'type'", formatted(closed(a={}))),
        ("cannot have keywords", formatted(closed(a={"$ref": "#", "title": "A"}))),
    ]:
        refused(provider, words, events_of, gpt, **fields)


def test_formats_of_chat_and_messages_are_checked(provider, gpt, claude):
    def chat(schema):
        wanted = {"type": "json_schema", "json_schema": {"name": "out", "strict": True, "schema": schema}}
        list(gpt.chat.completions.create(model="mock", messages=[HI], response_format=wanted, stream=True))

    def message(schema):
        claude(HI, output_config={"format": {"type": "json_schema", "schema": schema}})

    for ask in (chat, message):
        ask(closed(minimum=NUMBER))
        refused(provider, "additionalProperties", ask, closed(a={"type": "object"}))
    refused(provider, "'minimum' is not supported", message, closed(a=NUMBER | {"minimum": 1}))
    linked = closed(a={"$ref": "#/$defs/A"})
    message(linked | {"$defs": {"A": NUMBER}})
    chat(linked | {"$defs": {"A": linked}})
    refused(provider, "recursive", message, linked | {"$defs": {"A": linked}})


def test_thinking_may_be_stripped_only_from_the_start(provider, claude):
    reply, results = claude_turn(claude, HI)
    stripped = [HI, reply | {"content": reply["content"][1:]}, results]
    claude(*stripped)
    refused(
        provider, "must come back", claude, *stripped, thinking={"type": "enabled", "budget_tokens": 1024}
    )
    claude(*stripped, *claude_turn(claude, HI))
    refused(provider, "must come back", claude, HI, *claude_turn(claude, HI), *stripped[1:])


def test_thinking_is_bound_to_what_came_before_it(provider, claude):
    provider.binds_thinking = True
    turn = claude_turn(claude, HI)
    marked = {"type": "text", "text": "Hi", "cache_control": {"type": "ephemeral"}}
    claude(HI | {"content": [marked]}, *turn)
    other_tools = [{"name": "sub", "input_schema": closed()}]
    for first, fields in [
        (HI, {"system": "New."}),
        (HI, {"tools": other_tools}),
        (HI | {"content": "Ho"}, {}),
    ]:
        with pytest.raises(anthropic.BadRequestError, match="The block is bound to a different conversation"):
            claude(first, *turn, **fields)
    assert not provider.complaints

    drop = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
    reply = claude(HI, *turn, system="New.", thinking=drop, betas=[BETA])
    assert [each.path for each in reply.input_transformations] == ["messages.1.content.0"]
    validate("anthropic", provider.requests[-1].body)
    refused(provider, "block_binding", claude, HI, thinking=drop)


def test_thinking_after_a_pause_stays_bound(provider, claude):
    provider.binds_thinking = True
    provider.script = [
        Answer("Wait.", thinking="One.", stop="pause"),
        Answer("Found.", thinking="Two."),
        "Bye.",
    ]
    blocks = [block.to_dict() for block in claude(HI).content]
    blocks += [block.to_dict() for block in claude(HI, {"role": "assistant", "content": blocks}).content]
    assert claude(HI, {"role": "assistant", "content": blocks}, HI).content[0].text == "Bye."


BODIES = {
    "openai": {"model": "mock", "stream": True, "messages": [HI]},
    "anthropic": CLAUDE | {"stream": True, "messages": [HI], "temperature": 0.5},
    "responses": ASK | {"stream": True},
}


@pytest.mark.parametrize(
    ("protocol", "change", "fault"),
    [
        ("openai", {"stream": 1}, "stream: wrong value 1"),
        ("openai", {"messages": [HI | {"extra": 1}]}, "messages.0.extra: unknown key"),
        ("openai", {"messages": [{"role": "tool", "content": "3"}]}, "messages.0.tool_call_id: missing"),
        ("anthropic", {"top_q": 1}, "top_q: unknown key"),
        ("anthropic", {"betas": [BETA]}, "betas: unknown key"),
        ("anthropic", {"temperature": "hot"}, "temperature: wrong value 'hot'"),
        ("anthropic", {"system": [{"type": "text"}]}, "system.0.text: missing"),
        ("responses", {"max_output_tokens": True}, "max_output_tokens: wrong value True"),
        ("responses", {"tools": [without(ADD, "strict")]}, "tools.0.strict: missing"),
        (
            "responses",
            {"input": [HI | {"content": [{"type": "input_text", "text": "a", "b": 1}]}]},
            "input.0.content.0.b: unknown key",
        ),
    ],
)
def test_validate_names_the_fault(protocol, change, fault):
    validate(protocol, BODIES[protocol])
    with pytest.raises(AssertionError) as raised:
        validate(protocol, BODIES[protocol] | change)
    assert str(raised.value) == fault
