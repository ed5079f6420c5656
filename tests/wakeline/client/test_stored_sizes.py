"""Limits count what is stored, and what is stored is read in pages of bounded size."""

import asyncio
import itertools

import pytest

from tests.support.models import echo
from tests.support.waiting import logged, outcome
from wakeline import Agent, Client, Image, Limits, Refused, Text
from wakeline.store.connection.link import Link
from wakeline.store.sessions import creating, paging
from wakeline.testing import FunctionModel, call

LIMIT = 100_000
USE = {"type": "tool_use", "tool": "t"}


@pytest.fixture
async def strict(url, namespace):
    async with Client(url, namespace=namespace, limits=Limits(max_prompt_bytes=LIMIT)) as client:
        yield client


@pytest.mark.parametrize(
    "text",
    ["x" * LIMIT, 'A "line".\n' * (LIMIT // 10), "é" * (LIMIT // 2), Image(bytes(LIMIT), "image/png")],
    ids=["plain", "escapes", "accents", "image"],
)
async def test_an_ordinary_prompt_of_the_full_size_is_accepted(strict, text):
    await strict.send("a", text, session="s")

    assert [each.queued for each in await strict.sessions()] == [1]


@pytest.mark.parametrize(
    ("fields", "limit"),
    [
        ({"text": ["x"] + [""] * 10_000}, "max_prompt_blocks"),
        ({"text": ["x"] + [""] * 9000}, "max_prompt_bytes"),
        ({"text": "x" + "\0" * (LIMIT // 2)}, "max_prompt_bytes"),
        ({"text": Text("x", {"hidden": "x" * 2 * LIMIT})}, "max_prompt_bytes"),
        ({"text": Image(b"x", "x" * 2 * LIMIT)}, "max_prompt_bytes"),
        ({"text": "x", "decisions": dict.fromkeys(map(str, range(10_001)), "deny")}, "max_prompt_blocks"),
    ],
)
async def test_a_prompt_that_stores_more_than_its_text_is_refused(strict, fields, limit):
    with pytest.raises(Refused, match=limit):
        await strict.send("a", **fields)


@pytest.mark.parametrize(
    ("history", "limit"),
    [
        ([{"role": "user", "content": [""] * 10_001}], "max_prompt_blocks"),
        (itertools.repeat({"role": "system", "content": ""}), "max_prompt_blocks"),
        ([{"role": "assistant", "blocks": [USE] * 2000}], "max_prompt_bytes"),
        ([{"role": "assistant", "blocks": [USE] * 3000}], "max_calls_per_reply"),
    ],
)
async def test_a_history_that_stores_more_than_its_text_is_refused(strict, history, limit):
    with pytest.raises(Refused, match=limit):
        await strict.create("s", history=history)


@pytest.mark.parametrize("part", ["x" * 10_000, call("t")], ids=["text", "calls"])
async def test_a_model_function_that_never_ends_fails_its_run(serve, client, part):
    def endless(request):
        yield from itertools.repeat(part)

    await serve(Agent("a", model=FunctionModel(endless)))

    assert (await outcome(client, "a", "go")).failure.kind == "limit"


@pytest.fixture
def traffic(monkeypatch):
    """The size of each reply from Redis, and the most large reads that were on their way at once."""
    seen, send, open_reads = {"sizes": [], "at_once": 0}, Link._send, []

    def size_of(reply):
        return sum(map(size_of, reply)) if type(reply) is list else len(reply) if type(reply) is bytes else 0

    async def measured(link, command, *rest, **options):
        open_reads.append(command[0])
        seen["at_once"] = max(seen["at_once"], open_reads.count("XRANGE"))
        try:
            reply = await send(link, command, *rest, **options)
        finally:
            open_reads.remove(command[0])
        seen["sizes"].append(size_of(reply))
        return reply

    monkeypatch.setattr(Link, "_send", measured)
    return seen


async def test_no_read_of_a_session_or_its_fork_is_larger_than_a_page(serve, client, traffic, monkeypatch):
    monkeypatch.setattr(creating, "_FIRST_COMMIT_BYTES", paging.BYTES)
    await serve(Agent("a", model=echo()), limits=Limits(max_cache_bytes=1))
    for _ in range(8):
        await outcome(client, "a", "x" * 100_000, session="s")
    await client.fork("s", to="fork")

    assert await client.transcript("fork") == await client.transcript("s")
    assert (await outcome(client, "a", "more", session="fork")).text == "more"
    assert len(await logged(client, "fork", "user_message")) == 9
    assert 100_000 < max(traffic["sizes"]) < 1.1 * paging.BYTES


async def test_the_largest_commits_are_read_one_at_a_time(client, traffic):
    await client.create("s", history=[{"role": "user", "content": "x" * 3_000_000}])

    found = await asyncio.gather(*(client.transcript("s") for _ in range(5)))

    assert ([len(each[0].text) for each in found], traffic["at_once"]) == ([3_000_000] * 5, 1)


async def test_a_reply_of_thousands_of_calls_fails_its_run(serve, client):
    await serve(Agent("a", model=FunctionModel(lambda request: [call("t")] * 30_000)))

    failure = (await outcome(client, "a", "go")).failure

    assert (failure.kind, "max_calls_per_reply" in failure.message) == ("limit", True)
