"""agents, versions that nobody serves, and the options that choose what a run runs on."""

import pytest

from tests.support.waiting import logged, until
from tests.wakeline.cli import running
from tests.wakeline.cli.desk_agent import desk, parked
from wakeline import Agent, Worker
from wakeline.cli.output.render import event_line
from wakeline.kernel.log import events
from wakeline.testing import FunctionModel, call

cli, in_terminal = running.cli, running.in_terminal


def telling(instructions, name="own", **settings):
    def reply(request):
        return f"{name} {request.instructions} {request.temperature} {request.max_output_tokens}"

    return Agent("a", model=FunctionModel(reply, name=name), instructions=instructions, **settings)


async def test_a_run_stranded_by_a_deploy_shows_until_a_worker_has_its_code(
    cli, serve, client, url, namespace
):
    old = desk(call("refund", cents=5))
    async with Worker(old, url, namespace=namespace):
        [waits] = await parked(client)
    await serve(telling("new"))
    new, before = (await cli("agents", "--json")).rows
    assert (new["newest"], new["status"], new["workers"], new["parked"]) == (True, "served", 1, 0)
    assert (before["newest"], before["status"], before["parked"]) == (False, "idle", 1)
    await client.approve("s", waits)

    async def stranded():
        return [row for row in (await cli("agents", "--json")).rows if row["status"] == "stranded"]

    [row] = await until(stranded)
    assert (row["version"], row["stranded_sessions"], row["stranded_session_ids"]) == (
        before["version"],
        1,
        ["s"],
    )
    table = (await cli("agents")).out
    assert f"No worker serves version {before['version']} of a. 1 session" in table
    assert table.count(new["worker_ids"][0]) == 1
    [check] = [row for row in (await cli("doctor", "--json")).rows if row["check"] == "versions"]
    assert (check["status"], before["version"] in check["message"]) == ("broken", True)

    await serve(old)
    assert (await cli("approve", "s", waits, "--wait")).out == "refunded 5\n"
    assert await stranded() == []


async def test_send_says_when_its_version_has_no_worker(cli, in_terminal, serve, url, namespace):
    async with Worker(desk(), url, namespace=namespace):
        [old] = (await cli("agents", "--json")).rows
    await serve(telling("new"))
    terminal = await in_terminal("send", "a", "go", "--version", old["version"])
    await terminal.shows(f"needs version {old['version']}")


async def test_agents_with_no_worker(cli, client):
    assert await cli("agents", "--json") == (0, "", "")
    assert "wakeline worker APP" in (await cli("agents")).err
    await client.send("typo", "hi", session="s")
    [row] = (await cli("agents", "--json")).rows
    assert (row["agent"], row["version"], row["status"]) == ("typo", None, "stranded")


async def test_each_option_of_resolution_takes_effect(cli, serve, client):
    await serve(telling("old"))
    [old] = (await cli("agents", "--json")).rows
    await serve(telling("new", allowed_models=[FunctionModel(lambda _: "other", name="other")]))
    tuned = ("--temperature", "0", "--max-output-tokens", "9")
    assert (await cli("send", "a", "hi", *tuned)).out == "own new 0.0 9\n"
    assert (await cli("chat", "a", *tuned, stdin=b"hi")).out == "own new 0.0 9\n"
    assert (await cli("send", "a", "hi", "--version", old["version"])).out == "own old None None\n"
    ran = await cli("send", "a", "hi", "--resolver", "nope", "--session", "s")
    assert (ran.code, "no resolver named 'nope'" in ran.err) == (1, True)
    await client.create("t", history=[{"role": "user", "content": "hi"}])
    assert (await cli("resume", "t", "--agent", "a", "--version", old["version"])).out.startswith("own old")
    [started] = await logged(client, "t", "run_started")
    assert started.wishes.version == old["version"]


async def test_a_model_is_one_that_the_agent_allows(cli, serve):
    await serve(telling("", allowed_models=[FunctionModel(lambda _: "other", name="other")]))
    assert (await cli("send", "a", "hi", "--model", "test:other")).out == "other\n"
    assert "allowed_models" in (await cli("send", "a", "hi", "--model", "test:third")).err


@pytest.mark.parametrize(
    ("words", "code", "said"),
    [
        (("send", "a", "hi", "--variant", "{}", "--temperature", "0"), 2, "cannot go with --temperature"),
        (("send", "a", "hi", "--temperature", "nan"), 1, "Give a number from 0"),
        (("send", "a", "hi", "--version", ""), 1, "version"),
        (("chat", "a", "--max-output-tokens", "0"), 1, "whole number from 1"),
    ],
)
async def test_a_bad_option_sends_nothing(cli, client, words, code, said):
    ran = await cli(*words, stdin=b"hi\n")
    assert (ran.code, said in ran.err, await client.sessions()) == (code, True, [])


@pytest.mark.parametrize(
    ("event", "said"),
    [
        (events.RemoteTask(task_id="t\x1b[2J", context_id="c\n"), "task t\\x1b[2J, context c\\n"),
        (events.RemoteCancelled(), "the remote task was told to stop"),
        (events.RemoteCancelled(error="down\x07"), "the remote task may still run: down\\x07"),
    ],
)
def test_a_remotes_words_stay_text(event, said):
    assert event_line(event).plain.endswith(said)
