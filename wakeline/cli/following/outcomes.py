"""Follows a run, and prints its answer, or the calls and variants that it waits on."""

import asyncio
import contextlib
import shlex
from typing import Any

import msgspec
from rich.text import Text

from wakeline.cli.following.stalls import exit_code, reporting_stalls
from wakeline.cli.look.branches import json_row
from wakeline.cli.output import branch_tree, parked, terminal, tool_waits
from wakeline.cli.output.exit_codes import TIMED_OUT
from wakeline.cli.output.render import local_time
from wakeline.cli.output.run_view import terminal_view
from wakeline.client.client import Client
from wakeline.client.run import Run
from wakeline.client.session_handle import SessionHandle
from wakeline.kernel.log.commands import PERSON_WAITS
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
    view, has_slept = terminal_view(run, since), False
    try:
        async with reporting_stalls(session, run.id, flags), asyncio.timeout(timeout and timeout - spent):
            result = await (run.result() if json else view.show())
            # A script gets the same exit code for any sleep, however long.
            while (
                not json and terminal.is_terminal(terminal.stdout()) and tool_waits.are_short_sleeps(result)
            ):
                tool_waits.say(result, flags)
                has_slept = True
                result = await view.show()
    except asyncio.CancelledError:
        terminal.say(f"\nThe run goes on.{_next_commands(run, flags)}")
        raise
    except TimeoutError:
        status: Any = "queued"
        with contextlib.suppress(NotFound):
            status = await session.run_status(run.id)
        if status in ("queued", "running") or (has_slept and status == "waiting"):
            late = f"The run has not ended after {timeout:g} s, and goes on."
            terminal.say(late + _next_commands(run, flags), "yellow")
            if json:
                _print_result(Result(session=run.session, run=run.id, status=status, text=""))
            return TIMED_OUT
        result = await (run.result() if json else terminal_view(run, since).show())
    if json:
        tool_waits.print_json(result)
    else:
        tool_waits.say(result, flags)
    if any(each.kind in PERSON_WAITS for each in result.waiting_for):
        await _print_calls(session, json, flags)
    elif tool_waits.of(result):
        if not json:
            tool_waits.say_what_next(result, flags)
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


async def report_delay(client: Client, session: SessionHandle, run: Run, json: bool, flags: str) -> int:
    """In the place of following a run that was sent with `--at`."""
    at = next((each.at for each in await client.delayed(run.session) if each.run == run.id), None)
    # Its time may have passed, or its key may be that of an earlier prompt.
    status = "delayed" if at else await session.run_status(run.id)
    result = Result(session=run.session, run=run.id, status=status, text="")
    if status == "ended":
        result = await run.result()
    if json:
        _print_result(result, at=at)
        return 0
    news = f"is delayed until {local_time(at)}" if at else f"is not delayed. Its status is {result.status}"
    terminal.print_line(f"Run {run.id} of session {run.session} {news}.")
    if status != "ended":
        tool_waits.say_commands(run.session, run.id, flags)
    return 0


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
        f"\nTo watch it: wakeline events {name} --follow{flags}"
        f"\nTo end it:   wakeline cancel {name} --run {run.id}{flags}"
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


def _print_result(result: Result, **more: object) -> None:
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
            **more,
        }
    )
