"""send, resume and cancel."""

import asyncio

import pytest

from tests.support.models import HeldEcho, echo
from tests.support.waiting import logged, outcome, until
from tests.wakeline.cli import running
from wakeline import Agent, ToolContext, tool
from wakeline.testing import FunctionModel, ScriptedModel, call

cli, in_terminal = running.cli, running.in_terminal


@tool(effect="read")
async def whoami(ctx: ToolContext) -> str:
    """Name the user."""
    return ctx.context["user"]


async def test_only_the_answer_goes_to_stdout(cli, serve):
    answer = "word\t" * 100 + "\nend"
    await serve(Agent("a", model=ScriptedModel([["Let me look.", call("whoami")], answer]), tools=[whoami]))
    ran = await cli("send", "a", "hi", "--context", '{"user": "ada"}')
    assert (ran.code, ran.out) == (0, answer + "\n")
    for note in ("Session s_", "Let me look.", "→ whoami()", "): ada"):
        assert note in ran.err
    assert "No worker" not in ran.err


async def test_a_pipe_never_gets_the_tokens_of_a_failed_attempt(cli, serve):
    attempts = []

    def reply(_):
        attempts.append(1)
        yield f"attempt {len(attempts)}"
        if len(attempts) == 1:
            raise ConnectionError

    await serve(Agent("a", model=FunctionModel(reply)))
    ran = await cli("send", "a", "hi")
    assert ran.out == "attempt 2\n"
    assert "The model call failed" in ran.err


async def test_stdin_and_dashes_and_escapes(cli, serve):
    await serve(Agent("a", model=echo()))
    text = "é [red]x[/red] :smile: \x1b[2J\nsecond"
    ran = await cli("send", "a", "-", "--session", "-x", stdin=text.encode() + b"\n")
    assert ran.out == "é [red]x[/red] :smile: \\x1b[2J\nsecond\n"
    [row] = (await cli("send", "a", "-", "--json", stdin=text.encode())).rows
    assert (row["status"], row["text"]) == ("succeeded", text)
    assert (await cli("send", "a", "- item")).out == "- item\n"


async def test_a_key_gives_the_first_run_even_with_no_worker_left(cli, serve):
    worker = await serve(Agent("a", model=echo()))
    first = await cli("send", "a", "hi", "--key", "k", "--json")
    await worker.__aexit__(None, None, None)
    assert await cli("send", "a", "hi", "--key", "k", "--json") == first
    other = await cli("send", "a", "other", "--key", "k")
    assert other.code == 1
    assert "Use a new key" in other.err


async def test_a_failed_run_exits_1_and_can_be_resumed(cli, serve):
    await serve(Agent("a", model=echo()))
    ran = await cli("send", "a", "hi", "--session", "s", "--deadline", "2020-01-01T00:00:00Z", "--json")
    assert (ran.code, ran.rows[0]["status"], ran.rows[0]["failure_kind"]) == (1, "failed", "deadline")
    assert await cli("resume", "s", "--deadline", 60) == (0, "hi\n", "")


async def test_resume_names_the_agent_of_a_supplied_history(cli, serve, client):
    await serve(Agent("a", model=echo()))
    await client.create("s", history=[{"role": "user", "content": "hi"}])
    assert "which agent" in (await cli("resume", "s")).err
    assert (await cli("resume", "s", "--agent", "a", "--json")).rows[0]["text"] == "hi"


async def test_a_cancelled_run_exits_3(cli, serve, client):
    await serve(Agent("a", model=(model := HeldEcho())))
    sending = asyncio.create_task(cli("send", "a", "hold", "--session", "s"))
    await until(model.reached.is_set)
    await client.cancel("s")
    assert await sending == (3, "", "✗ The run was cancelled.\n")


async def test_a_busy_session_is_rejected_waited_for_or_cancelled(cli, serve):
    await serve(Agent("a", model=(model := HeldEcho())))
    late = await cli("send", "a", "hold", "--session", "s", "--timeout", 0)
    assert late.code == 124
    assert "wakeline cancel s" in late.err
    await until(model.reached.is_set)
    assert "is busy" in (await cli("send", "a", "x", "--session", "s", "--on-busy", "reject")).err
    assert "cancel" in (await cli("cancel", "s")).out
    assert (await cli("send", "a", "next", "--session", "s")).out == "next\n"
    assert await cli("cancel", "s") == (0, "Session 's' has no run to cancel.\n", "")


async def test_a_prompt_with_no_worker_says_so_once_and_waits(cli, serve, client):
    await serve(Agent("other", model=echo()))
    ran = await cli("send", "a", "hi", "--timeout", 0, "--json")
    assert (ran.code, ran.rows[0]["status"]) == (124, "queued")
    assert ran.err.count("No worker listens for the agent 'a'") == 1
    assert "published only other" in ran.err
    await serve(Agent("a", model=echo()))
    run = await client.run(ran.rows[0]["session"], ran.rows[0]["run"])
    assert (await run.result(30)).text == "hi"


async def test_a_terminal_gets_tokens_as_they_come_and_ctrl_c_leaves_the_run(in_terminal, serve, client):
    release = asyncio.Event()

    async def reply(request):
        yield "first words"
        await release.wait()

    await serve(Agent("a", model=FunctionModel(reply)))
    terminal = await in_terminal("send", "a", "hi", "--session", "s")
    await terminal.shows("first words")
    await terminal.interrupt()
    assert await terminal.process.wait() == 130
    assert "The run goes on" in terminal.screen()
    release.set()
    await outcome(client, "a", "next", session="s")
    assert len(await logged(client, "s", "run_succeeded")) == 2


@pytest.mark.parametrize(
    ("stdin", "said"), [(b"", "empty"), (b"ab\xff", "Byte 3 of stdin"), (b"x" * 101, "max_prompt_bytes")]
)
async def test_bad_stdin_is_refused(cli, monkeypatch, stdin, said):
    monkeypatch.setenv("WAKELINE_MAX_PROMPT_BYTES", "100")
    ran = await cli("send", "a", "-", stdin=stdin)
    assert (ran.code, ran.out) == (1, "")
    assert said in ran.err
