"""The `export` command."""

import asyncio
import re
from typing import IO, Annotated

from cyclopts import Parameter

from wakeline.admin.backups.deletion import Deleted, delete_exported
from wakeline.admin.backups.exporter import Exported, Exporter, Selection
from wakeline.admin.backups.reader import Problem, read
from wakeline.admin.wording import counted
from wakeline.cli.arguments.target import WRITE_DEFAULTS, Target, WriteTarget
from wakeline.cli.operate.backups import backup_files
from wakeline.cli.output import terminal
from wakeline.cli.output.exit_codes import FAILED
from wakeline.cli.output.progress import Progress
from wakeline.kernel.admission import checks
from wakeline.kernel.types.errors import NotFound, SetupError
from wakeline.kernel.types.times import time_of

_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def export(
    file: Annotated[str, Parameter(allow_leading_hyphen=True, help="The file to write, or - for stdout.")],
    /,
    *,
    older_than: Annotated[
        str | None,
        Parameter(help="Only sessions in which nothing has happened for this long. Give a unit, like 30d."),
    ] = None,
    agent: Annotated[
        list[str] | None, Parameter(help="Only sessions whose last run was this agent's. It may be repeated.")
    ] = None,
    prefix: Annotated[
        str, Parameter(allow_leading_hyphen=True, help="Only sessions whose id starts with this.")
    ] = "",
    delete: Annotated[
        bool,
        Parameter(
            show_default=False,
            help="Then delete the exported sessions that are finished and have not changed since. It needs "
            "--older-than, --agent or --prefix.",
        ),
    ] = False,
    target: WriteTarget = WRITE_DEFAULTS,
) -> int:
    """For a move, stop the workers first. If they are up, the file is a backup, and an import can only cancel
    its unfinished work. A damaged session is left out, and the exit code is then 1.
    """
    target.resolve()  # A bad URL is reported before the file is opened.
    tally = Exported()
    selection = Selection(prefix and checks.check_name("prefix", prefix), agent or ())
    age_ms = None if older_than is None else _age_ms(older_than)
    if delete and backup_files.is_stream(file):
        raise SetupError("--delete needs a file that it can read back, not a pipe or a device.")
    if delete and age_ms is None and selection == Selection():
        raise SetupError("--delete needs --older-than, --agent or --prefix. For all, give --older-than 0s.")
    with backup_files.unwinding_on_signals(), backup_files.writing(backup_files.checked(file)) as output:
        asyncio.run(_export(target, output, selection, age_ms, tally))
    _sum_up(tally)
    if delete and tally.left_out:
        terminal.say("Nothing is deleted. Deal with the damaged sessions first.", "red")
    elif delete:
        with backup_files.unwinding_on_signals(), backup_files.reading(file) as source:
            asyncio.run(_delete(target, source, tally.sessions))
    return FAILED if tally.left_out else 0


async def _export(
    target: Target, output: IO[bytes], selection: Selection, age_ms: int | None, tally: Exported
) -> None:
    progress = Progress(lambda: (tally.seen, tally.total, f", {counted(tally.events, 'event')}"))

    def report(problem: Problem) -> None:
        with progress.hidden():
            terminal.complain(f"Session {problem.session!r}: {problem.message}")

    async with target.read() as connection:
        if not await connection.has_namespace():
            raise NotFound(f"There is nothing at {target.shown}. Check the URL and the namespace.")
        if age_ms is not None:
            selection = selection._replace(before=time_of(await connection.now_ms() - age_ms))
        with progress:
            await (await Exporter.on(connection, output.write, tally, report)).export(selection)


async def _delete(target: WriteTarget, source: IO[bytes], total: int) -> None:
    tally = Deleted()
    async with target.write() as connection:
        with Progress(lambda: (tally.deleted + tally.kept, total, ", deleting")):
            await delete_exported(connection, read(source), tally)
    kept = f" Kept, as unfinished or changed since: {tally.kept:,}." if tally.kept else ""
    terminal.say(f"✓ Deleted {counted(tally.deleted, 'session')}.{kept}", "green")


def _age_ms(age: str) -> int:
    found = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhd])", age.strip())
    if found is None:
        raise SetupError(f"--older-than is {age!r}. Give a number and s, m, h or d, like 30d.")
    return int(float(found[1]) * _UNIT_SECONDS[found[2]] * 1000)


def _sum_up(tally: Exported) -> None:
    exported = f"{counted(tally.sessions, 'session')} and {counted(tally.events, 'event')}"
    unfinished = f" Unfinished: {tally.unfinished:,}." if tally.unfinished else ""
    if tally.left_out:
        terminal.say(f"✗ Exported {exported}, and left out {tally.left_out:,} as damaged.{unfinished}", "red")
    else:
        terminal.say(f"✓ Exported {exported}.{unfinished}", "green")
    if tally.live:
        terminal.say(
            "Workers were up, so this is a backup: an import can only cancel what is unfinished. "
            "For a move, stop the workers first."
        )
    if tally.unrouted:
        terminal.say(
            f"Not in the export: {counted(tally.unrouted, 'prompt or outcome', 'prompts or outcomes')} "
            "that no session holds, and that no worker has dealt with yet.",
            "yellow",
        )
    if tally.children_apart:
        terminal.say(
            f"Not in the export: {counted(tally.children_apart, 'child', 'children')} of sessions that "
            "were not chosen. A child goes with its parent.",
            "yellow",
        )
