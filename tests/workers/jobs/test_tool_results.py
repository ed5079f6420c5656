"""What a tool returns or raises, on its way to the hooks, the log and the model."""

import asyncio
import contextlib
import itertools
import json
import sqlite3
import threading
from dataclasses import dataclass
from unittest.mock import Mock

import pandas as pd
import pydantic
import pytest

from tests.support.models import calling
from tests.support.waiting import WAIT_SECONDS, logged, metric, outcome, until, until_logged
from wakeline import Agent, Hook, Limits, ToolError, Worker, ask_user, tool
from wakeline.kernel.log.visibility import redacted
from wakeline.kernel.types.messages import text_of
from wakeline.testing import FunctionModel, call
from wakeline.workers.common.logs import add_log_context
from wakeline.workers.tools.results import values

LONG = "start " + "x" * 2_500_000 + " hunter2 " + "x" * 2_500_000 + " end"


class Redact(Hook):
    def __init__(self):
        self.seen = []

    def after_tool(self, ctx, call, result):
        self.seen.append(result.text)
        return result.text.replace("hunter2", "") + "!"


def agent_of(function, hooks=(), **options):
    return Agent("a", model=calling(call("t")), tools=[tool(function, name="t", **options)], hooks=hooks)


def assert_cut(event, end=" end!"):
    text = text_of(event.content)
    assert text.startswith("start ") and text.endswith(end) and "was cut here" in text
    assert len(text.encode()) <= Limits().max_tool_result_bytes


async def lose_a_call(url, namespace, client, agent):
    async with Worker([agent], url, namespace=namespace, drain=0):
        await client.send("a", "go", session="s")
        await until_logged(client, "s", "tool_started")


async def hang():
    await asyncio.Event().wait()


async def test_a_cursor_is_read_in_the_thread_that_made_it(serve, client):
    db = []

    def rows():
        db.append(sqlite3.connect(":memory:", check_same_thread=True))
        db[0].row_factory = sqlite3.Row
        yield from db[0].execute("select 1 as n")
        db[0].close()

    def look():
        cursor = rows()
        return itertools.chain([next(cursor)], cursor)

    await serve(agent_of(look))
    assert (await outcome(client, "a", "go")).text == '[{"n":1}]'


class Gate:
    """Values whose conversion waits for the test, which cannot go on if that blocks the loop."""

    def __init__(self):
        self.reached, self.release = threading.Event(), threading.Event()

    def wait(self):
        self.reached.set()
        return self.release.wait(WAIT_SECONDS)

    def model(self):
        gate = self

        class Slow(pydantic.BaseModel):
            @pydantic.model_serializer
            def wait(self):
                return gate.wait()

        return Slow()

    def items(self):
        yield self.wait()
        yield 2


@dataclass
class Report:
    rows: object


@pytest.mark.parametrize("source", ["plain", "async", "yielded", "supplied"])
@pytest.mark.parametrize(
    ("make", "text"),
    [
        (lambda gate: {"a": Report(pd.DataFrame({"n": [gate.model()]}))}, '{"a":{"rows":[{"n":true}]}}'),
        (Gate.items, "[true,2]"),
    ],
    ids=["table", "generator"],
)
async def test_the_loop_goes_on_while_a_result_is_converted(serve, client, source, make, text):
    gate = Gate()

    async def returns():
        return make(gate)

    async def yields():
        yield make(gate)

    class Supply(Hook):
        def before_tool(self, ctx, call):
            return self.supply(make(gate)) if source == "supplied" else None

    function = {"async": returns, "yielded": yields}.get(source, lambda: make(gate))
    await serve(agent_of(function, hooks=[Supply()]))
    run = await client.send("a", "go")
    await until(gate.reached.is_set)
    gate.release.set()
    assert (await run.result()).text == (f"[{text}]" if source == "yielded" else text)


@pytest.mark.parametrize(("rows", "threads"), [(10, 0), (5000, 1)])
async def test_only_a_large_result_takes_a_thread(serve, client, monkeypatch, rows, threads):
    async def look():
        return [{"n": Report(1)}] * rows

    monkeypatch.setattr(values, "in_own_thread", spy := Mock(wraps=values.in_own_thread))
    await serve(agent_of(look))
    assert json.loads((await outcome(client, "a", "go")).text) == [{"n": {"rows": 1}}] * rows
    assert spy.call_count == threads


