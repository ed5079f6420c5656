"""`chat`, when a run parks."""

import readline

import pytest

from tests.support.waiting import logged
from tests.wakeline.cli import running
from tests.wakeline.cli.desk_agent import desk, parked
from wakeline.testing import call

cli, in_terminal = running.cli, running.in_terminal
REFUND = call("refund", cents=5)


@pytest.mark.parametrize(
    ("use", "line", "answer"),
    [
        (REFUND, b"y", "refunded 5"),
        (REFUND, b"n Too much.", "denied by ann: Too much."),
        (REFUND, b'e {"cents": 3}', "refunded 3"),
        (call("ask_user", question="Which?"), b"\nno idea", "no idea"),
    ],
)
async def test_the_next_piped_line_decides_and_the_same_run_goes_on(cli, serve, client, use, line, answer):
    await serve(desk(use))
    ran = await cli("chat", "a", "--session", "s", "--by", "ann", stdin=b"go\n%b\n" % line * 2)
    assert (ran.code, [each.endswith(answer) for each in ran.out.splitlines()]) == (0, [True, True])
    assert ran.err.count("→ ") == len(await logged(client, "s", "run_started")) == 2


@pytest.mark.parametrize("rest", [b"", b"yes, and then some\ny\n", b'e {"cents": "x"}\ny\n'])
async def test_with_no_decision_the_run_stays_parked_for_the_next_chat(cli, serve, client, rest):
    await serve(desk(REFUND))
    ran = await cli("chat", "a", "--session", "s", stdin=b"go\n" + rest)
    [waits] = await client.approvals()
    assert (ran.code, f"wakeline approve s {waits.call}" in ran.err) == (4, True)
    again = await cli("chat", "a", "--session", "s", stdin=b"y\n")
    assert (again.code, again.out) == (0, "refunded 5\n")
    assert len(await logged(client, "s", "run_started")) == 1


async def test_a_person_may_slip_edit_and_give_a_reason(in_terminal, serve, client):
    await serve(desk(REFUND, REFUND, REFUND))
    terminal = await in_terminal("chat", "a", "--session", "s", "--by", "ann")
    for shown, times, keys in (
        # What is typed ahead approves nothing.
        ("> ", 1, "go\ny\n"),
        ("Approve?", 1, "maybe\n"),
        ("Approve?", 2, "e\n"),
        ("Arguments: ", 1, '{"cents": 50}\n')
        if "libedit" in readline.__doc__
        else ('Arguments: {"cents": 5}', 1, "\x7f0}\n"),
        ("Approve?", 3, "n\n"),
        ("Reason", 1, "Once is enough.\n"),
    ):
        await terminal.shows(shown, times)
        terminal.type(keys)
    await terminal.shows("Approve?", 4)
    [last] = await client.approvals()
    await client.deny("s", last.call, by="bob")
    terminal.type("y\n")
    await terminal.shows("> ", 2)
    terminal.type("\x04")
    assert await terminal.process.wait() == 0
    for words in ("no decision", "refunded 50", "denied by ann: Once is enough.", "decided meanwhile"):
        assert words in terminal.screen()
    assert len(await logged(client, "s", "tool_started")) == 1


@pytest.mark.parametrize("code", [4, 130])
async def test_ctrl_d_and_ctrl_c_at_a_question_leave_the_run_parked(in_terminal, serve, client, code):
    await serve(desk(REFUND))
    [waits] = await parked(client)
    terminal = await in_terminal("chat", "a", "--session", "s")
    await terminal.shows("Approve?")
    terminal.type("\x04") if code == 4 else await terminal.interrupt()
    assert await terminal.process.wait() == code
    assert f"wakeline approve s {waits}" in terminal.screen()
    assert [each.call for each in await client.approvals()] == [waits]
