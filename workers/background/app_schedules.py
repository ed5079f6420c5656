"""Keeps the stored schedules of a worker's agents in step with its app, while no live deploy is newer.

An app's schedule belongs to its agent. If the app does not serve that, it belongs to one that the app serves.
"""

import asyncio
from collections import Counter
from collections.abc import Collection, Iterable

from wakeline.kernel.log.schedules import ScheduleSpec
from wakeline.kernel.types.errors import SetupError
from wakeline.store.shared import agents, schedules
from wakeline.store.shared.schedules import Record
from wakeline.workers.common.logs import log
from wakeline.workers.runtime.services import Services
from wakeline.workers.schedules import changes, ticks

_UNKNOWN = b""
_DECLARED_TWICE = (
    "The schedule %r is also declared by the app of the agent %r, and only the newer deploy's fires. "
    "Unless it is moving between the two, rename one."
)
_ROUND_SECONDS = 1
_ROUNDS_OF_DOUBT = 6
"""After an outage a live worker looks absent until its next heartbeat."""


class AppSchedules:
    def __init__(self, services: Services, served: Collection[str], specs: Iterable[ScheduleSpec]) -> None:
        self._store, self._worker_id, self._served = services.store, services.worker_id, served
        self._specs = {each.name: each for each in specs}
        self._revision: bytes | None = _UNKNOWN
        self._deferred: set[str] = set()
        """The agents whose newer deploys kept this worker from a change."""
        self._newer = Counter[str]()

    async def check_names(self) -> None:
        for record in await schedules.read(self._store, [*self._specs]):
            if record.state and not record.state.owner:
                raise SetupError(_name_taken(record.name))

    async def start(self) -> None:
        """Before this worker fires anything, since that might be a schedule that its deploy removes."""
        while self._revision == _UNKNOWN:
            await self._declare()

    async def keep_declaring(self) -> None:
        while True:
            await asyncio.sleep(_ROUND_SECONDS)
            await self._declare()

    async def _declare(self) -> None:
        revision = await schedules.revision(self._store)
        if revision == self._revision and (not self._deferred or self._deferred <= await self._superseded()):
            return
        owned = [name for each in self._served for name in await schedules.owned_by(self._store, each)]
        records = await schedules.read(self._store, [*{*owned, *self._specs}])
        # Heartbeats are read second. A worker reports before it declares, so they name whoever wrote these.
        superseded = await self._superseded() if records else set()
        deferred, is_done = set(), True
        for record in records:
            spec, state = self._specs.get(record.name), record.state
            owner = spec and (spec.prompt.agent if spec.prompt.agent in self._served else min(self._served))
            if state and spec and state.owner and state.owner not in self._served:
                log.error(_DECLARED_TWICE, record.name, state.owner)
            if state and not state.owner:
                log.error("%s", _name_taken(record.name))
            elif (spec, owner) == ((state.spec, state.owner) if state else (None, None)):
                continue
            elif newer := superseded & {owner, state and state.owner}:
                deferred |= newer
            elif spec and owner:
                declared = ticks.declared(state, spec, owner, self._store.clock.now_ms())
                await changes.save(self._store, record, declared)
                is_done = False
            elif state and state.owner in self._served:
                await self._remove(record)
                is_done = False
        # A change may have lost a race, so only a round that needed none is the last.
        self._revision, self._deferred = revision if is_done else _UNKNOWN, deferred

    async def _remove(self, record: Record) -> None:
        if await schedules.swap(self._store, record, None):
            log.warning("Schedule %r is removed, since the newest deploy of its agent lacks it.", record.name)

    async def _superseded(self) -> set[str]:
        """The agents that a newer worker serves, or did a moment ago."""
        present = await agents.workers(self._store)
        own = present.get(self._worker_id)
        self._newer -= Counter(self._newer.keys())
        for worker, each in present.items():
            if own and (each.stamp, worker) > (own.stamp, self._worker_id):
                self._newer |= Counter(dict.fromkeys(each.agents, _ROUNDS_OF_DOUBT))
        return set(self._newer) if own else {*self._newer, *self._served}


def _name_taken(name: str) -> str:
    return (
        f"The app's schedule {name!r} has the name of one that was added at run time. "
        "Rename it, or remove the other with `wakeline schedules remove`."
    )
