import asyncio

import pytest

from tests.support.traces import keys_with
from tests.support.waiting import WAIT_SECONDS, entries, logged, metric, outcome, until, until_logged
from tests.wakeline.client.deleting.aids import (
    SECRET,
    Gate,
    Words,
    WordsElsewhere,
    asking,
    delegating,
    echo,
    listed,
)
from wakeline import Agent, Client, Delegate, Limits, NotFound, Refused, SyncClient, Worker
from wakeline.admin.verify import verify
from wakeline.client import run_stream
from wakeline.projections.custom_views import CustomView
from wakeline.projections.rebuilding import rebuild
from wakeline.testing import FunctionModel
from wakeline.workers.runtime.services import Services


async def test_no_key_holds_its_text_and_its_neighbours_are_whole(
    serve, client, raw, url, namespace, traces, publish
):
    await serve(echo(shadow={"temperature": 1}), projections=[Words()])
    for session, text in (("gone", SECRET), ("gone2", "neighbour")):
        await outcome(client, "echo", text, session=session, key="k", context={"note": text})
        await publish(agent="echo", text=text, session=session)
        await publish(agent="echo", text=text, session=session, reply_to="b{ill}ing")
        await publish(agent="echo", text=text, session=session, on_busy="nonsense")
    await entries(raw, f"{namespace}:results", 4)
    await entries(raw, f"{namespace}:results:b{{ill}}ing", 2)

    async def is_everywhere(text, *parts):
        found = " ".join(await keys_with(raw, namespace, text))
        return all(part in found for part in parts)

    await until(lambda: is_everywhere(SECRET, ":log:", ":view:own:words", ":dead", ":results ", ":results:"))
    await until(lambda: is_everywhere("b1:gone'", ":view-parts:"))
    before = await client.transcript("gone2")

    await client.delete("gone")

    assert await traces() == []
    assert await listed(client) == ["gone2"]
    assert await client.transcript("gone2") == before
    await until(
        lambda: is_everywhere("neighbour", ":log:", ":view:own:words", ":dead", ":results ", ":results:")
    )
    assert not [key for key in await keys_with(raw, namespace, "gone'") if ":view" in key]
    assert [finding async for finding in verify(url, namespace)] == []
    [tombstone] = await raw.keys(f"{namespace}:*:gone")
    assert await raw.ttl(tombstone) > 0
    with pytest.raises(NotFound):
        await client.events("gone")
    with pytest.raises(NotFound):
        await anext(verify(url, namespace, "gone"))


async def test_a_repeat_is_harmless_and_an_unknown_session_is_an_error(url, namespace, raw):
    def work():
        with SyncClient(url, namespace=namespace) as client:
            client.create("s", history=[{"role": "user", "content": SECRET}])
            client.delete("s")
            client.delete("s")
            with pytest.raises(NotFound, match="no session 'typo'"):
                client.delete("typo")

    await asyncio.to_thread(work)

    assert await raw.keys(f"{namespace}:*typo") == []


async def test_it_works_in_memory(namespace):
    async with (
        Worker([echo()], "memory://", namespace=namespace),
        Client("memory://", namespace=namespace) as client,
    ):
        await outcome(client, "echo", SECRET, session="s")
        await client.delete("s")

        assert await listed(client) == []


async def test_a_streaming_run_stops_and_all_who_wait_get_one_outcome(
    serve, client, store, raw, namespace, traces, publish
):
    stopped = asyncio.Event()

    async def endless(_):
        try:
            while True:
                yield SECRET
                await asyncio.sleep(0.002)
        finally:
            stopped.set()

    worker = await serve(Agent("talker", model=FunctionModel(endless)))
    first = await client.send("talker", SECRET, session="s")
    second = await client.send("talker", SECRET, session="s")
    entry = await publish(agent="talker", text=SECRET, session="s", key="k")
    viewer, of_session = first.stream(), run_stream.stream(store, store.keys.of("s"), None, None)
    while (await anext(viewer)).type != "delta":
        pass
    await anext(of_session)
    waiters = asyncio.gather(first.result(WAIT_SECONDS), second.result(WAIT_SECONDS))

    async def all_are_in():
        return (await client.sessions())[0].queued == 2

    await until(all_are_in)

    await client.delete("s")

    assert [(each.run, each.status, each.text) for each in await waiters] == [
        (first.id, "cancelled", ""),
        (second.id, "cancelled", ""),
    ]
    for items in ([item async for item in viewer], [item async for item in second.stream()]):
        assert (items[-1].type, items[-1].event.reason) == ("run_cancelled", "deleted")
    with pytest.raises(NotFound, match="was deleted"):
        [item async for item in of_session]
    [result] = await entries(raw, f"{namespace}:results", 1)
    assert result.items() >= {"prompt": entry, "key": "k", "status": "cancelled", "deleted": "1"}.items()
    await until(lambda: stopped.is_set() and not metric(worker, "sessions_held"))
    assert await traces() == []


async def test_a_run_that_had_ended_is_not_called_cancelled(serve, client):
    await serve(echo())
    run = await client.send("echo", SECRET, session="s")
    await run.result(WAIT_SECONDS)

    await client.delete("s")

    with pytest.raises(NotFound, match="was deleted"):
        await run.result(WAIT_SECONDS)


