"""The `import` command."""

import asyncio
import itertools
from collections.abc import AsyncIterator, Iterator
from typing import Annotated

from cyclopts import Parameter, validators
from rich.text import Text

from wakeline.admin.backups import archive_reader, reader
from wakeline.admin.backups.importer import Imported, Importer
from wakeline.admin.backups.reader import Item, Problem
from wakeline.admin.backups.session_import import Unfinished
from wakeline.admin.wording import counted
from wakeline.cli.arguments.options import Archive, Json
from wakeline.cli.arguments.target import WRITE_DEFAULTS, WriteTarget
from wakeline.cli.operate.backups import backup_files
from wakeline.cli.output import terminal
from wakeline.cli.output.exit_codes import FAILED
from wakeline.cli.output.progress import Progress
from wakeline.client.connection import PARTITION_LIMIT, partitions_from
from wakeline.kernel.admission import checks
from wakeline.kernel.types.errors import Unavailable
from wakeline.workers.background.archiving import archive_from

_CHOICE = """\
Their work may have gone on at the source, and must not be done twice. Run this again with one of:
  --unfinished continue   for a move: no worker has run at the source since the export, and none will
  --unfinished cancel     for a backup: runs, queued and delayed prompts end, and no tool runs"""


def import_(
    file: Annotated[
        str, Parameter(allow_leading_hyphen=True, help="An export, - for stdin, or the URL of an archive.")
    ],
    /,
    *,
    unfinished: Annotated[
        Unfinished | None,
        Parameter(
            help="For sessions with an open run, or a queued or delayed prompt: continue after a move, "
            "or cancel from a backup. Default: leave them out."
        ),
    ] = None,
    prefix: Annotated[
        str, Parameter(allow_leading_hyphen=True, help="Only sessions whose id starts with this.")
    ] = "",
    partitions: Annotated[
        int | None,
        Parameter(
            validator=validators.Number(gte=1, lte=PARTITION_LIMIT),
            help="For a new namespace, how many partitions it has. Default: WAKELINE_PARTITIONS, or else 16.",
        ),
    ] = None,
    archive: Archive = None,
    json: Json = False,
    target: WriteTarget = WRITE_DEFAULTS,
) -> int:
    """It exits with 1 if anything was damaged, refused or held back as unfinished.

    With `--json`, each problem is a line of `type` `problem`, with `status`, `session`, `line` (null for an
    archive) and `message`. The last line is of `type` `summary`, with `status` (`ok` or `incomplete`) and the
    counts `imported`, `cancelled`, `present`, `held_back`, `refused`, `events` and `problems`.
    """
    target.resolve()  # A bad URL is reported before the file is opened.
    tally = Imported()
    partitions, archive = partitions_from(partitions), archive_from(archive)
    prefix = prefix and checks.check_name("prefix", prefix)
    progress = Progress(lambda: (tally.sessions.total(), tally.total, f", {counted(tally.events, 'event')}"))

    def report(problem: Problem) -> None:
        with progress.hidden():
            _print_problem(problem, json)

    async def bring_in(items: Iterator[tuple[int, Item]] | AsyncIterator[Item]) -> None:
        async with target.write(partitions) as connection:
            importer = await Importer.on(
                connection, tally, report, archive, unfinished=unfinished, prefix=prefix
            )
            try:
                with progress:
                    await importer.take(items)
            except Unavailable as error:
                raise Unavailable(f"{error} Then import again: each session is here whole, or not.") from None

    async def restore() -> None:
        await bring_in(archive_reader.read(await archive_reader.find(file, target.resolve()[1]), prefix))

    # What is no export and no archive must not create the namespace.
    with backup_files.unwinding_on_signals():
        if file.startswith(("s3://", "gs://", "az://", "file://")):
            asyncio.run(restore())
        else:
            with backup_files.reading(backup_files.checked(file)) as source:
                items = reader.read(source)
                asyncio.run(bring_in(itertools.chain([next(items)], items)))
    _sum_up(tally, json)
    return FAILED if tally.problems or tally.sessions["held_back"] else 0


def _print_problem(problem: Problem, json: bool) -> None:
    if json:
        terminal.print_json({"type": "problem", "status": "refused", **problem._asdict()})
        return
    console, session = terminal.stdout(), terminal.one_line(problem.session or "")
    title = f"Session {session} is not imported (line {problem.line})" if session else f"Line {problem.line}"
    if problem.line is None:
        title = f"Session {session}" if session else "A session of the archive"
    console.print(Text(f"✗ {title}", "bold red"))
    terminal.print_hanging(console, Text("  "), Text(terminal.one_line(problem.message)))


def _sum_up(tally: Imported, json: bool) -> None:
    sessions, is_all = tally.sessions, not (tally.problems or tally.sessions["held_back"])
    if json:
        counts = {
            each: sessions[each] for each in ("imported", "cancelled", "present", "held_back", "refused")
        }
        status = "ok" if is_all else "incomplete"
        terminal.print_json(
            {
                "type": "summary",
                "status": status,
                **counts,
                "events": tally.events,
                "problems": tally.problems,
            }
        )
        return
    came = counted(sessions["imported"] + sessions["cancelled"], "session")
    words = [f"{'✓' if is_all else '✗'} Imported {came} and {counted(tally.events, 'event')}."]
    for label, count in (
        ("With their work cancelled", sessions["cancelled"]),
        ("Here already", sessions["present"]),
        ("Problems", tally.problems),
    ):
        words += [f"{label}: {count:,}."] if count else []
    console = terminal.stdout()
    console.print(Text(" ".join(words), "green" if is_all else "bold red"))
    if held := sessions["held_back"]:
        console.print(f"\nHeld back as unfinished: {counted(held, 'session')}.\n{_CHOICE}")
