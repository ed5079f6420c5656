"""Prints the sleeps and signals that a parked run waits for, and the commands that end them."""

import shlex
import time

from rich.text import Text

from wakeline.admin.wording import duration
from wakeline.cli.output import terminal
from wakeline.cli.output.parked import command_line
from wakeline.cli.output.render import wait_text
from wakeline.kernel.log.commands import TOOL_WAITS
from wakeline.kernel.log.events import Wait
from wakeline.projections.results import Result

_SHORT_SECONDS = 60


def of(result: Result) -> list[Wait]:
    return [each for each in result.waiting_for if each.kind in TOOL_WAITS]


def are_short_sleeps(result: Result) -> bool:
    waits = result.waiting_for
    return bool(waits) and all(
        each.kind == "sleep" and _seconds_left(each) <= _SHORT_SECONDS for each in waits
    )


def say(result: Result, flags: str) -> None:
    for each in of(result):
        terminal.stderr().print(Text(f"… {wait_text(each)} (in {duration(_seconds_left(each))}).", "yellow"))
        if each.kind == "signal":
            command = command_line("signal", [result.session, each.name, "DATA"], flags)
            terminal.stderr().print(f"    {command}", style="cyan")


def say_what_next(result: Result, flags: str) -> None:
    terminal.say("The run waits, and holds no worker.")
    say_commands(result.session, result.run, flags)


def say_commands(session: str, run: str, flags: str) -> None:
    for lead, name, option in (
        ("watch", "events", "--follow"),
        ("cancel", "cancel", f"--run {shlex.quote(run)}"),
    ):
        command = command_line(name, [session], f" {option}{flags}")
        terminal.stderr().print(f"{f'To {lead} it:':<14}{command}", style="dim")


def print_json(result: Result) -> None:
    for each in of(result):
        row = {"type": "wait", "session": result.session, "run": result.run, "call": each.call}
        terminal.print_json(row | {name: getattr(each, name) for name in ("kind", "tool", "name", "until")})


def _seconds_left(wait: Wait) -> float:
    return max(wait.until.timestamp() - time.time(), 0) if wait.until else 0
