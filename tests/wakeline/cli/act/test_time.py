"""Delayed prompts, sleeps, signals and progress on the command line."""

import asyncio
import shlex
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.models import calling, echo
from tests.support.waiting import logged, outcome, until, until_logged
from tests.wakeline.cli import running
from wakeline import Agent, ToolContext, tool
from wakeline.testing import FunctionModel, call

cli, in_terminal = running.cli, running.in_terminal
NAME = "paid\x1b[2J"


def waiter(seconds=None, name="a", **settings):
    """For "go" it sleeps, or else waits for a signal. It echoes all else."""

    @tool(**settings)
    async def wait(ctx: ToolContext):
        return ctx.wait_for(NAME, timeout=3600) if seconds is None else ctx.sleep(seconds)

    def reply(request):
        return call("wait") if (text := request.messages[-1].text) == "go" else f"Got {text}"

    return Agent(name, model=FunctionModel(reply), tools=[wait])


async def test_a_delayed_prompt_is_sent_listed_and_cancelled_with_no_worker(cli, client):
    sent = await cli("send", "a", NAME, "--session", "s", "--at", "2h", "--deadline", "90s")
    [held] = await client.delayed()
    assert abs(held.at - datetime.now(UTC) - timedelta(hours=2)) < timedelta(minutes=5)
    assert (sent.code, held.run in sent.out, "worker" in sent.err) == (0, True, False)
    [row] = (
        await cli("send", "a", "x", "--session", "t", "--at", "2099-01-01T09:00:00+01:00", "--json")
    ).rows
    assert (row["status"], row["at"]) == ("delayed", "2099-01-01T08:00:00Z")

    page = await cli("delayed", "--limit", 1)
    assert (page.out.endswith("paid\\x1b[2J\n"), "--after s" in page.err) == (True, True)
    assert [each["run"] for each in (await cli("delayed", "--after", "s", "--json")).rows] == [row["run"]]
    for command in "transcript", "events", "fork", "verify":
        assert (await cli(command, "s")).code == 0
    assert "delayed prompts stay" in (await cli("cancel", "s")).err

    cancelled = await cli(*shlex.split(sent.err.partition("To cancel it: wakeline")[2]))
    assert cancelled.out == f"Run {held.run} is cancelled.\n"
    assert "No prompt is delayed" in (await cli("delayed", "--session", "s")).err


async def test_resume_can_be_delayed_and_results_go_to_reply_to(cli, serve, client, raw, namespace):
    await serve(Agent("a", model=echo()))
    await cli("send", "a", "hi", "--session", "s", "--key", "k", "--reply-to", "crm")
    assert (await cli("resume", "s", "--at", "0.1s", "--reply-to", "crm")).code == 0
    await until(lambda: _has_two(raw, f"{namespace}:results:crm"))
    first, _ = await logged(client, "s", "run_succeeded")
    assert "has ended already" in (await cli("cancel", "s", "--run", first.run)).out


async def _has_two(raw, stream):
    return await raw.xlen(stream) == 2


@pytest.mark.parametrize(
    ("line", "code", "reason"),
    [
        ("send a x --at soon", 2, "90s, 2h or 7d"),
        ("send a x --at 2099-01-01T09:00:00", 1, "with its zone"),
        ("send a x --at 2h --timeout 5", 2, "Drop --timeout"),
        ("send a x --at 2h --variant {}", 2, "cannot be delayed"),
        ("delayed --session s --limit 1", 2, "choose among sessions"),
        ("delayed --session nope", 1, "no session"),
        ("cancel s --run nope", 1, "no run 'nope'"),
        ("signal s paid hello", 2, "double quotes"),
        ("signal s paid --wait", 2, "Unknown option: --wait"),
        ("signal nope paid", 1, "no session"),
    ],
)
async def test_bad_input_is_explained(cli, client, line, code, reason):
    await client.create("s")
    ran = await cli(*line.split())
    assert (ran.code, reason in ran.err) == (code, True)


