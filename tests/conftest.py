import contextlib
import os
import secrets
import signal

import pytest
import redis.asyncio

from tests.support.servers import RedisServer
from wakeline import Client, Worker
from wakeline.dev.private_server import find_server
from wakeline.store.store import Store

pytest.register_assert_rewrite("tests.kernel.driver")


def pytest_configure():
    # A shell's background job ignores Ctrl-C, and so would every process that the tests send it to.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def no_settings_from_outside(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("WAKELINE_", "OPENAI_", "ANTHROPIC_")) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def real_url():
    """A real server that tests share, each in its own namespace."""
    with RedisServer() as server:
        yield server.url


@pytest.fixture(scope="session")
def url(request):
    """The real server, or fakeredis on a machine that has none."""
    return request.getfixturevalue("real_url") if find_server() or os.environ.get("CI") else "memory://"


@pytest.fixture
def namespace():
    return f"t{secrets.token_hex(4)}"


@pytest.fixture
async def client(url, namespace):
    async with Client(url, namespace=namespace) as client:
        yield client


@pytest.fixture
async def store(url, namespace):
    store = await Store.open(url, namespace, patience=5)
    yield store
    await store.close()


@pytest.fixture
async def serve(url, namespace):
    """`await serve(agent, ...)` starts a worker in this process, until the test ends."""
    async with contextlib.AsyncExitStack() as stack:

        async def start(*agents, url=url, **settings):
            worker = Worker(agents, url, namespace=namespace, **{"drain": 0, **settings})
            return await stack.enter_async_context(worker)

        yield start


@pytest.fixture
async def raw(real_url):
    """A plain Redis client, as another service would have."""
    async with redis.asyncio.from_url(real_url, decode_responses=True) as connection:
        yield connection
