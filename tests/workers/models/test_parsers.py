import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.arbitrary import places
from tests.workers.models.aids import block, completed, delta, done, item, parse, stop
from wakeline.kernel.types.messages import Native, Text, Thinking, Usage
from wakeline.workers.models.base import ModelFailure
from wakeline.workers.models.wire.assembly import MAX_REPLY_CHARS


def fragment(index=None, id=None, name=None, arguments=None):
    return delta(tool_calls=[{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}])


def call_events(protocol, *pieces):
    if protocol == "openai":
        return [fragment(0, "a", "f"), *(fragment(0, arguments=piece) for piece in pieces), "[DONE]"]
    if protocol == "responses":
        call = {"type": "function_call", "call_id": "a", "name": "f"}
        return [*item(0, call, *pieces, kind="function_call_arguments"), completed()]
    start = {"type": "tool_use", "id": "a", "name": "f", "input": {}}
    return [*block(0, start, *({"partial_json": piece} for piece in pieces)), stop()]


def text_events(protocol, *pieces):
    if protocol == "openai":
        return [*(delta(content=piece) for piece in pieces), delta("stop")]
    if protocol == "responses":
        return [*item(0, {"type": "message"}, *pieces), completed()]
    return [*block(0, {"type": "text"}, *({"text": piece} for piece in pieces)), stop()]


X1, X2 = '{"x": 1}', '{"x": 2}'
TWO = [("f", {"x": 1}), ("f", {"x": 2})]
FRAGMENTS = {
    "no index": ([(None, "a", "f", '{"x"'), (None, None, None, ": 1}"), (None, "b", "f", X2)], TWO),
    "no index, interleaved": (
        [
            (None, "a", "f", '{"x"'),
            (None, "b", "f", '{"x"'),
            (None, "a", None, ":1}"),
            (None, "b", None, ":2}"),
        ],
        TWO,
    ),
    "interleaved": ([(0, "a", "f", ""), (1, "b", "f", '{"x"'), (0, "", "", X1), (1, "", "", ":2}")], TWO),
    "index 0 twice": ([(0, "a", "f", ""), (0, None, None, X1), (0, "b", "f", ""), (0, None, None, X2)], TWO),
    "index 0 twice, no ids": ([(0, "", "f", X1), (0, "", "f", X2)], TWO),
    "index 0 twice, names first": (
        [(0, "", "f", ""), (0, "", "", X1), (0, "", "f", ""), (0, "", "", X2)],
        TWO,
    ),
    "one id, two indexes": ([(0, "a", "f", X1), (1, "a", "f", X2)], TWO),
    "one id, one index": ([(0, "a", "f", X1), (0, "a", "f", X2)], TWO),
    "two names, no arguments": ([(0, "", "f", ""), (0, "", "g", "")], [("f", {}), ("g", {})]),
    "a new id each time": ([(0, "a", "f", '{"x"'), (0, "b", None, ": 1}")], TWO[:1]),
    "header repeated at the end": ([(0, "a", "f", X1), (0, "a", "f", "")], TWO[:1]),
    "call repeated at the end": ([(0, "a", "f", '{"x"'), (0, "", "", ": 1}"), (0, "a", "f", X1)], TWO[:1]),
    "braces in a string": ([(0, "a", "f", '{"x": "{}'), (0, "a", "f", '{}"}')], [("f", {"x": "{}{}"})]),
    "name in pieces": ([(0, "a", "get_", ""), (0, None, "time", "{}")], [("get_time", {})]),
    "name after arguments": ([(0, "a", None, X1), (0, None, "f", "")], TWO[:1]),
    "nameless": ([(0, "a", "f", X1), (1, "b", "", X2)], TWO[:1]),
    "arguments already parsed": ([(0, "a", "f", {"x": 1})], TWO[:1]),
}


@pytest.mark.parametrize(("fragments", "calls"), FRAGMENTS.values(), ids=FRAGMENTS)
def test_fragments_make_the_right_calls(fragments, calls):
    reply = parse("openai", [*(fragment(*each) for each in fragments), delta("stop")])
    assert [(use.tool, use.arguments) for use in reply.blocks] == calls
    assert all(use.unparsed is None and use.call == "" for use in reply.blocks)
    assert reply.stop_reason == "tool_calls"


def nested(depth):
    return '{"a":' * depth + "1" + "}" * depth


@pytest.mark.parametrize(
    "written",
    [
        '{"a": ',
        "[1]",
        '"a"',
        '{"a": NaN}',
        '{"a": 1e999}',
        '{"a": %s}' % ("9" * 5000),
        nested(101),
        nested(9999),
    ],
    ids=lambda written: f"{written[:12]}-{len(written)}",
)
def test_arguments_that_are_no_usable_object_are_kept_as_written(protocol, written):
    [use] = parse(protocol, call_events(protocol, written)).blocks
    assert (use.arguments, use.unparsed) == ({}, written)


