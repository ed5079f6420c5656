import contextlib
import gc
import os
import secrets
import signal
from urllib.parse import urlsplit

import pytest
import redis.asyncio

from tests.support.proxy import Proxy
from tests.support.s3 import S3Server
from tests.support.servers import RedisServer
from wakeline import Client, Worker
from wakeline.dev.private_server import find_server
from wakeline.store.store import Store

pytest.register_assert_rewrite("tests.kernel.driver")


def pytest_configure():
    # A shell's background job ignores Ctrl-C, and so would every process that the tests send it to.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Before any fixture of any scope starts a process: these would lead it to a developer's real bucket.
    for name in list(os.environ):
        if name.startswith(("AWS_", "WAKELINE_ARCHIVE")):
            del os.environ[name]


def pytest_collection_finish():
    # What is imported by now stays. Each full collection would go through it all, and stall a test for 0.5 s.
    gc.collect()
    gc.freeze()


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


@pytest.fixture(scope="session")
def s3_server():
    """A real S3 server that tests share, each under its own prefix."""
    with S3Server() as server:
        yield server


@pytest.fixture
def s3_url(s3_server, monkeypatch):
    """An empty `s3://bucket/prefix`. The environment leads this process and its children to it."""
    for name, value in s3_server.variables().items():
        monkeypatch.setenv(name, value)
    return f"s3://{s3_server.bucket}/a{secrets.token_hex(4)}"


@pytest.fixture
async def s3_proxy(s3_server, s3_url, monkeypatch):
    """Stands between `s3_url` and whatever opens it from now on. It runs on the test's loop: do not block."""
    async with Proxy(s3_server.endpoint) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{urlsplit(proxy.url).netloc}")
        yield proxy


@pytest.fixture
def folder_url(tmp_path):
    """An empty folder, as a `file://` URL."""
    (folder := tmp_path / "archive").mkdir()
    return folder.as_uri()


@pytest.fixture(params=["folder", "s3"])
def archive_url(request):
    return request.getfixturevalue(f"{request.param}_url")
