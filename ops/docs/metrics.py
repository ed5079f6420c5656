"""The page of the Prometheus metrics."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from prometheus_client import CollectorRegistry

from ops.docs.markdown import code, document, table
from wakeline.gateway.settings import Settings
from wakeline.gateway.state import GatewayState
from wakeline.workers.metrics import pool_gauges
from wakeline.workers.metrics.worker_metrics import Metrics

_TITLES = ("Name", "Type", "Labels", "Meaning")
_INTRODUCTION = """\
A worker serves these on its `--metrics-port`, and a gateway at `/metrics`. In your own program, they are in
`Worker.metrics`. All names start with `wakeline_`, which the tables leave out.
[Set up dashboards and alerts](../operations/metrics.md) shows how to use them."""
_WORKER = """\
Sum these across workers. With `--processes`, the parent serves the sum of its children. A dead child's
counters and histograms stay in that sum, though what it counted since the last scrape may be missing."""
_POOL = """\
These describe the whole namespace. Workers and gateways all report them, so take their `max`, never their
`sum`. A worker reads them from Redis every 10 s, and the backlog every second. A gateway reads them for each
scrape. A process that cannot read Redis reports `redis_up` as 0 within 25 s, and leaves the others out."""
_LABELS = """\
No sender, model or remote agent can add a series. An agent, tool, route or failure kind that neither your
code nor Wakeline declares appears as `(unknown)`. So do client tools, and agents that a resolver builds. With
hundreds of unknown agents, their backlog is an estimate. No metric has a tenant as a label.

A workflow declares no tools, so the first 100 tools and children that it calls get a series. Its sleeps,
waits and approvals do not count as tool calls.

A worker exports each series from its start, at zero, so that `increase` sees the first event. That makes
about 190 series for each agent, and 20 for each tool."""


class Metric(NamedTuple):
    name: str
    type: str
    labels: Sequence[str]
    meaning: str


def page() -> str:
    worker, gateway = list(map(_row, of_workers())), list(map(_row, of_gateways()))
    parts = [
        _INTRODUCTION,
        *("## Workers", _WORKER, table(_TITLES, [row for row in worker if row not in gateway])),
        *("## The whole pool", _POOL, table(_TITLES, [row for row in worker if row in gateway])),
        *("## Gateways", table(_TITLES, [row for row in gateway if row not in worker])),
        *("## Labels", _LABELS),
    ]
    return document("Metrics", "the metrics' help texts and `ops/docs/metrics.py`", parts)


def of_workers() -> Iterator[Metric]:
    return _metrics(Metrics().registry)


def of_gateways() -> Iterator[Metric]:
    return _metrics(GatewayState(Settings.of(), "memory://", None).registry)


def _row(metric: Metric) -> tuple[str, str, str, str]:
    return f"`{metric.name}`", metric.type, code(metric.labels), metric.meaning


def _metrics(registry: CollectorRegistry) -> Iterator[Metric]:
    # A family with no series yet does not tell its labels, so they come from its collector.
    for collector in registry._collector_to_names:
        for family in collector.collect():
            name = family.name.removeprefix("wakeline_")
            _, label = pool_gauges._FAMILIES.get(name, ("", ""))
            labels = getattr(collector, "_labelnames", getattr(collector, "_labels", label.split()))
            suffix = "_total" if family.type == "counter" else ""
            yield Metric(name + suffix, family.type, labels, family.documentation)
