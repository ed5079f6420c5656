from tests.support.models import HeldEcho, echo
from tests.support.waiting import logged, until
from tests.wakeline.cli import running
from wakeline import Agent

cli, in_terminal = running.cli, running.in_terminal


async def test_piped_lines_are_prompts_of_one_session_that_can_be_continued(cli, serve, client):
    await serve(Agent("a", model=echo()))
    ran = await cli("chat", "a", stdin=b"one\n\ntwo\r\n")
    assert (ran.code, ran.out) == (0, "one\ntwo\n")
    again = await cli(*ran.err.partition("To come back: wakeline")[2].split(), stdin=b"three")
    assert "continued" in again.err
    [session] = await client.sessions()
    assert session.runs == 3


async def test_a_refused_line_does_not_end_the_chat_but_shows_in_the_exit_code(cli, serve, monkeypatch):
    await serve(Agent("a", model=echo()))
    monkeypatch.setenv("WAKELINE_MAX_PROMPT_BYTES", "5")
    ran = await cli("chat", "a", stdin=b"too long\nshort\n")
    assert (ran.code, ran.out) == (1, "short\n")
    assert "max_prompt_bytes" in ran.err


async def test_ctrl_c_cancels_the_run_and_ctrl_d_leaves(in_terminal, serve, client):
    await serve(Agent("a", model=(model := HeldEcho())))
    terminal = await in_terminal("chat", "a", "--session", "s")
    await terminal.shows("> ")
    terminal.type("hold\n")
    await until(model.reached.is_set)
    await terminal.interrupt()
    await terminal.shows("> ", times=2)
    terminal.type("next\n")
    await terminal.shows("> ", times=3)
    terminal.type("\x04")
    assert await terminal.process.wait() == 0
    assert "wakeline chat a --session s" in terminal.screen()
    ends = await logged(client, "s", "run_cancelled", "run_succeeded")
    assert [event.type for event in ends] == ["run_cancelled", "run_succeeded"]
