"""The metrics port, and the sum of several processes' metrics."""

import errno
from collections.abc import Iterable

from prometheus_client import CollectorRegistry, Metric
from prometheus_client.registry import Collector

from wakeline.cli.serving.health import Probed
from wakeline.cli.serving.metrics_server import MetricsServer
from wakeline.cli.serving.worker_settings import LOOPBACK, WorkerSettings
from wakeline.kernel.types.errors import SetupError
from wakeline.workers.metrics.exposition import WithoutCreated
from wakeline.workers.metrics.pool_gauges import POOL_WIDE


def serve_metrics(source: Collector, health: Probed, config: WorkerSettings) -> str:
    """Serve until the process ends, if a port was asked for. Returns a sentence that says where, or ""."""
    if config.metrics_port is None:
        return ""
    registry = CollectorRegistry()
    registry.register(WithoutCreated(source))
    host = config.metrics_host or LOOPBACK
    shown = f"[{host}]" if ":" in host else host
    try:
        server = MetricsServer(host, config.metrics_port, registry, health)
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or "it is not a host name"
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            reason = "the port is in use"
        raise SetupError(
            f"Metrics cannot be served on {shown}:{config.metrics_port}: {reason}. "
            "Choose another --metrics-port or --metrics-host."
        ) from None
    server.start()
    return f" Metrics: http://{shown}:{server.server_port}/metrics"


def summed(families: Iterable[Metric]) -> list[Metric]:
    """Sums the series. The pool-wide gauges, which every process reads from Redis, take the maximum."""
    totals: dict[str, Metric] = {}
    values: dict[tuple[str, str, tuple[tuple[str, str], ...]], float] = {}
    for family in families:
        totals.setdefault(family.name, Metric(family.name, family.documentation, family.type))
        for sample in family.samples:
            key = (family.name, sample.name, tuple(sample.labels.items()))
            so_far = values.get(key, 0)
            values[key] = max(so_far, sample.value) if family.name in POOL_WIDE else so_far + sample.value
    for (name, series, labels), value in values.items():
        totals[name].add_sample(series, dict(labels), value)
    return list(totals.values())


def lasting(families: Iterable[Metric]) -> list[Metric]:
    """The counters and histograms, which still count after their process has exited."""
    return [family for family in families if family.type != "gauge"]
