"""The sessions that one worker holds, and the claiming of more while it has free slots."""

import asyncio
import contextlib
import itertools
import math
import time
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from wakeline.kernel.inputs import Input
from wakeline.kernel.run.lifecycle import SUSPECT_CRASHES
from wakeline.kernel.types.errors import Unavailable
from wakeline.store.connection.wakeup import Wakeup
from wakeline.store.scheduling import leases
from wakeline.store.scheduling.leases import Lease
from wakeline.store.scheduling.tenant_queues import ClaimRequest, PartitionStatus, notice_of
from wakeline.store.topics import Topic
from wakeline.workers.runtime.services import Services
from wakeline.workers.sessions.cache import SessionCache
from wakeline.workers.sessions.fairness import Fairness
from wakeline.workers.sessions.runner import SessionRunner
from wakeline.workers.sessions.tenant_limits import LOOK_SECONDS, TenantLimits
from wakeline.workers.sessions.workflow_driver import ParkedFunctions
from wakeline.workers.versions.catalog import Catalog

_POLL_SECONDS = 1
_OUTAGE_SECONDS = 0.25
_FULL_LOOK_SECONDS = 0.1
_HOLD_BACK_SECONDS = 0.25
"""How long a worker that is short of threads leaves sessions to others. It must not stop: it may be alone."""
_HEAD_START_SECONDS = 0.01
"""How long a session is left to the worker that has its state cached."""


