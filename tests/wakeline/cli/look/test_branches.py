"""branches, and how routed runs and their events are shown."""

import asyncio
import re

from tests.support.waiting import outcome, until_logged
from tests.wakeline.cli import running
from tests.wakeline.cli.routed_agents import answer, plain_agent, routed_agent
from wakeline import State, Transition
from wakeline.cli.output import paging
from wakeline.testing import FunctionModel, call

cli, in_terminal = running.cli, running.in_terminal


async def draft_hangs(request):
    if "gifts" in request.messages[-1].text and "wrap" not in request.instructions:
        await asyncio.Event().wait()
    return answer(request)


def lines(text):
    """Without times and padding."""
    return [" ".join(re.sub(r"[\d.]+ m?s\b", "T", line).split()) for line in text.splitlines()]


async def test_each_turn_is_a_tree(cli, serve, client, monkeypatch):
    monkeypatch.setattr(paging, "PAGE", 3)
    await serve(routed_agent(draft_hangs))
    won, lost = [await outcome(client, "a", text, session="s") for text in ("hi \x1b[2J", "gifts")]
    first, second = map(lines, (await cli("branches", "s")).out.split("\n\n"))
    assert first == [
        f"{won.run} hi \\x1b[2J",
        "├─ b1 transition discarded T 100 tokens no pick",
        "├─ b2 skill discarded T 100 tokens no pick",
        "├─ b3 reasoning discarded T 100 tokens no pick",
        "├─ b4 draft committed T 100 tokens",
        "└─ 400 tokens in branches; speculation saved T and wasted 0 tokens",
    ]
    *_, reasoning, draft = rows = (await cli("branches", "s", "--run", lost.run, "--json")).rows
    assert [row["id"] for row in rows] == ["b5", "b6", "b7", "b8"]
    assert not any(isinstance(value, dict | list) for row in rows for value in row.values())
    assert (draft["status"], draft["estimated"]) == ("cancelled", True)
    wasted = sum(row["input_tokens"] + row["output_tokens"] for row in (reasoning, draft))
    assert second[2] == "├─ b6 skill committed T 100 tokens picked gifts"
    assert second[4] == f"├─ b8 draft cancelled T ~{draft['input_tokens']} tokens lost to b6"
    assert second[5].endswith(f"wasted ~{wasted} tokens")


async def test_a_part_of_the_branches(cli, serve, client):
    await serve(routed_agent(speculation=None))
    first, *_ = [await outcome(client, "a", "hi", session="s") for _ in range(3)]
    part = await cli("branches", "s", "--after", "b1", "--limit", 6)
    assert re.findall(r"─ (b\d)", part.out) == ["b2", "b3", "b4", "b5", "b6", "b7"]
    assert [line for line in lines(part.out) if "└" in line] == [
        "└─ 200 tokens in branches (of the branches shown)",
        "└─ 300 tokens in branches",
        "└─ 100 tokens in branches (of the branches shown)",
    ]
    assert "--after b7" in part.err
    assert (await cli("branches", "s", "--run", first.run, "--limit", 3)).err == ""
    assert await cli("branches", "s", "--run", first.run, "--after", "b4", "--json") == (0, "", "")
    assert "has no run 'nope'" in (await cli("branches", "s", "--run", "nope")).err


async def test_a_session_with_no_branches(cli, serve, client):
    await serve(plain_agent())
    result = await outcome(client, "a", "hi", session="s")
    assert await cli("branches", "s") == (0, "", "Session 's' has no branches.\n")
    assert await cli("branches", "s", "--run", result.run, "--json") == (0, "", "")


async def test_a_run_tells_its_picks_and_its_plan(cli, serve):
    await serve(routed_agent())
    assert await cli("send", "a", "hi", "--session", "s") == (0, "As told: greet\n", "")
    assert (await cli("chat", "a", stdin=b"gifts\n")).err.count("· Skill: gifts\n") == 1
    ran = await cli("send", "a", "billing plan_and_execute", "--session", "s")
    assert ran.out == "As told: bill\n"
    assert ran.err.splitlines() == [
        "· State: front → billing, by the router",
        "· Reasoning mode: plan_and_execute",
        "· A plan of 2 steps",
        *("· Step 1: Look", "A step is done.", "· Step 2: Leap", "A step is done."),
        "· The plan is carried out.",
    ]
    log = (await cli("events", "s")).out
    for line in (
        r"guards_checked +front: none opened before the reply",
        r"branch_scheduled +\[b1\] transition: parallel_state_transition",
        r"assistant_message +\[b1\] none",
        r"branch_discarded +\[b1\] transition: miss, 100 tokens",
        r"reasoning_started +\[from b4\] test:function",
        r"branch_completed +\[b5\] transition: picked billing",
        r"state_changed +front → billing",
        r"plan_made +1. Look 2. Leap",
        r"user_message +plan: Carry out step 2",
    ):
        assert re.search(line, log), line


async def test_a_reply_that_a_move_overtakes_is_not_the_answer(cli, serve):
    move = Transition("second", guard=lambda _: True, check="after")
    states = [State("first", instructions="one", transitions=[move]), State("second", instructions="two")]
    await serve(plain_agent(states=states))
    ran = await cli("send", "a", "hi", "--session", "s")
    assert ran == (0, "As told: two\n", "As told: one\n· State: first → second, by a guard\n")


async def test_a_shadow_does_not_break_into_the_answer(cli, in_terminal, serve, client):
    shown, shadow_ended = asyncio.Event(), asyncio.Event()

    async def reply(_):
        yield "first half, "
        await shadow_ended.wait()
        yield "second half"

    async def trial(_):
        await shown.wait()
        return ["shadow [red]words \x1b[2J", call("pay")]

    await serve(plain_agent(reply, shadow=FunctionModel(trial, name="trial")))
    terminal = await in_terminal("send", "a", "hi", "--session", "s")
    await terminal.shows("first half")
    shown.set()
    await until_logged(client, "s", "branch_discarded")
    shadow_ended.set()
    assert await terminal.process.wait() == 0
    assert terminal.screen().strip() == "first half, second half"
    assert lines((await cli("branches", "s")).out)[1:4] == [
        "├─ b1 shadow discarded T ~34 tokens stopped before pay, only for comparison",
        '│ model="test:trial"',
        "│ “shadow [red]words \\x1b[2J”",
    ]
