"""Keeps tenants within `max_tenant_runs` and `max_tenant_bytes`. With neither, it asks Redis nothing."""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable

from wakeline.kernel.inputs import Unresolvable
from wakeline.kernel.log.events import StepScheduled
from wakeline.kernel.step import Step
from wakeline.kernel.types.errors import Unavailable
from wakeline.kernel.types.failures import Failure
from wakeline.store.scheduling import tenant_usage
from wakeline.store.scheduling.tenant_queues import ClaimRequest
from wakeline.workers.runtime.services import Services

LOOK_SECONDS = 0.1
_WATCH_SECONDS = 5
# Prompts are refused from the limit on. Those that were accepted may finish, up to this many times the limit.
_OVERRUN = 2


class TenantLimits:
    def __init__(self, services: Services, held: Callable[[], Iterable[str]]) -> None:
        """`held` gives the tenant of each of the worker's busy slots."""
        self._services, self._held = services, held
        self.most_runs, self._most_bytes = services.limits.max_tenant_runs, services.limits.max_tenant_bytes
        self._reporting = asyncio.Lock()
        self._reported = Counter[str]()
        self._refused: dict[str, tuple[float, int]] = {}
        """When each tenant was last refused a slot, and how many it had here then."""
        self._watched: dict[str, float] = {}
        self._overrun: set[str] = set()

    def capped(self) -> set[str]:
        """The tenants for which asking for a slot is in vain for now."""
        if not self._refused:
            return set()
        held, since = Counter(self._held()), time.monotonic() - LOOK_SECONDS
        refused = self._refused.items()
        self._refused = {name: (at, had) for name, (at, had) in refused if at > since and held[name] >= had}
        return set(self._refused)

    @contextlib.asynccontextmanager
    async def granting(self, orders: Iterable[ClaimRequest]) -> AsyncIterator[None]:
        """Cut the orders' picks down to what the pool has left for each tenant. Claim inside the block."""
        picks = [(order, pick) for order in orders for pick in order.picks if self.most_runs and pick[1]]
        if not picks:
            yield
            return
        wanted = Counter[str]()
        for order, pick in picks:
            wanted[pick[1]] += order.picks[pick]
        async with self._reporting:
            granted = await self._report(wanted)
            for tenant in wanted - granted:
                self._refused[tenant] = time.monotonic(), self._reported[tenant]
            for order, pick in picks:
                if count := min(order.picks.pop(pick), granted[pick[1]]):
                    order.picks[pick] = count
                    granted[pick[1]] -= count
            yield

    def overrun(self, step: Step) -> Unresolvable | None:
        """The input that ends a run whose tenant has stored far too much. A tool is never cut short."""
        run = step.state.run
        if not (self._most_bytes and run and run.sender.tenant):
            return None
        self._watched[run.sender.tenant] = time.monotonic()
        # A workflow always has open calls. It fails once its running tools have finished.
        is_between_calls = step.effects and not step.state.conversation.open_calls
        is_time = StepScheduled in map(type, step.events) if step.state.workflow else is_between_calls
        if run.sender.tenant not in self._overrun or not is_time:
            return None
        message = (
            f"The run's tenant has stored over twice its limit of {self._most_bytes:,} bytes "
            "(max_tenant_bytes). Delete some of its sessions or raise the limit, and resume the run."
        )
        return Unresolvable(run.id, Failure("limit", message))

    async def watch(self) -> None:
        while self.most_runs or self._most_bytes:
            await asyncio.sleep(LOOK_SECONDS)
            if self.most_runs:
                async with self._reporting:
                    await self._report(Counter())
            if self._most_bytes:
                now = time.monotonic()
                self._watched = {name: at for name, at in self._watched.items() if now - at < _WATCH_SECONDS}
                self._watched |= dict.fromkeys(self._held(), now)
                most = self._most_bytes * _OVERRUN
                self._overrun = await tenant_usage.over(self._services.store, self._watched, most)

    async def _report(self, wanted: Counter[str]) -> Counter[str]:
        """Tell the pool which slots this worker holds, and ask for more. Returns how many more it gets."""
        services, held, granted = self._services, Counter(filter(None, self._held())), Counter[str]()
        slots = {name: (held[name], wanted[name]) for name in (*held, *wanted, *self._reported)}
        if slots and self.most_runs:
            with contextlib.suppress(Unavailable):
                arguments = services.worker_id, slots, self.most_runs, services.lease_seconds
                granted.update(await tenant_usage.hold_slots(services.store, *arguments))
        self._reported = held + granted
        return granted
