"""An archived session reads as before, and goes on."""

import asyncio

import pytest

from tests.support.archive import archive_now, archived, is_in_redis, segments_in
from tests.support.models import calling, echo
from tests.support.s3 import objects
from tests.support.waiting import entries, logged, metric, outcome, until
from wakeline import Agent, Flow, NotFound, Projection, Refused, ToolUse, tool, workflow
from wakeline.admin.verify import verify
from wakeline.projections.rebuilding import rebuild
from wakeline.projections.spending import list_usage
from wakeline.store.archive import segments
from wakeline.testing import FunctionModel

counting = Agent("counter", model=FunctionModel(lambda request: str(len(request.messages))))


class Turns(Projection):
    name = "turns"

    def fold(self, row, event):
        return (row or 0) + (event.type == "run_started")


async def everything(client, runs):
    session = runs[0].session
    streams = [[item async for item in run.stream()] for run in runs]
    return (
        await client.events(session),
        await client.events(session, after=5, limit=3),
        await client.transcript(session),
        await client.sessions(),
        await client.branches(session),
        await client.approvals(session),
        await client.view(Turns(), session),
        [await (await client.run(session, run.id)).result(5) for run in runs],
        streams,
        [item async for item in runs[0].stream(after=streams[0][1].cursor)],
    )


@pytest.mark.parametrize("segment_bytes", [1, 1 << 20])
async def test_every_read_is_as_before(serve, client, store, url, archive_url, monkeypatch, segment_bytes):
    monkeypatch.setattr(segments, "BYTES", segment_bytes)
    await serve(counting, archive=archive_url, projections=[Turns()])
    runs = []
    for text in "abc":
        runs.append(await client.send(counting, text, session="s"))
        await runs[-1].result(30)
    before = await everything(client, runs)
    await archived(store, "s")

    assert len(segments_in(archive_url)) == (6 if segment_bytes == 1 else 1)
    assert await everything(client, runs) == before
    assert [each async for each in verify(url, store.keys.namespace)] == []
    assert await client.transcript(await client.fork("s")) == before[2]
    assert await client.cancel("s", run=runs[0]) is None
    with pytest.raises(NotFound):
        await client.run("s", "run_0")


async def test_a_prompt_goes_on_and_archiving_again_writes_only_what_is_new(
    serve, client, store, archive_url
):
    await serve(counting, archive=archive_url)
    first = await client.send(counting, "long " * 5000, session="s")
    await first.result(30)
    await archived(store, "s")
    before = objects(archive_url)

    assert (await outcome(client, counting, "more", session="s")).text == "3"
    assert len(await logged(client, "s", "run_succeeded")) == 2
    await archived(store, "s")
    assert before.items() < objects(archive_url).items()
    assert len(segments_in(archive_url)) == 2
    assert (await outcome(client, counting, "more", session="s")).text == "5"
    assert (await first.result(5)).text == "1"
    assert [(each.runs, each.status) for each in await client.sessions()] == [(3, "succeeded")]


async def test_a_rebuild_reads_the_archive_and_usage_counts_once(serve, client, store, folder_url):
    await serve(counting, archive=folder_url, projections=[Turns()])
    for _ in range(2):
        await outcome(client, counting, "hello", session="s")
        await archived(store, "s")
    listed, usage = await client.sessions(), await list_usage(store, agent=None, since=None)
    assert [each.calls for each in usage] == [2]

    assert [count async for count in rebuild(store)] == [1]
    assert await client.sessions() == listed
    assert await list_usage(store, agent=None, since=None) == usage


async def test_a_projection_in_a_database_keeps_its_row(serve, client, store, folder_url):
    rows = {}

    class Outside(Turns):
        async def load(self, session):
            return rows.get(session)

        async def save(self, session, position, row, previous):
            rows[session] = position, row
            return True

        async def delete(self, session):
            del rows[session]

    await serve(counting, archive=folder_url, projections=[Outside()])
    await outcome(client, counting, "hello", session="s")
    await archived(store, "s")
    await outcome(client, counting, "hello", session="later")
    await until(lambda: {"s", "later"} <= rows.keys())
    assert rows["s"][1] == 1


