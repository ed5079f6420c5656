"""Renews a worker's leases from a separate thread, so that they survive a blocked event loop."""

import asyncio
import contextlib
import threading
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Mapping, Sequence

from wakeline.kernel.types.errors import WakelineError
from wakeline.store.scheduling import leases
from wakeline.store.store import Store
from wakeline.workers.common.logs import log
from wakeline.workers.runtime.services import Services
from wakeline.workers.sessions.runner import SessionRunner

_RENEWALS_PER_LEASE = 5
_LONGEST_PAUSE_SECONDS = 1
_BATCH = 256


@contextlib.asynccontextmanager
async def renewing(services: Services, runners: Mapping[bytes, SessionRunner]) -> AsyncIterator[None]:
    loop = asyncio.new_event_loop()
    task = loop.create_task(_Renewer(services, runners).run())

    def run() -> None:
        with contextlib.closing(loop), contextlib.suppress(asyncio.CancelledError):
            loop.run_until_complete(task)

    thread = threading.Thread(target=run, name="wakeline-renewal", daemon=True)
    thread.start()
    try:
        yield
    finally:
        loop.call_soon_threadsafe(task.cancel)
        await asyncio.to_thread(thread.join)


class _Renewer:
    def __init__(self, services: Services, runners: Mapping[bytes, SessionRunner]) -> None:
        self._services = services
        self._runners = runners
        self._worker_loop = asyncio.get_running_loop()
        self._pause = min(services.lease_seconds / _RENEWALS_PER_LEASE, _LONGEST_PAUSE_SECONDS)
        self._last_beat = time.monotonic()

    async def run(self) -> None:
        store = self._services.store.with_own_connection(patience=0)
        limit, was_stuck = self._services.limits.blocked_loop_seconds, False
        try:
            while not self._worker_loop.is_closed():
                self._call_on_worker_loop(self._beat)
                await asyncio.sleep(self._pause)
                is_stuck = time.monotonic() - self._last_beat > limit + self._pause
                if not is_stuck:
                    await self._renew_all(store)
                    await self._services.accounts.renew(store, self._services.lease_seconds)
                elif not was_stuck:
                    log.error(
                        "The event loop has been blocked for over %g s (blocked_loop_seconds), so this "
                        "worker lets its sessions go. Look for an async tool or a hook that blocks.",
                        limit,
                    )
                was_stuck = is_stuck
        finally:
            await store.close()

    async def _renew_all(self, store: Store) -> None:
        fresh_until = time.monotonic() + self._services.lease_seconds - self._pause / 2
        by_partition = defaultdict(list)
        for runner in list(self._runners.values()):
            if runner.lease.until < fresh_until:
                by_partition[runner.lease.keys.partition].append(runner)
        await asyncio.gather(
            *(
                self._renew(store, runners[first : first + _BATCH])
                for runners in by_partition.values()
                for first in range(0, len(runners), _BATCH)
            )
        )

    async def _renew(self, store: Store, runners: Sequence[SessionRunner]) -> None:
        try:
            counts = await leases.renew(store, [each.lease for each in runners], self._services.lease_seconds)
        except WakelineError as error:
            # The worker's own connection reports an outage.
            log.debug("Leases could not be renewed: %s", error)
            return
        for runner, posted in zip(runners, counts, strict=True):
            if posted != runner.inbox.seen:
                self._call_on_worker_loop(runner.lose if posted is None else runner.notify)

    def _beat(self) -> None:
        self._last_beat = time.monotonic()

    def _call_on_worker_loop(self, callback: Callable[[], None]) -> None:
        with contextlib.suppress(RuntimeError):  # The worker's loop has closed.
            self._worker_loop.call_soon_threadsafe(callback)
