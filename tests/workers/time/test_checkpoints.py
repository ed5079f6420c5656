"""`ctx.checkpoint`, and what a rerun finds in `ctx.last_checkpoint`."""

import asyncio
import threading

import pytest

from tests.support.models import calling
from tests.support.waiting import outcome, until
from wakeline import Agent, ToolContext, Worker, tool
from wakeline.kernel.run.lifecycle import CRASH_LOOP_CRASHES
from wakeline.store.scheduling.leases import Lease
from wakeline.store.sessions import running_calls
from wakeline.testing import call


def agent_of(*tools):
    return Agent("a", model=calling(*(call(each._spec.name) for each in tools)), tools=tools)


@pytest.fixture
def stored(raw, store):
    async def stored():
        return sorted(await raw.hvals(store.keys.of("s").call_checkpoints))

    return stored


async def test_a_cancelled_tools_last_checkpoint_reaches_the_next_worker(
    serve, client, url, namespace, stored
):
    found = []

    @tool(effect="idempotent")
    async def job(ctx: ToolContext):
        found.append(ctx.last_checkpoint)
        if ctx.last_checkpoint is None:
            try:
                await asyncio.Event().wait()
            finally:
                for row in range(1000):
                    ctx.checkpoint({"row": row})

    async with Worker([agent_of(job)], url, namespace=namespace, drain=0):
        run = await client.send("a", "x", session="s")
        await until(lambda: found)
    await serve(agent_of(job))
    assert (await run.result(30)).status == "succeeded"
    assert found == [None, {"row": 999}]
    assert await stored() == []


async def test_it_goes_with_its_calls_result_or_wait_or_with_the_run(serve, client, stored):
    release = threading.Event()

    def make(name, then):
        def job(ctx: ToolContext):
            ctx.checkpoint(name)
            release.wait(30)
            return then(ctx)

        return tool(job, name=name, effect="idempotent")

    async def never():
        await asyncio.Event().wait()

    ends, sleeps = make("ends", lambda _: "ok"), make("sleeps", lambda ctx: ctx.sleep(3600))
    await serve(agent_of(ends, sleeps, make("stays", lambda _: never())))
    run = await client.send("a", "x", session="s")

    async def holds(*names):
        return await stored() == [f'"{name}"' for name in names]

    await until(lambda: holds("ends", "sleeps", "stays"))
    release.set()
    await until(lambda: holds("stays"))
    await client.cancel("s")
    assert (await run.result(30)).status == "cancelled"
    assert await stored() == []


async def test_a_lost_lease_writes_neither(store, raw):
    keys = store.keys.of("s")
    await raw.hset(keys.partition.leases, "s", "successor")
    zombie = Lease(keys, "a", "zombie", 0, 0)
    assert not await running_calls.save_checkpoint(store, zombie, "call_1", b"1", 0)
    assert not await running_calls.add_progress(store, zombie, "call_1", [b"1"], b"")
    assert await raw.keys(keys.partition.key(b"*", "s")) == []
    await raw.delete(keys.partition.leases)


def die(ctx):
    """The worker drops the session and its lease runs out, which is all that Redis sees of a crash."""
    ctx._writer._loop.call_soon_threadsafe(ctx._writer._context.on_crash)
    with ctx._writer._changed:
        ctx._writer._changed.wait_for(lambda: ctx._writer._is_closed, 30)


async def test_only_a_job_that_gets_no_further_is_a_crash_loop(serve, client):
    @tool(effect="idempotent")
    def job(ctx: ToolContext):
        if ctx.session == "stuck":
            ctx.checkpoint(1)
            ctx.checkpoint(2)
            return die(ctx)
        if (deaths := ctx.last_checkpoint or 0) > CRASH_LOOP_CRASHES:
            return "done"
        ctx.checkpoint(deaths + 1)
        return die(ctx)

    await serve(agent_of(job), lease=0.5)
    moving, stuck = await asyncio.gather(*(outcome(client, "a", "x", session=s) for s in ("moving", "stuck")))
    assert moving.text == "done"
    assert stuck.failure.kind == "crash_loop"


async def test_reconcile_finds_a_write_tools_checkpoint(serve, client, url, namespace, stored):
    @tool(reconcile=lambda ctx: f"found {ctx.last_checkpoint}")
    async def pay(ctx: ToolContext):
        ctx.checkpoint("payment 7")
        await asyncio.Event().wait()

    async with Worker([agent_of(pay)], url, namespace=namespace, drain=0):
        run = await client.send("a", "x", session="s")
        await until(stored)
    await serve(agent_of(pay))
    assert (await run.result(30)).text == "found payment 7"
    assert await stored() == []
