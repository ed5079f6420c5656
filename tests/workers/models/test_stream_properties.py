"""From the bytes of a response to a reply or a named failure, whatever the bytes."""

import itertools
import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.arbitrary import MOVES, SPLICES, moved, seeded, spliced
from tests.workers.models.aids import PARSERS, Viewer
from tests.workers.models.test_parsers import SOUND_STREAMS
from wakeline.kernel.types.messages import Reply
from wakeline.workers.models.base import ModelFailure
from wakeline.workers.models.http.sse import read_events

pytestmark = pytest.mark.parametrize("protocol", PARSERS)

SYNTAX = [
    b"data:",
    b"event: error",
    b"retry: ",
    b"id:",
    b":",
    b"\n",
    b"\r",
    b"\n\n",
    b"[DONE]",
    b"\xef\xbb\xbf",
]
NOISE = st.lists(st.binary(max_size=6) | st.sampled_from([*SYNTAX, b"{}", b"1", b'{"error":']), max_size=12)
CHUNK_BYTES = st.lists(st.integers(1, 400), min_size=1, max_size=3)


def on_the_wire(events):
    lines = (f"event: {event.get('type', 'message')}\ndata: {json.dumps(event)}\n\n" for event in events)
    return "".join(lines).encode()


async def outcome_of(protocol, body, sizes):
    async def chunks():
        at, size = 0, itertools.cycle(sizes)
        while at < len(body):
            yield body[at : (at := at + next(size))]

    parser = PARSERS[protocol]("here", viewer := Viewer())
    try:
        async for event, data in read_events(chunks()):
            if not parser.ended:
                parser.feed(event, data)
        reply = parser.reply()
    except ModelFailure as failure:
        assert failure.message.encode()
        return failure.kind
    assert viewer.saw_all_of(reply)
    assert msgspec.json.decode(msgspec.json.encode(reply), type=Reply) == reply
    return reply


async def check(protocol, body, sizes):
    """How the network cuts the bytes up must make no difference."""
    outcome = await outcome_of(protocol, body, [len(body)])
    assert isinstance(outcome, Reply) or outcome.startswith("provider")
    assert await outcome_of(protocol, body, sizes) == outcome


async def test_the_unchanged_stream_is_a_reply(protocol):
    assert (await outcome_of(protocol, on_the_wire(SOUND_STREAMS[protocol]), [1])).stop_reason == "tool_calls"


@seeded(100)
@given(noise=NOISE, sizes=CHUNK_BYTES)
async def test_any_bytes(protocol, noise, sizes):
    await check(protocol, b"".join(noise), sizes)


@seeded(100)
@given(splices=SPLICES, sizes=CHUNK_BYTES)
async def test_a_stream_with_bytes_changed(protocol, splices, sizes):
    await check(protocol, spliced(on_the_wire(SOUND_STREAMS[protocol]), splices), sizes)


@seeded(100)
@given(moves=MOVES)
async def test_a_stream_with_events_dropped_repeated_and_out_of_order(protocol, moves):
    await check(protocol, on_the_wire(moved(SOUND_STREAMS[protocol], moves)), [300])
