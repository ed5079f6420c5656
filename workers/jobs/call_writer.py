"""Writes what one running call passes to `ctx.progress` and `ctx.checkpoint`, from any thread."""

import asyncio
import os
import threading
import time
from collections.abc import Callable, Coroutine
from typing import Any

import msgspec

from wakeline.kernel.types.errors import WakelineError
from wakeline.store.connection.link import CommandError
from wakeline.store.sessions import running_calls
from wakeline.workers.jobs.base import JobContext

_UNTHINNED_VALUES = 100
_PROGRESS_REST_SECONDS = 0.1
_REFRESH_SECONDS = running_calls.PROGRESS_SECONDS / 3


class CallWriter:
    """Each kind has one write in flight at most. A call that uses neither starts no task."""

    def __init__(self, job_context: JobContext, call: str) -> None:
        self._context, self._call = job_context, call
        self._store, self._lease = job_context.services.store, job_context.lease
        self._loop, self._pid, self._thread = asyncio.get_running_loop(), os.getpid(), threading.get_ident()
        self._changed = threading.Condition()
        self._tasks: set[asyncio.Task[None]] = set()
        self._is_closed = False
        self._ending: asyncio.Future[None] = self._loop.create_future()
        self._values: list[bytes] = []
        self._reported = self._given = self._stored = 0
        self._checkpoint = b""
        self._found: bytes | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """A context can still be copied, or pickled for another process. The copy writes nothing."""
        return type(None), ()

    async def last_checkpoint(self) -> Any:
        self._found = await running_calls.checkpoint(self._store, self._lease.keys, self._call)
        if self._found is None:
            return None
        self._context.checkpointed[self._call] = False
        return msgspec.json.decode(self._found)

    def progress(self, value: bytes) -> None:
        if self._is_closed or os.getpid() != self._pid:
            return
        with self._changed:
            self._reported += 1
            if self._reported > _UNTHINNED_VALUES + 1 and self._values:
                self._values.pop()
            self._values.append(value)
            if self._reported == 1:
                self._start(self._write_progress)

    def checkpoint(self, value: bytes) -> None:
        if self._is_closed or os.getpid() != self._pid:
            return
        with self._changed:
            self._checkpoint, self._given = value, (number := self._given + 1)
            if number == self._stored + 1:
                self._start(self._write_checkpoints)
            if threading.get_ident() != self._thread:
                self._changed.wait_for(lambda: self._stored >= number or self._is_closed)

    async def flush(self) -> None:
        """Write what is left, and close."""
        if not self._ending.done():
            self._ending.set_result(None)
        if self._reported:
            await asyncio.sleep(0)  # A thread's request to start writing may still be in the loop's queue.
        if self._tasks:
            await asyncio.wait(self._tasks)
        self.close()

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
        for task in self._tasks:
            task.cancel()

    def _start(self, write: Callable[[], Coroutine[Any, Any, None]]) -> None:
        if threading.get_ident() != self._thread:
            self._loop.call_soon_threadsafe(self._start, write)
        elif not self._is_closed:
            self._tasks.add(task := self._context.services.spawn(write()))
            task.add_done_callback(self._tasks.discard)

    async def _write_progress(self) -> None:
        """Past the first values, each replaces the one before it in Redis too."""
        written, replaced, refresh_at = 0, b"", 0.0
        while True:
            is_last = self._ending.done()
            with self._changed:
                values, self._values = self._values, []
            try:
                if values or time.monotonic() >= refresh_at:
                    dropped = replaced if values else b""
                    ids = await running_calls.add_progress(
                        self._store, self._lease, self._call, values, dropped
                    )
                    written, refresh_at = written + len(ids), time.monotonic() + _REFRESH_SECONDS
                    replaced = ids[-1] if ids and written > _UNTHINNED_VALUES else replaced
            except (WakelineError, CommandError):
                with self._changed:
                    self._values = self._values or values[-1:]
            if is_last or (self._ending.done() and not self._values):
                return
            await asyncio.wait([self._ending], timeout=_PROGRESS_REST_SECONDS)

    async def _write_checkpoints(self) -> None:
        checkpointed, is_behind = self._context.checkpointed, True
        while is_behind:
            with self._changed:
                value, number = self._checkpoint, self._given
            # Not compared with the one before: a job that starts over and dies at the same point is stuck.
            checkpointed[self._call] = value != self._found
            crashes = 0 if any(checkpointed.values()) else self._lease.crashes
            is_stored = False
            try:
                is_stored = await running_calls.save_checkpoint(
                    self._store, self._lease, self._call, value, crashes
                )
            finally:
                if not (is_stored or self._is_closed):
                    self._context.on_crash()
            if not is_stored:
                return
            with self._changed:
                self._stored, is_behind = number, number < self._given
                self._changed.notify_all()
