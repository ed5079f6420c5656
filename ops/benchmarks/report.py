"""The trials' figures as a Markdown table, and the ratios."""

import math
import statistics
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from ops.benchmarks.contenders import CONTENDERS
from ops.benchmarks.tables import markdown
from ops.benchmarks.trial import Figures

Results: TypeAlias = Mapping[str, Sequence[Figures]]

SUBJECT, CEILING = "wakeline", "bare-loop"
_MEASURES = {
    "runs_per_second": "Runs a second",
    "cpu_ms": "CPU ms a run",
    "client_cpu_ms": "- in the client",
    "server_cpu_ms": "- in the server",
    "alone_ms": "One run alone, ms",
    "stored_kb": "kB stored a run",
}
_TARGETS = {
    "runs_per_second": "10 or more, to DBOS and LangGraph",
    "alone_ms": "0.5 or less, to DBOS",
    "stored_kb": "under 1, to DBOS",
}


def table(results: Results) -> str:
    rows = [["Median (range)", *results]]
    for measure, title in _MEASURES.items():
        cells = [summary([getattr(each, measure) for each in trials]) for trials in results.values()]
        rows.append([title, *cells])
    return markdown(rows)


def fastest_forms(results: Results) -> list[str]:
    """One contender for each product, in the order of `results`."""
    slowest_first = sorted(results, key=lambda name: median_of(results[name], "runs_per_second"))
    fastest = {CONTENDERS[name].product: name for name in slowest_first}
    return [name for name in results if name in fastest.values()]


def ratios(results: Results) -> list[str]:
    """Wakeline's medians over those of each other product, in that product's fastest form."""
    others = [name for name in fastest_forms(results) if name != SUBJECT]
    if SUBJECT not in results or not others:
        return []
    rows = [["Wakeline / other (range by round)", *others, "Target"]]
    for measure, target in _TARGETS.items():
        cells = [ratio(results[SUBJECT], results[name], measure) for name in others]
        rows.append([_MEASURES[measure], *cells, target])
    return [markdown(rows)]


def ratio(ours: Sequence[Figures], theirs: Sequence[Figures], measure: str) -> str:
    by_round = [getattr(a, measure) / getattr(b, measure) for a, b in zip(ours, theirs, strict=True)]
    of_medians = f"{median_of(ours, measure) / median_of(theirs, measure):.2f}"
    return f"{of_medians} ({min(by_round):.2f}-{max(by_round):.2f})" if len(by_round) > 1 else of_medians


def median_of(trials: Sequence[Figures], measure: str) -> float:
    return float(statistics.median(getattr(each, measure) for each in trials))


def summary(values: Sequence[float]) -> str:
    median = statistics.median(values)
    decimals = max(2 - math.floor(math.log10(median)), 0) if median >= 1 else 2
    middle, least, most = (f"{value:,.{decimals}f}" for value in (median, min(values), max(values)))
    return f"{middle} ({least}-{most})" if len(values) > 1 else middle
