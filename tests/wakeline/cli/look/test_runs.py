"""The list of runs, on the command line and over HTTP."""

import contextlib
import shlex

import pytest

from tests.projections.test_runs import ECHO, look, pay, sessions_of, user_of
from tests.support.models import calling
from tests.support.waiting import outcome, until
from tests.wakeline.cli import running
from tests.wakeline.gateway import conftest
from tests.wakeline.gateway.http_helpers import body_of, error_of, limited
from wakeline import Agent, Delegate
from wakeline.projections import rebuilding
from wakeline.testing import call

cli, in_terminal, gateway = running.cli, running.in_terminal, conftest.gateway


@pytest.fixture
async def runs(serve, client):
    await serve(ECHO, user_of(pay, look))
    for agent, session in (("echo", "ada/1"), ("pay", "ada/1\x1b[2J"), ("pay", "bob")):
        await outcome(client, agent, "Hi.", session=session, tenant="acme")
    return await client.runs()


async def test_the_payments_to_check_are_shown_with_their_tool(cli, runs):
    ran = await cli("runs", "--outcome", "unknown", "--since", "2h")

    title, *lines = (line.split() for line in ran.out.splitlines())
    assert title == ["STARTED", "SESSION", "RUN", "AGENT", "TOKENS", "STATUS", "TOOLS"]
    assert [line[2:4] for line in lines] == [["bob", runs[0].run], ["ada/1\\x1b[2J", runs[1].run]]
    assert {" ".join(line[6:]) for line in lines} == {"succeeded pay unknown, look ok"}
    assert "may or may not have taken effect" in ran.err


async def test_the_command_pages_and_prints_json(cli, runs):
    first = await cli("runs", "--limit", 1)
    rest = await cli("runs", "--json", "--after", first.err.split("--after ")[1].split()[0])

    assert [row["run"] for row in rest.rows] == [each.run for each in runs[1:]]
    assert [row["tools"] for row in (await cli("runs", "--session", "ada/1", "--json")).rows] == [{}]
    assert "no such runs" in (await cli("runs", "--until", "2020-01-31")).err
    assert "no session 'eve'" in (await cli("runs", "--session", "eve")).err


@pytest.mark.parametrize(
    ("flag", "said"), [("--status", "Use one of: running"), ("--since", "Give how long ago, like 90s")]
)
async def test_a_bad_filter_is_named(cli, flag, said):
    ran = await cli("runs", flag, "soon")

    assert (bool(ran.code), f"{flag} is 'soon'." in ran.err, said in ran.err) == (True, True, True)


async def test_a_terminal_shows_how_far_a_search_is(in_terminal, runs):
    terminal = await in_terminal("runs", "--tool", "none")

    await terminal.shows("3 runs searched")
    await terminal.shows("no such runs")


async def test_an_ephemeral_childs_run_is_shown_after_its_session_is_gone(cli, serve, client):
    child = user_of(pay)
    delegates = [Delegate(child, persistence="ephemeral")]
    await serve(child, Agent("a", model=calling(call("pay", task="Go.")), delegates=delegates))
    await outcome(client, "a", "Go.")
    [row] = await client.runs(outcome="unknown")

    async def is_gone():
        return (await cli("events", row.session)).code

    await until(is_gone)
    assert [each["run"] for each in (await cli("runs", "--session", row.session, "--json")).rows] == [row.run]


async def test_an_unfinished_rebuild_is_told_of(cli, store, runs):
    async with contextlib.aclosing(rebuilding.rebuild(store)) as batches:
        await anext(batches)
    assert "Runs may be missing" in (await cli("runs", "--json")).err

    await cli("rebuild")
    assert (await cli("runs", "--json")).err == ""


async def test_sessions_go_by_activity(cli, runs):
    first = await cli("sessions", "--order", "activity", "--limit", 1)
    after = shlex.split(first.err.split("--after ")[1])[0]
    rest = await cli("sessions", "--order", "activity", "--after", after, "--json")

    assert first.out.splitlines()[1].startswith("bob")
    assert [row["session"] for row in rest.rows] == sessions_of(runs[1:])


async def test_the_gateway_lists_what_the_command_does(cli, gateway, runs):
    http, rows = await gateway(), (await cli("runs", "--json")).rows

    assert body_of(await http.get("/v1/runs", params={"tenant": "acme", "since": "1h"})) == rows
    assert (
        body_of(await http.get("/v1/runs", params={"after": rows[0]["cursor"], "tool": "pay"})) == rows[1:2]
    )
    assert error_of(await http.get("/v1/runs?outcome=fine"))[:2] == (400, "invalid_request")
    assert error_of(await http.get("/v1/runs?after=nothing"))[0] == 404
    listed = body_of(await http.get("/v1/sessions?order=activity"))
    assert [each["session"] for each in listed] == sessions_of(runs)
    described = body_of(await http.get("/openapi.json"))["paths"]["/v1/runs"]["get"]["parameters"]
    assert {"outcome", "session", "since"} <= {each["name"] for each in described}


async def test_a_limited_token_sees_its_own_runs_and_no_tenant(gateway, runs):
    http = await gateway()
    one, many = await limited(http, "read", session="ada/1"), await limited(http, "read", prefix="ada/")

    for headers, seen in ((one, runs[2:]), (many, runs[1:])):
        rows = body_of(await http.get("/v1/runs", headers=headers))
        assert [(row["run"], row["tenant"]) for row in rows] == [(each.run, None) for each in seen]
        listed = body_of(await http.get("/v1/sessions?order=activity", headers=headers))
        assert [each["session"] for each in listed] == sessions_of(seen)
        assert error_of(await http.get(f"/v1/runs?after={runs[0].run}", headers=headers))[0] == 404
        first = body_of(await http.get("/v1/sessions?order=activity&limit=1", headers=headers))
        assert [each["session"] for each in first] == sessions_of(seen[:1])
        after = {"order": "activity", "after": f"{first[0]['updated']} {first[0]['session']}"}
        assert body_of(await http.get("/v1/sessions", params=after, headers=headers)) == listed[1:]
        for path in (
            "runs?tenant=acme",
            "runs?session=bob",
            "runs?prefix=b",
            "sessions?order=activity&after=bob",
        ):
            assert error_of(await http.get(f"/v1/{path}", headers=headers))[:2] == (403, "forbidden")
