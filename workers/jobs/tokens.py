"""Writes a reply's tokens to the live stream as they come, a few at a time."""

import asyncio

from wakeline.kernel.inputs import Streamed
from wakeline.kernel.types.errors import WakelineError
from wakeline.store.sessions import live
from wakeline.workers.jobs.base import JobContext

_COALESCE_SECONDS = 0.015


class TokenWriter:
    """One write is in flight at a time. The tail is never flushed: viewers get it from the logged reply."""

    def __init__(self, job_context: JobContext, attempt: int) -> None:
        """With no `attempt`, tokens are held back until `show`."""
        self._context = job_context
        self._attempt = attempt
        self._pieces: dict[str, list[str]] = {"text": [], "thinking": []}
        self._task: asyncio.Task[None] | None = None
        self._written = {"text": 0, "thinking": 0}
        self._characters = 0
        self._unwritten = False

    def emit(self, kind: str, piece: str) -> None:
        if piece:
            self._pieces[kind].append(piece)
            self._unwritten = True
            self._start(_COALESCE_SECONDS)

    def show(self, attempt: int) -> None:
        self._attempt = attempt
        self._start(0)

    def streamed(self, key: str) -> Streamed:
        return Streamed(key, "".join(self._pieces["text"]), "".join(self._pieces["thinking"]))

    def close(self) -> None:
        if self._task:
            self._task.cancel()

    def _start(self, wait_seconds: float) -> None:
        if self._task is None and self._attempt:
            self._task = self._context.services.spawn(self._write(wait_seconds))

    async def _write(self, wait_seconds: float) -> None:
        store, lease = self._context.services.store, self._context.lease
        while self._unwritten:
            await asyncio.sleep(wait_seconds)
            self._unwritten, wait_seconds = False, _COALESCE_SECONDS
            thinking, text = self._take("thinking"), self._take("text")
            self._characters += len(thinking) + len(text)
            tokens = live.Tokens(self._characters, thinking, text)
            try:
                await live.append(store, lease, self._attempt, tokens)
            except WakelineError:
                # `_task` stays set, so nothing more of this attempt is written after the gap.
                return
        self._task = None

    def _take(self, kind: str) -> str:
        pieces, first = self._pieces[kind], self._written[kind]
        self._written[kind] = len(pieces)
        return "".join(pieces[first:])
