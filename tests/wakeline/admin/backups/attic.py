"""Sessions with children, keys, large content and a long result, for a namespace with an archive."""

import json

from tests.support.archive import archived, picture
from tests.support.waiting import logged, outcome
from wakeline import Agent, Client, Limits, Worker, tool
from wakeline.testing import FunctionModel, call

LONG = "".join(f"line {number}\n" for number in range(3000))


@tool(effect="read")
def fetch() -> str:
    return LONG


def reply(request):
    last = request.messages[-1]
    if last.role == "user" and last.text in ("fetch", "helper"):
        return call("fetch") if last.text == "fetch" else call("helper", task="hello")
    return str(len(request.messages))


helper = Agent("helper", model=FunctionModel(reply))
boss = Agent("boss", model=FunctionModel(reply), tools=[fetch], delegates=[helper])


def working(url, namespace, archive=None):
    limits = Limits(max_tool_result_bytes=10_000)
    return Worker([boss, helper], url, namespace=namespace, archive=archive, limits=limits, drain=0)


async def fill(url, namespace, archive):
    """Returns the ids of the sessions. No worker is up afterwards."""
    async with working(url, namespace, archive), Client(url, namespace=namespace) as client:
        await outcome(client, boss, "helper", session="family", key="first")
        await outcome(client, boss, "hello", session="family", key="second")
        await outcome(client, boss, "fetch", session="long")
        await client.fork("long", to="fork")
        for _ in range(2):
            await outcome(client, boss, ["look", picture()], session="seen")
        [started] = await logged(client, "family", "child_started")
    return ["family", started.child, "fork", "long", "seen"]


async def put_away(store, archive, url):
    sessions = await fill(url, store.keys.namespace, archive)
    await archived(store, *sessions)
    return sessions


async def everything(url, namespace):
    """Each session's events, and the files that they keep."""
    async with Client(url, namespace=namespace) as client:
        logs = {row.session: await client.events(row.session) for row in await client.sessions()}
        kept = [
            (each.session, file)
            for log in logs.values()
            for each in log
            for file in getattr(each, "kept", ())
        ]
        return logs, {session: await client.file(session, file.name) for session, file in kept}


def lines_of(text):
    """Without the first, which has the time and a random id."""
    return [json.loads(line) for line in text.splitlines()[1:]]
