"""The `usage` command."""

from datetime import date
from typing import Annotated

from cyclopts import Parameter
from rich.text import Text

from wakeline.cli.arguments.options import Json, Namespace, Url
from wakeline.cli.arguments.target import Target
from wakeline.cli.output import terminal
from wakeline.cli.output.table import Table
from wakeline.kernel.types.budget import dollars
from wakeline.projections.spending import list_usage
from wakeline.projections.usage import DayUsage

_TITLES = ("DAY", "AGENT", "MODEL", "CALLS", "TOKENS IN", "CACHED", "TOKENS OUT", "COST")


async def usage(
    *,
    agent: Annotated[str | None, Parameter(help="Only this agent's.")] = None,
    since: Annotated[date | None, Parameter(help="From this day on, in UTC, like 2030-01-31.")] = None,
    json: Json = False,
    url: Url = None,
    namespace: Namespace = None,
) -> None:
    async with Target.of(url, namespace).look() as store:
        rows = await list_usage(store, agent=agent, since=since)
    if json:
        for row in rows:
            terminal.print_json(row)
    elif not rows:
        such = "such " if agent or since else ""
        terminal.say(f"No {such}model call has ended in the namespace {store.keys.namespace!r}.")
    else:
        lines = [
            [Text(terminal.one_line(str(each))) for each in (row.day, row.agent, row.model)] + _sums([row])
            for row in rows
        ]
        total = [Text("Total", "bold"), Text(), Text(), *_sums(rows)]
        Table(terminal.stdout(), *_TITLES).add(lines + [total] * (len(rows) > 1))
        if any(row.estimated_calls for row in rows):
            terminal.say("~ Some calls had no usage from their provider, and are estimated.")
        if any(row.unpriced_calls for row in rows):
            terminal.say("? The price of some calls is not known, and is left out.")


def _sums(rows: list[DayUsage]) -> list[Text]:
    about = "~" * any(row.estimated_calls for row in rows)
    priced = [row.usd for row in rows if row.usd is not None]
    costs = [about + dollars(sum(priced))] * bool(priced) + ["?"] * any(row.unpriced_calls for row in rows)
    cells = (
        f"{sum(row.calls for row in rows):,}",
        f"{about}{sum(row.input_tokens for row in rows):,}",
        f"{sum(row.cached_tokens for row in rows):,}",
        f"{about}{sum(row.output_tokens for row in rows):,}",
        " + ".join(costs),
    )
    return list(map(Text, cells))
