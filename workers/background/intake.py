"""Forwards the prompts stream to the sessions' inboxes. One worker does so at a time.

Nothing rests on that lock: a partition drops any entry at or below the last one that it took. Refusals are
made in the same script and go through the outbox, so a crash cannot lose them.
"""

import asyncio
import contextlib
import math
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from wakeline.kernel.log.commands import Prompt
from wakeline.kernel.log.formats import FORMAT
from wakeline.kernel.types.errors import Refused, WakelineError
from wakeline.kernel.types.failures import Failure
from wakeline.kernel.types.limits import Limits
from wakeline.store.inspection import reads
from wakeline.store.keys import Partition
from wakeline.store.scheduling import leases, tenant_usage
from wakeline.store.sessions import forwarding
from wakeline.store.sessions.forwarding import Item
from wakeline.store.shared import agents, streams
from wakeline.store.store import Store
from wakeline.workers.background import signals
from wakeline.workers.background.dead_letters import dead_fields_of
from wakeline.workers.background.entries import Submission, read_entry
from wakeline.workers.background.overtaking import Overtaking, PageProgress
from wakeline.workers.common.logs import log
from wakeline.workers.runtime.services import Services

_LOCK_SECONDS = 3
_PAUSE_SECONDS = 0.5
_RETRY_SECONDS = 0.05
_WARN_SECONDS = 60
_PAGE, _SHORT_PAGE = 256, 64
_BATCH = 128
"""Some hosted servers take under 4,000 arguments in a command."""
_SIGNALS_PER_SESSION = 4
"""How many a page applies. Each takes round trips, during which the next page waits."""


class _Page(NamedTuple):
    """`is_full`: the stream may have had more entries than these."""

    submissions: Sequence[Submission] = ()
    is_full: bool = False

    @classmethod
    def of(cls, entries: Sequence[streams.Entry], count: int, limits: Limits) -> "_Page":
        is_full = len(entries) == count or streams.is_full_page(entries)
        return cls([read_entry(entry, limits) for entry in entries], is_full)


async def forward_prompts(services: Services) -> None:
    """The lock only saves work: a partition ignores an entry that any worker has forwarded before."""
    store = services.store
    reader = store.with_own_connection(patience=None)
    intake = _Intake(services, reader)
    try:
        while True:
            await intake.take_turn()
    finally:
        await reader.close()
        with contextlib.suppress(WakelineError, TimeoutError):
            await asyncio.wait_for(leases.hold_intake(store, services.worker_id, 0), _PAUSE_SECONDS)


class _Intake:
    def __init__(self, services: Services, reader: Store) -> None:
        self._services, self._reader = services, reader
        self._overtaking = Overtaking(services)
        self._locked_at = self._warned_at = -math.inf
        self._page_size = _PAGE
        self._is_flowing = False
        """All of the last page was forwarded."""
        self._ahead = _Page()
        """The page that was read while the last one was forwarded."""
        self._last_forwarded: dict[Partition, str] = {}

    async def take_turn(self) -> None:
        """Forward one page, or wait for a while."""
        services = self._services
        page, self._ahead = self._ahead, _Page()
        if not await self._hold_lock():
            self._overtaking = Overtaking(services)
            await asyncio.sleep(_PAUSE_SECONDS)
            return
        if not page.submissions:
            entries = await streams.read_prompts(self._reader, self._page_size, _LOCK_SECONDS / 3)
            page = _Page.of(entries, self._page_size, services.limits)
        if not page.submissions:
            self._overtaking = Overtaking(services)
        elif await _is_for_a_newer_worker(services, page.submissions):
            await leases.hold_intake(services.store, services.worker_id, 0)
            await asyncio.sleep(_LOCK_SECONDS)
        else:
            await self._prepare_next_turn(page, await self._forward(page))

    async def _hold_lock(self) -> bool:
        if time.monotonic() - self._locked_at > _LOCK_SECONDS / 3:
            if not await leases.hold_intake(self._services.store, self._services.worker_id, _LOCK_SECONDS):
                return False
            self._locked_at = time.monotonic()
        return True

    async def _forward(self, page: _Page) -> PageProgress:
        async with asyncio.TaskGroup() as group:
            progress = group.create_task(
                _forward_page(self._services, page.submissions, self._last_forwarded)
            )
            if page.is_full and self._is_flowing:  # Parse the next page while Redis takes this one.
                entries = await streams.read_prompts_after(self._reader, page.submissions[-1].entry.id, _PAGE)
                self._ahead = _Page.of(entries, _PAGE, self._services.limits)
        return progress.result()

    async def _prepare_next_turn(self, page: _Page, progress: PageProgress) -> None:
        done, _, is_held = progress
        if is_held and time.monotonic() - self._warned_at > _WARN_SECONDS:
            self._warned_at = time.monotonic()
            log.warning(
                "Redis is nearly out of memory, so new prompts are held in the prompts stream until "
                "there is room. If it lasts, raise its `maxmemory`, or delete sessions."
            )
        # A short page of small entries that is all done has left nothing to overtake.
        self._is_flowing = len(done) == len(page.submissions)
        is_behind = page.is_full or not self._is_flowing
        first = page.submissions[0].entry.id
        if await self._overtaking.after_page(first, progress, is_behind=is_behind) or not self._is_flowing:
            # Read again. To skip what overtook would lose it, if a failover has put it back in the stream.
            self._ahead = _Page()
        # Reading what cannot be forwarded is waste, and a page takes memory of its own on its way.
        least = 1 if is_held or self._page_size < _SHORT_PAGE else _SHORT_PAGE
        self._page_size = min(max(2 * len(done), least), _PAGE) if is_behind else _PAGE
        if not done:
            await asyncio.sleep(_RETRY_SECONDS)


