"""Follows a run, and prints its answer, or the calls and variants that it waits on."""

import asyncio
import contextlib
import shlex
from typing import Any

import msgspec
from rich.text import Text

from wakeline.cli.following.stalls import exit_code, reporting_stalls
from wakeline.cli.look.branches import json_row
from wakeline.cli.output import branch_tree, parked, terminal
from wakeline.cli.output.exit_codes import TIMED_OUT
from wakeline.cli.output.run_view import terminal_view
from wakeline.client.run import Run
from wakeline.client.session_handle import SessionHandle
from wakeline.kernel.types.errors import NotFound
from wakeline.projections.branches import Branch
from wakeline.projections.results import Result


async def follow_run(
    session: SessionHandle,
    run: Run,
    timeout: float | None,
    json: bool,
    flags: str,
    *,
    since: str | None = None,
    spent: float = 0,
) -> int:
    """Returns the exit code.

    Args:
        flags: Appended to each suggested command.
        since: A committed branch or a decided call, from which the run is shown.
        spent: The seconds of `timeout` that have passed already.
    """
    try:
        async with reporting_stalls(session, run.id, flags), asyncio.timeout(timeout and timeout - spent):
            result = await (run.result() if json else terminal_view(run, since).show())
    except asyncio.CancelledError:
        terminal.say(f"\nThe run goes on.{_next_commands(run, flags)}")
        raise
    except TimeoutError:
        status: Any = "queued"
        with contextlib.suppress(NotFound):
            status = await session.run_status(run.id)
        if status in ("queued", "running"):
            late = f"The run has not ended after {timeout:g} s, and goes on."
            terminal.say(late + _next_commands(run, flags), "yellow")
            if json:
                _print_result(Result(session=run.session, run=run.id, status=status, text=""))
            return TIMED_OUT
        result = await (run.result() if json else terminal_view(run, since).show())
    if any(each.kind != "branch" for each in result.waiting_for):
        await _print_calls(session, json, flags)
    elif result.status == "waiting":
        variants = await session.variants(result.run)
        if json:
            for each in variants:
                terminal.print_json({"type": "branch", **json_row(run.session, each)})
        else:
            _print_variants(variants)
            _say_how_to_choose(result, flags)
    if json:
        _print_result(result)
    return exit_code(result)


async def _print_calls(session: SessionHandle, json: bool, flags: str) -> None:
    waiting = await session.approvals()
    if json:
        for each in waiting:
            terminal.print_json({"type": "approval", **parked.json_row(each)})
    elif waiting:
        parked.say_how_to_decide(waiting, flags)
    else:
        terminal.say("The run waited for a person, and someone has just decided. It goes on.")


def _next_commands(run: Run, flags: str) -> str:
    name = shlex.quote(run.session)
    return (
        f"\nTo watch it: wakeline events {name} --follow{flags}\nTo end it:   wakeline cancel {name}{flags}"
    )


def _print_variants(variants: list[Branch]) -> None:
    console = terminal.stdout()
    for each in variants:
        terminal.print_hanging(console, Text.assemble((each.id, "bold"), "  "), branch_tree.title_of(each))
        if each.result:
            terminal.print_indented(console, each.result.removesuffix("\n"))
        if remark := branch_tree.remark_on(each, variants):
            terminal.print_indented(console, f"({remark})", "yellow")
        console.print()


def _say_how_to_choose(result: Result, flags: str) -> None:
    terminal.say("The run waits for you to commit one:")
    for each in result.waiting_for:
        command = f"  wakeline branch commit {shlex.quote(result.session)} {each.id}{flags}"
        terminal.stderr().print(terminal.one_line(command), style="cyan")


def _print_result(result: Result) -> None:
    failure = result.failure
    terminal.print_json(
        {
            "type": "result",
            "session": result.session,
            "run": result.run,
            "status": result.status,
            "text": result.text,
            "output": result.output,
            "failure_kind": failure and failure.kind,
            "failure_message": failure and failure.message,
            **msgspec.structs.asdict(result.usage),
        }
    )