class Pool:
    def __init__(self, services: Services, catalog: Catalog, concurrency: int) -> None:
        self.runners: dict[bytes, SessionRunner] = {}
        self.is_listening = asyncio.Event()
        self.may_claim = asyncio.Event()
        """Set once the worker has started. An aborted start does not drain, so it must claim nothing."""
        self._services = services
        self._catalog = catalog
        self._queues = list(catalog.own)
        self._subscriptions: dict[str, contextlib.ExitStack] = {}
        self._concurrency = concurrency
        self._without_slot: set[SessionRunner] = set()
        self.cache = SessionCache(services.limits.max_cache_bytes)
        self.parked_functions = ParkedFunctions(services.limits.max_cache_bytes)
        self.tenant_limits = TenantLimits(services, self._held)
        self._wakeup = Wakeup()
        self.is_draining = False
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
            own = Topic("worker", self._services.worker_id)
            for agent in self._catalog.own:
                on_due = partial(self._on_due, agent)
                topics.enter_context(store.listening(Topic("due", agent), on_due))
            topics.enter_context(store.listening(own, self._on_command))
            topics.enter_context(store.listening(Topic("deleted"), self._on_deleted))
            await self.may_claim.wait()
            while not self.is_draining:
                await self._claim_round()
                await self._wakeup.wait(self._rest_seconds())
                if self._services.threads.is_short:
                    await asyncio.sleep(_HOLD_BACK_SECONDS)
        # Cancels must still reach the runs that are being finished.
        with store.listening(own, self._on_command):
            while self.runners:
                await self._wakeup.wait()

    def also_claim_from(self, queues: Sequence[str]) -> None:
        """Claim from these versions' due sets, besides those of the worker's own agents."""
        self._queues = [*self._catalog.own, *queues]
        for queue in self._subscriptions.keys() - queues:
            self._subscriptions.pop(queue).close()
        for queue in queues:
            if queue not in self._subscriptions:
                self._subscriptions[queue] = stack = contextlib.ExitStack()
                on_due = partial(self._on_due, queue)
                stack.enter_context(self._services.store.listening(Topic("due", queue), on_due))
        if queues:
            self._on_due("", None)

    def recheck(self, urgent: Iterable[tuple[str, int]]) -> None:
        """Recheck these (due set, partition) pairs. A full worker does not poll; expiry sends no notice."""
        if numbers := {number for queue, number in urgent if queue in self._queues}:
            self._fairness.unseen |= numbers
            self._wakeup.set()

    def drain(self) -> None:
        self.is_draining = True
        self._wakeup.set()
        for runner in self.runners.values():
            runner.drain()

    def hold(self, lease: Lease, inputs: Sequence[Input] = ()) -> asyncio.Task[None]:
        """With `inputs`, the session only takes those in and is given up again, so it needs no slot."""
        # This worker's own lease can expire, and the worker then claim the session again.
        if earlier := self.runners.get(lease.keys.name):
            earlier.lose()
        runner = SessionRunner(self._services, self._catalog, self, lease, inputs)
        self.runners[lease.keys.name] = runner
        if inputs:
            self._without_slot.add(runner)
        if inputs or self.is_draining:
            runner.drain()
        return self._services.spawn(runner.run(), partial(self._on_released, runner))

    def _on_released(self, runner: SessionRunner, task: asyncio.Task[None]) -> None:
        self._services.forget(task)
        self._without_slot.discard(runner)
        self._giving_way.discard(runner)
        if self.runners.get(runner.lease.keys.name) is runner:
            del self.runners[runner.lease.keys.name]
        self._wakeup.set()

    def must_give_way(self, runner: SessionRunner, tenant: str, priority: int) -> bool:
        """Whether a runner should give its slot to a waiting session, instead of starting its next run."""
        self._giving_way.discard(runner)
        if runner.inbox.is_overdrawn or (tenant and self.tenant_limits.most_runs):
            return True  # Only a claim can tell whether it may start.
        ahead = 0 if self._free > 0 else self._fairness.count_ahead(tenant, priority, self._held())
        if ahead <= len(self._giving_way):
            return False
        self._giving_way.add(runner)
        return True

    def has_other_suspect(self, runner: SessionRunner) -> bool:
        """Whether another session that is running here may have killed its earlier workers."""
        others = (each for each in self.runners.values() if each is not runner and not each.is_draining)
        return any(each.lease.crashes >= SUSPECT_CRASHES for each in others)

    @property
    def _free(self) -> int:
        return self._concurrency - len(self.runners) + len(self._without_slot)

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
        fairness.capped = self.tenant_limits.capped()
        if fairness.unseen or fairness.has_tenants_waiting:
            return 0
        return min(min(self._look_at) - now, LOOK_SECONDS if fairness.capped else math.inf)

    async def _claim_round(self) -> None:
        """A full worker still reads the partitions' status, so that its runners know when to give way."""
        fairness = self._fairness
        if self._free > 0:
            unseen = fairness.to_look_at(self._ready() if fairness.with_queues else ())
        else:
            is_time = time.monotonic() >= self._looked_at + _FULL_LOOK_SECONDS
            unseen = set(fairness.unseen) if is_time else set()
        if unseen:
            reads = (self._claim(number, ClaimRequest(), reads_queues=True) for number in sorted(unseen))
            await asyncio.gather(*reads)
            self._looked_at = time.monotonic()
        if self._free > 0 and not self.is_draining:
            fairness.capped = self.tenant_limits.capped()
            orders = fairness.plan(self._free, self._ready(), self._held())
            claim = partial(self._claim, reads_queues=bool(fairness.with_queues))
            async with self.tenant_limits.granting(orders.values()):
                await asyncio.gather(*itertools.starmap(claim, orders.items()))

    async def _claim(self, number: int, order: ClaimRequest, *, reads_queues: bool) -> None:
        services, status = self._services, PartitionStatus(_OUTAGE_SECONDS)
        # Only reading its status must not move a partition to the back of `_ready`.
        waits_since = math.inf if order.count else self._look_at[number]
        self._look_at[number] = math.inf
        self._fairness.forget(number)
        try:
            claimed, status = await leases.claim(
                services.store,
                services.store.keys.partitions[number],
                self._queues,
                worker=services.worker_id,
                order=order,
                seconds=services.lease_seconds,
                after=self._fairness.last if reads_queues else None,
            )
            for lease in claimed:
                self.hold(lease)
        except Unavailable:
            pass
        finally:
            self._fairness.learn(number, status)
            # A notice may have come meanwhile.
            now, wait_seconds = time.monotonic(), status.next_seconds
            look_at = max(now, min(self._look_at[number], now + min(wait_seconds, _POLL_SECONDS)))
            self._look_at[number] = look_at if wait_seconds else min(look_at, waits_since)

    def _on_due(self, agent: str, payload: bytes | None) -> None:
        if payload and payload.startswith(b"@"):
            warm, _, payload = payload[1:].partition(b" ")
            if warm != self._services.worker_id.encode():
                asyncio.get_running_loop().call_later(_HEAD_START_SECONDS, self._on_due, agent, payload)
                return
        notice = notice_of(payload) if payload else None
        if notice is None:
            self._fairness.unseen.update(range(len(self._look_at)))
        elif notice.partition < len(self._look_at):
            now = time.monotonic()
            self._fairness.on_notice(notice, agent, now)
            self._look_at[notice.partition] = min(self._look_at[notice.partition], now)
        self._wakeup.set()

    def _on_deleted(self, session: bytes | None) -> None:
        self.cache.on_deleted(session)
        self.parked_functions.drop(session)

    def _on_command(self, session: bytes | None) -> None:
        if session is None:
            self.is_listening.set()
            for runner in self.runners.values():
                runner.notify()
        elif session in self.runners:
            self.runners[session].notify()
