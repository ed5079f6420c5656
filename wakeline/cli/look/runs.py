"""The `runs` command."""

import contextlib
import sys
from typing import Annotated

from cyclopts import Parameter
from rich.text import Text

from wakeline.cli.arguments.options import Json, Limit
from wakeline.cli.arguments.run_filters import NO_FILTERS, RunFilters, matching_pages
from wakeline.cli.arguments.target import READ_DEFAULTS, Target
from wakeline.cli.look.listings import status_text
from wakeline.cli.output import terminal
from wakeline.cli.output.table import Table
from wakeline.cli.output.terminal import one_line
from wakeline.client.client import client_on
from wakeline.projections.runs import RunInfo

_TITLES = ("STARTED", "SESSION", "RUN", "AGENT", "TOKENS", "STATUS", "TOOLS")
_STYLES = {"unknown": "bold yellow", "error": "red", "blocked": "yellow", "ok": "dim"}


async def runs(
    *,
    session: Annotated[
        str | None, Parameter(allow_leading_hyphen=True, help="Only this session's runs.")
    ] = None,
    filters: RunFilters = NO_FILTERS,
    after: Annotated[str | None, Parameter(help="Start after the run with this id or cursor.")] = None,
    limit: Limit = None,
    json: Json = False,
    target: Target = READ_DEFAULTS,
) -> None:
    """A run must meet all the filters that you give. A prompt that has not started is not listed.

    `--json` prints `session`, `run`, `seq`, `agent`, `version`, `tenant`, `status`, `failure_kind`,
    `started`, `ended`, `usage`, `tools`, `parent` and `cursor`. The Python class `RunInfo` explains them.
    """
    wanted, table = filters.checked().replace(session=session), Table(terminal.stdout(), *_TITLES)
    left, last, some_unknown = limit or sys.maxsize, None, False
    async with target.read() as connection:
        client = client_on(connection)
        # An ephemeral child's run is listed after its session is gone.
        if session is not None and not await client.runs(session=session, limit=1):
            await connection.session(session)
        async with contextlib.aclosing(matching_pages(client, wanted, after)) as pages:
            async for found in pages:
                page = found[:left]
                if json:
                    for row in page:
                        terminal.print_json(row)
                else:
                    table.add(map(_cells, page))
                sys.stdout.flush()
                some_unknown |= any("unknown" in each for row in page for each in row.tools.values())
                left, last = left - len(page), page[-1]
                if not left:
                    break
    if json:
        return
    if last is None:
        such = "such " if filters != NO_FILTERS or after or session else ""
        terminal.say(f"There are no {such}runs in the namespace {connection.namespace!r}.")
    elif not left:
        terminal.say(f"For any older ones, go on with --after {one_line(last.run)}")
    if some_unknown:
        terminal.say(
            "An `unknown` call may or may not have taken effect. `wakeline events SESSION` shows it."
        )


def _cells(row: RunInfo) -> list[Text]:
    calls = [
        Text(f"{one_line(tool)} {outcome}" + f" x{count:,}" * (count > 1), style)
        for outcome, style in _STYLES.items()
        for tool, counts in row.tools.items()
        if (count := counts.get(outcome, 0))
    ]
    if row.parent:
        calls.append(Text(f"(for {one_line(row.parent)})", "dim"))
    return [
        Text(f"{row.started.astimezone():%Y-%m-%d %H:%M:%S}", "dim"),
        *(Text(one_line(each)) for each in (row.session, row.run, row.agent)),
        Text(f"{row.usage.total_tokens:>6,}"),
        status_text(row.status, row.failure_kind),
        Text(", ").join(calls) or Text("-", "dim"),
    ]
