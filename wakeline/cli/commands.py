"""The table of commands. Each is imported only when it runs, which keeps `--help` quick.

A command's summary stands here, and the rest of its help in its function's docstring.
"""

import inspect
import keyword
import re
import textwrap
from typing import Any

from cyclopts import App, Group, Parameter

from wakeline.cli.output import terminal

_HELP_WIDTH = 100
_COMMANDS = {
    "Run": {
        "demo": ("demo", "Take the guided tour. It needs no key and no server."),
        "dev": ("serving.commands", "Run an app on a private Redis, with the inspector."),
        "worker": ("serving.commands", "Run an app's agents against a Redis server."),
        "serve": ("serving.gateway", "Serve the client's calls and the inspector over HTTP."),
    },
    "Act": {
        "send": ("act.runs", "Send a prompt and stream the answer."),
        "chat": ("act.chat", "Talk with an agent."),
        "resume": ("act.runs", "Start a run that goes on from a session's last message."),
        "cancel": ("act.runs", "End a session's current run, or any one that you name."),
        "signal": ("act.signals", "Send a signal, for a call that waits for it now or later."),
        "approve": ("act.decisions", "Let a call that waits run."),
        "deny": ("act.decisions", "Keep a call that waits from running."),
        "answer": ("act.decisions", "Answer a question, or give a call that waits its result."),
        "branch": ("act.variants", "Commit or discard a variant."),
        "retry": ("act.rewinds", "Answer a prompt again, or many, without repeating an effect."),
        "rewind": ("act.rewinds", "Let a session go on from an earlier event."),
        "fork": ("act.sessions", "Start a session from an earlier point of another. Its tools run afresh."),
        "delete": ("act.sessions", "Remove a session and its children, for good."),
    },
    "Look": {
        "sessions": ("look.listings", "List the sessions."),
        "runs": ("look.runs", "Find runs by agent, status, tool or time, the newest first."),
        "events": ("look.listings", "Show a session's log."),
        "transcript": ("look.messages", "Show a session's messages."),
        "timeline": ("look.timeline", "Show each run's steps and branches, with their time and tokens."),
        "branches": ("look.branches", "Draw each turn's branches, with their time and tokens."),
        "request": ("look.messages", "Show the exact request of one model call."),
        "file": ("look.files", "Write out a file that a session keeps, such as a long result."),
        "approvals": ("look.approvals", "List the calls that wait for a person."),
        "delayed": ("look.delayed", "List the prompts whose time has not come."),
        "agents": ("look.pool", "List each agent's versions, with their runs, failures and workers."),
        "usage": ("look.pool", "List tokens and cost by day, agent and model."),
        "dead": ("look.listings", "List refused entries of the prompts stream, and failed webhook posts."),
    },
    "Operate": {
        "rollout": ("operate.rollout", "Send an agent's new runs, or a share of its sessions, to a version."),
        "schedules": ("operate.schedules", "List the schedules, or add, remove, pause, resume or fire one."),
        "resend": ("operate.resend", "Send a webhook's dead entries again."),
        "verify": ("operate.verify", "Check that the logs are whole and keep their promises."),
        "doctor": ("operate.doctor", "Check the server, the workers, the queues and an app's models."),
        "replay": ("operate.replay", "Run past runs against an app's code, and show what would differ."),
        "rebuild": ("operate.rebuild", "Drop the stored views and fold them again from the logs."),
        "archive": ("operate.archive", "Move idle sessions to the archive now."),
        "export": ("operate.backups.export_command", "Write sessions to a file, for a backup or a move."),
        "import": ("operate.backups.import_command", "Bring in the sessions of an export, or of an archive."),
    },
}
_SUBCOMMANDS = {
    "branch": {
        "commit": "Make a variant the answer, and stream the rest of its run.",
        "discard": "Give a variant up.",
    },
}
_OWN_APPS = {"schedules": ("add", "remove", "pause", "resume", "fire")}
"""Commands that run alone and have subcommands too. The module of each builds its own `App`."""


def run(arguments: list[str]) -> int | None:
    app = make_app()
    words = [each for each in arguments if each not in app.help_flags]
    if words != arguments:
        command = app.parse_commands(words)[1][-1]
        command.help = _wrapped(help_of(command), min(app.console.width, _HELP_WIDTH))
    code: int | None = app(arguments)
    return code


def help_of(command: App) -> str:
    """A command's summary, and then its function's docstring, which has the details."""
    details = inspect.getdoc(command.default_command) if command.default_command else None
    return f"{command.help}\n\n{details}" if details else command.help


def _wrapped(text: str, width: int) -> str:
    """Fills each paragraph and list item anew, since a docstring's lines are too long for most terminals."""
    lines = re.sub(r"(?<=\S)\n(?!\n|- ) *", " ", text).splitlines()
    return "\n".join(
        textwrap.fill(line, width, subsequent_indent="  " * line.startswith("- "), break_on_hyphens=False)
        for line in lines
    )


def make_app() -> App:
    app = App(
        name="wakeline",
        help="An event-sourced agent kernel over Redis Streams.",
        usage="Usage: wakeline COMMAND [ARGUMENTS] [OPTIONS]",
        help_format="plaintext",
        version=_version,
        default_parameter=Parameter(negative=()),
        console=terminal.stdout(soft_wrap=False),
        result_action="return_value",
        print_error=False,
        exit_on_error=False,
        suppress_keyboard_interrupt=False,
    )
    for place, (title, members) in enumerate(_COMMANDS.items()):
        group = Group(title, sort_key=place)
        for order, (name, (module, summary)) in enumerate(members.items()):
            if name not in _SUBCOMMANDS:
                # After a command, `--version` is that of an agent.
                path = f"wakeline.cli.{module}:{name}{'_' * keyword.iskeyword(name)}"
                flags: dict[str, Any] = {} if name in _OWN_APPS else {"version_flags": ()}
                app.command(path, name=name, help=summary, group=group, sort_key=order, **flags)
                continue
            family = App(name=name, help=summary, group=group, sort_key=order)
            app.command(family)
            for member, about_it in _SUBCOMMANDS[name].items():
                family.command(f"wakeline.cli.{module}:{member}", help=about_it)
    about = Group("About", sort_key=len(_COMMANDS))
    for flag, summary in (
        ("--help", "Show this, or a command's options."),
        ("--version", "Show the version."),
    ):
        app[flag].group, app[flag].help = about, summary
    return app


def help_line(arguments: list[str]) -> str:
    """The `--help` command to suggest for these arguments."""
    first, second, *_ = *arguments, "", ""
    if second in (*_SUBCOMMANDS.get(first, ()), *_OWN_APPS.get(first, ())):
        return f"wakeline {first} {second} --help"
    is_known = any(first in members for members in _COMMANDS.values())
    return f"wakeline {first} --help" if is_known else "wakeline --help"


def _version() -> str:
    from importlib.metadata import version

    return version("wakeline")
