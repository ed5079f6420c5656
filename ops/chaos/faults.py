"""The injectors. Each breaks one thing, and returns once the pool and the servers are whole again."""

import asyncio
import signal
from collections.abc import Callable
from random import Random
from subprocess import Popen

from ops.chaos.archive import Archive
from ops.chaos.record import Record
from tests.faults.crew import Crew
from tests.support.servers import RedisServer
from tests.support.topologies import Cluster, Sentinel

KILL, FREEZE, RESTART, FAILOVER = "Workers killed", "Workers frozen", "Redis restarts", "Failovers"
STORE_FREEZE, STORE_CUT = "Object store frozen", "Object store cut off"
KINDS = KILL, FREEZE, RESTART, FAILOVER, STORE_FREEZE, STORE_CUT
LEASE_SECONDS = 1
_POLL_SECONDS = 0.005
_CUT_OFF_SECONDS = 0.3
_LONG_OUTAGE_SECONDS = 12
"""Longer than a call to the store may take."""


class Faults:
    def __init__(
        self,
        servers: RedisServer | Sentinel | Cluster,
        archive: Archive,
        crew: Crew,
        record: Record,
        flags: list,
        seed: int,
    ) -> None:
        """`flags` are those of a new worker."""
        self._servers, self._crew, self._record, self._flags = servers, crew, record, flags
        self._archive, self._random = archive, Random(seed)

    async def inject(self, count: int, runs: int, allow: Callable[[int], None]) -> None:
        """Before each fault, let its share of the runs through, and wait until their tools are at work."""
        on_servers = self._restart_redis if isinstance(self._servers, RedisServer) else self._fail_over
        kinds = [(self._kill_worker, self._freeze_worker, on_servers)[number % 3] for number in range(count)]
        self._random.shuffle(kinds)
        for number, kind in enumerate(kinds):
            earlier = runs * number // count
            share = runs * (number + 1) // count - earlier
            # A run has two effects or more, so the faults are spread over all the runs.
            wanted = max(self._effect_count(), 2 * earlier) + self._random.randint(1, share // 2 + 1)
            allow(share)
            while self._effect_count() < wanted:
                await asyncio.sleep(_POLL_SECONDS)
            self._record.faults.update(filter(None, await asyncio.gather(kind(), self._break_store(number))))

    async def _break_store(self, number: int) -> str | None:
        """It fails along with two in five of the other faults, and now and then for long."""
        is_long = number % 20 in (10, 11)
        seconds = _LONG_OUTAGE_SECONDS if is_long else self._random.uniform(0.3, 1)
        if number % 5 == 0:
            await self._archive.freeze(seconds)
            return STORE_FREEZE
        if number % 5 == 1:
            await self._archive.cut_off(seconds)
            return STORE_CUT
        return None

    def _effect_count(self) -> int:
        return self._crew.ledger.read_bytes().count(b"\n")

    def _busy_worker(self) -> Popen:
        """The one that made the last effect, and has most likely not stored its result."""
        effects = self._crew.effects()
        return next(
            self._crew.workers[each["pid"]]
            for each in effects[::-1]
            if each["pid"] not in self._record.killed
        )

    async def _kill_worker(self) -> str:
        worker = self._busy_worker()
        self._record.killed.add(worker.pid)
        worker.kill()
        await self._crew.start(1, *self._flags)
        return KILL

    async def _freeze_worker(self) -> str:
        worker = self._busy_worker()
        worker.send_signal(signal.SIGSTOP)
        await asyncio.sleep(self._random.uniform(1.2, 2.5) * LEASE_SECONDS)
        worker.send_signal(signal.SIGCONT)
        return FREEZE

    async def _restart_redis(self) -> str:
        self._servers.kill()
        await asyncio.sleep(self._random.uniform(0, 2) * LEASE_SECONDS)
        await asyncio.to_thread(self._servers.start)
        return RESTART

    async def _fail_over(self) -> str:
        """The master first loses its replicas, so that it dies with writes that they never got."""
        group = self._servers
        if isinstance(group, Cluster):
            master = self._random.choice(await asyncio.to_thread(lambda: group.masters))
        else:
            master = await asyncio.to_thread(lambda: group.master)
        master.call("ACL", "SETUSER", "default", "-psync", "-sync")
        master.call("CLIENT", "KILL", "TYPE", "replica")
        await asyncio.sleep(_CUT_OFF_SECONDS)
        await asyncio.to_thread(group.fail_over, *([master] if isinstance(group, Cluster) else []))
        return FAILOVER
