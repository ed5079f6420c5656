"""Archives idle sessions, and sweeps what deletes and unfinished uploads have left in the archive."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass

from wakeline.kernel.types.definition import ARCHIVE_AFTER_MS
from wakeline.kernel.types.errors import NewerFormat, StorageError
from wakeline.kernel.types.limits import Limits
from wakeline.projections import spending
from wakeline.store.archive import location, uploads
from wakeline.store.archiving import resting, swapping
from wakeline.store.archiving.swapping import Idle
from wakeline.store.connection.bucket import ArchiveAway, Bucket, checked_url
from wakeline.store.keys import SessionKeys
from wakeline.store.shared import agents
from wakeline.store.store import Store
from wakeline.workers.common import settings
from wakeline.workers.common.logs import log
from wakeline.workers.runtime.services import Services

_AT_ONCE = 64
_ROUND_SECONDS = 1
_LOCK_SECONDS = 5
_SWEEP_SECONDS = 3
_LOOK_SECONDS = 5
_WALKS_PER_WAIT = 10
_WALKS_PER_WHOLE = 30
_OVERLAP_MS = 2000
_LONGEST_PAUSE_SECONDS = 60


@dataclass
class Archived:
    """`size` is the bytes of commits that have left Redis. `damaged` sessions stay there."""

    sessions: int = 0
    size: int = 0
    damaged: int = 0


class Archiver:
    """Any number may run at once."""

    def __init__(self, store: Store, bucket: Bucket, limits: Limits, tally: Archived | None = None) -> None:
        self._store, self._bucket, self._limits = store, bucket, limits
        self.tally = tally or Archived()

    async def walk(
        self, waits_ms: Mapping[str, int], default_ms: float, last_ms: int | None = None
    ) -> AsyncIterator[None]:
        """Archive what has been idle for its agent's wait, and more if memory is short. Yields by batch.

        After a whole walk at `last_ms` with the same waits, it looks only at what has reached one since.
        """
        now_ms = self._store.clock.now_ms()

        def is_due(listed: resting.Resting, idle: Idle) -> bool:
            return listed.is_pressed or listed.since_ms + waits_ms.get(idle.agent or "", default_ms) <= now_ms

        longest, *shorter = sorted({default_ms, *waits_ms.values()}, reverse=True)
        stretches = [(0.0, now_ms - longest)]
        stretches += [(last_ms - each if last_ms else 0, now_ms - each) for each in shorter]
        for from_ms, before_ms in stretches if last_ms else stretches[-1:]:
            walk = resting.Walk(self._store, int(from_ms), int(max(before_ms, -1)))
            while batch := await walk.next(_AT_ONCE):
                found = await asyncio.gather(*(self._look(each.keys) for each in batch))
                due = [idle for each, idle in zip(batch, found, strict=True) if idle and is_due(each, idle)]
                await self._archive_families(due)
                await walk.pass_over(batch)
                yield

    async def archive(self, sessions: Sequence[str]) -> None:
        """Archive these sessions and their children now, if they are idle."""
        for first in range(0, len(sessions), _AT_ONCE):
            batch = map(self._store.keys.of, sessions[first : first + _AT_ONCE])
            await self._archive_families([*filter(None, await asyncio.gather(*map(self._look, batch)))])

    async def _archive_families(self, due: Sequence[Idle]) -> None:
        if not due:
            return
        await self._bucket.ready()
        # A listing must not need the archive.
        await spending.catch_up(self._store, [each.keys.session for each in due])
        moved = await asyncio.gather(*map(self._archive, due), return_exceptions=True)
        children: dict[str, None] = {}
        for each in moved:
            if isinstance(each, swapping.Moved) and each.size:
                self.tally.sessions += 1
                self.tally.size += each.size
                children |= dict.fromkeys(each.children)
        if error := next((each for each in moved if isinstance(each, BaseException)), None):
            raise error
        await self.archive(list(children))

    async def _look(self, keys: SessionKeys) -> Idle | None:
        try:
            return await swapping.look(self._store, keys)
        except StorageError as error:
            await self._give_up(keys, error)
        return None

    async def _archive(self, idle: Idle) -> swapping.Moved | None:
        try:
            return await swapping.archive(self._store, self._bucket, idle, self._limits)
        except StorageError as error:
            # A log that was deleted or rewound meanwhile reads as damaged.
            if await self._look(idle.keys) == idle:
                await self._give_up(idle.keys, error)
        return None

    async def _give_up(self, keys: SessionKeys, error: StorageError) -> None:
        if not isinstance(error, NewerFormat):
            log.error("A session is not archived. %s", error)
            self.tally.damaged += 1
            await resting.leave(self._store, keys)


async def archive_idle(services: Services) -> None:
    """One worker does so at a time. The lock only saves work."""
    store, next_walk = services.store, 0.0
    waits_ms, last_ms, walks = dict[str, int](), None, 0

    async def walk(waits_ms: Mapping[str, int], default_ms: float, last_ms: int | None = None) -> None:
        archiver = Archiver(store, await location.required(store), services.limits)
        async for _ in archiver.walk(waits_ms, default_ms, last_ms):
            services.metrics.sessions_archived.inc(archiver.tally.sessions)
            archiver.tally = Archived()
            await resting.hold_lock(store, services.worker_id, _LOCK_SECONDS)

    while True:
        await asyncio.sleep(_ROUND_SECONDS)
        if not (store.bucket and await resting.hold_lock(store, services.worker_id, _LOCK_SECONDS)):
            continue
        if time.monotonic() < next_walk:
            await walk({}, math.inf)  # Only a shortage of memory is looked for.
            continue
        before, waits_ms, began_ms = waits_ms, await agents.archive_waits_ms(store), store.clock.now_ms()
        # An import, a failover or a lost race can leave a session behind, so some walks are whole.
        walks = (walks + 1) % _WALKS_PER_WHOLE
        await walk(waits_ms, ARCHIVE_AFTER_MS, last_ms if walks and waits_ms == before else None)
        pause = min([ARCHIVE_AFTER_MS, *waits_ms.values()]) / 1000 / _WALKS_PER_WAIT
        last_ms, next_walk = began_ms - _OVERLAP_MS, time.monotonic() + min(pause, _LONGEST_PAUSE_SECONDS)


def archive_from(given: str | None) -> str | None:
    url = settings.variable("archive") if given is None else given
    return None if url is None else checked_url(url)


async def attach(services: Services, url: str | None) -> None:
    """A worker starts while a recorded archive is away, since live sessions must go on."""
    store = services.store
    store.waits_for_archive = False
    services.metrics.archive_away.set_function(lambda: bool(store.bucket and store.bucket.fault))
    try:
        await location.attach(store, url)
    except ArchiveAway as fault:
        log.warning("%s Work on archived sessions waits until it is back.", fault)


async def keep_sweeping(services: Services, url: str | None) -> None:
    """It also learns of an archive that another worker has recorded, and records one that Redis has lost."""
    store = services.store
    while True:
        await asyncio.sleep(_SWEEP_SECONDS if store.bucket else _LOOK_SECONDS)
        bucket = await location.bucket_of(store)
        if bucket is None and (known := url or (store.bucket and store.bucket.url)):
            bucket = await location.attach(store, known)
        if bucket:
            await uploads.sweep(store, bucket, store.keys.partitions)
