"""Parses server-sent events from bytes, with size limits."""

from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator
from contextlib import aclosing

import httpx
from httpx_sse import EventSource

from wakeline.workers.models.base import ModelFailure

MAX_EVENT_BYTES = 16 * 2**20
# Far above the limit on a reply, because each token comes wrapped in some 300 bytes.
MAX_STREAM_BYTES = 512 * 2**20


async def read_events(chunks: AsyncIterable[bytes]) -> AsyncGenerator[tuple[str, str], None]:
    """Yield each event's name and data."""
    received = received_at_last_event = 0

    async def bounded() -> AsyncIterator[bytes]:
        nonlocal received
        async for chunk in chunks:
            received += len(chunk)
            if received - received_at_last_event > MAX_EVENT_BYTES:
                raise ModelFailure("limit", f"an event of the stream is over {MAX_EVENT_BYTES:,} bytes")
            if received > MAX_STREAM_BYTES:
                raise ModelFailure("limit", f"the stream is over {MAX_STREAM_BYTES:,} bytes")
            yield chunk
        # Some servers leave out the blank line that ends their last event.
        yield b"\n\n"

    # Events are UTF-8, perhaps with a byte order mark, whatever charset the server names.
    response = httpx.Response(
        200, headers={"content-type": "text/event-stream"}, content=bounded(), default_encoding="utf-8-sig"
    )
    async with aclosing(EventSource(response).aiter_sse()) as events:
        async for event in events:
            received_at_last_event = received
            yield event.event, event.data
