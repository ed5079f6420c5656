"""The `agents` command."""

from collections import Counter
from collections.abc import Mapping

from msgspec.structs import asdict
from rich.console import Console
from rich.text import Text

from wakeline.admin.versions import Version, versions
from wakeline.cli.arguments.options import Json, Namespace, Url
from wakeline.cli.arguments.target import Target
from wakeline.cli.output import terminal
from wakeline.cli.output.paging import PAGE
from wakeline.cli.output.table import Table
from wakeline.cli.output.terminal import counted, duration, one_line
from wakeline.projections.approvals import list_approvals
from wakeline.store.shared.agents import Presence, workers
from wakeline.store.store import Store

WAY_OUT = (
    "Start a worker with that version's code, or end each with `wakeline cancel SESSION`. "
    "The workers' logs say what they lack."
)
_STYLES = {"served": "green", "idle": "dim", "stranded": "bold red"}


async def agents(*, json: Json = False, url: Url = None, namespace: Namespace = None) -> None:
    async with Target.of(url, namespace).look() as store:
        present = await workers(store)
        rows, parked = await versions(store, present), await _parked(store)
    if json:
        for row in rows:
            terminal.print_json(asdict(row) | {"parked": parked[row.version or ""]})
    elif rows:
        console = terminal.stdout()
        table = Table(console, "AGENT", "VERSION", "PUBLISHED", "WORKERS", "PARKED", "STATUS")
        table.add(_cells(row, parked[row.version or ""]) for row in rows)
        _print_workers(console, rows, present)
        for row in rows:
            if row.stranded_sessions:
                _print_stranded(console, row)
    else:
        terminal.say(
            f"No worker has published an agent in the namespace {store.keys.namespace!r}. "
            "Start one with `wakeline worker APP`."
        )


async def _parked(store: Store) -> Counter[str]:
    """The sessions with a call that waits for a person, by the version that is to run the call."""
    counts, after = Counter[str](), None
    while page := await list_approvals(store, prefix="", after=after, limit=PAGE):
        counts.update(version for _, version in {(each.session, each.version) for each in page})
        after = page[-1].session
    return counts


def _cells(row: Version, parked: int) -> list[Text]:
    return [
        Text(one_line(row.agent)),
        Text.assemble(one_line(row.version or "any"), (" newest" if row.newest else "", "bold")),
        Text(f"{row.published.astimezone():%Y-%m-%d %H:%M}" if row.published else "-", "dim"),
        Text(f"{row.workers:>7,}"),
        Text(f"{parked:>6,}"),
        Text(row.status, _STYLES[row.status]),
    ]


def _print_workers(console: Console, rows: list[Version], present: Mapping[str, Presence]) -> None:
    lines = []
    for worker, presence in sorted(present.items()):
        serves = ", ".join(f"{row.agent} {row.version}" for row in rows if worker in row.worker_ids)
        cells = worker, presence.host, serves + (" (draining)" if presence.draining else "")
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
    advice = WAY_OUT if row.version else "Start one with `wakeline worker APP`."
    console.print()
    terminal.print_hanging(console, Text("✗ ", "bold red"), Text(one_line(fact)))
    terminal.print_hanging(console, Text("→ "), Text(advice, "cyan"))
