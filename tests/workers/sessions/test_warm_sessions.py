"""The cache of folded states, and checkpoints: what a turn reads, and that no answer depends on them."""

import gc
import tracemalloc

import msgspec
import pytest

from tests.support.models import calling
from tests.support.waiting import logged, outcome, until
from wakeline import Agent, Hook, Limits, ToolContext, Worker, tool
from wakeline.kernel.state.checkpoints import Checkpoint
from wakeline.store.keys import Keys
from wakeline.store.sessions import checkpoints, log
from wakeline.testing import FunctionModel, call
from wakeline.workers.sessions import pool
from wakeline.workers.sessions.cache import SessionCache

COUNTER = Agent(
    "a", model=FunctionModel(lambda request: f"{len(request.messages)} {request.messages[0].text}")
)


@pytest.fixture
def reads(monkeypatch):
    """The seqs of the commits that workers have loaded."""
    real, seqs = log.commits, []

    async def commits(*arguments, **options):
        page = await real(*arguments, **options)
        seqs.extend(each.position.seq for each in page)
        return page

    monkeypatch.setattr(log, "commits", commits)
    return seqs


@pytest.fixture
def caches(monkeypatch):
    made = []
    monkeypatch.setattr(pool, "SessionCache", lambda size: made.append(SessionCache(size)) or made[-1])
    return made


async def talk(client, turns, text="x", session="s"):
    return [(await outcome(client, "a", text, session=session)).text for _ in range(turns)][-1]


async def test_a_warm_turn_reads_one_commit_however_long_the_log(serve, client, reads):
    await serve(COUNTER)
    await talk(client, 40)
    reads.clear()

    assert await talk(client, 1) == "81 x"
    assert len(reads) <= 1


async def test_a_cold_worker_reads_from_a_recent_checkpoint(serve, client, url, namespace, reads):
    async with Worker(COUNTER, url, namespace=namespace):
        await talk(client, 60)
    end = (await client.events("s"))[-1].seq
    reads.clear()
    await serve(COUNTER)

    assert await talk(client, 1) == "121 x"
    assert end - 140 < min(reads) <= end
    assert await logged(client, "s", "context_compacted") == []


@pytest.mark.parametrize("is_compacted", [False, True])
async def test_a_checkpoint_expires_unless_its_session_was_compacted(
    serve, client, raw, namespace, is_compacted
):
    await serve(COUNTER)
    await talk(client, 1)
    store, keys = await client._store(), Keys(namespace, 16).of("s")
    end = await log.end(store, keys)

    await checkpoints.save(store, keys, end, b"first", is_compacted=is_compacted)
    await checkpoints.save(store, keys, end, b"later", is_compacted=False)
    assert (await raw.get(keys.checkpoint), await raw.ttl(keys.checkpoint) > 0) == ("later", not is_compacted)

    await client.delete("s")
    await checkpoints.save(store, keys, end, b"late", is_compacted=False)
    assert await raw.exists(keys.checkpoint) == 0


async def test_a_checkpoint_of_another_fold_is_passed_over(serve, client, url, namespace, reads, monkeypatch):
    async with Worker(COUNTER, url, namespace=namespace):
        await talk(client, 25)
    monkeypatch.setattr(checkpoints, "FOLD", b"another release")
    reads.clear()
    await serve(COUNTER)

    assert await talk(client, 1) == "51 x"
    assert min(reads) < 7


async def test_a_cached_state_takes_in_what_another_worker_has_logged(
    serve, client, url, namespace, reads, monkeypatch
):
    shared = SessionCache(1 << 20)
    monkeypatch.setattr(shared, "on_deleted", lambda _: None)
    for cache, turns, answer in ((shared, 6, "11 x"), (SessionCache(1), 2, "15 x"), (shared, 1, "17 x")):
        monkeypatch.setattr(pool, "SessionCache", lambda _, cache=cache: cache)
        reads.clear()
        async with Worker(COUNTER, url, namespace=namespace):
            assert await talk(client, turns) == answer

    assert len(reads) == 1 + 2 * 2


async def test_a_delete_evicts(serve, client, caches):
    await serve(COUNTER)
    await talk(client, 6)
    await until(lambda: caches[0].bytes)

    await client.delete("s")

    await until(lambda: not caches[0].bytes)


