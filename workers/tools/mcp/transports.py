"""The SDK's two transports, set up so that we learn what became of a request and of a process."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import httpx2
from mcp import StdioServerParameters, stdio_client
from mcp.client.streamable_http import MCP_SESSION_ID, streamable_http_client

from wakeline.workers.common.logs import log
from wakeline.workers.tools.mcp.address import Command, Url

# Well above the limit of a tool's result, so that a large one is cut and not lost.
_MOST_EVENT_BYTES = 64 * 2**20
_MOST_LINE_BYTES = 2**16
_CONNECT_SECONDS = 10
# Servers commonly close an idle connection after 5 s, and a call that is sent just then would be `unknown`.
_KEEP_ALIVE_SECONDS = 2


@dataclass
class Trace:
    """What was seen of one request, or of one start."""

    status: int | None = None
    had_session: bool = False
    was_accepted: bool = False
    last_words: str = ""


# The SDK posts each message in the context of its sender.
tracing: ContextVar[Trace] = ContextVar("mcp_trace")


@asynccontextmanager
async def over_http(address: Url, call_seconds: float) -> AsyncIterator[tuple[Any, Any]]:
    async with (
        httpx2.AsyncClient(
            headers=address.headers,
            timeout=httpx2.Timeout(None, connect=min(_CONNECT_SECONDS, call_seconds / 2)),
            limits=httpx2.Limits(max_keepalive_connections=20, keepalive_expiry=_KEEP_ALIVE_SECONDS),
            event_hooks={"response": [_note_response]},
        ) as client,
        streamable_http_client(
            address.url,
            http_client=client,
            max_sse_event_size=_MOST_EVENT_BYTES,
            keep_open_on_network_error=True,
        ) as streams,
    ):
        yield streams


async def _note_response(response: httpx2.Response) -> None:
    if response.request.method == "POST" and (trace := tracing.get(None)):
        trace.status = response.status_code
        trace.had_session = MCP_SESSION_ID in response.request.headers
        trace.was_accepted |= response.is_success


@asynccontextmanager
async def over_stdio(address: Command, trace: Trace) -> AsyncIterator[tuple[Any, Any]]:
    """The SDK gives the child `env` and a few harmless variables, and ends it on the way out."""
    parameters = StdioServerParameters(command=address.words[0], args=address.words[1:], env=address.env)
    with closing(_Stderr(address, trace)) as stderr:
        async with stdio_client(parameters, errlog=stderr.inlet) as streams:
            yield streams


class _Stderr:
    """A pipe into the log. It is read by hand, as uvloop's pipe transport closes its descriptor twice."""

    def __init__(self, address: Command, trace: Trace) -> None:
        self._address, self._trace = address, trace
        self._begun = b""
        self._outlet, inlet = os.pipe()
        self.inlet = os.fdopen(inlet, "w")
        os.set_blocking(self._outlet, False)
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(self._outlet, self._read)

    def close(self) -> None:
        self._loop.remove_reader(self._outlet)
        self._read()
        self._log(b"\n")
        self.inlet.close()
        os.close(self._outlet)

    def _read(self) -> None:
        with suppress(BlockingIOError):
            self._log(os.read(self._outlet, _MOST_LINE_BYTES))

    def _log(self, data: bytes) -> None:
        """Whole lines only, so that no cut splits a secret."""
        *lines, begun = (self._begun + data).split(b"\n")
        self._begun = begun[:_MOST_LINE_BYTES]
        for line in lines:
            if said := self._address.veil.line(line.decode(errors="replace")):
                self._trace.last_words = said
                log.info("The MCP server %s says: %s", self._address.label, said)
