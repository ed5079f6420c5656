"""Time limits of a model call. Only content counts as progress, not keep-alives or empty chunks."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from wakeline.kernel.types.failures import FailureKind
from wakeline.workers.common.countdown import Countdown
from wakeline.workers.models.base import ModelFailure

# A whole call may last ten time-outs, plus extra time for each character received, up to an hour.
_TIMEOUTS_PER_CALL = 10
_SECONDS_PER_CHARACTER = 0.1
_LONGEST_CALL_S = 3600


class Watchdog:
    """Moves the deadline of `timeout` as the reply grows. The caller runs the call inside `watching`."""

    def __init__(self, silence_s: float) -> None:
        self.timeout = asyncio.timeout(None)
        self._now = asyncio.get_running_loop().time
        self._silence_s, self._started = silence_s, self._now()
        self._chars = 0
        self._is_trickling = False

    @contextlib.asynccontextmanager
    async def watching(self) -> AsyncIterator[None]:
        async with self.timeout:
            # A neighbour's tool that stalls the worker must not pass for a silent model.
            self._silence = Countdown(self._silence_s, self._on_silence)
            try:
                yield
            finally:
                self._silence.cancel()

    def see(self, chars: int) -> None:
        """`chars` is the size of the reply so far."""
        if chars > self._chars:
            self._chars, least_s = chars, self._silence_s * _TIMEOUTS_PER_CALL
            total_s = max(least_s, min(least_s + chars * _SECONDS_PER_CHARACTER, _LONGEST_CALL_S))
            self._is_trickling = True
            self._silence.restart()
            if self.timeout.when() != self._started + total_s:
                self.timeout.reschedule(self._started + total_s)

    def fixed_timeout(self) -> asyncio.Timeout:
        """Stop watching, and leave `timeout` with one last deadline."""
        self._silence.cancel()
        self.timeout.reschedule(self._now() + self._silence_s)
        return self.timeout

    def _on_silence(self) -> None:
        if not self.timeout.expired():
            self._is_trickling = False
            self.timeout.reschedule(0)

    def failure(self, kind: FailureKind) -> ModelFailure:
        if not self._is_trickling:
            return ModelFailure(kind, f"the model sent nothing for {self._silence_s:g} s")
        message = (
            f"the reply had not ended after {self._now() - self._started:.0f} s; raise the model's `timeout`"
        )
        return ModelFailure(kind, message, is_fault=True)
