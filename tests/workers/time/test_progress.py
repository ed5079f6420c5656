"""What a running tool passes to `ctx.progress`, as its viewers see it."""

import asyncio
import contextlib
import copy
import pickle
import threading

import pytest

from tests.support.models import calling
from tests.support.servers import RedisServer
from tests.support.waiting import logged, outcome
from wakeline import Agent, SetupError, ToolContext, local, tool
from wakeline.client import run_stream
from wakeline.testing import call


def agent_of(work, *calls):
    return Agent("a", model=calling(*(calls or [call("work")])), tools=[tool(work, name="work")])


def shown(items):
    kinds = ("tool_started", "tool_executed")
    return [getattr(each, "value", each.type) for each in items if each.type in ("progress", *kinds)]


async def until_value(stream, value):
    async with asyncio.timeout(30):
        return await anext(each async for each in stream if each.type == "progress" and each.value == value)


async def test_none_is_stored_while_redis_is_nearly_full():
    async def work(ctx: ToolContext):
        server.call("CONFIG", "SET", "maxmemory", 1)
        ctx.progress("lost")

    with RedisServer() as server:
        async with local(agent_of(work), server.url) as client:
            assert (await outcome(client, "a", "x")).status == "succeeded"
            assert not server.call("KEYS", "*progress*")


def plain(ctx: ToolContext):
    for value in (1, {"of": ["é", None]}, None):
        ctx.progress(value)


async def awaited(ctx: ToolContext):
    plain(ctx)


async def from_a_thread_that_ends_before_the_loop_goes_on(ctx: ToolContext):
    (thread := threading.Thread(target=plain, args=(ctx,))).start()
    thread.join()


@pytest.mark.parametrize("work", [plain, awaited, from_a_thread_that_ends_before_the_loop_goes_on])
async def test_quick_values_come_in_order_before_the_result_and_every_cursor_resumes(serve, client, work):
    await serve(agent_of(work))
    run = await client.send("a", "x", session="s")
    items = [each async for each in run.stream()]
    assert shown(items) == ["tool_started", 1, {"of": ["é", None]}, None, "tool_executed"]
    (started,) = await logged(client, "s", "tool_started")
    assert {each.call for each in items if each.type == "progress"} == {started.call}
    assert "é" not in repr(await client.events("s"))
    for at, item in enumerate(items):
        assert [each async for each in run.stream(after=item.cursor)] == items[at + 1 :]


async def test_progress_works_with_no_server():
    async with local(agent_of(plain)) as client:
        items = [each async for each in (await client.send("a", "x")).stream()]
    assert len(shown(items)) == 5


async def test_a_flood_is_thinned_and_a_late_viewer_sees_the_latest_of_each_call(
    serve, client, raw, namespace
):
    release = threading.Event()

    def work(ctx: ToolContext, count: int):
        for number in range(count):
            ctx.progress(f"{number + 1}/{count}")
        release.wait(30)

    await serve(agent_of(work, call("work", count=1), call("work", count=100_000)))
    run = await client.send("a", "x", session="s")
    await until_value(run.stream(), "100000/100000")
    (key,) = await raw.keys(f"{namespace}:*:progress:s")
    assert await raw.xlen(key) <= 102
    assert 0 < await raw.ttl(key) <= 60
    first = await until_value(run.stream(), "1/1")
    assert first.call != (await until_value(run.stream(), "100000/100000")).call
    release.set()
    assert (await run.result(30)).status == "succeeded"


async def test_a_sessions_stream_places_each_runs_progress(serve, client, store):
    await serve(agent_of(awaited))
    for _ in range(2):
        await outcome(client, "a", "x", session="s")
    items = []
    async with contextlib.aclosing(run_stream.stream(store, store.keys.of("s"), None, None)) as stream:
        while [each.type for each in items].count("run_succeeded") < 2:
            items.append(await anext(stream))
    assert shown(items) == ["tool_started", 1, {"of": ["é", None]}, None, "tool_executed"] * 2


async def test_a_bad_value_is_dropped_with_one_warning_and_the_tool_goes_on(serve, client, caplog):
    def work(ctx: ToolContext):
        cycle = []
        cycle.append(cycle)
        for value in (object(), "x" * 9000, cycle, {(1, 2): 3}, "\ud800"):
            ctx.progress(value)
        for other in (copy.deepcopy(ctx), pickle.loads(pickle.dumps(ctx))):
            other.progress("from a copy")
        return "done"

    await serve(agent_of(work))
    run = await client.send("a", "x")
    assert shown([each async for each in run.stream()]) == ["tool_started", "\ufffd", "tool_executed"]
    assert (await run.result()).text == "done"
    assert caplog.text.count("`ctx.progress` takes") == 1


async def test_outside_a_call_both_only_check_their_value():
    ctx = ToolContext(session="s", run="r", last_checkpoint=3)
    ctx.progress(1)
    ctx.checkpoint(4)
    assert ctx.last_checkpoint == 3
    with pytest.raises(SetupError, match="up to 256 kB"):
        ctx.checkpoint("x" * 300_000)


async def test_a_variants_tool_stores_nothing(serve, client, raw, namespace):
    stored = []

    @tool(effect="read")
    async def work(ctx: ToolContext):
        ctx.progress(1)
        await asyncio.to_thread(ctx.checkpoint, 1)
        stored.append(await raw.keys(f"{namespace}:*:call-checkpoints:*"))

    await serve(Agent("a", model=calling(call("work")), tools=[work]))
    run = await client.try_variants(
        "a", "x", variants=[{"instructions": "1"}, {"instructions": "2"}], session="s"
    )
    assert "progress" not in [each.type async for each in run.stream()]
    assert stored == [[], []]
    assert await raw.keys(f"{namespace}:*:progress:*") == []


async def test_it_goes_with_a_delete(serve, client, raw, store):
    await serve(agent_of(plain))
    await outcome(client, "a", "x", session="s")
    assert await raw.exists(store.keys.of("s").progress)
    await client.delete("s")
    assert not await raw.exists(store.keys.of("s").progress)


async def test_a_value_that_the_result_has_overtaken_is_not_shown(serve, client, store, raw):
    await serve(agent_of(plain))
    run = await client.send("a", "x", session="s")
    await run.result()
    (executed,) = await logged(client, "s", "tool_executed")
    commit = next(
        each for each in await client.events("s") if each.type == "commit" and each.seq > executed.seq
    )
    await raw.xadd(store.keys.of("s").progress, {"call": executed.call, "value": '"late"'}, f"{commit.seq}-1")
    assert shown([each async for each in run.stream()])[-1] == "tool_executed"
