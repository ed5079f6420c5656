"""Agents that repeat what they are told, so that a prompt's text reaches every place that it can."""

import asyncio
import contextlib

from wakeline import Agent, Projection, tool
from wakeline.store.store import Store
from wakeline.testing import FunctionModel, call

SECRET = "swordfish"


def said(request):
    return next(each.text for each in reversed(request.messages) if each.role == "user")


def echo(name="echo", **settings):
    return Agent(name, model=FunctionModel(lambda request: f"You said {said(request)}"), **settings)


def calling(name, tool_name, argument="word", **settings):
    def reply(request):
        last = request.messages[-1]
        if last.role == "user":
            return call(tool_name, **{argument: last.text})
        return last.blocks[0].content[0].text

    return Agent(name, model=FunctionModel(reply), **settings)


def delegating(name, child, **settings):
    return calling(name, getattr(child, "agent", child).name, "task", delegates=[child], **settings)


@tool(approval=True)
def sign(word: str) -> str:
    """Sign."""
    return word


def asking(name="asker", **settings):
    return calling(name, "sign", tools=[sign], **settings)


class Gate:
    """A `write` tool that waits until it is let through."""

    def __init__(self):
        self.entered, self.open, self.left = asyncio.Event(), asyncio.Event(), asyncio.Event()

        @tool
        async def pay(word: str) -> str:
            """Pay."""
            self.entered.set()
            await self.open.wait()
            self.left.set()
            return f"Paid for {word}"

        self.tool = pay

    def agent(self, name="payer", **settings):
        return calling(name, "pay", tools=[self.tool], **settings)


class Words(Projection):
    name = "words"

    def fold(self, row, event):
        return [*(row or []), event.blocks[0].text] if event.type == "user_message" else row


class WordsElsewhere(Words):
    def __init__(self):
        self.rows = {}

    async def load(self, session):
        return self.rows.get(session)

    async def save(self, session, position, row, previous):
        if is_current := self.rows.get(session, [None])[0] == previous:
            self.rows[session] = position, row
        return is_current

    async def delete(self, session):
        self.rows.pop(session, None)


@contextlib.asynccontextmanager
async def a_store(url, namespace):
    store = await Store.open(url, namespace, patience=5)
    try:
        yield store
    finally:
        await store.close()


async def listed(client):
    return [each.session for each in await client.sessions()]