async def until_caught_up(store: Store) -> None:
    """Wait until the entries that are in the stream now have left it."""
    began = time.monotonic()
    while await reads.oldest_prompt_seconds(store) > time.monotonic() - began:
        await asyncio.sleep(_RETRY_SECONDS)


async def _is_for_a_newer_worker(services: Services, page: Sequence[Submission]) -> bool:
    """An entry that this release would refuse may use a field or an `op` that a later one has added."""
    if not any(isinstance(each.command, Refused) for each in page):
        return False
    pool = (await agents.workers(services.store)).values()
    return any(each.format > FORMAT and each.reads_prompts and not each.draining for each in pool)


async def _forward_page(
    services: Services, page: Sequence[Submission], last_forwarded: dict[Partition, str]
) -> PageProgress:
    store, by_partition = services.store, defaultdict(list)
    for submission in page:
        by_partition[store.keys.of(submission.session).partition].append(submission)
    tenants = (each.command.tenant for each in page if isinstance(each.command, Prompt))
    over_quota = await tenant_usage.over(store, tenants, services.limits.max_tenant_bytes)
    async with asyncio.TaskGroup() as group:
        tasks = [
            group.create_task(
                _forward_batch(services, partition, _first_batch(submissions), over_quota, last_forwarded)
            )
            for partition, submissions in by_partition.items()
        ]
    parts = [task.result() for task in tasks]
    done = [entry for part in parts for entry in part.done]
    await streams.drop_prompts(store, done)
    stalled = [entry for part in parts for entry in part.stalled]
    return PageProgress(done, stalled, any(part.is_held for part in parts))


def _first_batch(submissions: Sequence[Submission]) -> Sequence[Submission]:
    """A batch's signals go before its prompts, so it ends at one that follows its session's prompt."""
    prompted, signalled = set[str](), Counter[str]()
    for count, each in enumerate(submissions[:_BATCH]):
        if signals.is_signal(each):
            signalled[each.session] += 1
            if each.session in prompted or signalled[each.session] > _SIGNALS_PER_SESSION:
                return submissions[:count]
        elif isinstance(each.command, Prompt):
            prompted.add(each.session)
    return submissions[:_BATCH]


async def _forward_batch(
    services: Services,
    partition: Partition,
    batch: Sequence[Submission],
    over_quota: Collection[str],
    last_forwarded: dict[Partition, str],
) -> PageProgress:
    applied = await signals.apply_all(services.store, filter(signals.is_signal, batch), services.limits)
    items = []
    for entry, session, address, command in batch:
        outcome = Failure(command.kind, command.message) if isinstance(command, Refused) else command
        if isinstance(result := applied.get(entry.id, outcome), Prompt | Failure):
            items.append(Item(session, address, result, dead_fields_of(entry.fields)))
        else:
            items.append(Item(session, address, None))
    store, after = services.store, last_forwarded.get(partition, "0-0")
    count, waits_for = await forwarding.forward(store, partition, items, services.limits, over_quota, after)
    if count:
        last_forwarded[partition] = items[count - 1].address.entry
    # A signal behind the stall has been applied. If a cancel stayed, it could end a run that starts later.
    done = [item.address.entry for at, item in enumerate(items) if at < count or item.outcome is None]
    return PageProgress(done, [items[count].address.entry] if waits_for else [], waits_for == "full")
