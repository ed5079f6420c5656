"""Finds the partitions that a worker's own connection cannot reach, although its renewals do.

Renewing their leases would keep sessions from workers that could advance them. So a worker stops
renewing after 10 s in which only its renewals get through.
"""

import asyncio
import contextlib
from dataclasses import dataclass

from wakeline.kernel.types.errors import WakelineError
from wakeline.store.keys import Partition
from wakeline.store.scheduling import leases
from wakeline.workers.common.logs import log
from wakeline.workers.runtime.services import Services

_PATIENCE_SECONDS = 10


@dataclass
class _Probe:
    task: asyncio.Task[None]
    missed_seconds: float = 0


class Reach:
    def __init__(self, services: Services, pause: float) -> None:
        self._services, self._pause = services, pause
        self._renewed: dict[Partition, leases.Lease] = {}
        self._probes: dict[Partition, _Probe] = {}
        self._last_outage = services.store.link.last_outage

    def note_renewed(self, lease: leases.Lease) -> None:
        self._renewed[lease.keys.partition] = lease

    def is_cut_off(self, partition: Partition) -> bool:
        probe = self._probes.get(partition)
        return probe is not None and probe.missed_seconds >= _PATIENCE_SECONDS and not probe.task.done()

    def look(self) -> None:
        """Call it on the worker's loop after each pause. Only a pause in which a renewal worked counts."""
        earlier, self._last_outage = self._last_outage, self._services.store.link.last_outage
        was_cut_off = any(map(self.is_cut_off, self._probes))
        while self._renewed:
            partition, lease = self._renewed.popitem()
            if (probe := self._probes.get(partition)) and not probe.task.done():
                probe.missed_seconds += self._pause
            elif self._last_outage != earlier:
                self._probes[partition] = _Probe(self._services.spawn(self._probe(lease)))
        if not was_cut_off and any(map(self.is_cut_off, self._probes)):
            log.error("Redis answers only this worker's renewals, so the worker lets its sessions go.")

    async def _probe(self, lease: leases.Lease) -> None:
        """The worker's connection resends this until Redis answers. A full Redis does answer it."""
        with contextlib.suppress(WakelineError):
            await leases.renew(self._services.store, [lease], self._services.lease_seconds)
