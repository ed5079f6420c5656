"""Stored views: the branches, users' own, and rebuilding them."""

import asyncio
import re

import msgspec
import pytest

from tests.support.models import echo
from tests.support.waiting import outcome, until
from wakeline import Agent, Projection, SetupError, Skill, Speculation, Worker
from wakeline.projections import projector, stored_rows
from wakeline.projections.custom_views import CustomView
from wakeline.projections.rebuilding import rebuild
from wakeline.store.shared import views
from wakeline.testing import FunctionModel

AGENT = Agent(
    "a",
    model=echo(),
    router=FunctionModel(lambda request: "maths" if "user: 2+2\n</" in request.messages[0].text else "none"),
    skills=[Skill("maths", description="Sums.", instructions="Add up.", routed=True)],
    speculation=Speculation(),
)


class Runs(Projection):
    name = "runs"

    def fold(self, row, event):
        return (row or 0) + (event.type == "run_succeeded")


class RunsElsewhere(Runs):
    def __init__(self):
        self.rows, self.broken = {}, set()

    async def load(self, session):
        return self.rows.get(session)

    async def save(self, session, position, row, previous):
        if session in self.broken:
            raise OSError("The disk is full.")
        is_current = self.rows.get(session, [None])[0] == previous
        self.rows |= {session: (position, row)} if is_current else {}
        return is_current

    def delete(self, session):
        self.rows.pop(session, None)

    def count(self, session):
        return self.rows.get(session, [None, 0])[1]


async def rebuilt(store, *projections):
    return sum([count async for count in rebuild(store, list(map(CustomView, projections)))])


async def stored(store, session, view=projector.VIEW):
    return (await views.read_rows(store, store.keys.of(session).partition, view, [session]))[0]


async def test_statuses_are_the_same_from_the_log_the_view_and_a_rebuilt_view(serve, client, store):
    await serve(AGENT, projectors=False)
    for text in ("hi", "2+2"):
        await outcome(client, "a", text, session="s")
    await (await client.try_variants("a", "hi", variants=[{}, {}], session="s")).result(30)
    from_log = await client.branches("s"), await client.sessions()
    assert [each.status for each in from_log[0]][4:] == ["discarded", "completed", "completed"]
    assert not await stored(store, "s")

    for _ in range(2):
        assert await rebuilt(store) == 1
        assert await stored(store, "s")
        assert (await client.branches("s"), await client.sessions()) == from_log
    assert await client.branches("s", after="b2", limit=3) == from_log[0][2:5]

    await store.link.call("DEL", store.keys.of("s").partition.view_parts(projector.VIEW))
    assert await client.branches("s") == from_log[0]


async def test_a_sessions_row_does_not_grow_with_its_branches(serve, client, store):
    await serve(AGENT, projectors=False)
    sizes = []
    for _ in range(2):
        for _ in range(10):
            await outcome(client, "a", "hi", session="s")
        await rebuilt(store)
        # A time that falls on a whole second is written shorter, with no fraction.
        sizes.append(len(re.sub(rb"\.\d+Z", b"Z", await stored(store, "s"))))

    assert sizes[1] - sizes[0] < 5


async def test_views_are_rebuilt_while_workers_run(serve, client, store):
    runs, elsewhere = Runs(), RunsElsewhere()
    elsewhere.name = "elsewhere"
    for _ in range(2):
        await serve(AGENT, projections=[runs, elsewhere])

    async def talk(session):
        for _ in range(8):
            await outcome(client, "a", "hi", session=session)

    talking = asyncio.gather(*map(talk, "xyz"))
    while not talking.done():
        await rebuilt(store, runs, elsewhere)
    await talking

    async def have_caught_up():
        rows = [await stored(store, each, "own:runs") for each in "xyz"]
        return all(row.endswith(b",8]") for row in rows) and list(map(elsewhere.count, "xyz")) == [8] * 3

    await until(have_caught_up)
    assert [each.status for each in await client.branches("x")] == ["discarded", "committed"] * 8


