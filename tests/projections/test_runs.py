"""The list of runs, and sessions by their latest activity."""

import asyncio
import threading
from datetime import UTC, date, datetime, timedelta

import pytest

from tests.support.archive import archived
from tests.support.models import HeldEcho, calling, echo
from tests.support.run_rows import runs_in
from tests.support.traces import keys_with
from tests.support.waiting import WAIT_SECONDS, outcome, until, until_logged
from wakeline import (
    Agent,
    Client,
    Delegate,
    NotFound,
    SetupError,
    StepFailed,
    SyncClient,
    ToolError,
    Worker,
    tool,
    workflow,
)
from wakeline.client.listings import filter_of
from wakeline.kernel.types.times import time_of
from wakeline.projections import projector, rebuilding, run_search, stored_rows, stored_runs
from wakeline.projections.runs import RunFilter
from wakeline.store.sessions import log_pages
from wakeline.store.shared import views
from wakeline.testing import FunctionModel, call

ECHO = Agent("echo", model=echo())


@tool(effect="read")
async def look() -> str:
    return "seen"


@tool(effect="read")
async def fail() -> str:
    raise ToolError("No.")


@tool(timeout=0.01)
async def pay() -> str:
    await asyncio.Event().wait()


@tool(approval=True)
async def refund() -> str:
    return "refunded"


def user_of(*tools, name=None):
    model = calling(*(call(each.__name__) for each in tools))
    return Agent(name or tools[0].__name__, model=model, tools=list(tools))


def sessions_of(rows):
    return [each.session for each in rows]


async def rebuild(store):
    async for _ in rebuilding.rebuild(store):
        pass


async def index_keys(raw, namespace):
    return [key async for key in raw.scan_iter(f"{namespace}:*:runs:*", count=1000)]


@pytest.mark.parametrize("projectors", [True, False])
async def test_a_row_tells_of_a_run_as_soon_as_its_result_is_known(serve, client, projectors):
    await serve(user_of(look, fail), projectors=projectors)
    result = await outcome(client, "look", "Hi.", session="s", tenant="acme")

    [row] = await client.runs()

    events = await client.events("s")
    [started] = [each for each in events if each.type == "run_started"]
    assert (row.session, row.run, row.agent, row.tenant) == ("s", result.run, "look", "acme")
    assert (row.status, row.usage, row.version) == ("succeeded", result.usage, started.version)
    assert (row.started, row.ended, row.seq) == (started.at, events[-1].at, started.seq)
    assert row.tools == {"look": {"ok": 1}, "fail": {"error": 1}}
    assert [row] == runs_in(events)


@pytest.mark.parametrize("server", ["real", "memory"])
async def test_each_filter_picks_its_runs(url, namespace, server):
    url, held = url if server == "real" else "memory://", HeldEcho()
    limited = Agent("limited", model=calling(call("look")), tools=[look], max_steps=1)
    agents = [ECHO, Agent("held", model=held), limited, user_of(look, fail), user_of(pay), user_of(refund)]
    async with Worker(agents, url, namespace=namespace), Client(url, namespace=namespace) as client:
        await outcome(client, "echo", "Hi.", session="plain", tenant="acme")
        for name in ("limited", "look", "pay", "refund"):
            await outcome(client, name, "Hi.", session=name)
        [wait] = (await outcome(client, "refund", "Hi.", session="denied")).waiting_for
        await client.deny("denied", wait.call)
        await until_logged(client, "denied", "run_succeeded")
        await client.send("held", "hold", session="held")
        await held.reached.wait()
        rows = {each.session: each for each in await client.runs()}

        async def found(**filters):
            return sorted(sessions_of(await client.runs(**filters)))

        assert len(rows) == 7
        assert await found(agent=ECHO) == await found(tenant="acme") == ["plain"]
        assert await found(version=rows["pay"].version) == await found(outcome="unknown") == ["pay"]
        assert await found(status="running") == ["held"]
        assert await found(status="waiting") == await found(agent="refund", status="waiting") == ["refund"]
        assert await found(status="failed") == await found(failure="max_steps") == ["limited"]
        assert (
            await found(tool="fail") == await found(tool="look", outcome="ok", status="succeeded") == ["look"]
        )
        assert await found(tool="refund", outcome="blocked") == ["denied"]
        assert await found(tool="fail", outcome="ok") == await found(agent="nobody") == []
        assert await found(prefix="l") == ["limited", "look"]
        assert await found(session="pay") == ["pay"]
        since, before = await found(since=rows["pay"].started), await found(until=rows["pay"].started)
        assert ("pay" in since, "plain" in before, sorted(since + before)) == (True, True, sorted(rows))
        for past in (
            3600,
            timedelta(hours=1),
            "1h",
            date(2020, 1, 1),
            "2020-01-01T00:00:00Z",
            datetime.min.replace(tzinfo=UTC),
        ):
            assert (await found(since=past), await found(until=past)) == (sorted(rows), [])
        await client.cancel("held")
        await until(lambda: found(status="cancelled"))
        assert await found(status="running") == []


