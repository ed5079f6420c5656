"""One of the processes of `worker --processes`. It talks to its parent over an inherited socket.

The parent sends the settings, and after that a `None` whenever it wants the metrics. The child sends pairs:
`ready` with where it serves, `failed` with the reason, `health` with its `Health`, and `metrics` (unasked) or
`answer` with its metrics.
"""

import contextlib
import os
import sys
import threading
import time
from multiprocessing.connection import Connection

from prometheus_client import CollectorRegistry

from wakeline.cli.arguments.apps import load_app
from wakeline.cli.output.log_format import start_logging
from wakeline.cli.serving.health import BEAT_SECONDS, Health
from wakeline.cli.serving.worker_process import location, make_worker, serve
from wakeline.cli.serving.worker_settings import WorkerSettings
from wakeline.client.connection import url_from
from wakeline.kernel.types.errors import WakelineError

# What a killed child had counted since its last report is lost.
_REPORT_SECONDS = 1
# With many agents and tools a report takes long, so they then come further apart.
_REPORTS_SHARE_OF_CPU = 0.005


class _Parent:
    def __init__(self, pipe: Connection) -> None:
        self.metrics = CollectorRegistry()
        self.health = Health()
        self._pipe = pipe
        self._sending = threading.RLock()

    def tell(self, kind: str, content: object) -> None:
        with self._sending, contextlib.suppress(OSError):
            self._pipe.send((kind, content))

    def report(self, kind: str = "metrics") -> None:
        # Collected under the lock, so that an older count never follows a newer one.
        with self._sending:
            self.tell(kind, list(self.metrics.collect()))

    def tell_ready(self, where: str) -> None:
        self.tell("health", self.health)
        self.tell("ready", where)

    def keep_telling_health(self) -> None:
        while True:
            time.sleep(BEAT_SECONDS)
            self.tell("health", self.health)

    def listen(self, reports_unasked: bool) -> None:
        """The socket closes however the parent ends, and this process goes with it."""
        wait_seconds: float = _REPORT_SECONDS
        with contextlib.suppress(EOFError, OSError):
            while True:
                is_asked = self._pipe.poll(wait_seconds if reports_unasked else None)
                if is_asked:
                    self._pipe.recv()
                began = time.thread_time()
                self.report("answer" if is_asked else "metrics")
                wait_seconds = max(_REPORT_SECONDS, (time.thread_time() - began) / _REPORTS_SHARE_OF_CPU)
        os._exit(1)


def main(descriptor: int) -> int:
    os.set_inheritable(descriptor, False)
    pipe = Connection(descriptor)
    config: WorkerSettings = pipe.recv()
    parent = _Parent(pipe)
    threading.Thread(target=parent.listen, args=[config.metrics_port is not None], daemon=True).start()
    if config.metrics_port is not None:
        threading.Thread(target=parent.keep_telling_health, daemon=True).start()
    start_logging(config.log_level, config.log_format)
    try:
        app, url = load_app(config.app), url_from(config.url)
        worker = make_worker(app, url, config)
        parent.metrics = worker.metrics
        serve(worker, parent.health, config, lambda: parent.tell_ready(location(url, config)), is_child=True)
    except WakelineError as error:
        parent.tell("failed", str(error))
        return 1
    finally:
        parent.report()
    return 0


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1])))
