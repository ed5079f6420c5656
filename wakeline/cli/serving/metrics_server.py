"""The HTTP server of the metrics port, which also answers the health probes.

Connections that linger cannot use up a worker's threads or files.
"""

import contextlib
import json
import socket
import threading
import time
from collections.abc import Iterable
from socketserver import ThreadingMixIn
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from prometheus_client import CollectorRegistry, make_wsgi_app

from wakeline.cli.serving.health import Probed

LONGEST_SECONDS = 25
MAX_CONNECTIONS = 64


def _app(registry: CollectorRegistry, health: Probed) -> WSGIApplication:
    """The probes have the gateway's paths and bodies. Any other path gives the metrics."""
    metrics: WSGIApplication = make_wsgi_app(registry)
    probes = {"/healthz": (health.why_not_alive, "ok"), "/readyz": (health.why_not_ready, "ready")}

    def answer(request: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        if (path := request["PATH_INFO"].rstrip("/")) not in probes:
            return metrics(request, start)
        why_not, status = probes[path]
        reason = why_not()
        start("503 Service Unavailable" if reason else "200 OK", [("Content-Type", "application/json")])
        body = {"error": {"kind": "unavailable", "message": reason}} if reason else {"status": status}
        return [json.dumps(body).encode()]

    return answer


class _QuietHandler(WSGIRequestHandler):
    def log_message(self, format: str, *args: Any) -> None:
        pass


class MetricsServer(ThreadingMixIn, WSGIServer):
    """Each connection has a thread, and carries one request. A new one displaces the oldest."""

    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, host: str, port: int, registry: CollectorRegistry, health: Probed) -> None:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
        self.address_family, *_, address = found[0]
        self._opened: dict[socket.socket, float] = {}
        self._lock = threading.Lock()
        super().__init__((str(address[0]), port), _QuietHandler)
        self.set_app(_app(registry, health))

    def start(self) -> None:
        threading.Thread(target=self.serve_forever, name="wakeline-metrics", daemon=True).start()

    def process_request(self, request: Any, client_address: Any) -> None:
        with self._lock:
            self._opened[request] = time.monotonic()
        super().process_request(request, client_address)

    def shutdown_request(self, request: Any) -> None:
        with self._lock:
            self._opened.pop(request, None)
        super().shutdown_request(request)

    def service_actions(self) -> None:
        """Runs after each new connection, and twice a second."""
        with self._lock:
            for request, opened in list(self._opened.items()):
                if len(self._opened) <= MAX_CONNECTIONS and time.monotonic() - opened < LONGEST_SECONDS:
                    break
                del self._opened[request]
                with contextlib.suppress(OSError):
                    request.shutdown(socket.SHUT_RDWR)

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Only a lost connection gets here. The handler reports the app's own errors."""
