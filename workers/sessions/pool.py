"""The sessions that one worker holds, and the claiming of more while it has free slots."""

import asyncio
import contextlib
import itertools
import math
import time
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from wakeline.kernel.inputs import Input
from wakeline.kernel.types.errors import Unavailable
from wakeline.store.connection.wakeup import Wakeup
from wakeline.store.scheduling import leases
from wakeline.store.scheduling.leases import Lease
from wakeline.store.scheduling.tenant_queues import Front, Order, notice_of
from wakeline.workers.runtime.services import Services
from wakeline.workers.sessions.fairness import Fairness
from wakeline.workers.sessions.runner import SessionRunner
from wakeline.workers.versions.catalog import Catalog

_POLL_SECONDS = 1
_OUTAGE_SECONDS = 0.25
_FULL_LOOK_SECONDS = 0.1


class Pool:
    def __init__(self, services: Services, catalog: Catalog, concurrency: int) -> None:
        self.runners: dict[bytes, SessionRunner] = {}
        self.is_listening = asyncio.Event()
        self.may_claim = asyncio.Event()
        """Set once the worker has started, since a start that is given up drains nothing."""
        self._services = services
        self._catalog = catalog
        self._queues = list(catalog.own)
        self._concurrency = concurrency
        self._suspects: set[SessionRunner] = set()
        self._wakeup = Wakeup()
        self._is_draining = False
        self._look_at = [0.0] * len(services.store.keys.partitions)
        """For each partition, when to claim from it next, by `time.monotonic`."""
        self._fairness = Fairness(len(self._look_at))
        self._looked_at = -math.inf
        self._giving_way: set[SessionRunner] = set()
        services.metrics.sessions_held.set_function(lambda: len(self.runners))
        services.metrics.slots.set(concurrency)

    async def claim_until_drained(self) -> None:
        store = self._services.store
        with contextlib.ExitStack() as topics:
            own = store.keys.topic("worker", self._services.worker_id)
            for agent in self._catalog.own:
                on_due = partial(self._on_due, agent)
                topics.enter_context(store.notices.listening(store.keys.topic("due", agent), on_due))
            topics.enter_context(store.notices.listening(own, self._on_command))
            await self.may_claim.wait()
            while not self._is_draining:
                if self._services.threads.is_exhausted:
                    await self._wakeup.wait(_POLL_SECONDS)
                    continue
                await self._claim_round()
                await self._wakeup.wait(self._rest_seconds())
        # Cancels must still reach the runs that are being finished.
        with store.notices.listening(own, self._on_command):
            while self.runners:
                await self._wakeup.wait()

    @property
    def is_draining(self) -> bool:
        return self._is_draining

    def also_claim_from(self, queues: Sequence[str]) -> None:
        """Those of versions that this worker can run, beside its agents' own."""
        self._queues = [*self._catalog.own, *queues]
        if queues:
            self._on_due("", None)

    def look_into(self, pressing: Iterable[tuple[str, int]]) -> None:
        """Queues and partitions. A full worker polls none, and no notice tells of a lease's end."""
        if numbers := {number for queue, number in pressing if queue in self._queues}:
            self._fairness.unseen |= numbers
            self._wakeup.set()

    def drain(self) -> None:
        self._is_draining = True
        self._wakeup.set()
        for runner in self.runners.values():
            runner.drain()

    def hold(self, lease: Lease, news: Sequence[Input] = ()) -> None:
        # This worker's own lease can run out and come back to it.
        if earlier := self.runners.get(lease.keys.name):
            earlier.lose()
        runner = self.runners[lease.keys.name] = SessionRunner(
            self._services, self._catalog, lease, self._suspects, news, self._must_give_way
        )
        if self._is_draining:
            runner.drain()
        self._services.spawn(runner.hold(), partial(self._on_released, runner))

    def _on_released(self, runner: SessionRunner, task: asyncio.Task[None]) -> None:
        self._services.forget(task)
        self._giving_way.discard(runner)
        if self.runners.get(runner.lease.keys.name) is runner:
            del self.runners[runner.lease.keys.name]
        self._wakeup.set()

    def _must_give_way(self, runner: SessionRunner, tenant: str, priority: int) -> bool:
        """Whether a holder's next run should leave its slot to somebody who waits."""
        self._giving_way.discard(runner)
        if self._free > 0 or self._fairness.count_ahead(tenant, priority, self._held()) <= len(
            self._giving_way
        ):
            return False
        self._giving_way.add(runner)
        return True

    @property
    def _free(self) -> int:
        return self._concurrency - len(self.runners)

    def _held(self) -> Iterator[str]:
        return (runner.lease.tenant for runner in self.runners.values())

    def _ready(self) -> list[int]:
        """The partitions that may have work, those looked at longest ago first."""
        now = time.monotonic()
        return [number for at, number in sorted(zip(self._look_at, itertools.count())) if at <= now]

    def _rest_seconds(self) -> float | None:
        fairness, now = self._fairness, time.monotonic()
        if self._free <= 0:
            return self._looked_at + _FULL_LOOK_SECONDS - now if fairness.unseen else None
        return 0 if fairness.unseen or fairness.lined else min(self._look_at) - now

    async def _claim_round(self) -> None:
        """A full worker looks too, so that its holders know when to give way."""
        fairness = self._fairness
        if self._free > 0:
            unseen = fairness.to_look_at(self._ready() if fairness.lined else ())
        else:
            unseen = (
                set(fairness.unseen) if time.monotonic() >= self._looked_at + _FULL_LOOK_SECONDS else set()
            )
        if unseen:
            await asyncio.gather(
                *(self._claim(number, Order(), reads_lines=True) for number in sorted(unseen))
            )
            self._looked_at = time.monotonic()
        if self._free > 0 and not self._is_draining:
            orders, reads_lines = fairness.plan(self._free, self._ready(), self._held()), bool(fairness.lined)
            await asyncio.gather(*(self._claim(*each, reads_lines=reads_lines) for each in orders.items()))

    async def _claim(self, number: int, order: Order, *, reads_lines: bool) -> None:
        services, front = self._services, Front(_OUTAGE_SECONDS)
        # A mere look must not send a partition to the back.
        waits_since = math.inf if order.count else self._look_at[number]
        self._look_at[number] = math.inf
        self._fairness.forget(number)
        try:
            claimed, front = await leases.claim(
                services.store,
                services.store.keys.partitions[number],
                self._queues,
                worker=services.worker_id,
                order=order,
                seconds=services.lease_seconds,
                after=self._fairness.last if reads_lines else None,
            )
            for lease in claimed:
                self.hold(lease)
        except Unavailable:
            pass
        finally:
            self._fairness.learn(number, front)
            # A notice may have come meanwhile.
            now, wait_seconds = time.monotonic(), front.next_seconds
            look_at = max(now, min(self._look_at[number], now + min(wait_seconds, _POLL_SECONDS)))
            self._look_at[number] = look_at if wait_seconds else min(look_at, waits_since)

    def _on_due(self, agent: str, payload: bytes | None) -> None:
        notice = notice_of(payload) if payload else None
        if notice is None:
            self._fairness.unseen.update(range(len(self._look_at)))
        elif notice.partition < len(self._look_at):
            now = time.monotonic()
            self._fairness.hear(notice, agent, now)
            self._look_at[notice.partition] = min(self._look_at[notice.partition], now)
        self._wakeup.set()

    def _on_command(self, session: bytes | None) -> None:
        if session is None:
            self.is_listening.set()
            for runner in self.runners.values():
                runner.nudge()
        elif session in self.runners:
            self.runners[session].nudge()
