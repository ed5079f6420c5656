"""Limits a response's size and replaces lone surrogates. The SDK has no limit, and fails on those."""

import re
from collections.abc import AsyncIterator

import httpx

from wakeline.workers.models.base import ModelFailure
from wakeline.workers.models.http.sse import MAX_EVENT_BYTES

MAX_STREAM_BYTES = 128 * 2**20
# An escaped backslash and a whole pair are matched too, so that neither is taken for a half.
_ESCAPE = re.compile(rb"\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w|(\\ud[89a-f]\w\w)", re.IGNORECASE)
_BLANK_LINE = re.compile(rb"\n\r?\n|\r\r")


async def guard(response: httpx.Response) -> None:
    """An httpx response hook."""
    if response.is_success and response.headers.get("content-encoding", "identity") != "identity":
        raise ModelFailure("provider_permanent", "the remote compressed its answer, though asked not to")
    # A decompressed error body could be of any size, and the status is enough.
    response.headers.pop("content-encoding", None)
    assert isinstance(response.stream, httpx.AsyncByteStream)
    is_events = response.headers.get("content-type", "").lower().startswith("text/event-stream")
    response.stream = _Guarded(response.stream, is_events and response.is_success)


class _Guarded(httpx.AsyncByteStream):
    """Yields whole events, or else the whole body, so that no escape sequence is split."""

    def __init__(self, stream: httpx.AsyncByteStream, is_events: bool) -> None:
        self._stream, self._is_events = stream, is_events

    async def __aiter__(self) -> AsyncIterator[bytes]:
        held, received = bytearray(), 0
        async for chunk in self._stream:
            searched = max(len(held) - 2, 0)
            held += chunk
            received += len(chunk)
            if len(held) > MAX_EVENT_BYTES:
                raise ModelFailure("limit", f"an answer of the remote is over {MAX_EVENT_BYTES:,} bytes")
            if received > MAX_STREAM_BYTES:
                raise ModelFailure("limit", f"the stream is over {MAX_STREAM_BYTES:,} bytes")
            if self._is_events and (ends := [blank.end() for blank in _BLANK_LINE.finditer(held, searched)]):
                yield _without_lone_surrogates(bytes(held[: ends[-1]]))
                del held[: ends[-1]]
        yield _without_lone_surrogates(bytes(held))

    async def aclose(self) -> None:
        await self._stream.aclose()


def _without_lone_surrogates(json: bytes) -> bytes:
    return _ESCAPE.sub(lambda escape: rb"\ufffd" if escape[1] else escape[0], json)
