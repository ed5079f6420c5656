"""Writes one more stored sample, from real runs:

    faketime -f -2y python -m tests.compatibility.write_sample NAME

The clock is set back, so that what is due in the sample is due on any machine.
"""

import asyncio
import contextlib
import json
import multiprocessing
import os
import shutil
import sys
import tempfile
import threading
from pathlib import Path

import redis.asyncio

from tests.compatibility import back_office, shop, stored, write_back_office
from tests.compatibility.stored import NAMESPACE
from tests.support import a2a_server
from tests.support.receiver import Receiver
from tests.support.servers import RedisServer
from tests.support.waiting import entries, outcome, until, until_logged
from wakeline import A2ABackend, Agent, Client, Image, Limits, RateLimits, Worker
from wakeline.cli import main
from wakeline.kernel.history.repairs import Refusal
from wakeline.store.shared.agents import ABSENT_AFTER_MS
from wakeline.testing import FunctionModel
from wakeline.workers.models.base import ModelFailure

# An approval's expiry is logged, and the parked runs must outlast every reader.
_LIMITS = Limits(approval_seconds=500 * 365 * 86400, max_tool_result_bytes=2000)
_SETTINGS = {
    "namespace": NAMESPACE,
    "partitions": 2,
    "limits": _LIMITS,
    "projections": [shop.Runs()],
    "schedules": [back_office.DIGEST],
    "drain": 0,
}


class Odd:
    """A model and a ledger that bring the rarer events about."""

    def __init__(self):
        self.release, self.paying, self.paid = asyncio.Event(), threading.Event(), threading.Event()

    async def reply(self, request):
        last = request.messages[-1]
        if any(isinstance(block, Image) for block in last.blocks):
            raise ModelFailure("provider_permanent", "No images.", refusal=Refusal(("new_images",)))
        if request.temperature:
            raise ModelFailure("provider_permanent", "No temperature.", refusal=Refusal(("temperature",)))
        if "fail" in (last.text, request.instructions):
            raise ModelFailure("provider_permanent", "Refused.")
        if last.text == "hold":
            await self.release.wait()
        return "1. Look"

    def book(self, session, word):
        if session == "late":
            self.paying.set()
            self.paid.wait()
        return word


async def ordinary(client, raw):
    await outcome(
        client, "shop", "pay", session="finished", key="k", context={"brief": True, "é": [1.0, "☃"]}
    )
    await client.fork("finished", to="fork")
    await outcome(client, "shop", "pay", session="blocked", context={"closed": True})
    await outcome(client, "shop", "transfer_to_clerk", session="handed")
    [wait] = (await outcome(client, "shop", "clerk refund", session="delegated")).waiting_for
    await client.approve("delegated", wait.call, by="ann")
    await until_logged(client, "delegated", "run_succeeded")
    for context in ({}, {"member": True}):
        await outcome(client, "door", "Hello", session="states", context=context)
    for day in ("Monday", "Tuesday"):
        await outcome(client, "diary", f"{day} was long. " * 25, session="compacted")
    await outcome(client, "shop", "Forget me", session="deleted")
    await client.delete("deleted")
    await outcome(client, "shop", "refund", session="parked")
    await outcome(client, "shop", "clerk refund", session="parent")
    await raw.xadd(f"{NAMESPACE}:prompts", {"agent": "shop", "text": "Hi", "session": "outside"})
    await raw.xadd(f"{NAMESPACE}:prompts", {"agent": "shop", "session": "bad"})
    await entries(raw, f"{NAMESPACE}:results", 2)


async def rare(client, odd):
    await outcome(client, "planner", "Go", session="planned")
    await outcome(client, "odd", ["Look", Image(b"\x89PNG", "image/png")], session="image")
    await outcome(client, "odd", "Hi", session="repaired", overrides={"temperature": 1})
    await outcome(client, "odd", "fail", session="failed")
    run = await client.try_variants(
        "odd", "Hi", variants=[{}, {}, {"instructions": "fail"}], session="variants"
    )
    await (await client.commit_branch("variants", (await run.result(30)).waiting_for[0].id)).result(30)

    await client.try_variants("narrow", "hold", variants=[{}, {}], session="cancelled")
    await until_logged(client, "cancelled", "reasoning_deferred")
    await (await client.cancel("cancelled")).result(30)

    await client.send("shop", "pay", session="late")
    await until(odd.paying.is_set)
    await (await client.cancel("late")).result(30)
    odd.paid.set()
    await until_logged(client, "late", "tool_reported_late")

    await client.send("far", "Hi", session="remote")
    await until_logged(client, "remote", "remote_task")
    await client.cancel("remote")
    await until_logged(client, "remote", "remote_cancelled")


async def waits(client):
    await outcome(client, "office", "till charge", session="woken")
    await client.signal("woken", "paid", {"cents": 2400})
    await until_logged(client, "woken", "run_succeeded")
    await outcome(client, "till", "charge", session="waiting", reply_to="crm")
    await client.signal("waiting", "other", "kept", key="k")
    await until_logged(client, "waiting", "signal_received")


