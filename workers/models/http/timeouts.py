"""Time limits of a model call. Only content counts as progress, not keep-alives or empty chunks."""

import asyncio

from wakeline.kernel.types.failures import FailureKind
from wakeline.workers.models.base import ModelFailure

# A whole call may last ten time-outs, plus extra time for each character received, up to an hour.
_TIMEOUTS_PER_CALL = 10
_SECONDS_PER_CHARACTER = 0.1
_LONGEST_CALL_S = 3600


class Watchdog:
    """Moves the deadline of `timeout` as the reply grows. The caller runs the call inside `timeout`."""

    def __init__(self, silence_s: float) -> None:
        self.timeout = asyncio.timeout(silence_s)
        self._now = asyncio.get_running_loop().time
        self._silence_s, self._started = silence_s, self._now()
        self._chars = 0
        self._is_trickling = False

    def see(self, chars: int) -> None:
        """`chars` is the size of the reply so far."""
        if chars > self._chars:
            self._chars, least_s = chars, self._silence_s * _TIMEOUTS_PER_CALL
            total_s = max(least_s, min(least_s + chars * _SECONDS_PER_CHARACTER, _LONGEST_CALL_S))
            silent_at, over_at = self._now() + self._silence_s, self._started + total_s
            self._is_trickling = over_at < silent_at
            self.timeout.reschedule(min(silent_at, over_at))

    def failure(self, kind: FailureKind) -> ModelFailure:
        if not self._is_trickling:
            return ModelFailure(kind, f"the model sent nothing for {self._silence_s:g} s")
        message = (
            f"the reply had not ended after {self._now() - self._started:.0f} s; raise the model's `timeout`"
        )
        return ModelFailure(kind, message, is_fault=True)
