"""Helpers to start the test servers and to call their tools."""

import asyncio
import contextlib
import json
import os
import socket
import sys
from pathlib import Path

import uvicorn
from starlette.requests import Request
from starlette.responses import PlainTextResponse

from tests.support.waiting import until
from tests.workers.tools.mcp.shop import Shop
from wakeline import MCP, ToolContext

SHOP = [sys.executable, Path(__file__).with_name("shop.py")]


def faulty_server(behaviour, pid_file, tools=(), **settings):
    script = Path(__file__).with_name("faulty_server.py")
    return MCP([sys.executable, "-S", script, behaviour, pid_file, json.dumps(tools)], **settings)


def is_running(pid):
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return False
    return True


class Tools(dict):
    async def call(self, name, /, **arguments):
        tool = self[name]
        return await tool._bind(ToolContext(session="s", run="r"), tool._parse(arguments))()

    async def text(self, name, /, **arguments):
        return "\n".join(block.text for block in await self.call(name, **arguments))


@contextlib.asynccontextmanager
async def connected(source):
    async with source._connect() as tools:
        yield Tools({tool._spec.name: tool for tool in tools})


class HttpShop(Shop):
    """The shop server on loopback. With `sessions` it speaks only the older, session-based protocol.

    `instead(request)` may return a response that replaces the shop's.
    """

    def __init__(self):
        super().__init__()
        self.sessions, self.instead, self.requests = False, lambda request: None, []
        self._port, self._running = 0, None

    @property
    def url(self):
        return f"http://127.0.0.1:{self._port}/mcp"

    async def start(self):
        self._app = self.server().streamable_http_app()
        listener = socket.create_server(("127.0.0.1", self._port))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._port = listener.getsockname()[1]
        config = uvicorn.Config(self._handle, interface="asgi3", log_config=None, access_log=False, ws="none")
        config.load()
        self._running = uvicorn.Server(config)
        self._running.lifespan = config.lifespan_class(config)
        await self._running.startup([listener])

    async def kill(self):
        """As if its process had died: no goodbyes, and every session is forgotten."""
        running, self._running = self._running, None
        if running:
            running.servers[0].close()
            for connection in list(running.server_state.connections):
                connection.transport.abort()
            await until(lambda: not running.server_state.connections)
            for task in running.server_state.tasks:
                task.cancel()
            await asyncio.gather(*running.server_state.tasks, return_exceptions=True)
            await running.lifespan.shutdown()

    async def _handle(self, scope, receive, send):
        app = self._app
        if scope["type"] == "http":
            self.requests.append(request := Request(scope))
            if self.sessions and request.headers.get("mcp-protocol-version", "") >= "2026":
                app = PlainTextResponse("Unsupported protocol version", 400)
            app = self.instead(request) or app
        await app(scope, receive, send)