@pytest.mark.parametrize("scope", [{}, {"agent": "echo"}, {"prefix": "s"}])
async def test_pages_do_not_shift_whatever_names_the_last_row(serve, url, namespace, scope):
    # One partition, so that its timelines take several blocks.
    await serve(ECHO, partitions=1)
    async with Client(url, namespace=namespace) as client:
        await asyncio.gather(*(outcome(client, "echo", "Hi.", session=f"s{n % 90}") for n in range(400)))
        whole = await client.runs(limit=1000)
        paged = await client.runs(limit=7, **scope)
        for number in range(100):
            await outcome(client, "echo", "Newer.", session=f"s{number}")
            after = (paged[-1], paged[-1].cursor, paged[-1].run)[number % 3]
            if not (page := await client.runs(limit=37, after=after, **scope)):
                break
            paged += page

    assert len({each.run for each in whole}) == 400
    assert [each.started for each in whole] == sorted((each.started for each in whole), reverse=True)
    assert paged == whole


async def test_runs_of_one_millisecond_stay_listed_in_one_order(serve, client, store):
    await serve(ECHO)
    await outcome(client, "echo", "Hi.", session="s")
    [row] = await client.runs()
    partition = store.keys.of("s").partition
    twins = [row.replace(run=f"odd id {n}", started=time_of(10**12 + n // 150)) for n in range(300)]
    [stored] = await views.read_rows(store, partition, projector.VIEW, ["s"])
    change = views.Change("s", stored, stored, {}, {}, stored_runs.encode(twins))
    await views.write_rows(store, partition, projector.VIEW, [change])

    paged = [row]
    while page := await client.runs(limit=70, after=paged[-1].cursor):
        paged += page

    assert sorted(each.run for each in paged[1:]) == sorted(each.run for each in twins)


@pytest.mark.parametrize(
    ("given", "said"),
    [
        (
            {"status": "done"},
            "`status` is 'done'. Use one of: running, waiting, succeeded, failed, cancelled",
        ),
        ({"outcome": ["ok"]}, "`outcome` is a value of type list. Use one of: ok, error, unknown, blocked"),
        ({"failure": "oops"}, "Use one of: provider"),
        ({"agent": ""}, "`agent` is ''. Give a name"),
        ({"tool": "\ud800"}, "Give a name"),
        ({"since": "yesterday"}, "Give how long ago"),
        *(({"since": text}, "Give how long ago") for text in ("2030", "203001", "20300131", "31/01/2030")),
        *(
            ({"until": f"2030-01-31{rest}"}, "Give how long ago")
            for rest in ("+09:00", "T09.30", " 09:30 pm")
        ),
        ({"until": -5}, "Give how long ago"),
        ({"since": float("nan")}, "Give how long ago"),
        ({"since": "1h", "until": "2h"}, "`since` is later than `until`"),
        ({"after": 7}, "`after` is a value of type int"),
        ({"limit": 0}, "`limit` is 0"),
    ],
)
async def test_a_bad_filter_is_named(client, given, said):
    with pytest.raises(SetupError, match=said):
        await client.runs(**given)


@pytest.mark.parametrize(
    "text",
    ["7200", " 2 h", "120m", "1970-01-01t01:00:00z", "1970-01-01 03:00+02:00", "1970-01-01 02:00:00 +0100 "],
)
def test_a_time_has_several_spellings(text):
    assert filter_of(3 * 3_600_000, {"since": text}).since == time_of(3_600_000)


async def test_a_row_holds_no_text_that_a_model_gave_as_a_tools_name(serve, client):
    await serve(Agent("a", model=calling(call("Ada's card is 4242"), call("x" * 65), call("missing"))))
    await outcome(client, "a", "Go.")

    assert [each.tools for each in await client.runs()] == [{"?": {"error": 2}, "missing": {"error": 1}}]


async def test_a_search_by_prefix_looks_only_at_its_own_runs(serve, client, store, monkeypatch):
    monkeypatch.setattr(run_search, "_FEW_SESSIONS", 1)
    monkeypatch.setattr(run_search, "_FEW_IS_ONE_IN", 3)
    monkeypatch.setattr(run_search, "_CHAINED_AT_ONCE", 2)
    child = user_of(pay)
    delegates = [Delegate(child, persistence="ephemeral")]
    await serve(ECHO, child, Agent("a", model=calling(call("pay", task="Go.")), delegates=delegates))
    for number in range(12):
        await outcome(client, "echo", "Hi.", session=f"own/{number % 3}")
        await outcome(client, "a", "Go.", session=f"other/{number}")

    rounds = [each async for each in run_search.search(store, RunFilter(prefix="own/"), None)]

    assert [row for rows, _ in rounds for row in rows] == await client.runs(agent="echo")
    assert sum(count for _, count in rounds) == 12
    assert await client.runs(prefix="c") == await client.runs(outcome="unknown") != []


@pytest.mark.parametrize("after", ["run_0123456789abcdef", "x" * 70_000], ids=len)
async def test_an_unknown_run_is_no_place_to_start(client, after):
    with pytest.raises(NotFound, match="give a listed run's id, or its cursor"):
        await client.runs(after=after)


async def test_a_late_report_settles_an_unknown_call_after_later_runs(serve, client, store):
    finish = threading.Event()

    @tool(timeout=0.2)
    def charge() -> str:
        finish.wait(WAIT_SECONDS)
        return "charged"

    await serve(user_of(charge), ECHO)
    first = await outcome(client, "charge", "Go.", session="s")
    await outcome(client, "echo", "Hi.", session="s")
    assert [(each.run, each.tools) for each in await client.runs(outcome="unknown")] == [
        (first.run, {"charge": {"unknown": 1}})
    ]

    finish.set()
    await until_logged(client, "s", "tool_reported_late")

    assert await client.runs(outcome="unknown") == []
    assert await client.runs(session="s") == await client.runs() == runs_in(await client.events("s"))[::-1]
    assert (await client.runs())[1].tools == {"charge": {"ok": 1}}


async def test_a_workflows_steps_and_a_chosen_variants_calls_count_once(serve, client):
    @workflow
    async def order(flow):
        with pytest.raises(StepFailed):
            await flow.call(pay)

    await serve(order, user_of(look))
    await outcome(client, "order", "Go.", session="flow")
    await (await client.try_variants("look", "Go.", session="s", variants=[{}, {"temperature": 1}])).result()
    assert [(each.status, each.tools) for each in await client.runs(session="s")] == [("waiting", {})]
    await (await client.commit_branch("s", "b2")).result()

    assert [each.tools for each in await client.runs()] == [{"look": {"ok": 1}}, {"pay": {"unknown": 1}}]


@pytest.mark.parametrize("persistence", ["persistent", "ephemeral"])
async def test_a_delegates_unknown_call_is_listed_until_its_parent_is_deleted(
    serve, client, store, raw, namespace, persistence
):
    child = user_of(pay, refund, name="child")
    delegates = [Delegate(each, persistence=persistence) for each in (child, ECHO)]
    calls = call("child", task="Pay."), call("echo", task="Hi.")
    await serve(Agent("a", model=calling(*calls), delegates=delegates), child, ECHO)
    await client.send("a", "Go.", session="s")
    [parked] = await until(lambda: client.runs(outcome="unknown", status="waiting"))
    assert (parked.agent, parked.parent, parked.tools["pay"]) == ("child", "s", {"unknown": 1})

    [asked] = await until(lambda: client.approvals("s"))
    await client.approve("s", asked.call)
    await until_logged(client, "s", "run_succeeded")
    [row] = await client.runs(outcome="unknown", status="succeeded")
    await rebuild(store)
    assert await client.runs(outcome="unknown") == await client.runs(session=row.session) == [row]
    assert len(await client.runs(agent="echo")) == (persistence == "persistent")

    await client.delete("s")
    assert (await client.runs(), await index_keys(raw, namespace)) == ([], [])


async def test_archived_sessions_are_listed_without_a_read_and_rebuilt_from_the_archive(
    serve, client, store, folder_url, raw, namespace, monkeypatch
):
    await serve(ECHO, archive=folder_url)
    for session in ("s", "t", "s"):
        await outcome(client, "echo", "A secret.", session=session)
    before = await client.runs()
    await archived(store, "s", "t")

    with monkeypatch.context() as patch:
        patch.delattr(log_pages, "read")
        assert await client.runs() == before
    assert await keys_with(raw, namespace, "A secret") == []
    await raw.delete(*await index_keys(raw, namespace))
    await rebuild(store)
    assert (await client.runs(), sessions_of(before)) == (before, ["s", "t", "s"])


async def test_a_long_session_is_indexed_in_steps_and_deleted_whole(serve, client, store, raw, namespace):
    await serve(ECHO, projectors=False)
    runs = [await client.send("echo", "Hi." * 200, session="s") for _ in range(420)]
    await runs[-1].result(WAIT_SECONDS)

    await projector.refresh(store, store.keys.of("s").partition, ["s"])

    assert [each.run for each in await client.runs(session="s", limit=500)] == [
        each.id for each in runs[::-1]
    ]
    await client.delete("s")
    assert await index_keys(raw, namespace) == []
    await outcome(client, "echo", "Again.", session="s")
    assert len(await client.runs()) == 1


async def test_retention_forgets_a_sessions_runs(serve, client, raw, namespace):
    await serve(Agent("brief", model=echo(), retention=1))
    await outcome(client, "brief", "Hi.")
    assert len(await client.runs()) == 1

    async def is_gone():
        return not await index_keys(raw, namespace)

    await until(is_gone)


async def test_rows_are_kept_for_a_set_time_after_their_end(serve, client, monkeypatch):
    monkeypatch.setenv("WAKELINE_RUNS_SECONDS", "1")
    await serve(user_of(refund), ECHO)
    await outcome(client, "refund", "Go.", session="parked")
    await outcome(client, "echo", "Hi.", session="s")

    async def only_the_open_run_is_left():
        return sessions_of(await client.runs()) == ["parked"] and not await client.sessions(order="activity")

    await until(only_the_open_run_is_left)
    result = await outcome(client, "echo", "Hi.", session="s")
    assert [each.run for each in await client.runs(session="s")] == [result.run]
    assert len(await client.sessions()) == 2


async def test_a_run_that_a_failover_undid_leaves_the_list(serve, client, store):
    await serve(ECHO, projectors=False)
    await outcome(client, "echo", "Hi.", session="s")
    [real], keys = await client.runs(), store.keys.of("s")
    [stored] = await views.read_rows(store, keys.partition, projector.VIEW, ["s"])
    lost, row = real.replace(run="run_00", seq=99), stored_rows.decode(stored)
    ahead = stored_rows.encode(row.replace(seq=105, commit="0" * 16, run=lost.run), store.format)
    change = views.Change("s", stored, ahead, {}, {}, stored_runs.encode([lost]))
    await views.write_rows(store, keys.partition, projector.VIEW, [change])

    assert await client.runs() == [real]


async def test_racing_projectors_list_each_run_once(serve, client, store):
    await serve(ECHO, projectors=False)
    partition = store.keys.of("s").partition

    async def project():
        for _ in range(30):
            await projector.refresh(store, partition, ["s"])

    await asyncio.gather(
        project(), project(), *(outcome(client, "echo", "Hi.", session="s") for _ in range(20))
    )

    assert await client.runs() == await client.runs(session="s") == runs_in(await client.events("s"))[::-1]


@pytest.mark.parametrize("few", [1000, 1])
async def test_sessions_are_listed_by_their_latest_activity(serve, client, monkeypatch, few):
    monkeypatch.setattr(run_search, "_FEW_SESSIONS", few)

    async def slowly(request):
        await asyncio.sleep(0.002)  # So that no two sessions move in the same millisecond.
        return "Hi."

    await serve(Agent("a", model=FunctionModel(slowly)), user_of(refund))
    [wait] = (await outcome(client, "refund", "Go.", session="u/parked")).waiting_for
    for session in ("u/a", "u/line\nbreak %0A", "other", "u/c", "u/a"):
        await outcome(client, "a", "Hi.", session=session)
    first = await client.sessions(order="activity", prefix="u/", limit=2)
    await outcome(client, "a", "Hi.", session="u/c")

    assert sessions_of(first) == ["u/a", "u/c"]
    rest = await client.sessions(order="activity", prefix="u/", after=first[-1])
    assert sessions_of(rest) == ["u/line\nbreak %0A", "u/parked"]
    await client.delete("u/line\nbreak %0A")
    await client.approve("u/parked", wait.call)
    await until_logged(client, "u/parked", "run_succeeded")
    assert sessions_of(await client.sessions(order="activity")) == ["u/parked", "u/c", "u/a", "other"]
    assert sessions_of(await client.sessions(order="activity", after="u/c")) == ["u/a", "other"]
    assert sessions_of(await client.runs(prefix="u/")) == ["u/c", "u/a", "u/c", "u/a", "u/parked"]
    with pytest.raises(SetupError, match='Use "id" or "activity"'):
        await client.sessions(order="newest")


async def test_the_sync_client_lists_runs(serve, client, url, namespace):
    await serve(ECHO)
    await outcome(client, "echo", "Hi.")
    with SyncClient(url, namespace=namespace) as blocking:
        assert await asyncio.to_thread(blocking.runs, status="succeeded") == await client.runs() != []
