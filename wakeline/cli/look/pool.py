"""The commands that show the pool: `agents` and `usage`."""

from datetime import date
from typing import Annotated

from cyclopts import Parameter
from msgspec.structs import asdict
from rich.console import Console
from rich.text import Text

from wakeline.admin import pool
from wakeline.admin.rollouts import percent
from wakeline.admin.versions import STRANDED_ADVICE, Version, versions
from wakeline.admin.wording import counted, duration
from wakeline.cli.arguments.options import Json
from wakeline.cli.arguments.target import READ_DEFAULTS, Target
from wakeline.cli.output import terminal
from wakeline.cli.output.table import Table
from wakeline.cli.output.terminal import one_line
from wakeline.kernel.types.budget import dollars
from wakeline.projections.usage import DayUsage

_STYLES = {"served": "green", "idle": "dim", "stranded": "bold red"}
_TITLES = ("DAY", "AGENT", "MODEL", "CALLS", "TOKENS IN", "CACHED", "TOKENS OUT", "COST")


async def agents(*, json: Json = False, target: Target = READ_DEFAULTS) -> None:
    """Each version has one of these statuses:

    - `served`: a worker was deployed with this version, or has run it on its own code.
    - `idle`: no worker has taken it up, and no session needs it. A newer worker may well be able to run it.
    - `stranded`: sessions are due, and no worker will take them. If the agent has no worker at all, the
      version is shown as `any`. The exit code is still 0, but that of `wakeline doctor` is not.

    SHARE is the share of sessions whose new runs get the version, with `set` if a rollout names it. RUNS
    counts the runs that have ended on it, and FAILED those that failed. A run that was handed off counts for
    its last agent. `wakeline rebuild` counts again from the sessions that still exist, which also adds the
    runs from before an upgrade from 0.1.

    PARKED counts the sessions in which a call of that version waits for a person, and reads each of them to
    do so. Workers try an old version only when one of its runs is due, so such a run shows as stranded only
    after its decision.

    A worker that was killed stays listed for up to 15 seconds. If more than 20 agents have sessions but were
    never published by a worker, the rest share one row.

    `--json` prints a line for each version, with `agent`, `version`, `status`, `newest`, `model`,
    `published`, `workers`, `worker_ids`, `share`, `rollout`, `runs`, `failures`, `parked`,
    `stranded_sessions`, `stranded_seconds` and up to ten `stranded_session_ids`.
    """
    async with target.read() as connection:
        present, rows = await pool.workers(connection), await versions(connection)
        parked = await pool.parked_sessions(connection)
    if json:
        for row in rows:
            terminal.print_json(asdict(row) | {"parked": parked[row.version or ""]})
    elif rows:
        console = terminal.stdout()
        table = Table(
            console, "AGENT", "VERSION", "PUBLISHED", "SHARE", "RUNS", "FAILED", "WORKERS", "PARKED", "STATUS"
        )
        table.add(_cells(row, parked[row.version or ""]) for row in rows)
        _print_workers(console, rows, present)
        for row in rows:
            if row.stranded_sessions:
                _print_stranded(console, row)
    else:
        terminal.say(
            f"No worker has published an agent in the namespace {connection.namespace!r}. "
            "Start one with `wakeline worker APP`."
        )


def _cells(row: Version, parked: int) -> list[Text]:
    return [
        Text(one_line(row.agent)),
        Text.assemble(one_line(row.version or "any"), (" newest" if row.newest else "", "bold")),
        Text(f"{row.published.astimezone():%Y-%m-%d %H:%M}" if row.published else "-", "dim"),
        Text(percent(row.share) + " set" * row.rollout if row.share or row.rollout else "-"),
        Text(f"{row.runs:>4,}"),
        Text(f"{row.failures:,} ({row.failures / row.runs:.1%})", "red") if row.failures else Text("0"),
        Text(f"{row.workers:>7,}"),
        Text(f"{parked:>6,}"),
        Text(row.status, _STYLES[row.status]),
    ]


def _print_workers(console: Console, rows: list[Version], present: list[pool.Worker]) -> None:
    lines = []
    for each in present:
        serves = ", ".join(f"{row.agent} {row.version}" for row in rows if each.worker in row.worker_ids)
        cells = each.worker, each.host, serves + (" (draining)" if each.draining else "")
        lines.append([Text(one_line(cell)) for cell in cells])
    if lines:
        console.print()
        Table(console, "WORKER", "HOST", "SERVES").add(lines)


def _print_stranded(console: Console, row: Version) -> None:
    needed = f"version {row.version} of {row.agent}" if row.version else row.agent
    names = ", ".join(row.stranded_session_ids) + (
        ", ..." if row.stranded_sessions > len(row.stranded_session_ids) else ""
    )
    fact = (
        f"No worker serves {needed}. {counted(row.stranded_sessions, 'session has', 'sessions have')} waited "
        f"for up to {duration(row.stranded_seconds)}: {names}"
    )
    advice = STRANDED_ADVICE if row.version else "Start one with `wakeline worker APP`."
    console.print()
    terminal.print_hanging(console, Text("✗ ", "bold red"), Text(one_line(fact)))
    terminal.print_hanging(console, Text("→ "), Text(advice, "cyan"))


async def usage(
    *,
    agent: Annotated[str | None, Parameter(help="Only this agent's.")] = None,
    since: Annotated[date | None, Parameter(help="From this day on, in UTC, like 2030-01-31.")] = None,
    json: Json = False,
    target: Target = READ_DEFAULTS,
) -> None:
    """`--json` prints `day`, `agent`, `model`, `calls`, `input_tokens`, `output_tokens`, `cached_tokens`,
    `cache_write_tokens`, `usd`, `estimated_calls` and `unpriced_calls`.
    """
    async with target.read() as connection:
        rows = await pool.usage(connection, agent, since)
    if json:
        for row in rows:
            terminal.print_json(row)
    elif not rows:
        such = "such " if agent or since else ""
        terminal.say(f"No {such}model call has ended in the namespace {connection.namespace!r}.")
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
