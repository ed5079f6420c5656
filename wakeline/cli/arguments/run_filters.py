"""The options that choose runs, and the search for those runs."""

import contextlib
import time
from collections.abc import AsyncGenerator
from dataclasses import dataclass
from typing import Annotated

from cyclopts import Group, Parameter

from wakeline.cli.output import terminal
from wakeline.cli.output.progress import Progress
from wakeline.client import listings
from wakeline.client.client import Client
from wakeline.projections.runs import OUTCOMES, STATUSES, RunFilter, RunInfo


def _option(help: str) -> Parameter:
    return Parameter(allow_leading_hyphen=True, help=help)


@Parameter(name="*", group=Group("Filters", sort_key=0))
@dataclass(frozen=True, kw_only=True)
class RunFilters:
    agent: Annotated[str | None, _option("Only runs that started on this agent.")] = None
    version: Annotated[str | None, _option("The agent's version, as `wakeline agents` lists it.")] = None
    tenant: Annotated[str | None, _option("Only this tenant's runs.")] = None
    status: Annotated[str | None, _option(f"One of: {', '.join(STATUSES)}.")] = None
    failure: Annotated[str | None, _option("The kind of failure, such as provider or budget.")] = None
    tool: Annotated[str | None, _option("Only runs with a finished call of this tool.")] = None
    outcome: Annotated[
        str | None, _option(f"How a call of --tool, or of any tool, ended: {', '.join(OUTCOMES)}.")
    ] = None
    since: Annotated[str | None, _option("Started since: 90s, 2h or 7d ago, a date, or a time.")] = None
    until: Annotated[str | None, _option("Started before this, given like --since.")] = None
    prefix: Annotated[str | None, _option("Only in sessions whose ids start with this.")] = None

    def checked(self) -> RunFilter:
        """Raises SetupError."""
        return listings.filter_of(time.time_ns() // 10**6, vars(self), "--{}")


NO_FILTERS = RunFilters()


async def matching_pages(
    client: Client, wanted: RunFilter, after: str | None = None
) -> AsyncGenerator[list[RunInfo], None]:
    """The runs, newest first. A terminal shows progress while the search goes on, and not between pages."""
    if await listings.may_lack_runs(client._connection):
        terminal.say("Runs may be missing: `wakeline rebuild` is running, or must be run again.", "yellow")
    searched = 0
    async with contextlib.aclosing(listings.matching_runs(client._connection, wanted, after)) as rounds:
        with Progress(lambda: (searched, None, " searched"), "run") as progress:
            async for rows, count in rounds:
                searched += count
                if rows:
                    with progress.hidden():
                        yield rows
