"""Helpers for scripts that also run on the released code.

Such a script imports only public names, and nothing from `tests/support/`, which imports private ones.
"""

import asyncio
import contextlib
import io
import json

import msgspec

from tests.compatibility.shop import Runs
from wakeline import Client
from wakeline.cli import main

WAIT_SECONDS = 30


async def until(condition):
    """The first true value of an async condition."""
    async with asyncio.timeout(WAIT_SECONDS):
        while not (value := await condition()):
            await asyncio.sleep(0.01)
    return value


async def outcome(client, *arguments, **settings):
    return await (await client.send(*arguments, **settings)).result(WAIT_SECONDS)


async def command(url, namespace, *arguments, code=0):
    """Run a command in this process, one at a time. It must exit with `code`. Returns its JSON lines."""
    words = [*map(str, arguments), "--url", url, "--namespace", namespace]
    with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO())) as out:
        exited = await asyncio.to_thread(main, words)
    out.flush()
    printed = out.buffer.getvalue()
    assert exited == code, f"{words} exited with {exited}, not {code}: {printed}"
    return [json.loads(line) for line in printed.splitlines()]


async def readings(url, namespace):
    """All that a user can read of a namespace, as JSON, by what was asked for."""
    listings = ("sessions", "approvals", "usage", "dead")
    found = {listing: await command(url, namespace, listing, "--json") for listing in listings}
    async with Client(url, namespace=namespace) as client:
        for session in (row["session"] for row in found["sessions"]):
            found[f"events {session}"] = events = await client.events(session)
            found[f"transcript {session}"] = await client.transcript(session)
            found[f"branches {session}"] = await client.branches(session)
            found[f"view {session}"] = await client.view(Runs(), session)
            found[f"requests {session}"] = [
                await command(url, namespace, "request", session, event.seq, "--json")
                for event in events
                if event.type == "reasoning_started"
            ]
    return json.loads(msgspec.json.encode(found))