async def test_a_view_is_read_exactly_and_a_rebuild_follows_new_code(serve, client, store):
    class Doubled(Runs):
        def fold(self, row, event):
            return (row or 0) + 2 * (event.type == "run_succeeded")

    await serve(AGENT)
    await outcome(client, "a", "hi", session="s")
    await rebuilt(store, Runs())
    await outcome(client, "a", "hi", session="s")
    assert await client.view(Runs(), "s") == 2

    await rebuilt(store, Doubled())

    assert await client.view(Doubled(), "s") == 4


async def test_a_row_ahead_of_its_log_is_folded_again(serve, client):
    mine = RunsElsewhere()
    mine.rows["s"] = ("999.abc", 77)
    await serve(AGENT, projections=[mine])

    await outcome(client, "a", "hi", session="s")

    await until(lambda: mine.count("s") == 1)


async def test_a_failing_save_holds_up_no_other_session_and_is_tried_again(
    serve, client, caplog, monkeypatch
):
    monkeypatch.setattr(views, "_ABANDONED_MS", 0)
    mine = RunsElsewhere()
    mine.broken.add("bad")
    await serve(AGENT, projections=[mine])
    for session in ("bad", "good"):
        await outcome(client, "a", "hi", session=session)
    await until(lambda: mine.count("good") and "The disk is full" in caplog.text)

    mine.broken.clear()
    await serve(AGENT, projections=[mine])

    await until(lambda: mine.count("bad") == 1)


async def test_a_dropped_view_no_longer_holds_the_feed(client, store, url, namespace):
    async with Worker(AGENT, url, namespace=namespace, projections=[Runs()]):
        await outcome(client, "a", "hi", session="s")
        await until(lambda: stored(store, "s", "own:runs"))
    assert sorted(await views.names(store)) == ["own:runs", "sessions"]

    await views.drop(store, "own:runs")

    assert (await views.names(store), await stored(store, "s", "own:runs")) == (["sessions"], b"")


class Nameless(Projection):
    def fold(self, row, event):
        return row


class HalfStored(Runs):
    def load(self, session):
        return None


@pytest.mark.parametrize(
    ("projections", "cause"),
    [
        ([Runs], "an instance"),
        ([Nameless()], "needs a `name`"),
        ([HalfStored()], "or none"),
        ([Runs(), Runs()], "same name"),
    ],
)
def test_a_projection_that_cannot_work_is_refused(projections, cause):
    with pytest.raises(SetupError, match=cause):
        Worker(AGENT, "memory://", projections=projections)


@pytest.mark.parametrize("ahead", [0, 5])
async def test_a_row_folded_from_a_log_that_a_failover_undid_is_put_right(serve, client, store, ahead):
    await serve(AGENT, projectors=False)
    await outcome(client, "a", "hi", session="s")
    keys = store.keys.of("s")
    truth, _ = await projector.exact_row(store, keys)
    undone = truth.replace(seq=truth.seq + ahead, commit="0" * 16, status="failed")
    change = views.Change("s", b"", msgspec.json.encode(undone), {})
    assert not await views.write_rows(store, keys.partition, projector.VIEW, [change])

    await projector.refresh(store, keys.partition, ["s"])

    assert stored_rows.decode(await stored(store, "s")) == truth


async def test_a_row_that_changed_and_was_put_back_is_saved_again(serve, client, store, monkeypatch):
    async def refuse_once(*_):
        monkeypatch.undo()
        return ["s"]

    await serve(AGENT, projectors=False)
    await outcome(client, "a", "hi", session="s")
    monkeypatch.setattr(views, "write_rows", refuse_once)
    view = CustomView(Runs())

    await view.update(store, store.keys.of("s"))

    assert msgspec.json.decode(await stored(store, "s", view.view))[1] == 1
