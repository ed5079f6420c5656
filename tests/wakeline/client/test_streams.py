"""A run's stream: tokens as they come, and cursors."""

import asyncio

import pytest

from tests.support.models import calling, echo
from tests.support.waiting import outcome
from wakeline import Agent, NotFound, Worker, ask_user, tool
from wakeline.kernel.log.commands import Cancel
from wakeline.store.keys import Keys
from wakeline.store.sessions import inbox
from wakeline.testing import FunctionModel, call

WORDS = [f"{number}é " for number in range(600)]


@tool(effect="read")
def look():
    return "seen"


def text_of(items):
    return "".join(item.text for item in items if item.type == "delta")


async def next_item(run, cursor):
    stream = run.stream(after=cursor)
    item = await anext(stream, None)
    await stream.aclose()
    return item


@pytest.fixture
async def bursts(serve):
    """The model streams 100 words at once each time that this is released."""
    allowed = asyncio.Semaphore(1)

    async def reply(request):
        for first in range(0, len(WORDS), 100):
            await allowed.acquire()
            for word in WORDS[first : first + 100]:
                yield word

    await serve(Agent("a", model=FunctionModel(reply)))
    return allowed


async def test_a_viewer_that_drops_after_every_item_misses_nothing_and_sees_nothing_twice(bursts, client):
    run, items = await client.send("a", "x"), []
    while item := await next_item(run, items[-1].cursor if items else None):
        items.append(item)
        if item.type == "delta":
            bursts.release()

    assert text_of(items) == "".join(WORDS)
    assert [item.type for item in items] == [
        *("user_message", "run_started", "reasoning_started"),
        *["delta"] * 6,
        *("assistant_message", "run_succeeded"),
    ]
    # The live stream is gone by now, and every cursor still leads to the rest.
    for place, item in enumerate(items, 1):
        assert text_of(items[:place] + [rest async for rest in run.stream(item.cursor)]) == "".join(WORDS)


async def test_a_viewer_gets_the_whole_text_if_the_live_stream_is_lost(bursts, client, raw, namespace):
    run, items = await client.send("a", "x", session="s"), []
    async for item in run.stream():
        items.append(item)
        if item.type == "delta":
            await raw.delete(Keys(namespace, 16).of("s").live)
            for _ in range(5):
                bursts.release()

    assert text_of(items) == "".join(WORDS)


async def test_a_stream_shows_its_own_run_only(serve, client):
    await serve(Agent("a", model=calling(call("look")), tools=[look]))
    runs = [await client.send("a", "x", session="s") for _ in range(3)]

    items = [item async for item in runs[1].stream()]

    assert {item.event.run for item in items if item.type != "delta"} == {runs[1].id}
    assert [item.type for item in items].count("tool_executed") == 1
    assert text_of(items) == "seen"


async def test_a_cursor_of_another_run_or_of_none_is_refused(serve, client):
    await serve(Agent("a", model=echo()))
    first, second = [await client.send("a", "x", session="s") for _ in range(2)]
    await outcome(client, "a", "x", session="s")

    for cursor in ("nonsense", "", "1.abc.0.0.0", (await next_item(first, None)).cursor):
        with pytest.raises(NotFound, match="cursor"):
            await next_item(second, cursor)


async def test_a_stream_ends_at_a_wait_that_a_stray_signal_hid_for_a_while(serve, client, url, namespace):
    agent = Agent("a", model=calling(call("ask_user", question="?")), tools=[ask_user])
    async with Worker(agent, url, namespace=namespace):
        run = await client.send("a", "go")
        await run.result(30)
    await inbox.signal(run._store, run.session, Cancel("an_earlier_run", "cancel"))

    async with asyncio.timeout(30):
        async for item in run.stream():
            if item.type == "run_waiting":
                starting = asyncio.create_task(serve(agent))
    await starting
