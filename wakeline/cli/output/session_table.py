"""A session as a row of a table."""

from rich.text import Text

from wakeline.cli.output.terminal import one_line
from wakeline.projections.sessions import Session

TITLES = ("SESSION", "AGENT", "RUNS", "UPDATED", "STATUS")
_STYLES = {
    "succeeded": "green",
    "failed": "red",
    "damaged": "bold red",
    "cancelled": "yellow",
    "running": "cyan",
    "waiting": "bold yellow",
    "queued": "blue",
}


def cells(row: Session) -> list[Text]:
    status = Text(row.status, _STYLES.get(row.status, ""))
    if row.status == "failed" and row.failure_kind:
        status.append(f": {one_line(row.failure_kind)}")
    if behind := row.queued - (row.status == "queued"):
        status.append(f" +{behind:,} queued", "blue")
    return [
        Text(one_line(row.session)),
        Text(one_line(row.agent or "-")),
        Text(f"{row.runs:>4}"),
        Text(f"{row.updated.astimezone():%Y-%m-%d %H:%M}" if row.updated else "-", "dim"),
        status,
    ]
