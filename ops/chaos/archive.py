"""The trial's object store: a real S3 server, behind a proxy that can cut it off."""

import asyncio
import contextlib
import os
import signal
from collections.abc import AsyncIterator
from unittest import mock
from urllib.parse import urlsplit

from tests.support.proxy import Proxy
from tests.support.s3 import S3Server


class Archive:
    def __init__(self, server: S3Server, proxy: Proxy) -> None:
        self._server, self._proxy = server, proxy
        self.url = f"s3://{server.bucket}/chaos"

    async def freeze(self, seconds: float) -> None:
        self._server.process.send_signal(signal.SIGSTOP)
        try:
            await asyncio.sleep(seconds)
        finally:
            self._server.process.send_signal(signal.SIGCONT)

    async def cut_off(self, seconds: float) -> None:
        self._proxy.go_down()
        try:
            await asyncio.sleep(seconds)
        finally:
            self._proxy.is_down = False


@contextlib.asynccontextmanager
async def an_archive() -> AsyncIterator[Archive]:
    """The environment leads this process and its workers to it, and has no keys or endpoint of the user's."""
    with S3Server() as server:
        async with Proxy(server.endpoint) as proxy:
            variables = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
            variables |= server.variables() | {"AWS_ENDPOINT_URL": f"http://{urlsplit(proxy.url).netloc}"}
            with mock.patch.dict(os.environ, variables, clear=True):
                yield Archive(server, proxy)
