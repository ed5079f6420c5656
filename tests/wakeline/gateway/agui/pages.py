"""Drives page.mjs, and so the real `@ag-ui/client`."""

import asyncio
import queue
import secrets
from pathlib import Path

from tests.support.waiting import WAIT_SECONDS

HERE = Path(__file__).parent
FINAL = ("RUN_FINISHED", "RUN_ERROR")


class Page:
    """`events` are those of its last run, and `messages` are the client's list after it."""

    def __init__(self, node, http=None, agent="a", thread="s", headers=None):
        self.http, self.headers, self.events, self.messages = http, headers or {}, [], []
        self._node, self._agent, self._thread, self._name = node, agent, thread, secrets.token_hex(8)
        self._news = node.news[self._name] = queue.Queue()

    def start(self, *added, replay=None, keep=None, **parameters):
        """A string is a user's message. With `keep`, the list is first cut to that many."""
        self.events = []
        self._node.send(
            page=self._name,
            url=self.http and str(self.http.base_url.join(f"/v1/agents/{self._agent}/ag-ui")),
            headers=self.http and {"Authorization": self.http.headers["Authorization"]} | self.headers,
            thread=self._thread,
            add=[user(each) if isinstance(each, str) else each for each in added],
            parameters=parameters,
            replay=replay,
            keep=keep,
        )

    async def up_to(self, kind):
        while not self.events or self.events[-1]["type"] != kind:
            news = await self._next()
            assert "event" in news, (news, self.events)

    async def end(self):
        """The final event. The client has found no fault, and nothing is left open."""
        news = await self._last()
        assert (news["error"], news["warnings"]) == (None, []), self.events
        assert [kind for kind in self.kinds if kind in FINAL] == self.kinds[-1:]
        opened, closed = (sum(kind.endswith(end) for kind in self.kinds) for end in ("_START", "_END"))
        assert opened == closed
        return self.events[-1]

    async def run(self, *added, **parameters):
        self.start(*added, **parameters)
        return await self.end()

    async def abort(self):
        self._node.send(page=self._name, abort=True)
        await self._last()

    @property
    def kinds(self):
        return [each["type"] for each in self.events]

    @property
    def said(self):
        return list(map(line_of, self.messages))

    async def _next(self):
        is_there = not self._news.empty()
        news = self._news.get() if is_there else await asyncio.to_thread(self._news.get, True, WAIT_SECONDS)
        self.events += [news["event"]] if "event" in news else []
        return news

    async def _last(self):
        while "event" in (news := await self._next()):
            pass
        self.messages = news["messages"]
        return news


def user(content, id=None):
    return {"id": id or secrets.token_hex(4), "role": "user", "content": content}


def line_of(message):
    calls = [each["function"] for each in message.get("toolCalls", ())]
    words = [message.get("content"), *(each["name"] + each["arguments"] for each in calls)]
    return f"{message['role']}: {' '.join(map(str, filter(None, words)))}"


def resolved(interrupt, payload):
    return {"interruptId": interrupt["id"], "status": "resolved", "payload": payload}
