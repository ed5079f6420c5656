import asyncio
import contextlib
import socket
from types import SimpleNamespace

import httpx
import pytest

from tests.support.waiting import WAIT_SECONDS
from tests.wakeline.gateway.http_helpers import TOKEN, bearer
from wakeline.gateway.server import Server
from wakeline.gateway.settings import Settings
from wakeline.gateway.state import GatewayState


@pytest.fixture
async def gateway(url, namespace, monkeypatch):
    """`await gateway()` starts one in this process, and returns an HTTP client with its full token."""
    # uvicorn sleeps for 0.1 s twice before it stops, which is longer than most tests take.
    hasty = SimpleNamespace(**vars(asyncio) | {"sleep": lambda seconds: asyncio.sleep(seconds / 10)})
    monkeypatch.setattr("uvicorn.server.asyncio", hasty)
    async with contextlib.AsyncExitStack() as stack:

        async def start(token=TOKEN, origins=(), url=url, namespace=namespace):
            state = GatewayState(Settings("127.0.0.1", 0, origins, 1, token), url, namespace)
            await stack.enter_async_context(state.connection)
            server = Server(state)
            # As uvloop does for the real command. Else each answer on a kept connection waits 40 ms.
            server._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            serving = asyncio.create_task(server.serve_until_drained())
            stack.push_async_callback(asyncio.wait_for, serving, WAIT_SECONDS)
            stack.callback(server.drain)
            headers = bearer(token) if token else {}
            http = httpx.AsyncClient(base_url=server.address, headers=headers, timeout=2 * WAIT_SECONDS)
            return await stack.enter_async_context(http)

        yield start


@pytest.fixture
async def http(gateway):
    return await gateway()