@pytest.mark.parametrize("effect", ["read", "write"])
async def test_converting_is_timed_and_a_write_is_still_reported(serve, client, effect):
    gate = Gate()

    async def act():
        return {"rows": gate.items()}

    await serve(agent_of(act, effect=effect, timeout=0.05))
    assert "timed out" in (await outcome(client, "a", "go", session="s")).text
    gate.release.set()
    if effect == "write":
        [late] = await until_logged(client, "s", "tool_reported_late")
        assert (late.outcome, text_of(late.content)) == ("ok", '{"rows":[true,2]}')


@pytest.mark.parametrize("is_async", [False, True])
async def test_a_write_that_has_returned_is_reported_after_a_cancel(serve, client, is_async):
    gate = Gate()

    async def act():
        return {"rows": gate.items()}

    await serve(agent_of(act if is_async else lambda: {"rows": gate.items()}))
    run = await client.send("a", "go", session="s")
    await until(gate.reached.is_set)
    await client.cancel("s")
    await run.result()
    gate.release.set()
    [late] = await until_logged(client, "s", "tool_reported_late")
    assert (late.outcome, text_of(late.content)) == ("ok", '{"rows":[true,2]}')


DB = None
QUERY = "select 1 union select 2"


def global_rows(_):
    yield from DB.execute(QUERY)


def held_rows(holder):
    yield from holder.rows.execute(QUERY)


@pytest.mark.parametrize(
    "rows",
    [
        lambda db: db.execute(QUERY),
        lambda db: map(list, db.execute(QUERY)),
        lambda db: (row for row in db.execute(QUERY)),
        lambda db: (iter(row) for row in db.execute(QUERY)),
        lambda db: (next(group) for _, group in itertools.groupby(db.execute(QUERY))),
        lambda db: held_rows(Report(db)),
        lambda db: map(lambda n: db.execute(QUERY).fetchall()[n], (0, 1)),  # noqa: C417
        global_rows,
    ],
)
async def test_a_cursor_made_on_the_loop_is_read_there(serve, client, monkeypatch, rows):
    async def look():
        return {"rows": rows(db), "table": pd.Series([3])}

    with contextlib.closing(sqlite3.connect(":memory:")) as db:
        monkeypatch.setitem(globals(), "DB", db)
        await serve(agent_of(look))
        assert (await outcome(client, "a", "go")).text == '{"rows":[[1],[2]],"table":[3]}'


@pytest.mark.parametrize("error", [KeyError, SystemExit])
async def test_an_exception_from_rows_read_on_the_loop_is_the_tools(serve, client, error):
    def rows(db):
        yield from db.execute(QUERY)
        raise error

    async def look():
        return rows(db)

    with contextlib.closing(sqlite3.connect(":memory:")) as db:
        await serve(agent_of(look))
        assert f"it raised {error.__name__}" in (await outcome(client, "a", "go")).text


async def test_an_async_iterator_is_read_up_to_a_bound(serve, client):
    async def endless():
        while True:
            yield "x" * 10_000

    await serve(agent_of(lambda: endless()))
    assert (await outcome(client, "a", "go")).text.endswith('Any further items are missing.]"]')


@pytest.mark.parametrize(
    ("error", "expected", "said"),
    [(ToolError("No stock."), "error", "No stock."), (KeyError("hunter2"), "unknown", "it raised KeyError")],
)
async def test_an_iterators_exception_is_the_tools(serve, client, error, expected, said):
    def items():
        yield 1
        raise error

    await serve(agent_of(lambda: {"items": items()}))
    assert said in (await outcome(client, "a", "go", session="s")).text
    assert [each.outcome for each in await logged(client, "s", "tool_executed")] == [expected]


async def test_an_iterator_is_left_once_its_call_is_cancelled(serve, client):
    reached, release, closed = threading.Event(), threading.Event(), []

    def items():
        for count in itertools.count():
            reached.set()
            release.wait(WAIT_SECONDS)
            closed.append(count)
            yield count

    worker = await serve(agent_of(lambda: items(), effect="read"))
    run = await client.send("a", "go", session="s")
    await until(reached.is_set)
    await client.cancel("s")
    await run.result()
    await until(lambda: metric(worker, "stuck_threads") == 1)
    release.set()
    await until(lambda: metric(worker, "stuck_threads") == 0)
    assert closed == [0]


@pytest.mark.parametrize("is_supplied", [False, True])
async def test_placeholders_give_one_warning_for_each_call(serve, client, caplog, is_supplied):
    class Socket:
        pass

    class Supply(Hook):
        def before_tool(self, ctx, call):
            return self.supply(value)

    value = [{"link": Socket(), threading.Lock(): 1} for _ in range(50)]
    await serve(agent_of(lambda: value, hooks=[Supply()] * is_supplied))
    for _ in range(2):
        assert "cannot be shown" in (await outcome(client, "a", "go")).text

    warnings = [each.getMessage() for each in caplog.records if each.levelname == "WARNING"]
    assert len(warnings) == 2
    assert all(words in warnings[0] for words in ("`t`", "type Socket", "type lock", "Use text, JSON values"))