async def test_a_key_still_finds_its_run(serve, client, store, raw, namespace, folder_url):
    await serve(counting, archive=folder_url)
    first = await outcome(client, counting, "hello", session="s", key="k")
    await outcome(client, counting, "another", session="s")
    await archived(store, "s")

    assert await outcome(client, counting, "hello", session="s", key="k") == first
    with pytest.raises(Refused, match="other content"):
        await client.send(counting, "changed", session="s", key="k")
    await raw.xadd(f"{namespace}:prompts", {"agent": "counter", "session": "s", "text": "hello", "key": "k"})
    assert [each["run"] for each in await entries(raw, f"{namespace}:results", 1)] == [first.run]
    assert not await is_in_redis(store, "s")


async def test_each_agent_has_its_own_wait_and_children_go_with_their_parent(
    serve, client, store, folder_url
):
    helper = Agent("helper", model=echo())
    boss = Agent(
        "boss", model=calling(ToolUse("helper", {"task": "go"})), delegates=[helper], archive_after=0.1
    )
    worker = await serve(boss, helper, archive=folder_url)
    await outcome(client, helper, "stays", session="alone")
    await outcome(client, boss, "go", session="family")

    await until(lambda: metric(worker, "sessions_archived_total") == 2)
    [child] = await logged(client, "family", "child_started")
    assert [await is_in_redis(store, each) for each in ("family", child.child, "alone")] == [
        False,
        False,
        True,
    ]


async def test_a_waiting_run_stays_and_its_decision_is_remembered(serve, client, store, folder_url, payer):
    await serve(payer, archive=folder_url)
    run = await client.send(payer, "go", session="s")
    [wait] = (await run.result(30)).waiting_for
    assert (await archive_now(store)).sessions == 0

    assert await client.approve("s", wait.call)
    assert (await run.result(30)).text == "paid"
    await archived(store, "s")
    assert await client.approve("s", wait.call) is False


async def test_a_delayed_prompt_outlasts_the_archiving(serve, client, store, folder_url):
    await serve(counting, archive=folder_url)
    await outcome(client, counting, "hello", session="s")
    reminder = await client.send(counting, "later", session="s", at=3600)
    await archived(store, "s")

    assert [each.run for each in await client.delayed("s")] == [reminder.id]
    await client.cancel("s", run=reminder)
    assert (await reminder.result(5)).status == "cancelled"


async def test_an_archived_workflow_resumes_without_repeating_a_step(serve, client, store, folder_url):
    paid, is_broken = [], [True]

    @tool
    def pay() -> str:
        paid.append(1)
        return "paid"

    @workflow(archive_after=3600)
    async def order(flow: Flow, text: str) -> str:
        receipt = await flow.call(pay)
        if is_broken:
            raise ValueError
        return receipt

    await serve(order, archive=folder_url)
    assert (await outcome(client, order, "go", session="s")).status == "failed"
    await archived(store, "s")
    is_broken.clear()
    assert ((await (await client.resume("s")).result(30)).text, paid) == ("paid", [1])


async def test_sessions_from_before_the_archive_and_supplied_ones_are_found(serve, client, store, folder_url):
    await serve(counting)
    await outcome(client, counting, "hello", session="old")
    await serve(Agent("other", model=echo()), archive=folder_url)
    await archived(store, "old")
    await client.create("supplied", history=[{"role": "user", "content": "hello"}])
    await archived(store, "supplied")
    # This worker was never told of the archive.
    assert (await outcome(client, counting, "more", session="old")).text == "3"


async def test_small_segments_are_fetched_side_by_side(serve, client, store, folder_url, monkeypatch):
    await serve(counting, archive=folder_url)
    for _ in range(5):
        await outcome(client, counting, "hello", session="s")
        await archived(store, "s")
    monkeypatch.setattr(segments, "_chains", {})
    real, together, fetched = segments.fetch, asyncio.Barrier(4), []

    async def fetch(*arguments):
        fetched.append(arguments)
        if len(fetched) > 1:  # The first is the last segment, which names the others.
            await together.wait()
        return await real(*arguments)

    monkeypatch.setattr(segments, "fetch", fetch)
    assert (len(await asyncio.wait_for(client.transcript("s"), 30)), len(fetched)) == (10, 5)
