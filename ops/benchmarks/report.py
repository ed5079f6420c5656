"""The trials' figures as a Markdown table, and the ratios."""

import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from ops.benchmarks.contenders import CONTENDERS, Contender
from ops.benchmarks.tables import markdown

Results: TypeAlias = Mapping[str, Sequence[Any]]
"""For each contender, the figures of its trials."""

SUBJECT, CEILING = "wakeline", "bare-loop"
_MEASURES = {
    "runs_per_second": "Runs a second",
    "cpu_ms": "CPU ms a run",
    "client_cpu_ms": "- in the client",
    "server_cpu_ms": "- in the server",
    "alone_ms": "One run alone, ms",
    "stored_kb": "kB stored a run",
}
_COMPARED = {name: _MEASURES[name] for name in ("runs_per_second", "alone_ms", "stored_kb")}


def table(results: Results, measures: Mapping[str, str] = _MEASURES) -> str:
    rows = [["Median (range)", *results]]
    for measure, title in measures.items():
        cells = [summary([getattr(each, measure) for each in trials]) for trials in results.values()]
        rows.append([title, *cells])
    return markdown(rows)


def fastest_forms(results: Results, contenders: Mapping[str, Contender] = CONTENDERS) -> list[str]:
    """One contender for each product, in the order of `results`."""
    slowest_first = sorted(results, key=lambda name: median_of(results[name], "runs_per_second"))
    fastest = {contenders[name].product: name for name in slowest_first}
    return [name for name in results if name in fastest.values()]


def ratios(
    results: Results,
    measures: Mapping[str, str] = _COMPARED,
    contenders: Mapping[str, Contender] = CONTENDERS,
    repeats: int = 1,
) -> list[str]:
    """Wakeline's medians over those of each other product, in that product's fastest form.

    The trials are those of `repeats` whole runs of the benchmark, one after another.
    """
    forms = fastest_forms(results, contenders)
    others = [name for name in forms if contenders[name].product != contenders[SUBJECT].product]
    if SUBJECT not in results or not others:
        return []
    kind = "range by round" if repeats == 1 else f"median of {repeats} whole runs, and each"
    rows = [[f"Wakeline / other ({kind})", *others]]
    for measure, title in measures.items():
        rows.append([title, *(_ratio(results[SUBJECT], results[name], measure, repeats) for name in others)])
    return [markdown(rows)]


def _ratio(ours: Sequence[Any], theirs: Sequence[Any], measure: str, repeats: int) -> str:
    def in_groups_of(rounds: int) -> list[float]:
        groups = (slice(first, first + rounds) for first in range(0, len(ours), rounds))
        return [median_of(ours[each], measure) / median_of(theirs[each], measure) for each in groups]

    by_round, by_run = in_groups_of(1), in_groups_of(len(ours) // repeats)
    median = f"{statistics.median(by_run):.2f}"
    if repeats > 1:
        return f"{median} ({', '.join(f'{each:.2f}' for each in by_run)})"
    return f"{median} ({min(by_round):.2f}-{max(by_round):.2f})" if len(by_round) > 1 else median


def median_of(trials: Sequence[Any], measure: str) -> float:
    return float(statistics.median(getattr(each, measure) for each in trials))


def summary(values: Sequence[float]) -> str:
    median = statistics.median(values)
    decimals = max(2 - math.floor(math.log10(median)), 0) if median >= 1 else 2
    middle, least, most = (f"{value:,.{decimals}f}" for value in (median, min(values), max(values)))
    return f"{middle} ({least}-{most})" if len(values) > 1 else middle
