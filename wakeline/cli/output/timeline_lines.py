"""A run's rows of the timeline, as lines."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from rich.console import Console
from rich.text import Text

from wakeline.cli.output import branch_tree, terminal
from wakeline.cli.output.render import EXCERPT, local_time, time_text, tokens_text
from wakeline.cli.output.terminal import one_line
from wakeline.kernel.types.budget import dollars
from wakeline.kernel.types.messages import Usage
from wakeline.kernel.types.times import ms_of
from wakeline.projections.timeline import BranchRow, Row, RunRow
from wakeline.projections.timeline_steps import StepRow

_WIDEST_NAME = 36
_STYLES = {
    **dict.fromkeys(("ok", "succeeded", "committed", "approved", "answered"), "green"),
    **dict.fromkeys(("running", "scheduled", "queued", "completed"), "cyan"),
    **dict.fromkeys(("error", "failed"), "red"),
    **dict.fromkeys(("noted", "waited", "discarded"), "dim"),
}


class TimelineLines:
    """`left` are the seqs that rewinds have left, and `pending` the choices that wait for a worker."""

    def __init__(
        self, console: Console, now_ms: int, left: Sequence[tuple[int, int]], pending: Mapping[str, str]
    ) -> None:
        self._console, self._now_ms, self._left, self._pending = console, now_ms, left, pending
        self._gap = ""

    def draw(self, rows: Sequence[Row]) -> None:
        """`rows` are one run's, with its own row first."""
        run = rows[0]
        if not isinstance(run, RunRow):  # A rewind of a session that had no run yet.
            return
        self._title(run)
        branches = [row for row in rows if isinstance(row, BranchRow)]
        lines = [self._cells(row, run, branches) for row in rows if not isinstance(row, RunRow)]
        widths = [
            min(max(each.cell_len for each in cells), _WIDEST_NAME) for cells in zip(*lines, strict=True)
        ]
        for *cells, remark in lines:
            for place, (cell, width) in enumerate(zip(cells, widths, strict=False)):
                (cell.pad_right if place in (1, 2) else cell.pad_left)(max(width - cell.cell_len, 0))
            terminal.print_hanging(self._console, Text.assemble("  ", Text("  ").join(cells), "  "), remark)

    def _title(self, run: RunRow) -> None:
        status = run.status + (f": {one_line(run.reason)}" if run.reason else "")
        fate = rewound(run, self._left)
        facts = (self._took(run.started, run.duration_ms), _spent(run.usage), fate and f"{fate} by a rewind")
        self._console.print(
            Text.assemble(
                (f"{self._gap}Run {run.number}", "bold"),
                f"  {one_line(run.id)}  {one_line(run.agent)}  ",
                (local_time(run.started), "dim"),
                (f"  {status}  ", _STYLES.get(run.status, "yellow")),
                ", ".join(filter(None, facts)),
            )
        )
        if run.message:
            terminal.print_indented(self._console, run.message, "red")
        self._gap = "\n"

    def _cells(self, row: StepRow | BranchRow, run: RunRow, branches: Sequence[BranchRow]) -> list[Text]:
        if isinstance(row, BranchRow):
            name = f"{row.id} {row.purpose}"
            took = self._took(row.started, None if row.is_open else row.duration_ms)
            notes = [branch_tree.remark_on(row, branches, self._pending.get(row.id))]
        else:
            name = f"[{row.branch}] {row.label}" if row.branch else row.label
            took = "" if row.kind == "mark" else self._took(row.started, row.duration_ms)
            until = (
                row.until
                and f"{'next try at' if row.status == 'retrying' else 'until'} {local_time(row.until)}"
            )
            notes = [row.note, until or "", f"in session {row.child}" if row.child else ""]
        return [
            Text(f"+{time_text(max(ms_of(row.started) - ms_of(run.started), 0))}", "dim"),
            Text(one_line(name)),
            Text(row.status, _STYLES.get(row.status, "yellow")),
            Text(took),
            Text(_spent(row.usage)),
            Text(one_line(" · ".join(filter(None, (*notes, one_line(row.message, EXCERPT)))))),
        ]

    def _took(self, started: datetime, duration_ms: int | None) -> str:
        if duration_ms is None:
            return f"{time_text(max(self._now_ms - ms_of(started), 0))} so far"
        return time_text(duration_ms)


def rewound(run: RunRow, left: Sequence[tuple[int, int]]) -> str | None:
    """`left` or `partly left`, if the conversation goes on without the run, or without its end."""
    starts, ends = (any(first <= seq <= last for first, last in left) for seq in (run.seq, run.last_seq or 0))
    return "left" if starts else "partly left" if ends else None


def _spent(usage: Usage | None) -> str:
    if not (usage and usage.total_tokens):
        return ""
    return tokens_text(usage) + (
        "" if usage.usd is None else f" · {'~' * usage.estimated}{dollars(usage.usd)}"
    )
