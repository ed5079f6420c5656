"""approvals, approve, deny and answer, and what `send` says of a run that parks."""

import re
import shlex

import pytest

from tests.support.models import calling
from tests.support.waiting import logged, until, until_logged
from tests.wakeline.cli import running
from tests.wakeline.cli.desk_agent import desk, parked
from wakeline import Agent, Hook, Limits, Worker
from wakeline.testing import FunctionModel, call

cli = running.cli
REFUND, QUESTION = call("refund", cents=5), call("ask_user", question="Which?")


def commands(ran):
    return [shlex.split(each) for each in re.findall(r"^    wakeline (.*)", ran.err, re.MULTILINE)]


@pytest.mark.parametrize("session", ["my s", "-h"])
async def test_send_shows_each_call_whole_with_commands_that_work(cli, serve, namespace, session):
    class Wary(Hook):
        def before_tool(self, ctx, use):
            return self.ask_approval("Over\x1b[2J") if use.tool == "refund" else None

    forged = "Which?\x1b[2J\n  wakeline approve x y"
    await serve(
        desk(call("refund", cents=5, note="x" * 300), call("ask_user", question=forged), hooks=[Wary()])
    )
    ran = await cli("send", "a", "go", f"--session={session}", "--namespace", namespace)
    assert (ran.code, ran.out) == (4, "")
    assert "x" * 300 in ran.err
    assert "Reason: Over\\x1b[2J" in ran.err
    assert "\x1b" not in ran.err + (await cli("approvals")).out + (await cli("events", "--", session)).out
    by_name = {each[0]: each for each in commands(ran)}
    assert sorted(each[0] for each in commands(ran)) == ["answer", "approve", "deny", "deny"]

    first = await cli(*by_name["approve"])
    assert (first.code, "1 more call waits" in first.err) == (0, True)
    rest = await cli("answer", "--wait", *by_name["answer"][1:])
    assert (rest.code, rest.out) == (0, "refunded 5\nTEXT\n")


async def test_decisions_need_no_worker_and_the_first_stands(cli, serve, client, url, namespace):
    agent = desk(REFUND, REFUND, QUESTION)
    async with Worker(agent, url, namespace=namespace):
        await parked(client)
    waiting = sorted((await cli("approvals", "--json")).rows, key=lambda row: row["call"])
    one, two, three = [row["call"] for row in waiting]
    edit = ("approve", "s", one, "--arguments", '{"cents": 3}')
    ran = await cli(*edit, "--by", "ann")
    assert (ran.code, ran.out) == (0, "refund(cents=3) is approved by ann.\n")
    assert "No worker listens" in ran.err
    assert (await cli("deny", "s", two, "--reason", "Too much.", "--by", "bob")).code == 0
    assert (await cli("answer", "s", three, "-", stdin=b"seven\n")).code == 0

    async def come_second():
        for words, code, said in (
            (edit, 0, "already approved by ann, edited to (cents=3). Nothing changed."),
            (("approve", "s", one), 1, "The first decision stands."),
            (("approve", "s", two), 1, "already denied by bob (Too much.). The first"),
            (("deny", "s", two), 0, "Nothing changed."),
            (("answer", "s", three, "seven"), 0, "Nothing changed."),
            (("answer", "s", three, "eight"), 1, "with another text"),
        ):
            ran = await cli(*words)
            assert (ran.code, ran.out, said in ran.err) == (code, "", True), ran.err

    await come_second()
    await serve(agent)
    decision, result = (await cli(*edit, "--wait", "--json")).rows
    assert (decision["status"], decision["by"], result["status"]) == ("repeated", "ann", "succeeded")
    assert re.fullmatch(r"refunded 3\n.*denied by bob: Too much.\nseven", result["text"])
    await come_second()
    assert len(await logged(client, "s", "tool_started")) == 1


async def test_a_slip_decides_nothing(cli, serve, client):
    await serve(desk(REFUND, QUESTION))
    await parked(client)
    ids = {each.kind: each.call for each in await client.approvals()}
    one = ids["approval"]
    for words, code, said in (
        (("approve", "t", one), 1, "no session 't'"),
        (("deny", "s", "nope"), 1, f"{one} (refund)"),
        (("approve", "s", one, "--arguments", "{"), 2, "Give a JSON object"),
        (("approve", "s", one, "--arguments", "[]"), 2, "Give a JSON object"),
        (("approve", "s", one, "--arguments", '{"cents": "x"}'), 1, "do not fit `refund`"),
        (("approve", "s", ids["question"]), 1, f"wakeline answer s {ids['question']} TEXT"),
        (("approve", "s", one, "--timeout", "1"), 2, "needs --wait"),
        (("approvals", "--session", "t"), 1, "no session 't'"),
        (("approvals", "--session", "s", "--limit", "1"), 2, "choose among sessions"),
    ):
        ran = await cli(*words)
        assert (ran.code, ran.out, said in ran.err) == (code, "", True), ran.err
    assert len(await client.approvals()) == 2


