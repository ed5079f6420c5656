"""Helpers to build histories, call models and feed parsers."""

import json
from contextlib import asynccontextmanager
from functools import partial

import msgspec
import pytest

from wakeline.kernel.types.definition import ToolSpec
from wakeline.kernel.types.messages import Image, Message, Text, ToolResult, ToolUse, thinking_of
from wakeline.kernel.types.request import ModelRequest
from wakeline.workers.common.context import ToolContext
from wakeline.workers.models.anthropic.stream import EventParser
from wakeline.workers.models.base import CallOptions, ModelFailure
from wakeline.workers.models.openai.stream import ChunkParser
from wakeline.workers.models.responses.stream import ResponseParser

PARSERS = {"openai": ChunkParser, "anthropic": EventParser, "responses": ResponseParser}
PICTURE = Image(b"not really a PNG", "image/png")
ADD = ToolSpec("add", "Add numbers.", {"type": "object", "properties": {"a": {"type": "integer"}}})


def blocks_of(parts):
    return tuple(Text(part) if isinstance(part, str) else part for part in parts)


def user(*parts):
    return Message("user", blocks_of(parts))


def assistant(*parts, **fields):
    return Message("assistant", blocks_of(parts), **fields)


def result(call, *parts, outcome="ok"):
    return ToolResult(call, blocks_of(parts), outcome)


def results(*blocks):
    return Message("tool", blocks)


def logged(reply, turn=0):
    """The reply as the kernel gives it back: calls numbered, stored as JSON, each call answered."""
    blocks = [
        block.replace(call=f"c{turn}.{at}") if isinstance(block, ToolUse) else block
        for at, block in enumerate(reply.blocks)
    ]
    stored = msgspec.json.encode(Message("assistant", tuple(blocks), reply.provider))
    answers = [result(block.call, "done") for block in blocks if isinstance(block, ToolUse)]
    return [msgspec.json.decode(stored, type=Message), *([results(*answers)] if answers else [])]


class Viewer:
    def __init__(self):
        self.seen = {"text": "", "thinking": ""}

    def __call__(self, kind, piece):
        assert piece.encode()
        self.seen[kind] += piece

    def saw_all_of(self, reply):
        return self.seen == {"text": reply.text, "thinking": thinking_of(reply.blocks)}


HELLO = ModelRequest([user("Hello")])


CALLER = ToolContext(session="s", run="r")


@asynccontextmanager
async def connected(model, **options):
    async with model._connect() as connection:
        yield partial(connection.call, options=CallOptions(CALLER, **options))


async def ask(model, *messages, output_schema=None, **fields):
    viewer = Viewer()
    async with connected(model, output_schema=output_schema) as complete:
        reply = await complete(ModelRequest(messages or HELLO.messages, **fields), viewer)
    assert viewer.saw_all_of(reply)
    return reply


async def failure_of(model, *messages, **fields):
    with pytest.raises(ModelFailure) as raised:
        await ask(model, *messages, **fields)
    return raised.value


def parse(protocol, events):
    viewer = Viewer()
    parser = PARSERS[protocol]("here", viewer)
    for event in events:
        parser.feed("message", event if isinstance(event, str) else json.dumps(event))
    reply = parser.reply()
    assert viewer.saw_all_of(reply)
    assert msgspec.json.encode(reply)
    return reply


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


def block(index, start, *deltas):
    return [
        {"type": "content_block_start", "index": index, "content_block": start},
        *({"type": "content_block_delta", "index": index, "delta": each} for each in deltas),
    ]


def item(index, fields, *deltas, kind="output_text"):
    """A Responses item that is added, and then streams these pieces."""
    return [
        {"type": "response.output_item.added", "output_index": index, "item": fields},
        *({"type": f"response.{kind}.delta", "output_index": index, "delta": each} for each in deltas),
    ]


def done(index, **fields):
    return {"type": "response.output_item.done", "output_index": index, "item": fields}


def completed(kind="completed", **response):
    return {"type": f"response.{kind}", "response": {"status": kind, **response}}


def stop(reason="end_turn"):
    return {"type": "message_delta", "delta": {"stop_reason": reason}}