@pytest.mark.parametrize(
    ("pieces", "arguments"),
    [
        ([" "], {}),
        (["null"], {}),
        ([nested(100)], json.loads(nested(100))),
        (['{"a": "\ud83d', '\ude00"}'], {"a": "😀"}),
        (['{"a": "\\ud83d', '\\ude00"}'], {"a": "😀"}),
        (['{"\\udc00": "\\ud83d"}'], {"\ufffd": "\ufffd"}),
    ],
)
def test_awkward_arguments_are_parsed(protocol, pieces, arguments):
    [use] = parse(protocol, call_events(protocol, *pieces)).blocks
    assert (use.arguments, use.unparsed, use.provider_id) == (arguments, None, "a")


def test_split_surrogate_pairs_are_joined_and_lone_halves_replaced(protocol):
    reply = parse(protocol, text_events(protocol, "a\ud83d", "\ude00", "\ude00b\ud83d", "c\ud83d"))
    assert reply.text == "a😀\ufffdb\ufffdc\ufffd"


def test_a_reply_is_bounded(protocol):
    with pytest.raises(ModelFailure) as raised:
        parse(protocol, text_events(protocol, *["x" * (MAX_REPLY_CHARS // 2)] * 3))
    assert raised.value.kind == "limit"


@pytest.mark.parametrize(
    ("protocol", "events"),
    [
        ("openai", [delta(content="Hi")]),
        ("openai", [delta("error"), delta("stop"), "[DONE]"]),
        ("openai", [delta(content="Hi"), '{"choices": [', "[DONE]"]),
        ("openai", ["[" * 100_000]),
        ("responses", [*item(0, {"type": "message"}, "Hi"), "[DONE]"]),
        (
            "responses",
            [
                *item(0, {"type": "message"}),
                *item(1, {"type": "message"}, "b"),
                *item(0, {}, "a"),
                completed(),
            ],
        ),
        ("responses", [completed("incomplete", incomplete_details={"reason": "unheard_of"})]),
        ("anthropic", block(0, {"type": "text", "text": "Hi"})),
        ("anthropic", [*block(0, {"type": "text"}, {"text": "Hi"})[1:], stop()]),
        ("anthropic", [*block(0, {"type": "text", "text": "Hi"}), {"type": "message_start"}, stop()]),
    ],
)
def test_an_unfinished_or_garbled_stream_is_a_failed_attempt(protocol, events):
    with pytest.raises(ModelFailure) as raised:
        parse(protocol, events)
    assert raised.value.kind == "provider_stream"


def test_anthropic_input_tokens_include_the_cache():
    usage = {"input_tokens": 3, "cache_read_input_tokens": 100, "cache_creation_input_tokens": 20}
    start = {"type": "message_start", "message": {"id": "m", "model": "claude", "usage": usage}}
    reply = parse("anthropic", [start, stop() | {"usage": {"output_tokens": 7, "input_tokens": None}}])
    assert (reply.usage, reply.model, reply.response_id) == (Usage(123, 7, 100, 20), "claude", "m")


def test_citations_and_unknown_blocks_are_kept():
    events = [
        *block(0, {"type": "compaction", "content": None}, {"type": "compaction_delta", "content": "So far"}),
        *block(1, {"type": "text"}, {"citation": {"url": "u"}}, {"text": "Cited"}),
        {"type": "an_event_of_the_future"},
    ]
    assert parse("anthropic", [*events, stop()]).blocks == (
        Native({"type": "compaction", "content": "So far"}),
        Text("Cited", {"citations": [{"url": "u"}]}),
    )


def test_what_was_cut_off_is_not_kept_for_the_way_back():
    events = [
        *block(0, {"type": "server_tool_use", "id": "s"}, {"partial_json": '{"que'}),
        *block(1, {"type": "thinking"}, {"thinking": "Hm"}),
    ]
    assert parse("anthropic", [*events, stop("max_tokens")]).blocks == (Thinking("Hm"),)


def test_an_empty_reasoning_field_is_kept_only_beside_calls():
    opening = delta(reasoning_content="")
    assert parse("openai", [opening, delta("stop", content="Hi")]).blocks == (Text("Hi"),)
    with_call = parse("openai", [opening, fragment(0, "a", "f"), "[DONE]"])
    assert with_call.blocks[0] == Thinking("", {"field": "reasoning_content"})


DETAIL = {"type": "reasoning.text", "index": 0, "id": "r", "text": "a", "signature": "s"}
SOUND_STREAMS = {
    "openai": [
        {"id": "r", "model": "m", **delta(reasoning="a", reasoning_details=[DETAIL, DETAIL])},
        delta(content=[{"type": "thinking", "thinking": [{"text": "b"}]}, {"type": "text", "text": "c"}]),
        delta(content="d", extra_content={"k": "v"}, refusal=""),
        fragment(0, "a", "f", X1),
        fragment(0, "a", "f", X2),
        {"error": None, "usage": {"prompt_tokens": 1, "prompt_tokens_details": {"cached_tokens": 1}}},
        delta("stop"),
    ],
    "anthropic": [
        {"type": "message_start", "message": {"id": "r", "model": "m", "usage": {"input_tokens": 1}}},
        *block(0, {"type": "thinking", "thinking": ""}, {"thinking": "a"}, {"signature": "s"}),
        *block(1, {"type": "text", "text": "b"}, {"text": "c"}, {"citation": {"url": "u"}}),
        *block(2, {"type": "text", "citations": []}, {"text": "d"}),
        *block(3, {"type": "tool_use", "id": "a", "name": "f", "input": {}}, {"partial_json": X1}),
        *block(4, {"type": "server_tool_use", "id": "s"}, {"partial_json": X1}),
        *block(5, {"type": "redacted_thinking", "data": "x"}),
        stop() | {"error": None},
    ],
    "responses": [
        {"type": "response.created", "response": {"id": "r", "model": "m", "error": None}},
        *item(0, {"type": "reasoning", "id": "rs"}, "a", kind="reasoning_summary_text"),
        done(0, type="reasoning", id="rs", summary=[{"text": "a"}, {"text": "b"}], encrypted_content="x"),
        *item(1, {"type": "message", "id": "msg", "phase": "commentary"}, "c", "d"),
        done(1, type="message", id="msg", content=[{"type": "output_text", "text": "cd"}]),
        *item(2, {"type": "function_call", "call_id": "a", "name": "f"}, X1, kind="function_call_arguments"),
        done(3, type="web_search_call", id="ws"),
        completed(
            usage={"input_tokens": 1}, output=[{"type": "message", "id": "msg", "content": [{"text": "cd"}]}]
        ),
    ],
}
WORDS = st.sampled_from(
    [
        "",
        "\ud83d",
        "\ude00",
        "\0",
        "{",
        "{}",
        "text",
        "thinking",
        "tool_use",
        "type",
        "code",
        "message",
        "429",
    ]
)
JUNK = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 5) | st.just(10**400) | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=4,
)


@pytest.mark.parametrize("protocol", SOUND_STREAMS)
@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(damage=st.lists(st.tuples(st.integers(0, 999), JUNK), min_size=1, max_size=6))
def test_a_damaged_stream_gives_a_storable_reply_or_a_model_failure(protocol, damage):
    events = json.loads(json.dumps(SOUND_STREAMS[protocol]))
    spots = list(places(events))
    for at, junk in damage:
        node, key = spots[at % len(spots)]
        node[key] = junk
    try:
        outcome = parse(protocol, events).stop_reason
    except ModelFailure as failure:
        outcome = failure.kind
    assert outcome in ("stop", "tool_calls", "content_filter") or outcome.startswith("provider_")


def test_calls_are_in_the_order_of_their_indexes_and_not_of_their_arrival(protocol):
    streams = {
        "openai": [fragment(1, "b", "second", "{}"), fragment(0, "a", "first", "{}"), "[DONE]"],
        "anthropic": [
            *block(1, {"type": "tool_use", "name": "second"}),
            *block(0, {"type": "tool_use", "name": "first"}),
            stop(),
        ],
        "responses": [
            done(1, type="function_call", name="second"),
            done(0, type="function_call", name="first"),
            completed(),
        ],
    }
    assert [each.tool for each in parse(protocol, streams[protocol]).blocks] == ["first", "second"]


@pytest.mark.parametrize(
    ("protocol", "events", "reason"),
    [
        ("openai", [delta("content_filter: PROHIBITED_CONTENT")], "content_filter"),
        ("anthropic", [*block(0, {"type": "compaction", "content": "So far."}), stop("compaction")], "pause"),
        (
            "responses",
            [completed("incomplete", incomplete_details={"reason": "max_output_tokens"})],
            "length",
        ),
        ("responses", [completed("incomplete")], "length"),
        ("responses", [*item(0, {"type": "message"}, "No.", kind="refusal"), completed()], "content_filter"),
    ],
)
def test_each_providers_ways_to_end_a_reply(protocol, events, reason):
    assert parse(protocol, events).stop_reason == reason


def test_a_container_is_no_content():
    ending = {"type": "message_delta", "delta": {"stop_reason": "end_turn", "container": {"id": "box"}}}
    assert len(parse("anthropic", [*block(0, {"type": "thinking", "thinking": "Hm."}), ending]).blocks) == 1
