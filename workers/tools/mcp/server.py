"""A worker's client for one MCP server. All calls share one connection, which is reopened when lost."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from mcp import Client
from mcp.types import CallToolResult

from wakeline.kernel.types.errors import SetupError, ToolError
from wakeline.kernel.types.messages import Content, JsonObject
from wakeline.workers.common.context import ToolContext
from wakeline.workers.common.library_logs import filter_library_logs, redacting
from wakeline.workers.common.user_code import in_own_thread
from wakeline.workers.tools.mcp import connection as connections
from wakeline.workers.tools.mcp.address import Address
from wakeline.workers.tools.mcp.connection import Connection
from wakeline.workers.tools.mcp.content import blocks_of
from wakeline.workers.tools.mcp.faults import describe_fault, fault_kind
from wakeline.workers.tools.mcp.tool_list import ListedTool
from wakeline.workers.tools.mcp.transports import Trace, tracing
from wakeline.workers.tools.results.placement import is_small

MAX_PAGES = 200
MAX_TOOLS = 2000


class NoResultFromServer(Exception):
    """A `write` call may have run. This is not a ToolError, so the call's outcome is `unknown`."""


class _BadList(Exception):
    pass


class Server:
    def __init__(self, address: Address, call_seconds: float) -> None:
        filter_library_logs()
        self._address, self._call_seconds = address, call_seconds
        self._alive: set[Connection] = set()
        self._is_closed = False
        self._connection = self._open()

    async def aclose(self) -> None:
        self._is_closed = True
        for connection in self._alive:
            connection.close()
        if self._alive:
            await asyncio.wait([connection.task for connection in self._alive])

    async def list_tools(self) -> dict[str, ListedTool]:
        connection = self._connection
        await connection.settled.wait()
        fault = connection.fault
        if client := connection.client:
            with self._traced() as trace:
                try:
                    async with asyncio.timeout(connections.TIMEOUT_SECONDS):
                        return await _every_page(client)
                except TimeoutError:
                    fault = "it did not answer in time"
                except _BadList as error:
                    fault = str(error)
                except Exception as error:
                    fault = connection.fault or describe_fault(error, trace, self._address.redactor)
        await self.aclose()
        said = f" Its last words: {words}" if (words := connection.trace.last_stderr_line) else ""
        raise SetupError(
            f"The tools of the MCP server {self._address.label} cannot be listed: {fault}.{said}"
        )

    async def call(
        self, name: str, writes: bool, ctx: ToolContext, arguments: JsonObject, *, may_resend: bool = True
    ) -> list[Content] | None:
        connection, client = await self._connected()
        with connection.in_use(), self._traced() as trace:
            try:
                result = await client.call_tool(name, arguments)
            except (Exception, asyncio.CancelledError) as error:
                if isinstance(error, asyncio.CancelledError) and _is_cancelled():
                    raise
                kind, fault = fault_kind(error, trace), describe_fault(error, trace, self._address.redactor)
            else:
                return await self._blocks(result, writes)
        if kind in ("session_lost", "wrong_protocol"):
            connection.retire()
        if kind == "session_lost" and may_resend and not ctx.cancelled:
            return await self.call(name, writes, ctx, arguments, may_resend=False)
        if kind != "unknown":
            raise self._not_run(fault)
        message = f"The MCP server {self._address.label} gave no result: {fault}."
        raise NoResultFromServer(message) if writes else ToolError(message)

    async def _blocks(self, result: CallToolResult, writes: bool) -> list[Content] | None:
        if is_small(result):
            return blocks_of(result, self._address.redactor)
        blocks: asyncio.Future[list[Content] | None]
        blocks = in_own_thread(lambda: blocks_of(result, self._address.redactor), "wakeline-result")
        while writes and not blocks.done():
            with suppress(asyncio.CancelledError):  # The server has acted, so its result is still reported.
                await asyncio.wait([blocks])
        return await blocks

    async def _connected(self) -> tuple[Connection, Client]:
        if self._is_closed:
            raise ToolError("Not run: the worker is stopping.")
        if not self._connection.is_open:
            self._connection = self._open()
        connection = self._connection
        if not connection.settled.is_set():
            # The call's own time-out would make it `unknown`, though nothing was sent.
            with suppress(TimeoutError):
                async with asyncio.timeout(self._call_seconds / 2):
                    await connection.settled.wait()
        if not (connection.client and connection.is_open):
            raise self._not_run(connection.fault or "it did not answer in time")
        return connection, connection.client

    def _open(self) -> Connection:
        connection = Connection(self._address, self._call_seconds)
        self._alive.add(connection)
        connection.task.add_done_callback(lambda _: self._alive.discard(connection))
        return connection

    def _not_run(self, fault: str) -> ToolError:
        return ToolError(f"Not run. The MCP server {self._address.label} did not take the call: {fault}.")

    @contextmanager
    def _traced(self) -> Iterator[Trace]:
        token = tracing.set(trace := Trace())
        try:
            with redacting(self._address.redactor.line):
                yield trace
        finally:
            tracing.reset(token)


async def _every_page(client: Client) -> dict[str, ListedTool]:
    tools: dict[str, ListedTool] = {}
    cursor, saw_empty = None, False
    for _ in range(MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        for tool in page.tools:
            tools.setdefault(tool.name, ListedTool(tool.name, tool.description or "", tool.input_schema))
        if len(tools) > MAX_TOOLS:
            raise _BadList(f"it has more than {MAX_TOOLS} tools")
        cursor = page.next_cursor
        # An empty cursor is a cursor too, but a server that sends it twice means "no more".
        if cursor is None or (cursor == "" and saw_empty):
            return tools
        saw_empty |= cursor == ""
    raise _BadList(f"its list has not ended after {MAX_PAGES} pages")


def _is_cancelled() -> bool:
    """Whether a CancelledError is meant for this task, and has not just escaped from one of the SDK's."""
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0
