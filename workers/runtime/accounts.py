"""The provider accounts that a worker calls. It tracks which are slowed, and wakes their queued calls."""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from wakeline.kernel.log.commands import QueueReady
from wakeline.kernel.types.errors import SetupError, WakelineError
from wakeline.kernel.types.rate_limits import RateLimits
from wakeline.store.connection.link import CommandError
from wakeline.store.connection.wakeup import Wakeup
from wakeline.store.sessions import inbox
from wakeline.store.shared import permits
from wakeline.store.store import Store
from wakeline.workers.common.logs import log
from wakeline.workers.metrics.pool_gauges import OTHER
from wakeline.workers.metrics.worker_metrics import Metrics
from wakeline.workers.models.meter import TENANT_MARK, Meter

_POLL_SECONDS = 1
_SHORTEST_REST_SECONDS = 0.05
_TENANT_IDLE_SECONDS = 3600


@dataclass(eq=False)
class Account:
    """A provider account. With no `limits`, calls ask Redis only while it `is_slowed` by a queue or a 429."""

    name: str
    limits: RateLimits | None = None
    label: str = OTHER
    """The metrics label. A resolver may invent models, so only the worker's own agents' accounts have one."""
    is_slowed: bool = False
    paused_ms: int = 0
    usual_output: float = 256
    """The average output tokens of this worker's recent replies."""
    calls: set[str] = field(default_factory=set)
    """The ids of this worker's calls that count against `concurrent_calls`."""
    wakeup: Wakeup = field(default_factory=Wakeup)
    """Set when there may be room for a queued call."""
    waiting: int = 0
    used_at: float | None = None
    """Set for a tenant's own account, which is forgotten when it has long been idle."""


class Accounts:
    def __init__(self, store: Store, metrics: Metrics) -> None:
        self.by_name: dict[str, Account] = {}
        self._store, self._metrics = store, metrics
        self._wakeup = Wakeup()
        self._waiting = Counter[str]()

    def add(self, meters: Iterable[Meter], *, are_own: bool = False) -> None:
        """An account has the first limits that any of its models gives."""
        for meter in meters:
            account = self.by_name.setdefault(meter.account, Account(meter.account))
            account.limits = account.limits or meter.limits
            if are_own and account.label == OTHER:
                account.label = account.name
                self._metrics.pool.set_deferred(account.label, 0)
            if are_own and meter.limits not in (None, account.limits):
                raise SetupError(
                    f"Two models give the account {meter.account!r} different limits. "
                    "Give them the same, or each an `account` of its own."
                )

    def find(self, name: str) -> Account | None:
        """A tenant's account is created on first use, with the limits of the account that it derives from."""
        account = self.by_name.get(name)
        if account is None and (shared := self.by_name.get(name.rpartition(TENANT_MARK)[0])):
            account = self.by_name[name] = Account(name, shared.limits, shared.label, used_at=0)
        if account and account.used_at is not None:
            account.used_at = time.monotonic()
        return account

    def note_slowed(self, name: str, paused_ms: int = 0) -> None:
        if account := self.find(name):
            account.paused_ms = max(account.paused_ms, paused_ms)
            account.wakeup.set()
            if not account.is_slowed:
                account.is_slowed = True
                self._wakeup.set()

    async def look(self) -> None:
        for name, paused_ms in (await permits.slowed(self._store)).items():
            self.note_slowed(name, paused_ms)

    async def watch(self) -> None:
        pollers: dict[Account, asyncio.Task[None]] = {}
        with permits.subscribe_to_slowed(self._store, self.note_slowed):
            async with asyncio.TaskGroup() as group:
                while True:
                    pollers = {account: task for account, task in pollers.items() if not task.done()}
                    idle_since = time.monotonic() - _TENANT_IDLE_SECONDS
                    for account in list(self.by_name.values()):
                        if account.is_slowed and account not in pollers:
                            pollers[account] = group.create_task(self._poll_queue(account))
                        elif account.used_at and account.used_at < idle_since and not account.calls:
                            del self.by_name[account.name]
                    if not await self._wakeup.wait(_POLL_SECONDS):
                        await self.look()

    async def renew(self, store: Store, seconds: float) -> None:
        """Renew the concurrent calls' permits. The lease renewal thread calls this, with its own `store`."""
        for account in list(self.by_name.values()):
            if calls := list(account.calls):
                with contextlib.suppress(WakelineError):  # The worker's own connection reports an outage.
                    await permits.renew(store, account.name, calls, seconds)

    async def _poll_queue(self, account: Account) -> None:
        """Wake queued calls as room comes up. All workers that know the account do so, since any may die."""
        while True:
            called = await permits.call_next(self._store, account.name, account.limits)
            self._waiting[account.label] += called.waiting - account.waiting
            account.waiting = called.waiting
            self._metrics.pool.set_deferred(account.label, self._waiting[account.label])
            await asyncio.gather(*(self._wake(account, ticket) for ticket in called.tickets))
            if called.rest_ms is not None:
                await account.wakeup.wait(max(called.rest_ms / 1000, _SHORTEST_REST_SECONDS))
            elif not await account.wakeup.wait(0):
                account.is_slowed = False
                return

    async def _wake(self, account: Account, ticket: permits.Ticket) -> None:
        try:
            is_there = await inbox.signal(self._store, ticket.session, QueueReady())
        except CommandError as error:
            log.warning("Session %r could not be told that its call may start. %s", ticket.session, error)
            is_there = False
        if not is_there:
            await permits.leave(self._store, account.name, ticket)
            account.wakeup.set()
