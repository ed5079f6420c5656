"""The `replay` command."""

import asyncio
import contextlib
import logging
import sys
from collections.abc import Iterator
from typing import Annotated, Literal, TextIO

from cyclopts import CycloptsError, Parameter, validators
from rich.text import Text

from wakeline.cli.arguments.apps import App, described, load_app
from wakeline.cli.arguments.options import Json
from wakeline.cli.arguments.run_filters import NO_FILTERS, RunFilters
from wakeline.cli.arguments.target import READ_DEFAULTS, Target
from wakeline.cli.operate.backups import backup_files
from wakeline.cli.output import terminal
from wakeline.cli.output.exit_codes import FAILED
from wakeline.cli.output.progress import Progress
from wakeline.client.connection import Connection
from wakeline.kernel.types.budget import Budget
from wakeline.kernel.types.errors import SetupError, WakelineError
from wakeline.projections.runs import RunFilter
from wakeline.replay import search
from wakeline.replay.app import OpenApp, open_app
from wakeline.replay.batch import Tally, amount, replay_all
from wakeline.replay.selection import Selection
from wakeline.replay.verdicts import ReplayedRun
from wakeline.workers.common.logs import log

_STYLES = {"-": "red", "+": "green"}
_MOST_EXCEPTIONS = 10


def replay(
    app: Annotated[str, Parameter(help="A .py file or a module, with the code to try.")],
    /,
    *,
    models: Annotated[
        Literal["recorded", "live"],
        Parameter(help="Give the recorded replies again, or ask the app's models."),
    ] = "recorded",
    budget_tokens: Annotated[
        int | None, Parameter(help="The most tokens that live models may use in all.")
    ] = None,
    budget_usd: Annotated[float | None, Parameter(help="The most dollars that they may cost in all.")] = None,
    export: Annotated[
        str | None,
        Parameter(allow_leading_hyphen=True, help="Read the runs from this export, or - for stdin."),
    ] = None,
    session: Annotated[
        str | None, Parameter(allow_leading_hyphen=True, help="Only this session's runs.")
    ] = None,
    limit: Annotated[
        int | None,
        Parameter(validator=validators.Number(gte=1), help="Only this many, the newest. Default: all."),
    ] = None,
    filters: RunFilters = NO_FILTERS,
    json: Json = False,
    target: Target = READ_DEFAULTS,
) -> int:
    """Each run gets a verdict: `same`, `changed`, `error` or `skipped`. The exit code is 1 on any `changed`
    or `error`. Live models cost money, so `--models live` needs a budget.

    `--json` prints only a line for each run, with `session`, `run`, `verdict`, `difference`, `reason`, `diff`
    and `untried_hooks`. A long diff is cut after 100 lines. With live models, `usage` and `recorded_usage`
    compare the cost.
    """
    budget, wanted = _budget(models, budget_tokens, budget_usd), filters.checked().replace(session=session)
    if export is not None and target != READ_DEFAULTS:
        raise CycloptsError(msg="With --export no server is read. Leave --url and --namespace out.")
    rows, tally = sys.stdout, Tally()

    async def run(code: App) -> None:
        async with contextlib.AsyncExitStack() as stack:
            connection = await stack.enter_async_context(target.read()) if export is None else None
            opened = await _start(stack, app, code, budget)
            selection = stack.enter_context(contextlib.closing(Selection(connection)))
            if connection:
                await _search(selection, connection, wanted, limit or sys.maxsize)
            else:
                _read(selection, export or "", wanted)
            selection.keep_newest(limit or sys.maxsize)
            tally.budget = opened.budget
            await _replay(opened, selection, tally, rows, json)

    try:
        # What the app prints must not come between the rows.
        with contextlib.redirect_stdout(sys.stderr), _telling_exceptions(tally):
            asyncio.run(run(load_app(app)))
    except (KeyboardInterrupt, WakelineError):
        if tally.verdicts and not json:
            _sum_up(tally, "! Stopped after", "yellow")
        raise
    if not tally.verdicts:
        terminal.say(f"There are no {'such ' * (wanted != RunFilter())}runs in {export or target.shown}.")
    elif not json:
        passed = ("✓", "green") if tally.verdicts["same"] else ("!", "yellow")
        _sum_up(tally, *(("✗", "bold red") if tally.has_failed else passed))
    return FAILED if tally.has_failed else 0


