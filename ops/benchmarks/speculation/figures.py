"""The timed turns as a Markdown table."""

import statistics
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from ops.benchmarks.speculation.turns import FORMS, Turn
from ops.benchmarks.tables import markdown

Results: TypeAlias = Mapping[str, Sequence[Mapping[str, Turn]]]
"""For each case, its rounds; in each round, a turn of each form."""


def table(results: Results) -> str:
    rows = [
        ["Median (range)", "Serial, s", "Speculative, s", "Serial, tokens", "Speculative, tokens", "Extra"]
    ]
    for case, rounds in results.items():
        by_form = [[each[form] for each in rounds] for form in FORMS]
        serial, speculative = map(_median_tokens, by_form)
        extra = f"{speculative / serial - 1:+.0%}"
        rows.append([case, *map(_seconds, by_form), *map(_tokens, by_form), extra])
    return markdown(rows)


def _seconds(turns: Sequence[Turn]) -> str:
    seconds = [each.seconds for each in turns]
    return f"{statistics.median(seconds):.2f} ({min(seconds):.2f}-{max(seconds):.2f})"


def _median_tokens(turns: Sequence[Turn]) -> float:
    return statistics.median(each.usage.total_tokens for each in turns)


def _tokens(turns: Sequence[Turn]) -> str:
    return f"{'~' if any(each.usage.estimated for each in turns) else ''}{_median_tokens(turns):,.0f}"
