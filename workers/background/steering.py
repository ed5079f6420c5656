"""Keeps the routes of a worker's agents in step with the workers that are alive. Every worker does so.

After an outage or a step of the clock, a worker waits 5 s before it takes any other for dead.
"""

import asyncio
import math
import time
from functools import partial
from itertools import count

from wakeline.kernel.inputs import Newest
from wakeline.store.scheduling.routes import Deploy, Route
from wakeline.store.shared import agents, rollouts
from wakeline.workers.background.presence import BEAT_SECONDS
from wakeline.workers.common.logs import log
from wakeline.workers.runtime.services import Services
from wakeline.workers.sessions.pool import Pool
from wakeline.workers.versions.catalog import Catalog

_ROUND_SECONDS = 1
_ROUNDS_PER_REPUBLISH = 30
_GAP_MS = 5000
"""After such a gap in Redis's time, by an outage or a step of its clock, live workers may look absent."""


class Steering:
    def __init__(self, services: Services, pool: Pool, catalog: Catalog, stamp: int) -> None:
        self._store, self._pool, self._catalog = services.store, pool, catalog
        self._stamp = stamp
        self.published: list[str] = []
        """The names of all the namespace's agents, as last read."""
        self._deploys = {name: Deploy(stamp, each.rules.version) for name, each in catalog.own.items()}
        self._pinned: dict[str, tuple[str, tuple[bytes, int] | None]] = {}
        """For each agent with a rollout, that version and its stored definition, in case Redis loses it."""
        self._read_at_ms = services.store.clock.now_ms()
        self._hold_until = -math.inf

    async def start(self) -> None:
        for agent, own in self._deploys.items():
            await rollouts.update(self._store, agent, partial(_with_own, own))
        await self._adopt(await agents.routes(self._store))

    async def keep_steering(self) -> None:
        store = self._store
        for number in count(1):
            await asyncio.sleep(_ROUND_SECONDS)
            routes = await agents.routes(store)
            if lost := [agent for agent in self._deploys if self._is_lost(agent, routes.get(agent))]:
                routes |= await self._restore(lost)
            if lost or self._has_gap:
                self._hold_until = time.monotonic() + BEAT_SECONDS + 2 * _ROUND_SECONDS
            self._read_at_ms = store.clock.now_ms()
            for agent, own in self._deploys.items():
                # A pool of one version reads no heartbeats: a worker that differs mends the route itself.
                if routes[agent].following([own]) != routes[agent] or routes[agent].rollout.version:
                    routes[agent] = await rollouts.update(store, agent, self._follow)
            await self._adopt(routes, copies_all=bool(lost) or number % _ROUNDS_PER_REPUBLISH == 0)
            if number % _ROUNDS_PER_REPUBLISH == 0:
                await agents.publish(store, self._catalog.definitions, self._stamp)
                await agents.workers(store, forget_absent=self._trusts_absence)

    @property
    def _has_gap(self) -> bool:
        return abs(self._store.clock.now_ms() - self._read_at_ms) > _GAP_MS

    @property
    def _trusts_absence(self) -> bool:
        return time.monotonic() > self._hold_until and not self._has_gap

    def _follow(self, route: Route, live: list[Deploy]) -> Route:
        return route.following(live) if self._trusts_absence else route

    def _is_lost(self, agent: str, stored: Route | None) -> bool:
        """Whether Redis has come back empty, or a failover has undone a change."""
        seen = self._catalog.routes[agent]
        return stored is None or stored.stamp < seen.stamp or stored.rollout.stamp < seen.rollout.stamp

    async def _restore(self, lost: list[str]) -> dict[str, Route]:
        store = self._store
        if await store.restore_format():
            log.error("Redis has lost this namespace's data. Sessions and prompts from before are gone.")
        else:
            log.warning("Redis has lost this worker's agents, and perhaps more. They are published again.")
        await agents.publish(store, self._catalog.definitions, self._stamp)
        for version, definition in self._pinned.values():
            if definition:
                await agents.keep_definition(store, version, *definition)
        return {
            agent: await rollouts.update(store, agent, partial(_restored, self._catalog.routes[agent]))
            for agent in lost
        }

    async def _adopt(self, routes: dict[str, Route], *, copies_all: bool = False) -> None:
        """Copy a changed route to the partitions, since whoever changed it may have died before doing so."""
        self.published = sorted(routes)
        own = {agent: routes[agent] for agent in self._deploys if agent in routes}
        changed = {agent: each for agent, each in own.items() if each != self._catalog.routes[agent]}
        if changed or copies_all:
            await rollouts.copy_to_partitions(self._store, own)
        for agent, route in changed.items():
            if (version := route.rollout.version) != self._pinned.get(agent, ("",))[0]:
                self._pinned[agent] = version, await agents.stored_definition(self._store, version)
        self._catalog.routes.update(changed)
        # A session that is held has read its queued prompts, and their versions with them.
        for runner in self._pool.runners.values() if changed else ():
            session = runner.lease.keys.session
            runner.add_input(Newest({agent: each.version_for(session) for agent, each in changed.items()}))


def _with_own(own: Deploy, route: Route, live: list[Deploy]) -> Route:
    return route.following([*live, own])


def _restored(remembered: Route, stored: Route, _: list[Deploy]) -> Route:
    later = max(stored, remembered, key=lambda each: each.stamp)
    rollout = max(stored.rollout, remembered.rollout, key=lambda each: each.stamp)
    return later.replace(rollout=rollout, last_deploy=max(stored.last_deploy, remembered.last_deploy))
