"""The parent of `worker --processes`. It runs no agent: it keeps its children up and sums their metrics."""

import contextlib
import multiprocessing
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Iterable

from prometheus_client import Metric
from prometheus_client.registry import Collector

from wakeline.cli.serving.health import Health
from wakeline.cli.serving.metrics import lasting, serve_metrics, summed
from wakeline.cli.serving.shutdown import on_stop_signal
from wakeline.cli.serving.worker_process import stop_seconds
from wakeline.cli.serving.worker_settings import WorkerSettings
from wakeline.kernel.types.errors import SetupError
from wakeline.workers.common.logs import log

_FIRST_WAIT_SECONDS = 0.1
_LONGEST_WAIT_SECONDS = 30
_ANSWER_SECONDS = 1
_POLL_SECONDS = 0.5
_NO_CHILD = "No process of the worker runs. Its log says why."


def supervise(config: WorkerSettings, count: int) -> None:
    """Returns after a signal, once all children have drained. Raises SetupError if one does not start."""
    if sys.platform == "win32":
        raise SetupError("--processes does not work on Windows. Start several workers instead.")
    patience = stop_seconds(config) + 1
    supervisor = _Supervisor(config)
    metrics_note = serve_metrics(supervisor, supervisor, config)
    keepers = [threading.Thread(target=supervisor.keep_one, daemon=True) for _ in range(count)]
    with on_stop_signal(lambda: supervisor.news.put(("stop", ""))):
        try:
            for keeper in keepers:
                keeper.start()
            starting = count
            while (news := supervisor.news.get())[0] != "stop":
                if news[0] == "failed":
                    raise SetupError(news[1])
                starting -= 1
                if not starting:
                    supervisor.health.phase = "serving"
                    log.info("Ready: %d processes on %s.%s", count, news[1], metrics_note)
        finally:
            supervisor.health.phase = "draining"
            supervisor.stop()
            gives_up = time.monotonic() + patience
            for keeper in keepers:
                keeper.join(gives_up - time.monotonic())
            supervisor.stop(by_force=True)


class _Child:
    def __init__(self, config: WorkerSettings) -> None:
        self.metrics: list[Metric] = []
        self.health = Health()
        self.is_ready = False
        self.fault = ""
        self.has_answered = threading.Event()
        self.has_answered.set()
        self.pipe, theirs = multiprocessing.Pipe()
        # Not as arguments, which anyone can list: the URL may hold a password.
        self.pipe.send(config)
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "wakeline.cli.serving.child", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                # Ctrl-C is for the parent alone.
                start_new_session=True,
            )

    def ask_for_metrics(self) -> None:
        # One request at a time, so that a frozen child's socket never fills.
        if self.has_answered.is_set():
            self.has_answered.clear()
            with contextlib.suppress(OSError):
                self.pipe.send(None)

    def follow(self, on_ready: "queue.SimpleQueue[tuple[str, str]] | None") -> None:
        """Receives its messages until it has exited."""
        with contextlib.suppress(EOFError, OSError):
            # A tool's own fork can keep the socket open past the child's end.
            while self.process.poll() is None or self.pipe.poll():
                if not self.pipe.poll(_POLL_SECONDS):
                    continue
                kind, content = self.pipe.recv()
                if kind == "ready":
                    self.is_ready = True
                    if on_ready:
                        on_ready.put((kind, content))
                elif kind == "failed":
                    self.fault = content
                    if on_ready and not self.is_ready:
                        on_ready.put((kind, content))
                elif kind == "health":
                    self.health = content
                else:
                    self.metrics = content
                if kind == "answer":
                    self.has_answered.set()
        self.has_answered.set()
        self.process.wait()

    @property
    def end(self) -> str:
        code = self.process.returncode
        how = f"was killed by signal {-code}" if code < 0 else f"ended with code {code}"
        return f"Process {self.process.pid} {how}"


class _Supervisor(Collector):
    def __init__(self, config: WorkerSettings) -> None:
        self.news: queue.SimpleQueue[tuple[str, str]] = queue.SimpleQueue()
        """How each first start went, and the signal. This queue is safe to use in a signal handler."""
        self.health = Health()
        self._config = config
        self._children: set[_Child] = set()
        self._of_exited: list[Metric] = []
        self._last_fault = ""
        self._is_stopping = threading.Event()
        self._lock = threading.Lock()

    def keep_one(self) -> None:
        """Keeps one child running. Only a failed first start stops the whole worker."""
        is_first, wait_seconds = True, _FIRST_WAIT_SECONDS
        while not self._is_stopping.is_set():
            born = time.monotonic()
            was_ready, end, fault = self._run_child(is_first)
            if is_first and not was_ready:
                return self.news.put(("failed", fault or f"{end} before it was ready."))
            if fault and fault != self._last_fault:
                log.error("%s", fault)
            self._last_fault = fault
            if self._is_stopping.is_set():
                return None
            if time.monotonic() - born > _LONGEST_WAIT_SECONDS:
                wait_seconds = _FIRST_WAIT_SECONDS
            log.warning("%s. Another starts in %g s.", end, wait_seconds)
            self._is_stopping.wait(wait_seconds)
            is_first, wait_seconds = False, min(wait_seconds * 2, _LONGEST_WAIT_SECONDS)
        return None

    def stop(self, *, by_force: bool = False) -> None:
        with self._lock:
            self._is_stopping.set()
            for child in self._children:
                child.process.kill() if by_force else child.process.terminate()

    def why_not_alive(self) -> str:
        """A child that ends is replaced, but only a restart brings back one that hangs."""
        with self._lock:
            return next(filter(None, (child.health.why_not_alive() for child in self._children)), "")

    def why_not_ready(self) -> str:
        """Once all children have started, one that serves is enough."""
        with self._lock:
            reasons = [child.health.why_not_ready() for child in self._children] or [_NO_CHILD]
        return self.health.why_not_ready() or (reasons[0] if all(reasons) else "")

    def collect(self) -> Iterable[Metric]:
        with self._lock:
            asked = [child for child in self._children if child.is_ready]
            for child in asked:
                child.ask_for_metrics()
        gives_up = time.monotonic() + _ANSWER_SECONDS
        for child in asked:
            child.has_answered.wait(gives_up - time.monotonic())
        with self._lock:
            return summed([*self._of_exited, *(each for child in self._children for each in child.metrics)])

    def _run_child(self, is_first: bool) -> tuple[bool, str, str]:
        """Whether the child got ready, how it ended, and the error that it reported."""
        with self._lock:
            if self._is_stopping.is_set():
                return False, "", ""
            try:
                child = _Child(self._config)
            except OSError as error:
                return False, "No process started", f"A process could not be started: {error}"
            self._children.add(child)
        child.follow(self.news if is_first else None)
        with self._lock:
            child.pipe.close()
            self._children.remove(child)
            self._of_exited = summed([*self._of_exited, *lasting(child.metrics)])
        return child.is_ready, child.end, child.fault
