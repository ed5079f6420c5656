"""Drives page.mjs, and so the real `ai` package."""

import asyncio
import json
import queue
import secrets
from pathlib import Path
from urllib.parse import quote

from tests.support.waiting import WAIT_SECONDS
from tests.wakeline.gateway.http_helpers import body_of

HERE = Path(__file__).parent
PATH = "/v1/agents/a/ai-sdk"


class Page:
    """`messages` and `error` are the chat's. `calls`, `data`, `finishes` and `posts` are all that it has had.

    `tools` are the results that the page gives at once, by tool.
    """

    def __init__(self, node, http, *, id="s", sdk=7, headers=None, messages=(), body=None, tools=None):
        self._node, self._http, self._name = node, http, secrets.token_hex(8)
        self._settings = {"id": id, "sdk": sdk, "headers": headers, "body": body, "tools": tools}
        self._news = node.news[self._name] = queue.Queue()
        headers = {"Authorization": http.headers["Authorization"]} | (headers or {})
        node.send(
            **self._settings | {"tools": tools or {}, "headers": headers},
            page=self._name,
            api=str(http.base_url.join(PATH + ("?sdk=6" if sdk == 6 else ""))),
            messages=messages,
        )

    async def reloaded(self):
        """A new page on the same chat, with the messages that the gateway gives it."""
        path = f"{PATH}/{quote(self._settings['id'], safe='')}/messages"
        messages = body_of(await self._http.get(path, headers=self._settings["headers"]))
        page = Page(self._node, self._http, messages=messages, **self._settings)
        if messages:
            await page.do("validate")
        return page

    def start(self, method, replay=None, **argument):
        """`replay` is a response that takes the place of the gateway's."""
        options = {"body": {"replay": replay}} if replay else {}
        self._node.send(page=self._name, method=method, argument=argument or None, options=options)

    async def up_to(self, line):
        while await self._next() or line not in self.said:
            assert not self.done, self.said

    async def end(self, error=None):
        while await self._next() or not self.done:
            pass
        assert (error in (self.error or "")) if error else self.error is None, self.error
        return self.said

    async def do(self, method, error=None, **argument):
        self.start(method, **argument)
        return await self.end(error)

    async def send(self, text, **more):
        return await self.do("sendMessage", text=text, **more)

    async def stop(self):
        self.start("stop")
        await self.end()

    async def approve(self, part, approved=True, **more):
        return await self.do("addToolApprovalResponse", id=part["approval"]["id"], approved=approved, **more)

    def parts(self, **fields):
        found = (part for each in self.messages for part in each["parts"])
        return [each for each in found if fields.items() <= each.items()]

    @property
    def said(self):
        shown = ((each["role"], part) for each in self.messages for part in each["parts"])
        return [_line_of(role, part) for role, part in shown if part["type"] != "step-start"]

    async def _next(self):
        is_there = not self._news.empty()
        vars(self).update(
            self._news.get() if is_there else await asyncio.to_thread(self._news.get, True, WAIT_SECONDS)
        )


def _line_of(role, part):
    if "text" in part:
        return f"{role if part['type'] == 'text' else part['type']}: {part['text']}"
    fields = (part[name] for name in ("state", "output", "errorText", "url", "data") if name in part)
    return (
        f"{part['type']}: {' '.join(each if isinstance(each, str) else json.dumps(each) for each in fields)}"
    )


def user(text, id="m1"):
    return {"id": id, "role": "user", "parts": [{"type": "text", "text": text}]}
