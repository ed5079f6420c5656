"""Prints the calls that a parked run waits on, and the commands that decide them."""

import shlex
from collections.abc import Sequence

import msgspec
from rich.console import Console
from rich.text import Text

from wakeline.cli.output import terminal
from wakeline.cli.output.render import json_text, reason_text, use_text
from wakeline.kernel.types.messages import JsonObject
from wakeline.kernel.types.steps import APPROVAL
from wakeline.projections.approvals import Approval

_RAIL = "│ "
_TITLES = {"approval": "needs approval", "client_tool": "needs a result from its sender"}


def json_row(approval: Approval) -> JsonObject:
    return {**msgspec.structs.asdict(approval), "status": "waiting"}


def print_call(console: Console, approval: Approval) -> None:
    """Nothing is cut: a person must see all that they allow."""
    question = approval.arguments.get("question")
    if (approval.kind == "question" or approval.tool == APPROVAL) and isinstance(question, str):
        console.print(
            Text(f"? The {'workflow' if approval.tool == APPROVAL else 'agent'} asks:", "bold yellow")
        )
        # The prefix keeps the model's text from imitating the commands below.
        for line in terminal.sanitized(question).split("\n"):
            terminal.print_hanging(console, Text(_RAIL, "dim"), Text(line.expandtabs(4), "bold"), _RAIL)
        if approval.tool == APPROVAL and "details" in approval.arguments:
            details = terminal.one_line(json_text(approval.arguments["details"]))
            terminal.print_indented(console, f"Details: {details}")
    else:
        title = _TITLES.get(approval.kind, "needs an answer")
        console.print(Text(f"? This call {title}:", "bold yellow"))
        terminal.print_indented(console, use_text(approval.tool, approval.arguments), "bold")
    if reason := reason_text(approval.reason, approval.arguments):
        terminal.print_indented(console, f"Reason: {reason}")
    if approval.child:
        terminal.print_indented(console, f"It comes from the delegate {approval.child}.", "dim")


def say_how_to_decide(waiting: Sequence[Approval], flags: str) -> None:
    console = terminal.stderr()
    for each in waiting:
        print_call(console, each)
        print_commands(console, each, flags)
    first = min((each.until for each in waiting if each.until), default=None)
    lapse = f" With no decision by {first.astimezone():%Y-%m-%d %H:%M}, a call is denied." if first else ""
    terminal.say(f"The run waits, and holds no worker.{lapse} Add --wait to a command to see the rest.")


def print_commands(console: Console, approval: Approval, flags: str) -> None:
    ids = [approval.session, approval.call]
    first = ("approve", ids) if approval.kind == "approval" else ("answer", [*ids, "TEXT"])
    for name, words in first, ("deny", ids):
        console.print(f"    {command_line(name, words, flags)}", style="cyan")


def command_line(name: str, words: Sequence[str], flags: str) -> str:
    # An id such as `-h` would be read as an option.
    is_dashed = any(word.startswith("-") for word in words)
    rest = f"{flags} -- {shlex.join(words)}" if is_dashed else f" {shlex.join(words)}{flags}"
    return terminal.one_line(f"wakeline {name}{rest}")