async def test_a_write_tool_in_flight_finishes_and_its_result_reaches_nobody(
    serve, client, traces, monkeypatch
):
    gate, handed_in, report_late = Gate(), asyncio.Event(), Services.report_late

    async def noting(*arguments):
        await report_late(*arguments)
        handed_in.set()

    monkeypatch.setattr(Services, "report_late", noting)
    worker = await serve(gate.agent())
    await client.send("payer", SECRET, session="s")
    await until(gate.entered.is_set)

    await client.delete("s")
    await until(lambda: not metric(worker, "sessions_held"))
    # With no worker for it, whatever is posted to the new session stays where it can be found.
    await client.send("absent", "A new start", session="s")
    gate.open.set()
    await until(handed_in.is_set)

    assert await traces() == []


async def test_a_parked_session_goes_with_no_worker_up(client, url, namespace, raw, traces):
    async with Worker([asking()], url, namespace=namespace):
        run = await client.send("asker", SECRET, session="s")
        [wait] = (await run.result(WAIT_SECONDS)).waiting_for

    await client.delete("s")

    assert await traces() == await client.approvals() == []
    assert await raw.keys(f"{namespace}:*:due:*") == await raw.keys(f"{namespace}:*:asking") == []
    assert (await run.result(WAIT_SECONDS)).status == "cancelled"
    with pytest.raises(NotFound):
        await client.approve("s", wait.id)


async def test_descendants_go_too_even_below_an_ephemeral_child_that_is_gone(
    serve, client, raw, namespace, traces
):
    leaf = echo()
    middle = delegating("middle", leaf)
    await serve(delegating("top", Delegate(middle, persistence="ephemeral")), middle, leaf)
    await outcome(client, "top", SECRET, session="s")
    await outcome(client, "top", "neighbour", session="t")

    async def middles_are_gone():
        return len(await raw.keys(f"{namespace}:*:log:*")) == 4

    await until(middles_are_gone)

    await client.delete("s")

    assert await traces() == []
    assert len(await listed(client)) == 2
    lives = [await raw.ttl(key) for key in await raw.keys(f"{namespace}:*:head:*")]
    assert sorted(life > 0 for life in lives) == [False] * 3 + [True] * 3


async def test_the_parent_of_a_deleted_child_is_told_and_goes_on(serve, client):
    child = asking()
    await serve(delegating("top", child), child)
    run = await client.send("top", "Sign it", session="s")
    await run.result(WAIT_SECONDS)
    [started] = await logged(client, "s", "child_started")

    await client.delete(started.child)

    [ended] = await until_logged(client, "s", "run_succeeded")
    assert "was deleted" in ended.text
    assert await client.approvals() == []
    assert await listed(client) == ["s"]


async def test_the_id_can_be_used_again_but_not_by_a_resend(serve, client, raw, namespace, traces):
    await serve(echo())
    await outcome(client, "echo", SECRET, session="s", key="first")
    await client.delete("s")

    with pytest.raises(Refused, match="use a new key") as refusal:
        await client.send("echo", SECRET, session="s", key="first")
    assert refusal.value.kind == "deleted"
    assert await listed(client) == []
    result = await outcome(client, "echo", "Something else", session="s", key="first")

    assert [each.text for each in await client.transcript("s")] == ["Something else", result.text]
    assert await traces() == []
    await client.delete("s")
    await client.create("s")
    assert await raw.ttl(*await raw.keys(f"{namespace}:*:head:s")) == -1


async def test_views_in_a_database_of_ones_own_hear_of_it(serve, client):
    words = WordsElsewhere()
    await serve(echo(), projections=[words])
    for session in "st":
        await outcome(client, "echo", SECRET, session=session)
    await until(lambda: len(words.rows) == 2)

    await client.delete("s")

    await until(lambda: list(words.rows) == ["t"])


async def test_rows_that_only_a_rebuild_wrote_go_too(client, store, traces):
    await client.create("s", history=[{"role": "user", "content": SECRET}])
    [_ async for _ in rebuild(store, [CustomView(Words())])]
    assert len(await traces()) == 2

    await client.delete("s")

    assert await traces() == []


@pytest.mark.parametrize("kind", ["head", "log", "inbox"])
async def test_a_damaged_session_can_be_deleted(client, store, raw, traces, kind):
    await client.create("s", history=[{"role": "user", "content": SECRET}])
    await raw.set(getattr(store.keys.of("s"), kind), SECRET)

    await client.delete("s")

    assert await traces() == await listed(client) == []


async def test_keys_that_are_no_longer_remembered_leave_the_head(url, namespace, store, raw):
    async def keys():
        return [field for field in await raw.hkeys(store.keys.of("s").head) if field.startswith("key:")]

    async with Client(url, namespace=namespace, limits=Limits(key_seconds=0.02)) as client:
        await client.send("echo", "Hello", session="s", key="k")
        assert await keys()

        async def has_lapsed():
            await client.send("echo", "Hello", session="s")
            return not await keys()

        await until(has_lapsed)