def _budget(models: str, tokens: int | None, usd: float | None) -> Budget | None:
    is_given = tokens is not None or usd is not None
    if models == "live" and not is_given:
        raise CycloptsError(
            msg="Live models cost money. Give a budget for the whole replay: --budget-usd or --budget-tokens."
        )
    if models != "live" and is_given:
        raise CycloptsError(msg="Recorded models cost nothing. Add --models live, or leave the budget out.")
    return Budget(total_tokens=tokens, usd=usd) if is_given else None


async def _start(stack: contextlib.AsyncExitStack, name: str, app: App, budget: Budget | None) -> OpenApp:
    try:
        return await stack.enter_async_context(
            open_app(app.agents, deps=app.deps, resolvers=app.resolvers, budget=budget)
        )
    except WakelineError:
        raise
    except Exception as error:
        raise SetupError(f"The app {name} does not start. {described(error)}") from None


async def _search(selection: Selection, connection: Connection, wanted: RunFilter, limit: int) -> None:
    if wanted.session is not None:
        await connection.session(wanted.session)
    count = 0
    with Progress(lambda: (count, None, " found"), "run"):
        async for rows in search.matching(connection, wanted, limit, selection.add_problem):
            selection.add(rows)
            count += len(rows)


def _read(selection: Selection, export: str, wanted: RunFilter) -> None:
    count = 0
    with (
        backup_files.unwinding_on_signals(),
        backup_files.reading(backup_files.checked(export)) as source,
        Progress(lambda: (count, None, " read")),
    ):
        for _ in selection.read_export(source, wanted):
            count += 1


async def _replay(app: OpenApp, selection: Selection, tally: Tally, rows: TextIO, json: bool) -> None:
    def look() -> tuple[int, int, str]:
        spent = f", {amount(app.budget.spent)}" if app.budget else ""
        return tally.verdicts.total(), total, f", {tally.verdicts['changed']:,} changed{spent}"

    def report(row: ReplayedRun) -> None:
        tally.count(row)
        if json or row.verdict in ("changed", "error"):
            hidden = progress.hidden() if rows.isatty() else contextlib.nullcontext()
            with hidden, contextlib.redirect_stdout(rows):
                (terminal.print_json if json else _print_run)(row)

    total = len(selection)
    with Progress(look, "run") as progress:
        await replay_all(app, selection, report)


@contextlib.contextmanager
def _telling_exceptions(tally: Tally) -> Iterator[None]:
    """Each that the app's code raises is told once, at the end. A worker would log a traceback every time."""
    raised: dict[str, None] = {}

    def note(record: logging.LogRecord) -> bool:
        if record.exc_info and record.exc_info[1] and len(raised) < _MOST_EXCEPTIONS:
            raised[described(record.exc_info[1])] = None
        return False

    log.addFilter(note)
    try:
        yield
    finally:
        log.removeFilter(note)
    for each in raised if tally.has_failed else ():
        terminal.say(f"The app raised an exception: {terminal.one_line(each)}")


def _print_run(row: ReplayedRun) -> None:
    console, names = terminal.stdout(), terminal.one_line(f"{row.session} {row.run}".strip())
    words = terminal.one_line(row.difference or row.reason or "")
    console.print(
        Text.assemble((f"✗ {row.verdict} ", "bold red"), (names, "bold"), ": " * bool(names), words)
    )
    for line in row.diff:
        style = _STYLES.get(line[0], "dim")
        terminal.print_hanging(
            console, Text(f"  {line[:2]}", style), Text(terminal.one_line(line[2:]), style)
        )
    if row.usage and row.recorded_usage:
        console.print(
            Text(f"    It took {amount(row.usage)}, and {amount(row.recorded_usage)} before.", "dim")
        )
    console.print()


def _sum_up(tally: Tally, mark: str, style: str) -> None:
    for line in tally.groups():
        terminal.print_line(line)
    terminal.stdout().print(Text(f"{mark} {tally}", style))
