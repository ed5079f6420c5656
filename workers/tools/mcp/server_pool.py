"""An MCP server whose headers come from a function. Each distinct set of headers gets its own connection."""

import asyncio
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from wakeline.kernel.types.errors import SetupError, ToolError
from wakeline.kernel.types.messages import Content, JsonObject
from wakeline.workers.common.context import ToolContext
from wakeline.workers.common.credentials import NoCredentials, credential
from wakeline.workers.tools.mcp.address import Address
from wakeline.workers.tools.mcp.server import Server
from wakeline.workers.tools.mcp.tool_list import ListedTool

MAX_IDLE_CONNECTIONS = 64
_HOW_TOOLS_ARE_LISTED = (
    "A worker lists them once, with what the `headers` function gives for a context whose `session` is empty "
    "and whose `tenant` is None, or with no headers if that is nothing."
)


class ServerPool:
    def __init__(
        self,
        address_for: Callable[[Mapping[str, str]], Address],
        headers: Callable[..., Any],
        call_seconds: float,
    ) -> None:
        self._address_for, self._headers, self._call_seconds = address_for, headers, call_seconds
        self._servers: dict[frozenset[tuple[str, str]], Server] = {}
        """Ordered from least to most recently used."""
        self._calls = Counter[Server]()
        self._closing: set[asyncio.Task[None]] = set()

    async def aclose(self) -> None:
        await asyncio.gather(*self._closing, *(each.aclose() for each in self._servers.values()))

    async def list_tools(self) -> dict[str, ListedTool]:
        try:
            headers = await credential("headers", self._headers, ToolContext(session="", run=""), Mapping)
        except NoCredentials:
            headers = {}
        try:
            listed = await self._server(headers).list_tools()
        except SetupError as error:
            raise SetupError(f"{error} {_HOW_TOOLS_ARE_LISTED}") from None
        # The list is published, and may echo these headers.
        redactor = self._address_for(headers).redactor
        return {
            name: ListedTool(name, redactor.content(each.description), redactor.content(each.schema))
            for name, each in listed.items()
        }

    async def call(
        self, name: str, writes: bool, ctx: ToolContext, arguments: JsonObject
    ) -> list[Content] | None:
        try:
            server = self._server(await credential("headers", self._headers, ctx, Mapping))
        except (NoCredentials, SetupError) as error:
            raise ToolError(f"Not run: {str(error).removesuffix('.')}.") from None
        self._calls[server] += 1
        try:
            return await server.call(name, writes, ctx, arguments)
        finally:
            self._calls -= Counter([server])
            self._close_oldest()

    def _server(self, headers: Mapping[str, str]) -> Server:
        address = self._address_for(headers)
        key = frozenset((name.lower(), value) for name, value in headers.items())
        server = self._servers.pop(key) if key in self._servers else Server(address, self._call_seconds)
        self._servers[key] = server
        return server

    def _close_oldest(self) -> None:
        idle = [key for key, server in self._servers.items() if server not in self._calls]
        for key in idle[:-MAX_IDLE_CONNECTIONS]:
            self._closing.add(task := asyncio.create_task(self._servers.pop(key).aclose()))
            task.add_done_callback(self._closing.discard)