async def test_a_state_that_outlives_a_delete_is_not_used(serve, client, monkeypatch):
    monkeypatch.setattr(SessionCache, "on_deleted", lambda self, session: None)
    await serve(COUNTER)
    await talk(client, 6, "secret")
    await client.delete("s")
    await client.create("s", history=[{"role": "user", "content": "new"}] * 30)

    assert await talk(client, 1) == "31 new"


async def test_a_warm_worker_notices_a_log_that_is_gone(serve, client, raw, namespace):
    await serve(COUNTER)
    await talk(client, 6)
    await raw.delete(Keys(namespace, 16).of("s").log)

    assert (await outcome(client, "a", "x", session="s")).failure.kind == "storage"


async def test_the_cache_keeps_to_its_limit(serve, client, caches):
    await serve(COUNTER, limits=Limits(max_cache_bytes=100_000))
    for session in "abcde":
        await talk(client, 5, "x" * 3000, session)
    await talk(client, 5, "x" * 20_000, "too large")

    assert 60_000 < caches[0].bytes <= 100_000


@pytest.mark.parametrize(
    ("text", "rows"),
    [("x" * 20_000, 0), ("x" * 20_000 + "🙂", 0), ("x", 1000)],
    ids=["ascii", "wide", "json"],
)
async def test_the_cache_counts_the_memory_that_it_holds(url, namespace, client, caches, text, rows):
    @tool(effect="read")
    async def put(rows: list):
        return "ok"

    def reply(request):
        use = call("put", rows=[{"x": 1000 + each, "y": [each / 2]} for each in range(rows)])
        return [use] if request.messages[-1].role == "user" else "ok"

    tracemalloc.start()
    try:
        async with Worker(Agent("a", model=FunctionModel(reply), tools=[put]), url, namespace=namespace):
            await talk(client, 8, text)
        gc.collect()
        counted, before = caches[0].bytes, tracemalloc.get_traced_memory()[0]
        caches[0].on_deleted(None)
        freed = before - tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()

    assert freed <= counted < 2 * freed


async def test_a_change_that_a_hook_makes_in_place_lasts_for_one_request(serve, client):
    @tool(effect="read")
    def look(query: str):
        return "ok"

    class Marks(Hook):
        def before_model(self, ctx, request):
            for message in request.messages[1:2]:
                message.blocks[-1].arguments["query"] += "!"

    def reply(request):
        is_first = len(request.messages) == 1
        return [call("look", query="q")] if is_first else request.messages[1].blocks[-1].arguments["query"]

    await serve(Agent("a", model=FunctionModel(reply), tools=[look], hooks=[Marks()]))

    assert await talk(client, 10) == "q!"


async def test_a_hook_cannot_change_the_output_that_the_state_holds(serve, client):
    class Count(msgspec.Struct):
        number: int

    class Clears(Hook):
        runs = 0

        def on_run_end(self, ctx, result):
            result.output.clear()
            self.runs += 1

    model = FunctionModel(lambda request: '{"number": 1}')
    await serve(Agent("a", model=model, output=Count, hooks=[clears := Clears()]))
    await talk(client, 8)
    await until(lambda: clears.runs == 8)

    assert (await (await client.resume("s")).result(30)).output == {"number": 1}


def test_a_session_that_is_deleted_while_it_is_held_is_not_kept():
    cache = SessionCache(1 << 20)
    cache.take(b"s")
    cache.on_deleted(b"s")
    cache.give_back(b"s", (Checkpoint(), 0))

    assert (cache.bytes, cache.take(b"s")) == (0, None)


async def test_a_parked_run_goes_on_from_the_cache(serve, client, reads):
    @tool(approval=True)
    def refund():
        return "refunded"

    await serve(Agent("a", model=calling(call("refund")), tools=[refund]))
    for _ in range(5):
        run = await client.send("a", "x", session="s")
        [wait] = (await run.result(30)).waiting_for
        reads.clear()
        await client.approve("s", wait.call)
        assert (await run.result(30)).text == "refunded"

    assert len(reads) <= 3


async def test_the_worker_that_has_the_state_gets_the_next_turn(serve, client, monkeypatch):
    monkeypatch.setattr(pool, "_HEAD_START_SECONDS", 60)
    monkeypatch.setattr(pool, "_POLL_SECONDS", 60)
    seen = []

    @tool(effect="read")
    async def where(ctx: ToolContext):
        seen.append(ctx.deps)

    agent = Agent("a", model=calling(call("where")), tools=[where])
    for name in ("one", "two", "three"):
        await serve(agent, deps=name, lease=60)
    await talk(client, 12)

    assert len(set(seen[4:])) == 1
