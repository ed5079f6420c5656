"""The threads that plain-function tools run in.

A thread cannot be stopped. One whose call is abandoned no longer counts against the worker's `threads`, so a
tool that hangs does not starve the others.
"""

import asyncio
import contextlib
import contextvars
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from wakeline.workers.common.logs import log
from wakeline.workers.common.user_code import without_stop_iteration

SPARES_PER_THREAD = 4


class Threads:
    def __init__(self, count: int) -> None:
        self._count, self._spares = count, count * SPARES_PER_THREAD
        self._executor = ThreadPoolExecutor(count + self._spares, "wakeline-tool")
        self._free = asyncio.Semaphore(count)
        self._running: set[Future[Any]] = set()
        self.stuck: set[Future[Any]] = set()

    @property
    def is_exhausted(self) -> bool:
        return len(self.stuck) >= self._count + self._spares

    async def start(self, call: Callable[[], Any], after_wait: Callable[[], Awaitable[None]]) -> Future[Any]:
        """Run `call` in a thread. If it had to wait for one, `after_wait` runs first, and may raise."""
        must_wait = self._free.locked()
        await self._free.acquire()
        if must_wait:
            try:
                await after_wait()
            except BaseException:
                self._free.release()
                raise
        loop = asyncio.get_running_loop()

        def notify_loop(future: Future[Any]) -> None:
            with contextlib.suppress(RuntimeError):  # The worker has stopped.
                loop.call_soon_threadsafe(self._on_return, future)

        future = self._executor.submit(contextvars.copy_context().run, without_stop_iteration, call)
        self._running.add(future)
        future.add_done_callback(notify_loop)
        return future

    def give_up(self, future: Future[Any]) -> None:
        if future not in self._running or future in self.stuck:
            return
        self.stuck.add(future)
        if len(self.stuck) <= self._spares:
            self._free.release()
        elif self.is_exhausted:
            log.error(
                "All %d threads are stuck in tools that outstayed their calls. This worker takes no more "
                "sessions until one returns. Give those tools time-outs of their own, and restart it.",
                len(self.stuck),
            )

    def close(self) -> None:
        self._executor.shutdown(wait=False, cancel_futures=True)

    def _on_return(self, future: Future[Any]) -> None:
        if future not in self.stuck or len(self.stuck) > self._spares:
            self._free.release()
        self._running.discard(future)
        self.stuck.discard(future)