async def test_a_wait_for_a_signal_names_its_command_and_takes_no_decision(cli, serve, client):
    await serve(waiter())
    ran = await cli("send", "a", "go", "--session", "s")
    assert (ran.code, "wakeline signal s 'paid\\x1b[2J' DATA" in ran.err) == (4, True)
    assert not any(each in ran.err for each in ("approve", "person", "\x1b"))
    [started] = await logged(client, "s", "wait_started")
    for command, *rest in ("approve",), ("deny",), ("answer", "x"):
        refused = await cli(command, "s", started.call, *rest)
        assert (refused.code, "Send its signal" in refused.err) == (1, True)

    behind = await cli("send", "a", "next", "--session", "s", "--timeout", 0.1, "--json")
    assert "queued behind a run that waits" in behind.err
    assert "when its turn comes" in (await cli("cancel", "s", "--run", behind.rows[0]["run"])).out

    signal = "signal", "s", NAME, "-", "--key", "k"
    assert "a call waits for it" in (await cli(*signal, stdin=b'{"cents": 5}\n')).out
    assert (await cli(*signal, "--json", stdin=b'{"cents": 5}')).rows[0]["status"] == "repeated"
    await until_logged(client, "s", "run_cancelled")
    assert [each.text for each in await logged(client, "s", "run_succeeded")] == ['Got {"cents":5}']
    assert "is kept" in (await cli("signal", "s", "other")).out
    late = await cli("approve", "s", started.call)
    assert (late.code, "waits no more" in late.err) == (1, True)


async def test_events_has_a_line_for_each_step_of_a_delegates_wait(cli, serve, client):
    child = waiter(name="b")
    await serve(Agent("a", model=calling(call("b", task="go")), delegates=[child]), child)
    await outcome(client, "a", "x", session="s")
    await client.signal("s", NAME, 5)
    await until_logged(client, "s", "run_succeeded")
    shown = (await cli("events", "s")).out
    for words in (
        "wait waits for the signal 'paid\\x1b[2J' until",
        "): 5",
        "delegate is told",
        "got its signal",
    ):
        assert words in shown


async def test_a_script_exits_4_at_any_sleep_also_after_an_approval(cli, serve):
    await serve(waiter(30, approval=True))
    asked, _ = (await cli("send", "a", "go", "--session", "s", "--json")).rows
    ran = await cli("approve", "s", asked["call"], "--wait", "--json")
    _, wait, result = ran.rows
    assert (ran.code, wait["type"], wait["kind"], result["status"]) == (4, "wait", "sleep", "waiting")


async def test_a_terminal_follows_a_short_sleep(in_terminal, serve):
    await serve(waiter(1))
    terminal = await in_terminal("send", "a", "go")
    assert (await terminal.process.wait(), "Got Slept until" in terminal.screen()) == (0, True)


async def test_in_chat_a_typed_line_ends_a_sleep_and_ctrl_d_leaves_it(in_terminal, serve, client):
    await serve(waiter(3600))
    await outcome(client, "a", "go", session="s")
    terminal = await in_terminal("chat", "a", "--session", "s")
    for shown, times, keys in ("wakes it", 1, "up\n"), ("> ", 1, "go\n"), ("wakes it", 2, "\x04"):
        await terminal.shows(shown, times)
        terminal.type(keys)
    assert (await terminal.process.wait(), terminal.screen().count("Got up")) == (4, 1)
    assert [each.reason for each in await logged(client, "s", "wait_ended")] == ["steered"]


@pytest.mark.parametrize(("seconds", "code"), [(0.2, 0), (3600, 4)])
async def test_a_piped_chat_follows_only_a_short_sleep(cli, serve, seconds, code):
    await serve(waiter(seconds))
    ran = await cli("chat", "a", stdin=b"go\nnext\n")
    assert (ran.code, "Got next" in ran.out, "To cancel it" in ran.err) == (code, not code, bool(code))


async def test_progress_keeps_to_one_line_and_stays_text(in_terminal, cli, serve):
    done = asyncio.Event()

    @tool(effect="read")
    async def work(ctx: ToolContext):
        count = 0
        while not done.is_set():
            ctx.progress(f"{NAME} {(count := count + 1)}")
            await asyncio.sleep(0.02)

    await serve(Agent("a", model=calling(call("work")), tools=[work]))
    send = "send", "a", "x", "--session", "s", "--key", "k"
    terminal, piped = await in_terminal(*send), asyncio.create_task(cli(*send))
    await terminal.shows("work: paid\\x1b[2J", times=3)
    done.set()
    assert await terminal.process.wait() == 0
    assert sum("work: paid" in line for line in terminal.screen().split("\n")) == 1
    assert 1 <= (await piped).err.count("… work: paid\\x1b[2J") < 3
