"""A worker over time: idle, full, draining, and with logs that grow or are damaged."""

import asyncio

import pytest

from tests.support.models import HeldEcho, calling, echo
from tests.support.waiting import logged, metric, outcome, until
from wakeline import Agent, SetupError, Worker, tool
from wakeline.store.keys import Keys
from wakeline.testing import FunctionModel, call
from wakeline.workers import lifecycle
from wakeline.workers.sessions.inbox_reader import InboxReader


async def test_a_worker_holds_no_more_sessions_than_its_concurrency(serve, client):
    model = HeldEcho()
    worker = await serve(Agent("a", model=model), concurrency=3)
    runs = [await client.send("a", "hold") for _ in range(10)]

    await until(lambda: metric(worker, "backlog_sessions", agent="a") == 7)
    assert metric(worker, "sessions_held") == 3
    assert metric(worker, "backlog_age_seconds", agent="a") > 0
    model.release.set()
    assert {(await run.result(30)).status for run in runs} == {"succeeded"}


async def test_a_draining_worker_finishes_its_tool_and_hands_the_run_on(
    serve, client, url, namespace, caplog
):
    caplog.set_level("INFO")
    started = asyncio.Event()

    @tool
    async def pay():
        started.set()
        await until(lambda: "Draining" in caplog.text)
        return "paid"

    agent = Agent("a", model=calling(call("pay")), tools=[pay])
    async with Worker([agent], url, namespace=namespace, lease=3600):
        run = await client.send("a", "x", session="s")
        await started.wait()
    assert (await logged(client, "s"))[-1].type == "tool_executed"

    await serve(agent)

    assert (await run.result(30)).text == "paid"
    assert await logged(client, "s", "run_taken_over") == []


async def test_storage_grows_by_the_new_content_only(serve, client, raw, namespace):
    @tool(effect="read")
    async def fetch():
        return "r" * 5000

    def reply(request):
        return call("fetch") if len(request.messages) < 401 else "done"

    history = [{"role": role, "content": "h" * 2000} for _ in range(100) for role in ("user", "assistant")]
    await client.create("s", history=history)
    await serve(Agent("a", model=FunctionModel(reply), tools=[fetch], max_steps=101))

    assert (await outcome(client, "a", "go", session="s")).text == "done"
    assert len(await logged(client, "s", "tool_executed")) == 100
    sizes = [await raw.memory_usage(key, samples=0) or 0 async for key in raw.scan_iter(f"{namespace}:*:s")]
    content = 200 * 2000 + 100 * 5000
    assert content < sum(sizes) < content * 1.5


def overwrite(raw, keys):
    return raw.set(keys.log, "not a stream")


def behead(raw, keys):
    return raw.xtrim(keys.log, 1, approximate=False)


def delete(raw, keys):
    return raw.delete(keys.log)


def append(raw, keys):
    return raw.xadd(keys.log, {"stray": "entry"})


@pytest.mark.parametrize("damage", [overwrite, behead, delete, append])
async def test_a_damaged_log_fails_its_own_prompts_and_no_others(serve, client, raw, namespace, damage):
    await serve(Agent("a", model=echo()))
    await outcome(client, "a", "x", session="s")
    await damage(raw, Keys(namespace, 16).of("s"))

    for _ in range(2):
        failure = (await outcome(client, "a", "x", session="s")).failure
        assert (failure.kind, "damaged" in failure.message) == ("storage", True)
    assert (await outcome(client, "a", "x", session="other")).text == "x"


async def test_a_damaged_queued_prompt_fails_alone(serve, client, raw, namespace):
    first = await client.send("a", "x", session="s")
    inbox = Keys(namespace, 16).of("s").inbox
    [(entry, fields)] = await raw.xrange(inbox)
    await raw.delete(inbox)
    await raw.xadd(inbox, fields | {"prompt": "{"}, entry)
    await serve(Agent("a", model=echo()))

    assert (await first.result(30)).failure.kind == "storage"
    assert (await outcome(client, "a", "next", session="s")).text == "next"


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"concurrency": 0}, "`concurrency` is 0"),
        ({"lease": "5"}, "`lease`"),
        ({"url": None}, "WAKELINE_URL"),
    ],
)
def test_a_bad_setting_is_named(settings, said):
    with pytest.raises(SetupError, match=said):
        Worker([Agent("a", model=echo())], **{"url": "memory://", **settings})


def test_a_bad_variable_is_named(monkeypatch):
    monkeypatch.setenv("WAKELINE_MAX_PROMPT_BYTES", "8MB")
    with pytest.raises(SetupError, match="WAKELINE_MAX_PROMPT_BYTES is '8MB'"):
        Worker([Agent("a", model=echo())], "memory://")


async def test_a_worker_takes_nothing_until_it_has_started(serve, client, monkeypatch):
    """A signal during the start drains nothing, and would cut a tool off."""
    monkeypatch.setattr("wakeline.store.connection.notices.Notices._on_push", lambda *_: None)
    monkeypatch.setattr("wakeline.workers.lifecycle._GRACE_SECONDS", 0.3)
    model = HeldEcho()
    await client.send("a", "hold")
    await serve(Agent("a", model=model))

    assert not model.reached.is_set()
    await asyncio.wait_for(model.reached.wait(), 30)


async def test_a_stop_is_no_failure_of_the_model_though_its_runner_waits_for_redis(
    client, url, namespace, monkeypatch, caplog
):
    calls, stuck = [], []

    async def never(*arguments, into=calls):
        into.append(arguments)
        await asyncio.Event().wait()

    monkeypatch.setattr(lifecycle, "_GRACE_SECONDS", 0.2)
    async with Worker(Agent("a", model=FunctionModel(never)), url, namespace=namespace, drain=0):
        for session in "abcdefgh":
            await client.send("a", "x", session=session)
        await until(lambda: len(calls) == 8)
        monkeypatch.setattr(InboxReader, "read", lambda reader: never(reader, into=stuck))
        for session in "abcdefgh":
            await client.send("a", "y", session=session)
        await until(lambda: len(stuck) == 8)

    assert "raised an exception" not in caplog.text


async def test_a_report_that_redis_never_takes_ends_with_its_worker(
    client, url, namespace, monkeypatch, caplog
):
    stuck = []

    @tool
    async def pay():
        monkeypatch.setattr("wakeline.workers.sessions.runner.commit", never)
        monkeypatch.setattr("wakeline.store.sessions.inbox.signal", never)
        return "paid"

    async def never(*_):
        stuck.append(asyncio.current_task())
        await asyncio.Event().wait()

    monkeypatch.setattr(lifecycle, "_GRACE_SECONDS", 0.2)
    agent = Agent("a", model=calling(call("pay")), tools=[pay])
    async with Worker(agent, url, namespace=namespace, drain=0):
        await client.send("a", "x")
        await until(lambda: stuck)

    assert [task.done() for task in stuck] == [True, True]
    assert "ended as `ok`, but its log may say `unknown`. The worker stopped" in caplog.text