@pytest.mark.parametrize("source", ["tool", "supplied", "error"])
async def test_hooks_see_a_result_whole_and_the_cut_comes_after_them(serve, client, source):
    class Supply(Hook):
        def before_tool(self, ctx, call):
            return self.supply(LONG) if source == "supplied" else None

    def read():
        if source == "error":
            raise ToolError(LONG)
        return LONG

    first, last = Redact(), Redact()
    await serve(agent_of(read, hooks=[Supply(), last, first]))
    await outcome(client, "a", "go", session="s")

    assert first.seen == [LONG] and last.seen == [LONG.replace("hunter2", "") + "!"]
    assert_cut(*await logged(client, "s", "tool_executed"), end=" end!!")


async def test_a_late_result_is_cut_after_the_hooks(serve, client):
    started, finish, hook = threading.Event(), threading.Event(), Redact()

    def pay():
        started.set()
        finish.wait(WAIT_SECONDS)
        return LONG

    await serve(agent_of(pay, hooks=[hook]))
    run = await client.send("a", "go", session="s")
    await until(started.is_set)
    await client.cancel("s")
    await run.result()
    finish.set()

    assert_cut(*await until_logged(client, "s", "tool_reported_late"))
    assert hook.seen == [LONG]


async def test_a_reconciled_result_is_cut_after_the_hooks(serve, client, url, namespace):
    agent = agent_of(hang, hooks=[hook := Redact()], reconcile=lambda: LONG)
    await lose_a_call(url, namespace, client, agent)
    await serve(agent)

    assert_cut(*await until_logged(client, "s", "tool_executed"))
    assert hook.seen == [LONG]


@pytest.mark.parametrize("has_hook", [True, False])
@pytest.mark.parametrize("source", ["person", "child"])
async def test_a_persons_or_childs_result_is_cut_after_any_hooks(serve, client, source, has_hook):
    hooks = [Redact()] * has_hook
    if source == "child":
        child = Agent("child", model=FunctionModel(lambda request: LONG))
        await serve(
            Agent("a", model=calling(call("child", task="go")), delegates=[child], hooks=hooks), child
        )
        await client.send("a", "go", session="s")
    else:
        await serve(Agent("a", model=calling(call("ask_user", question="?")), tools=[ask_user], hooks=hooks))
        [wait] = (await outcome(client, "a", "go", session="s")).waiting_for
        await client.answer("s", wait.id, LONG)

    assert_cut(*await until_logged(client, "s", "tool_executed"), end=" end!" if has_hook else " end")
    assert all(each.seen == [LONG] for each in hooks)


def fail(*_):
    raise KeyError("hunter2")


@dataclass
class Order:
    def __post_init__(self):
        fail()


@pytest.mark.parametrize(
    "place", ["tool", "validator", "reconcile", "before_tool", "after_tool", "before_model"]
)
async def test_an_event_leads_to_the_exception_and_holds_none_of_it(
    serve, client, url, namespace, caplog, monkeypatch, place
):
    def take(order: Order):
        pass

    caplog.set_level("INFO")
    monkeypatch.setattr(caplog.handler, "filters", [add_log_context])  # As the `worker` command does.
    if place == "tool":
        agent = agent_of(lambda: fail())
    elif place == "validator":
        agent = Agent("a", model=calling(call("take", order={})), tools=[tool(take)])
    elif place == "reconcile":
        agent = agent_of(hang, reconcile=lambda: fail())
    else:
        agent = agent_of(lambda: "ok", hooks=[type("Broken", (Hook,), {place: fail})()])
    if place == "reconcile":
        await lose_a_call(url, namespace, client, agent)
        caplog.clear()
    await serve(agent)
    if place != "reconcile":
        await client.send("a", "go", session="s")
    await until(lambda: logged(client, "s", "run_succeeded", "run_failed"))

    events = await logged(client, "s")
    [event] = [each for each in events if getattr(each, "worker", "")]
    record = next(each for each in caplog.records if each.exc_info and each.call == event.call)
    assert f"Worker {event.worker.partition('@')[0]} serves" in caplog.text
    assert (record.run, record.call, record.exc_info[1].args) == (event.run, event.call, ("hunter2",))
    assert "hunter2" not in repr(events)
    assert redacted(event).worker == ""