async def workflows(client):
    for session in ("ordered", "unordered", "ordering"):
        await client.send("order", "Tea", session=session)
        await until_logged(client, session, "approval_requested")
    await client.approve("ordered", (await client.approvals("ordered"))[0].call)
    await client.signal("ordered", "shipped", "Monday")
    await until_logged(client, "ordered", "run_succeeded")
    await client.cancel("unordered")
    await until_logged(client, "unordered", "run_cancelled")


async def rewinds(client):
    await outcome(client, "office", "till charge", session="retried")
    await client.signal("retried", "paid", {"cents": 2400})
    await until_logged(client, "retried", "run_succeeded")
    await (await client.retry("retried")).result(30)


async def for_later(client):
    await client.signal("waiting", "other", "unread")
    await client.cancel("delayed", run=await client.send("shop", "Never", session="delayed", at=60, key="k"))
    await client.send("shop", "Later", session="delayed", at=60, tenant="acme", reply_to="crm")


def _die_paying(url):
    async def serve():
        # With `reader`, it would finish the call that must stay halfway.
        agents = [each for each in back_office.agents() if each.name != "reader"]
        async with Worker(agents, url, deps=_given(lambda *_: os._exit(0)), lease=1, **_SETTINGS):
            await asyncio.Event().wait()

    asyncio.run(serve())


def _given(book):
    return lambda: contextlib.nullcontext(book)


async def crash(client, url, session):
    await client.send("shop", "pay", session=session)
    worker = multiprocessing.get_context("spawn").Process(target=_die_paying, args=[url], daemon=True)
    worker.start()
    await until(lambda: not worker.is_alive())


async def deploys(url, archive):
    for greeting, tools in (("Oldest", [shop.pay]), ("Older", [])):
        agents = [*shop.agents(), back_office.greeter(greeting, *tools)]
        async with (
            Worker(agents, url, archive=archive, **_SETTINGS),
            Client(url, namespace=NAMESPACE) as client,
        ):
            await outcome(client, "greeter", "Hi", session=greeting.lower())


async def fill(url, raw, archive):
    odd = Odd()
    model, narrow = (
        FunctionModel(odd.reply),
        FunctionModel(odd.reply, limits=RateLimits(concurrent_calls=1), name="narrow"),
    )
    await deploys(url, archive)
    async with (
        Client(url, namespace=NAMESPACE) as client,
        a2a_server.A2AServer(a2a_server.slow) as remote,
        Receiver() as receiver,
    ):
        receiver.answer = 500
        await crash(client, url, "taken over")
        others = [
            Agent("odd", model=model),
            Agent("narrow", model=narrow),
            Agent("planner", model=model, strategy="plan_and_execute"),
            Agent("far", backend=A2ABackend(remote.url)),
        ]
        settings = _SETTINGS | {"deps": _given(odd.book), "webhooks": [receiver.webhook("hook")]}
        async with Worker([*back_office.agents(), *others], url, lease=1, **settings):
            await until_logged(client, "taken over", "run_succeeded")
            await ordinary(client, raw)
            await rare(client, odd)
            await waits(client)
            await workflows(client)
            await rewinds(client)
            await outcome(client, "shop", "refund", session="decided")
            await write_back_office.archives(client)
            await write_back_office.long_calls(client, raw)
            await write_back_office.versions(client, raw, url)
            await write_back_office.schedules(client, url)
            await write_back_office.failed_posts(client, raw)
        await crash(client, url, "crashed")
        [waiting] = await client.approvals("decided")
        await client.approve("decided", waiting.call)
        await client.send("shop", "pay", session="queued", key="k", tenant="acme", priority=3)
        await client.send("shop", "Next", session="parked")
        await for_later(client)
        await write_back_office.unswept_delete(client)
        await raw.xadd(f"{NAMESPACE}:prompts", {"agent": "shop", "text": "pay", "session": "unread"})


async def write(folder, url, archive):
    async with redis.asyncio.from_url(url) as raw:
        await fill(url, raw, archive.as_uri())
        await raw.delete(f"{NAMESPACE}:{{meta}}:archive-lock")
        keys = (await stored.dump(raw)).replace(archive.as_uri(), stored.ARCHIVE_URL)
    readings = await stored.readings(url)
    folder.mkdir(parents=True)
    shutil.copytree(archive, folder / "archive")
    (folder / "keys.txt").write_text(keys, "utf-8")
    lines = [
        json.dumps([title, row], separators=(",", ":")) for title, rows in readings.items() for row in rows
    ]
    (folder / "readings.jsonl").write_text("\n".join(lines) + "\n")
    # While the dead worker counts as present, an export is a backup, whose runs cannot go on.
    await asyncio.sleep(ABSENT_AFTER_MS / 1000)
    export = ["export", str(folder / "export.jsonl"), "--url", url, "--namespace", NAMESPACE]
    assert await asyncio.to_thread(main, export) == 0


if __name__ == "__main__":
    with RedisServer() as server, tempfile.TemporaryDirectory() as archive:
        asyncio.run(write(Path(__file__).with_name("samples") / sys.argv[1], server.url, Path(archive)))
