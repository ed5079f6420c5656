"""Moves a test's time from timer to timer. It moves only while no session is held, so no lease lapses."""

import asyncio
from datetime import timedelta

from wakeline.client.client import Client
from wakeline.client.sync_client import SyncClient, _blocking
from wakeline.kernel.types.errors import ResultTimeout, SetupError
from wakeline.kernel.types.times import duration_ms
from wakeline.store.scheduling.movable_time import MovableTime
from wakeline.store.shared import standby
from wakeline.store.store import Store
from wakeline.workers.background.schedules import Ticker
from wakeline.workers.runtime.services import Services

_PATIENCE_SECONDS = 10
_QUIET_TURNS = 32
"""In memory, a reply or a notice leads to a worker's next command within a few turns of the loop."""


class TimeSkip:
    def __init__(self, name: str, loop: asyncio.AbstractEventLoop) -> None:
        self.workers: list[tuple[Services, Ticker]] = []
        self._time, self._loop = MovableTime(name), loop

    def skip(self, duration: float | timedelta, clients: list[SyncClient]) -> None:
        """Only jumps count towards `duration`, or a run's own work would push its last timer past the end."""
        if (left_ms := duration_ms(duration)) is None or left_ms < 0:
            raise SetupError(f"Cannot skip {duration!r:.60}. Give seconds or a timedelta, of 0 to ten years.")
        stores = [*map(_blocking(Client._store), clients), *(each.store for each, _ in self.workers)]
        while True:
            # The time limit is kept on this thread, since a tool may block the workers' loop.
            jump = asyncio.run_coroutine_threadsafe(self._jump(left_ms, stores), self._loop)
            try:
                if not jump.result(_PATIENCE_SECONDS):
                    return
            except TimeoutError:
                raise ResultTimeout(
                    f"Cannot skip time: work is still in progress after {_PATIENCE_SECONDS} s (sessions: "
                    f"{', '.join(map(repr, self._time.leased()[:5])) or 'none'}). Tools, hooks and models "
                    "run in real time. Make them end, or wait for a slow one with `run.result()` first."
                ) from None
            finally:
                jump.cancel()
            left_ms -= jump.result()

    async def _jump(self, most_ms: int, stores: list[Store]) -> int:
        """Let all work settle, then move to the next timer. Returns how far that was."""
        while await self._is_busy() or (rest_ms := self._time.until_next_timer_ms()) <= 0:
            await asyncio.sleep(0.001)
        if ms := int(min(most_ms, rest_ms)):
            self._time.advance(ms, stores)
            for services, ticker in self.workers:
                await standby.renew_presence(services.store, services.worker_id)
                ticker.wakeup.set()
                for account in services.accounts.by_name.values():
                    account.wakeup.set()
        return ms

    async def _is_busy(self) -> bool:
        before = self._time.commands
        for _ in range(_QUIET_TURNS):
            await asyncio.sleep(0)
        return before != self._time.commands or any(each.tasks for each, _ in self.workers)
