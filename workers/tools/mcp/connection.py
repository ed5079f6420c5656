"""One connection to an MCP server, from its handshake to its end.

It lives in a task of its own. The SDK cancels the task that opened a connection when that fails, and
this must never be a run's task or the worker's.
"""

import asyncio
import contextvars
import math
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any, Self

import anyio
from mcp import Client, MCPError, types
from mcp.shared.message import SessionMessage

from wakeline.workers.common.library_logs import redacting
from wakeline.workers.common.logs import log
from wakeline.workers.tools.mcp.address import Address, Url
from wakeline.workers.tools.mcp.faults import describe_fault
from wakeline.workers.tools.mcp.tool_list import repaired_tools
from wakeline.workers.tools.mcp.transports import Trace, over_http, over_stdio, tracing

TIMEOUT_SECONDS = 30.0
# Some servers print a banner where only messages belong.
_MAX_INVALID_LINES = 100


class Connection:
    """After `settled` is set, there is either a `client` or a `fault`. It accepts calls while `is_open`."""

    def __init__(self, address: Address, call_seconds: float) -> None:
        self.client: Client | None = None
        self.fault = ""
        self.is_open = True
        self.settled = asyncio.Event()
        self.trace = Trace()
        self._address, self._call_seconds = address, call_seconds
        self._calls = 0
        self._needs_check = asyncio.Event()
        self._scope = anyio.CancelScope()
        # In an empty context, as it outlives the call that it was made for.
        self.task = asyncio.create_task(self._run(), context=contextvars.Context())

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self._calls += 1
        try:
            yield
        except asyncio.CancelledError:
            self._needs_check.set()
            raise
        finally:
            self._calls -= 1
            if not self.is_open:
                self.retire()

    def retire(self) -> None:
        """Close it once the calls that are under way have their answers."""
        self.is_open = False
        if not self._calls:
            self.close()

    def close(self) -> None:
        self.is_open = False
        # The SDK's clean-up, which ends the child process, is shielded from this but not from `task.cancel`.
        self._scope.cancel()

    async def _run(self) -> None:
        tracing.set(self.trace)
        try:
            with redacting(self._address.redactor.line), self._scope:
                self._scope.deadline = anyio.current_time() + TIMEOUT_SECONDS
                # Validating a result would run untrusted regular expressions, after the call took effect.
                async with Client(self._transport(), cache=None, validate_tool_results=False) as self.client:
                    self.settled.set()
                    await self._watch(self.client)
        except Exception as error:
            self._lose(describe_fault(error, self.trace, self._address.redactor))
        finally:
            self._lose("it closed the connection")
            self.client = None
            self.settled.set()

    async def _watch(self, client: Client) -> None:
        """After a cancelled call, check that the server still answers. If not, the connection ends."""
        while True:
            self._scope.deadline = math.inf
            await self._needs_check.wait()
            self._needs_check.clear()
            # A server that takes one request at a time may rightly be busy for as long as a call lasts.
            self._scope.deadline = anyio.current_time() + max(TIMEOUT_SECONDS, self._call_seconds)
            with suppress(MCPError, ValueError):
                await client.list_tools()

    @asynccontextmanager
    async def _transport(self) -> AsyncIterator[tuple[Any, Any]]:
        address = self._address
        async with (
            over_http(address, self._call_seconds)
            if isinstance(address, Url)
            else over_stdio(address, self.trace)
        ) as (incoming, outgoing):
            yield _Incoming(incoming, self._on_end), outgoing

    def _on_end(self, is_invalid: bool) -> None:
        if is_invalid:
            self._lose("what it writes is not MCP")
        elif self.client or self._scope.cancel_called:
            self._lose("it closed the connection")
        # Otherwise the handshake is failing, and its own error is more informative.

    def _lose(self, fault: str) -> None:
        if self.fault:
            return
        is_late = anyio.current_time() >= self._scope.deadline
        self.fault = "it did not answer in time" if is_late else fault
        if self.client and self.is_open:
            log.warning("Lost the MCP server %s: %s.", self._address.label, self.fault)
        self.close()


class _Incoming:
    """Wraps the stream of the server's messages to report when it ends, which the SDK does not."""

    def __init__(self, stream: Any, on_end: Callable[[bool], None]) -> None:
        self._stream, self._on_end = stream, on_end
        self._invalid_lines = 0

    async def __anext__(self) -> object:
        item = await anext(self._stream)
        self._invalid_lines = 0 if isinstance(item, SessionMessage) else self._invalid_lines + 1
        if self._invalid_lines > _MAX_INVALID_LINES:
            raise StopAsyncIteration
        match item:
            case SessionMessage(message=types.JSONRPCResponse(result={"tools": list(tools)} as result)):
                result["tools"] = repaired_tools(tools)
        return item

    def __aiter__(self) -> Self:
        return self

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._on_end(self._invalid_lines > _MAX_INVALID_LINES)
        await self._stream.aclose()
