"""The SDK's HTTP and stdio transports, set up to record response statuses and the process's stderr."""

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
_MAX_EVENT_BYTES = 64 * 2**20
_MAX_LINE_BYTES = 2**16
_CONNECT_SECONDS = 10
# Servers commonly close an idle connection after 5 s, and a call that is sent just then would be `unknown`.
_KEEP_ALIVE_SECONDS = 2


@dataclass
class Trace:
    """What the transport observed during one request, or during one connection's start-up."""

    status: int | None = None
    had_session: bool = False
    was_accepted: bool = False
    last_stderr_line: str = ""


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
            max_sse_event_size=_MAX_EVENT_BYTES,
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
        async with stdio_client(parameters, errlog=stderr.write_end) as streams:
            yield streams


class _Stderr:
    """Pipes the server's stderr to the log. uvloop's pipe transport would close the descriptor twice."""

    def __init__(self, address: Command, trace: Trace) -> None:
        self._address, self._trace = address, trace
        self._partial_line = b""
        self._read_end, write_end = os.pipe()
        self.write_end = os.fdopen(write_end, "w")
        os.set_blocking(self._read_end, False)
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(self._read_end, self._read)

    def close(self) -> None:
        self._loop.remove_reader(self._read_end)
        self._read()
        self._log(b"\n")
        self.write_end.close()
        os.close(self._read_end)

    def _read(self) -> None:
        with suppress(BlockingIOError):
            self._log(os.read(self._read_end, _MAX_LINE_BYTES))

    def _log(self, data: bytes) -> None:
        """Log whole lines only, so that no secret is split before it is redacted."""
        *lines, partial_line = (self._partial_line + data).split(b"\n")
        self._partial_line = partial_line[:_MAX_LINE_BYTES]
        for line in lines:
            if said := self._address.redactor.line(line.decode(errors="replace")):
                self._trace.last_stderr_line = said
                log.info("The MCP server %s says: %s", self._address.label, said)