async def test_a_call_that_has_expired_or_was_withdrawn_says_so(cli, serve, client):
    await serve(desk(REFUND))
    await serve(desk(REFUND, name="brief"), limits=Limits(approval_seconds=0.05))
    [cancelled] = await parked(client)
    await client.cancel("s")
    await client.send("brief", "go", session="t")
    await until_logged(client, "s", "run_cancelled")
    [expired] = await until_logged(client, "t", "approval_decided")
    assert "its run ended first" in (await cli("approve", "s", cancelled)).err
    assert "nobody decided in time" in (await cli("approve", "t", expired.call)).err


async def test_approvals_pages_by_session(cli, serve, client, monkeypatch):
    monkeypatch.setattr("wakeline.cli.output.paging.PAGE", 2)
    assert await cli("approvals", "--json") == (0, "", "")
    assert "No call waits" in (await cli("approvals")).err
    await serve(desk(REFUND, REFUND))
    for session in "stu":
        await parked(client, session)
    rows = (await cli("approvals", "--json")).rows
    assert [row["session"] for row in rows] == list("ssttuu")
    assert rows[0].items() >= {"tool": "refund", "arguments": {"cents": 5}, "status": "waiting"}.items()
    assert (await cli("approvals", "--json", "--session", "t")).rows == rows[2:4]
    assert (await cli("approvals", "--json", "--after", "t")).rows == rows[4:]
    ran = await cli("approvals", "--limit", "1")
    assert (len(ran.out.splitlines()), "--after s" in ran.err) == (3, True)
    ran = await cli("sessions")
    assert (ran.out.count("waiting"), "wakeline approvals" in ran.err) == (3, True)


async def test_a_prompt_behind_a_parked_run_says_what_holds_it_up(cli, serve, client):
    await serve(desk(REFUND))
    waits, result = (await cli("send", "a", "go", "--session", "s", "--json")).rows
    assert (waits["type"], result["status"]) == ("approval", "waiting")
    ran = await cli("resume", "s", "--timeout", "0")
    assert (ran.code, commands(ran)[0]) == (124, ["approve", "s", waits["call"]])


async def test_a_handoff_and_a_delegates_approval_are_shown(cli, serve):
    def reply(request):
        said = request.messages[-1].text
        return said if "refunded" in said else call("a", task="pay")

    clerk = desk(REFUND)
    boss = Agent("boss", model=FunctionModel(reply), delegates=[clerk])
    await serve(Agent("front", model=calling(call("transfer_to_boss")), handoffs=[boss]), boss, clerk)
    ran = await cli("send", "front", "go", "--session", "s")
    for words in (
        "front hands over to boss",
        "Resolved to boss, version",
        "Delegated to a",
        "the delegate c_",
    ):
        assert words in ran.err
    rest = await cli(*commands(ran)[0], "--wait", "--by", "ann")
    assert (rest.code, rest.out) == (0, "refunded 5\n")
    assert re.match(r"✓ refund approved by ann\n· Delegate c_\w+ succeeded, ~\d+ tokens in", rest.err)
    log = (await cli("events", "s")).out
    for line in (
        r"handed_off +front → boss",
        r"approval_requested approval \w+, from c_\w+, refund\(cents=5",
    ):
        assert re.search(line, log)


async def test_what_stands_is_known_before_any_worker_has_logged_it(cli, client, url, namespace):
    boss = Agent("boss", model=calling(call("a", task="go")), delegates=["a"])
    async with Worker([boss, desk(REFUND, REFUND)], url, namespace=namespace):
        await parked(client, agent="boss")

        async def both():
            listed = await client.approvals("s")
            return len(listed) == 2 and listed

        one, two = await until(both)
    await client.deny(one.child, one.call, by="ann")

    assert (await cli("deny", "s", one.call)).code == 0
    assert "denied by ann" in (await cli("approve", "s", one.call)).err
    await client.cancel("s")
    assert "withdrawn" in (await cli("approve", "s", two.call)).err
