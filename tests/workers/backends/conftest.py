import contextlib

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from tests.support.a2a_server import A2AServer
from tests.workers.backends.talk import Talk
from wakeline.workers.backends.a2a import task_search


@pytest.fixture(autouse=True)
def short_grace(monkeypatch):
    monkeypatch.setattr(task_search, "GRACE_S", 0.04)


@pytest.fixture
async def stack():
    async with contextlib.AsyncExitStack() as stack:
        yield stack


@pytest.fixture
def remote(stack):
    """`await remote(agent, ...)` starts an A2A server."""
    return lambda *arguments, **settings: stack.enter_async_context(A2AServer(*arguments, **settings))


@pytest.fixture
def site(stack):
    """`await site(handler)` starts a plain HTTP server, and returns its URL."""

    async def start(handler):
        async def handle(request):
            answer = await handler(request)
            return web.Response(text=answer) if isinstance(answer, str) else answer

        server = RawTestServer(handle)
        await server.start_server(access_log=None)
        stack.push_async_callback(server.close)
        return f"http://127.0.0.1:{server.port}"

    return start


@pytest.fixture
def talk_to(stack):
    async def connect(backend):
        return Talk(await stack.enter_async_context(backend._connect()))

    return connect
