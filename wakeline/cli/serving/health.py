"""What `/healthz` and `/readyz` on a worker's metrics port say.

A restart cuts calls off, so a worker counts as alive until it has let its sessions go by itself.
It counts as ready from its `Ready` line on, also while it waits for the workers of format 1 to stop.
"""

import asyncio
import math
import time
from dataclasses import dataclass
from typing import Literal, Protocol

from wakeline.workers.worker import Worker

BEAT_SECONDS = 1
_BLOCKED = "The event loop has been blocked for longer than blocked_loop_seconds. Restart the worker."
_NO_REDIS = "The worker has not read Redis lately. Redis is away, or a tool blocks the event loop."


class Probed(Protocol):
    """Each method gives the reason why the worker is not so, or "" if it is."""

    def why_not_alive(self) -> str: ...

    def why_not_ready(self) -> str: ...


@dataclass
class Health:
    """One process's. It holds deadlines, so a parent's copy goes bad by itself when the child hangs."""

    phase: Literal["starting", "serving", "draining"] = "starting"
    alive_until: float = math.inf
    ready_until: float = math.inf

    def follow(self, worker: Worker, loop: asyncio.AbstractEventLoop) -> None:
        """Move the deadlines on, for as long as the loop runs."""
        self._renew(worker)
        loop.call_later(BEAT_SECONDS, self.follow, worker, loop)

    def note_started(self, worker: Worker) -> None:
        self._renew(worker)
        if self.phase == "starting":
            self.phase = "serving"

    def _renew(self, worker: Worker) -> None:
        config = worker._config
        self.alive_until = time.monotonic() + BEAT_SECONDS + config.limits.blocked_loop_seconds
        # A worker may start before its first reading has come.
        self.ready_until = config.metrics.pool.fresh_until or math.inf

    def why_not_alive(self) -> str:
        return _BLOCKED if time.monotonic() > self.alive_until else ""

    def why_not_ready(self) -> str:
        if self.phase != "serving":
            return f"The worker is {self.phase}."
        return self.why_not_alive() or (_NO_REDIS if time.monotonic() > self.ready_until else "")
