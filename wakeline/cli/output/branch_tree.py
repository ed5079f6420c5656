"""A turn's branches as a tree."""

from collections.abc import Iterable, Mapping, Sequence

from rich.console import Console
from rich.text import Text

from wakeline.cli.output import terminal
from wakeline.cli.output.render import time_text, tokens_text, variant_text
from wakeline.cli.output.terminal import one_line
from wakeline.kernel.types.branch_kinds import FINAL, ROUTERS, ROUTING, SERIAL
from wakeline.kernel.types.messages import Usage
from wakeline.projections.branches import Branch

_EXCERPT = 120
_SETTING_EXCERPT = 50
_STYLES = {
    "scheduled": "cyan",
    "completed": "blue",
    "committed": "bold green",
    "discarded": "dim",
    "cancelled": "yellow",
    "failed": "red",
}
_REASONS = {
    "miss": "",
    "shadow": "only for comparison",
    "requested": "given up",
    "stale": "a newer prompt came",
    "expired": "not committed in time",
    "run_ended": "its run ended",
    "dropped": "given up unfinished",
}


def draw(
    console: Console,
    title: Text,
    turn: Sequence[Branch],
    *,
    is_whole: bool = True,
    pending: Mapping[str, str] = {},
) -> None:
    """`turn` is the branches of one run, in order; unless `is_whole`, some may be missing."""
    console.print(title)
    rows = [_cells(each) for each in turn]
    widths = [max(cell.cell_len for cell in column) for column in zip(*rows, strict=True)]
    for branch, row in zip(turn, rows, strict=True):
        for place, (cell, width) in enumerate(zip(row, widths, strict=True)):
            cell.align("left" if place < 3 else "right", width)
        lead = Text.assemble(("├─ ", "dim"), Text("  ").join(row), "  ")
        terminal.print_hanging(console, lead, Text(remark_on(branch, turn, pending.get(branch.id))), rail="│")
        under = Text.assemble(("│".ljust(widths[0] + 5), "dim"))
        if branch.variant is not None:
            settings = variant_text(branch.variant, _SETTING_EXCERPT)
            terminal.print_hanging(console, under, Text(settings, "dim"), rail="│")
        if branch.result and branch.purpose in ("variant", "shadow"):
            excerpt = Text(f"“{one_line(branch.result, _EXCERPT)}”", "italic")
            terminal.print_hanging(console, under, excerpt, rail="│")
    totals = _totals(turn) + ("" if is_whole else " (of the branches shown)")
    terminal.print_hanging(console, Text.assemble(("└─ ", "dim")), Text(totals))


def title_of(variant: Branch) -> Text:
    """A variant's settings, time and tokens, as one line."""
    costs = [cell.plain for cell in _cells(variant)[3:] if cell.plain != "-"]
    settings = variant_text(variant.variant or {}, _SETTING_EXCERPT)
    return Text.assemble(settings, (f"  ({', '.join(costs)})" if costs else "", "dim"))


def remark_on(branch: Branch, turn: Sequence[Branch], pending: str | None = None) -> str:
    """A short note on what the branch picked, where it stopped, and why it lost."""
    said = [f"{pending} pending"] if pending and branch.status not in FINAL else []
    if branch.purpose in ROUTERS and branch.result is not None:
        said.append(f"picked {branch.result}" if branch.result else "no pick")
    if branch.stopped_at:
        said.append(f"stopped before {branch.stopped_at}")
    if branch.status == "failed":
        said.append(f"failed: {branch.reason}")
    elif branch.reason == "outranked":
        said.append(f"lost to {winner.id}" if (winner := _winner_over(branch, turn)) else "outranked")
    elif branch.reason:
        said.append(_REASONS.get(branch.reason, branch.reason))
    return one_line(", ".join(filter(None, said)))


def saved_ms(turn: Iterable[Branch]) -> int:
    return sum(each.saved_ms for each in turn)


def wasted(turn: Iterable[Branch]) -> Usage:
    """The tokens that serial routing would have saved. Misses do not count: it makes those calls too."""
    return _usage(each for each in turn if each.purpose in ROUTING and each.reason == "outranked")


def _cells(branch: Branch) -> list[Text]:
    return [
        Text(branch.id, "bold"),
        Text(branch.purpose),
        Text(branch.status, _STYLES.get(branch.status, "")),
        Text("-" if branch.duration_ms is None else time_text(branch.duration_ms)),
        Text(tokens_text(branch.usage) if branch.usage.total_tokens else "-"),
    ]


def _winner_over(loser: Branch, turn: Sequence[Branch]) -> Branch | None:
    """A router outranks those that were scheduled after it."""
    if loser.purpose == "variant":
        rivals = [each for each in turn if each.purpose == "variant"]
    else:
        rivals = [each for each in turn[: turn.index(loser)] if each.purpose in ROUTERS]
    return next((each for each in reversed(rivals) if each.status == "committed"), None)


def _totals(turn: Sequence[Branch]) -> str:
    total, lost = _usage(turn), wasted(turn)
    spent = f"{tokens_text(total)} in branches" if total.total_tokens else "No tokens counted"
    if not any(each.purpose in ROUTING and each.optimization != SERIAL for each in turn):
        return spent
    waste = f" and wasted {tokens_text(lost)}" if total.total_tokens else ""
    return f"{spent}; speculation saved {time_text(saved_ms(turn))}{waste}"


def _usage(branches: Iterable[Branch]) -> Usage:
    return sum((each.usage for each in branches), Usage())
