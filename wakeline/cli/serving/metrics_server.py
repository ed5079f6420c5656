"""The metrics port."""

import errno

from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.registry import Collector

from wakeline.cli.serving.worker_settings import LOOPBACK, WorkerSettings
from wakeline.kernel.types.errors import SetupError
from wakeline.workers.metrics.exposition import WithoutCreated


def serve_metrics(source: Collector, asked: WorkerSettings) -> str:
    """Serve until the process ends, if a port was asked for. Returns a sentence that says where, or ""."""
    if asked.metrics_port is None:
        return ""
    registry = CollectorRegistry()
    registry.register(WithoutCreated(source))
    host = asked.metrics_host or LOOPBACK
    shown = f"[{host}]" if ":" in host else host
    try:
        server, _ = start_http_server(asked.metrics_port, host, registry)
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or "it is not a host name"
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            reason = "the port is in use"
        raise SetupError(
            f"Metrics cannot be served on {shown}:{asked.metrics_port}: {reason}. "
            "Choose another --metrics-port or --metrics-host."
        ) from None
    return f" Metrics: http://{shown}:{server.server_port}/metrics"
