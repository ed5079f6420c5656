"""An auto-reset event with a time-out."""

import asyncio


class Wakeup:
    """An event for one waiter. Each `wait` resets it."""

    def __init__(self) -> None:
        self._is_set = False
        self._waiter: asyncio.Future[None] | None = None

    def set(self, _: object = None) -> None:
        self._is_set = True
        self._wake()

    async def wait(self, seconds: float | None = None) -> bool:
        """Return True if the event was set, or False if the time ran out."""
        if not self._is_set:
            loop = asyncio.get_running_loop()
            self._waiter = loop.create_future()
            timer = None if seconds is None else loop.call_later(max(seconds, 0), self._wake)
            try:
                await self._waiter
            finally:
                if timer:
                    timer.cancel()
        was_woken, self._is_set = self._is_set, False
        return was_woken

    def _wake(self) -> None:
        if self._waiter is not None and not self._waiter.done():
            self._waiter.set_result(None)
