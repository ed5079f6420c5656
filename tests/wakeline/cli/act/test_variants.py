"""send --variant, branch commit, branch discard and fork."""

import asyncio
import json
import re
import shlex

from tests.support.waiting import logged, outcome, until
from tests.wakeline.cli import running
from tests.wakeline.cli.routed_agents import plain_agent, routed_agent

cli = running.cli


def trying(*instructions):
    flags = [word for each in instructions for word in ("--variant", json.dumps({"instructions": each}))]
    return "send", "a", "hi", "--session", "my s", *flags


async def test_variants_are_shown_with_commands_that_commit_them(cli, serve, client, namespace):
    await serve(plain_agent())
    ran = await cli(*trying("x\nb9 \x1b[2J", "pay", "fail"), "--namespace", namespace)
    assert ran.code == 4
    one, two, three = [each.splitlines() for each in ran.out.strip().split("\n\n")]
    assert one[1:] == ["  As told: x", "  b9 \\x1b[2J"]
    assert two[0].startswith('b2  instructions="pay"')
    assert two[1:] == ["  I will pay.", "  (stopped before pay)"]
    assert three[1:] == ["  (failed: provider_permanent)"]
    commands = re.findall(r"wakeline (branch .*)", ran.err)
    assert commands == [f"branch commit 'my s' {each} --namespace {namespace}" for each in ("b1", "b2")]
    assert "waiting" in (await cli("sessions")).out
    assert "for branch b1 or branch b2, until" in (await cli("events", "my s")).out

    rest = await cli(*shlex.split(commands[1]))
    assert (rest.code, rest.out) == (0, "As told: pay\n")
    assert rest.err.startswith("I will pay.\n→ pay()\n← pay (ok")
    assert len(await logged(client, "my s", "tool_started")) == 1
    assert "lost to b2" in (await cli("branches", "my s")).out


async def test_with_json_each_variant_is_a_line_before_the_result(cli, serve):
    await serve(routed_agent())
    ran = await cli(*trying("one", "two"), "--json")
    assert [(row["type"], row["status"], row.get("instructions")) for row in ran.rows] == [
        ("branch", "completed", "one"),
        ("branch", "completed", "two"),
        ("result", "waiting", None),
    ]
    [gone] = (await cli("branch", "discard", "my s", ran.rows[0]["id"], "--json")).rows
    assert (gone["id"], gone["status"]) == (ran.rows[0]["id"], "discarded")
    [result] = (await cli("branch", "commit", "my s", ran.rows[1]["id"], "--json")).rows
    assert (result["status"], result["text"]) == ("succeeded", ran.rows[1]["result"])


async def test_a_commit_does_not_tell_the_routing_again(cli, serve):
    await serve(routed_agent())
    ran = await cli("send", "a", "gifts", "--session", "s", "--variant", "{}")
    assert "· Skill: gifts" in ran.err
    rest = await cli(*re.search(r"wakeline (branch .*)", ran.err)[1].split())
    assert (rest.code, rest.err, "wrap" in rest.out) == (0, "", True)


async def test_a_branch_that_cannot_be_committed_gets_one_line_that_says_why(cli, serve, client):
    await serve(plain_agent())
    await cli(*trying("one", "two"), "--key", "k")
    said = await cli("branch", "discard", "my s", "b1")
    assert said == (0, "Branch b1 is discarded. Still open: b2.\n", "")
    await outcome(client, "a", "never mind", session="my s")
    for branch, why in (("b1", "is discarded"), ("b2", "is stale"), ("b3", "unknown"), ("x", "unknown")):
        ran = await cli("branch", "commit", "my s", branch)
        assert (ran.code, ran.out, len(ran.err.splitlines())) == (1, "", 1)
        assert why in ran.err
    again = await cli(*trying("one", "two"), "--key", "k")
    assert (again.code, again.out) == (3, "")
    assert "a newer prompt came before a variant was committed" in again.err


async def test_a_waiting_run_is_cancelled(cli, serve):
    await serve(plain_agent())
    await cli(*trying("one"))
    assert "is cancelled" in (await cli("cancel", "my s")).out


async def test_a_choice_with_no_worker_is_stored(cli, serve, client, monkeypatch):
    worker = await serve(plain_agent())
    await cli(*trying("one", "two"))
    await worker.__aexit__(None, None, None)
    late = await cli("branch", "discard", "my s", "b1", "--timeout", 0, "--json")
    assert (late.code, late.rows[0]["status"]) == (124, "queued")
    said = []
    monkeypatch.setattr("wakeline.cli.output.terminal.say", lambda message, _="": said.append(message))
    committing = asyncio.create_task(cli("branch", "commit", "my s", "b2"))
    await until(lambda: said)
    await serve(plain_agent())
    assert await committing == (0, "As told: two\n", "")
    assert said[0].startswith("No worker listens for the agent 'a'. The choice is stored")
    assert [each.reason for each in await client.branches("my s")] == ["requested", None]


async def test_fork_prints_the_new_id(cli, serve, client):
    await serve(plain_agent())
    await outcome(client, "a", "one", session="s")
    seq = (await client.events("s"))[-1].seq
    await outcome(client, "a", "two", session="s")
    whole = (await cli("fork", "s")).out.removesuffix("\n")
    assert await client.transcript(whole) == await client.transcript("s")
    [row] = (await cli("fork", "s", "--at", seq, "--to", "-f", "--json")).rows
    assert row == {"session": "-f", "status": "idle", "source": "s", "source_seq": seq}
    assert [each.text for each in await client.transcript("-f")] == ["one", "As told: "]
    assert f"from session 's' at seq {seq}" in (await cli("events", "-f")).out
    for flags, cause in ((("--to", "-f"), "exists already"), (("--at", 999), "no event 999")):
        ran = await cli("fork", "s", *flags)
        assert (ran.code, ran.out, cause in ran.err) == (1, "", True)
