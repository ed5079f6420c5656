import sys

import pytest

from tests.support.waiting import outcome, until
from tests.wakeline.cli import running
from tests.wakeline.cli.routed_agents import routed_agent
from wakeline import Projection
from wakeline.projections import stored_rows
from wakeline.store.inspection import reads
from wakeline.store.shared import views

cli, in_terminal = running.cli, running.in_terminal
APP = """
from wakeline import Agent, Projection

class Mine(Projection):
    name = "mine"

    def fold(self, row, event):
        return {row}

agent, mine = Agent("a", model="openai:unused"), Mine()
"""


class Mine(Projection):
    name = "mine"

    def fold(self, row, event):
        return "old"


@pytest.fixture
def app(tmp_path, monkeypatch, namespace):
    monkeypatch.setattr(sys, "path", [*sys.path])

    def write(row):
        (path := tmp_path / f"{namespace}.py").write_text(APP.format(row=row))
        return path

    return write


@pytest.fixture
async def store(serve, client, url, namespace):
    """A namespace with two routed sessions, whose worker kept the view `mine` and has left."""
    worker = await serve(routed_agent(), projections=[Mine()])
    for session in "s", "t":
        await outcome(client, "a", "gifts", session=session)
    async with reads.read_only(url, namespace) as store:
        await until(lambda: stored_row(store, "own:mine"))
        await worker.__aexit__(None, None, None)
        yield store


async def stored_row(store, view):
    return (await views.read_rows(store, store.keys.of("s").partition, view, ["s"]))[0]


def statuses(ran):
    return {row["view"]: (row["status"], row["sessions"]) for row in ran.rows}


async def test_without_an_app_your_views_are_left_alone(cli, store):
    before = await cli("branches", "s", "--json")
    await views.drop_rows(store, "sessions")
    assert statuses(await cli("rebuild", "--json")) == {
        "sessions": ("rebuilt", 2),
        "branches": ("rebuilt", 2),
        "mine": ("left_alone", None),
    }
    assert stored_rows.decode(await stored_row(store, "sessions")).status == "succeeded"
    assert b"old" in await stored_row(store, "own:mine")
    assert await cli("branches", "s", "--json") == before


async def test_with_an_app_they_are_folded_by_its_code(cli, store, app):
    path = app('"new"')
    assert statuses(await cli("rebuild", path, "--json"))["mine"] == ("rebuilt", 2)
    assert "still keeps the view 'mine'" in (await cli("rebuild", path, "--drop", "mine")).err
    assert b"new" in await stored_row(store, "own:mine")


async def test_a_fold_that_raises_is_named_by_its_line(cli, store, app):
    ran = await cli("rebuild", app("1 / 0"))
    assert (ran.code, ran.out, len(ran.err.splitlines())) == (1, "", 1)
    assert "line 8: ZeroDivisionError" in ran.err
    assert [row["status"] for row in (await cli("sessions", "--json")).rows] == ["succeeded"] * 2


async def test_a_dropped_view_lets_go_of_the_feed(cli, store):
    assert "Yours are: mine." in (await cli("rebuild", "--drop", "mine", "--drop", "mien")).err
    assert "own:mine" in await views.names(store)
    assert statuses(await cli("rebuild", "--drop", "mine", "--json"))["mine"] == ("dropped", None)
    assert "own:mine" not in await views.names(store)
    assert not await stored_row(store, "own:mine")


async def test_a_terminal_gets_a_progress_bar(in_terminal, store):
    terminal = await in_terminal("rebuild")
    assert await terminal.process.wait() == 0
    assert all(words in terminal.screen() for words in ("2 of 2 sessions", "--drop mine"))


async def test_an_empty_namespace_stays_empty(cli, raw, namespace):
    assert statuses(await cli("rebuild", "--json"))["sessions"] == ("rebuilt", 0)
    assert await raw.keys(f"*{namespace}*") == []
