"""Streams recorded from real providers. They belong to other projects, so they are kept outside this one."""

import json
import random
from pathlib import Path

import msgspec
import pytest

from tests.support.mock_provider import Raw
from tests.workers.models.aids import ADD, PARSERS, Viewer, ask, logged, user
from wakeline.kernel.types.messages import Thinking, ToolUse, Usage
from wakeline.workers.models.anthropic.request import encode_messages
from wakeline.workers.models.base import ModelFailure
from wakeline.workers.models.http.sse import read_events

WIRE = Path(__file__).resolve().parents[4] / "shared" / "wire"
RECORDINGS = sorted([*WIRE.glob("*/*.sse"), *WIRE.glob("more/responses/*.sse")])
STOPS = {"length": "length", "max_tokens": "length", "refusal": "content_filter", "pause_turn": "pause"}

pytestmark = pytest.mark.skipif(not RECORDINGS, reason="no recorded streams beside the checkout")
each_recording = pytest.mark.parametrize(
    "path", RECORDINGS, ids=lambda path: f"{path.parent.name}/{path.stem}"
)


async def replay(path, cuts=()):
    """The reply or the failure's kind, and what a viewer saw."""
    body = path.read_bytes()

    async def chunks():
        for start, end in zip([0, *cuts], [*cuts, len(body)], strict=True):
            yield body[start:end]

    viewer = Viewer()
    parser = PARSERS[path.parent.name]("here", viewer)
    try:
        async for event, data in read_events(chunks()):
            parser.feed(event, data)
        return parser.reply(), viewer.seen
    except ModelFailure as failure:
        return failure.kind, viewer.seen


def payloads(path):
    lines = path.read_text().split("\n")
    return [json.loads(line[5:]) for line in lines if line.startswith("data:") and "[DONE]" not in line]


@each_recording
async def test_a_recording_gives_its_expected_values(path, provider):
    expected = json.loads(path.with_suffix(".expected.json").read_text())
    reply, seen = await replay(path)
    assert seen == {"text": expected["text"], "thinking": expected.get("thinking", seen["thinking"])}
    if expected["error"]:
        assert reply == ("provider_stream" if path.stem.startswith("groq") else "provider_permanent")
        return
    calls = [
        {"name": block.tool, "arguments": block.arguments if block.unparsed is None else None}
        for block in reply.blocks
        if isinstance(block, ToolUse)
    ]
    assert calls == expected["tool_calls"]
    finish = "refusal" if path.stem == "openai-refusal" else expected["finish"]
    assert reply.stop_reason == STOPS.get(finish, "tool_calls" if calls else "stop")

    provider.script = [Raw(path.read_bytes())]
    over_http = await ask(provider.model(path.parent.name))
    assert msgspec.json.encode(over_http.replace(provider="here")) == msgspec.json.encode(reply)


@each_recording
async def test_a_recording_may_be_cut_at_any_byte(path):
    size = path.stat().st_size
    whole = await replay(path)
    assert await replay(path, range(1, size)) == whole
    for seed in range(3):
        assert await replay(path, sorted(random.Random(seed).sample(range(1, size), size // 100))) == whole


@pytest.mark.parametrize(
    ("name", "usage"),
    [
        ("openai/deepseek-reasoning-tool-call", Usage(339, 83, 320)),
        ("openai/xai-reasoning-tool-call", Usage(307, 26 + 227, 306)),
        ("openai/openai-moderation-chunk", Usage(13, 11)),
        ("openai/llamacpp-length-in-reasoning", None),
        ("anthropic/server-tool", Usage(4714, 304)),
    ],
)
async def test_usage(name, usage):
    reply, _ = await replay(WIRE / f"{name}.sse")
    assert reply.usage == usage


@pytest.mark.parametrize("name", ["thinking-then-tool", "redacted-thinking", "server-tool", "pause-turn"])
async def test_anthropic_blocks_go_back_as_they_came(name):
    path = WIRE / "anthropic" / f"{name}.sse"
    blocks, inputs = {}, {}
    for event in payloads(path):
        if event["type"] == "content_block_start":
            blocks[event["index"]] = event["content_block"]
        elif event["type"] == "content_block_delta":
            for field, piece in event["delta"].items():
                if field == "partial_json":
                    inputs[event["index"]] = inputs.get(event["index"], "") + piece
                elif field != "type":
                    blocks[event["index"]][field] += piece
    for index, written in inputs.items():
        blocks[index]["input"] = json.loads(written or "{}")
        if blocks[index]["type"] == "tool_use":
            blocks[index].pop("caller", None)

    reply, _ = await replay(path)
    assert encode_messages([user("Go"), *logged(reply)], "here")[1]["content"] == list(blocks.values())


@pytest.mark.parametrize(
    "name",
    [
        "openrouter-reasoning-signature",
        "openrouter-encrypted-reasoning",
        "openrouter-gemini-parallel-tools",
        "snowflake-no-finish-reason",
    ],
)
async def test_reasoning_details_go_back_whole_and_are_stored_once(name, provider):
    path = WIRE / "openai" / f"{name}.sse"
    deltas = [choice["delta"] for chunk in payloads(path) for choice in chunk["choices"]]
    fragments = [fragment for delta in deltas for fragment in delta.get("reasoning_details", ())]
    words = "".join(fragment.get("text", "") for fragment in fragments)
    whole = {key: value for fragment in fragments for key, value in fragment.items()}

    provider.script = [Raw(path.read_bytes()), "ok"]
    reply = await ask(provider.model())
    await ask(provider.model(), user("Go"), *logged(reply), user("More"), tools=(ADD,))
    assert provider.requests[1].messages[1]["reasoning_details"] == [
        whole | ({"text": words} if words else {})
    ]
    assert isinstance(reply.blocks[0], Thinking)
    assert not words or words not in str(reply.blocks[0].native)


async def test_mistral_gets_its_thinking_back_as_a_part(provider):
    provider.script = [Raw((WIRE / "openai" / "mistral-thinking-content-list.sse").read_bytes()), "ok"]
    reply = await ask(provider.model())
    await ask(provider.model(), user("Go"), *logged(reply), user("More"))
    assert provider.requests[1].messages[1]["content"] == [
        {"type": "thinking", "thinking": [{"type": "text", "text": reply.blocks[0].text}]},
        {"type": "text", "text": "144"},
    ]
