"""A webhook's receiver on loopback, which verifies each post with the Standard Webhooks library."""

import asyncio
import base64
import inspect
from typing import NamedTuple

import standardwebhooks
from aiohttp import web

from tests.support.waiting import until
from wakeline import Webhook

SECRET = "whsec_" + base64.b64encode(b"a key that only these tests have").decode()


class Post(NamedTuple):
    id: str
    body: dict
    headers: dict
    target: str


class Receiver:
    """`answer` is a status, or a function of the body and the request that gives one or a response."""

    def __init__(self):
        self.posts, self.answer, self.released = [], 204, asyncio.Event()

    async def __aenter__(self):
        self._runner = web.ServerRunner(web.Server(self._receive, access_log=None), shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.host = f"127.0.0.1:{self._runner.addresses[0][1]}"
        self.url = f"http://{self.host}/hook"
        return self

    async def __aexit__(self, *_):
        self.released.set()
        await self._runner.cleanup()

    def webhook(self, name="crm"):
        return Webhook(name, url=self.url, secret=SECRET)

    async def hang(self, *_):
        await self.released.wait()
        return 204

    async def until_got(self, count):
        await until(lambda: len(self.posts) >= count)
        return self.posts

    async def _receive(self, request):
        headers = {name.lower(): value for name, value in request.headers.items()}
        body = standardwebhooks.Webhook(SECRET).verify(await request.read(), headers)
        self.posts.append(Post(headers["webhook-id"], body, headers, request.path_qs))
        answer = self.answer(body, request) if callable(self.answer) else self.answer
        answer = await answer if inspect.isawaitable(answer) else answer
        return web.Response(status=answer) if isinstance(answer, int) else answer
