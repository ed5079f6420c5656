"""Fires the ticks that are due. Every worker does so, and compare-and-set lets one decide each tick."""

import asyncio
from collections.abc import Collection, Iterable
from itertools import product

from wakeline.kernel.log.schedules import ScheduleState
from wakeline.kernel.types.errors import Refused, Unavailable, WakelineError
from wakeline.store.connection.wakeup import Wakeup
from wakeline.store.sessions.log import run_marks
from wakeline.store.shared import schedules
from wakeline.store.shared.schedules import Record
from wakeline.workers.common.logs import log
from wakeline.workers.runtime.services import Services
from wakeline.workers.schedules import changes, ticks

_POLL_MS = 500
_RETRY_MS = 30_000
_OUTCOMES = ("fired", "missed", "skipped", "refused")
_RUN_TIME = "(run-time)"
"""The one label of all schedules that no app declares, since there may be any number."""


class Ticker:
    def __init__(self, services: Services, agents: Collection[str], declared: Iterable[str]) -> None:
        self._services, self._store, self._owners = services, services.store, ("", *agents)
        self.wakeup = Wakeup()
        self._up_since_ms = services.store.clock.now_ms()
        self._lateness = services.metrics.timer_lateness_seconds.labels("tick")
        # To Prometheus, a series that first appears at 1 has not increased.
        for labels in product((_RUN_TIME, *declared), _OUTCOMES):
            services.metrics.ticks.labels(*labels)

    async def keep_firing(self) -> None:
        store = self._store
        while True:
            due, earliest_ms = await schedules.due(store, self._owners, store.clock.now_ms())
            if due:
                # Redis's clock may have stepped back, and no tick may be early.
                await store.sync_clock()
                await asyncio.gather(*map(self._try_to_advance, due))
            wait_ms = _POLL_MS if earliest_ms is None else earliest_ms - store.clock.now_ms()
            await self.wakeup.wait(min(max(wait_ms, 1), _POLL_MS) / 1000)

    async def _try_to_advance(self, record: Record) -> None:
        try:
            await self._advance(record)
        except Unavailable:
            raise
        except Exception as error:
            trace = None if isinstance(error, WakelineError) else error
            log.error("Schedule %r is held up: %s", record.name, error, exc_info=trace)
            self._count(record, "refused", 1)
            await schedules.postpone(
                self._store, record, self._owners, self._store.clock.now_ms() + _RETRY_MS
            )

    async def _advance(self, seen: Record) -> None:
        store, state = self._store, seen.readable()
        if not state.pending:
            is_open = await self._is_last_open(state)
            state = ticks.decided(
                state, store.clock.now_ms(), up_since_ms=self._up_since_ms, is_last_open=is_open
            )
            if not (saved := await self._save(seen, state)):
                return
            seen = saved
        if tick := state.pending:
            refusal = None
            try:
                await changes.send(store, state.spec, tick, self._services.limits)
            except Refused as error:
                # An earlier attempt was accepted, and its session has been deleted since.
                refusal = None if error.kind == "deleted" else error.message
            # After a pause or a deploy in between, the tick stays pending and is sent again.
            if await self._save(seen, ticks.settled(state, tick, refusal)) and not refusal:
                self._lateness.observe(max(store.clock.now_ms() - tick.at_ms, 0) / 1000)

    def _count(self, record: Record, outcome: str, count: int) -> None:
        name = record.name if record.state and record.state.owner else _RUN_TIME
        self._services.metrics.ticks.labels(name, outcome).inc(count)

    async def _is_last_open(self, state: ScheduleState) -> bool:
        if state.last is None or state.spec.overlap != "skip":
            return False
        keys = self._store.keys.of(state.last.session)
        # A failover could undo an end that the replicas lack, and the two runs would then overlap.
        marks = await run_marks(self._store, keys, state.last.run, confirm=True)
        return marks is not None and not marks.end

    async def _save(self, seen: Record, state: ScheduleState) -> Record | None:
        """Only the worker whose change is stored counts it."""
        if saved := await changes.save(self._store, seen, state):
            added = {each: getattr(state, each) - getattr(seen.state, each) for each in _OUTCOMES}
            for outcome, count in added.items():
                self._count(saved, outcome, count)
            if added["missed"]:
                log.warning("Schedule %r has missed %d of its ticks.", seen.name, added["missed"])
            if added["refused"]:
                log.warning("A tick of schedule %r was refused: %s", seen.name, state.refusal)
        return saved
