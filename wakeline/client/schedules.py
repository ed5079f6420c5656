"""The client's calls for schedules."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from wakeline.client.connection import Connection
from wakeline.kernel.types.errors import Refused, SetupError
from wakeline.kernel.types.times import time_of
from wakeline.store.shared import agents, schedules
from wakeline.store.shared.schedules import Record
from wakeline.workers.schedules import changes, ticks
from wakeline.workers.schedules.schedule import Schedule, spec_of


class ScheduleInfo(Struct, frozen=True, kw_only=True):
    """A stored schedule, with its next tick and its counts.

    Attributes:
        name, agent, cron, timezone: As in its `Schedule`.
        status: `active`, `paused`, or `damaged` if its record cannot be read. Remove a damaged one, or add it
            again.
        source: `app` if an app declares it, or `run-time` if a client added it.
        next: The next tick, in UTC. A time in the past means that no worker fires the schedule.
        last: The last tick that fired.
        session, run: That of the last tick that fired.
        fired: How many ticks have sent their prompt.
        missed: How many ticks downtime has cost, counted up to a year back.
        skipped: How many ticks came while the last one's run was open.
        refused: How many ticks had their prompt refused.
        refusal: Why a tick was refused, until a later one fires.
    """

    name: str
    status: Literal["active", "paused", "damaged"]
    source: Literal["app", "run-time"] | None = None
    agent: str | None = None
    cron: str | None = None
    timezone: str | None = None
    next: datetime | None = None
    last: datetime | None = None
    session: str | None = None
    run: str | None = None
    fired: int = 0
    missed: int = 0
    skipped: int = 0
    refused: int = 0
    refusal: str | None = None


class ScheduleCalls:
    _connection: Connection

    async def schedule(self, schedule: Schedule) -> ScheduleInfo:
        """Add a `schedule` at run time. Any worker fires it, and it stays until it is removed.

        It replaces one of the same name, and keeps that one's place, counts and pause.

        Raises:
            Refused: Nothing was stored. Its `kind` is `key_conflict` if an app's schedule has the name.
        """
        if not isinstance(schedule, Schedule):
            raise SetupError(
                "`schedule` takes a Schedule, like Schedule(name, cron=..., agent=..., text=...)."
            )
        store, spec = await self._connection.store(), spec_of(schedule, self._connection.limits)
        await store.require_format(2, "A schedule")
        await store.sync_clock()
        while True:
            [seen] = await schedules.read(store, [spec.name])
            if seen.state and seen.state.owner:
                raise _belongs_to_app(spec.name, "Use another name")
            declared = ticks.declared(seen.state, spec, "", store.clock.now_ms())
            if saved := await changes.save(store, seen, declared):
                return info_of(saved)

    async def unschedule(self, name: str) -> None:
        """Remove the schedule called `name`. The runs that it has started go on.

        Raises:
            NotFound: There is no such schedule.
            Refused: It is the schedule of an app that has a live worker. Its `kind` is `key_conflict`.
        """
        store = await self._connection.store()
        while True:
            seen = await changes.existing(store, name)
            owner = seen.state and seen.state.owner
            if owner and any(owner in each.agents for each in (await agents.workers(store)).values()):
                raise _belongs_to_app(name, "Pause it, or deploy the app without it")
            if await schedules.swap(store, seen, None):
                return

    async def schedules(self) -> list[ScheduleInfo]:
        """All schedules of the namespace, by name: those of apps, and those added at run time."""
        store = await self._connection.store()
        records = await schedules.read(store, await schedules.names(store))
        return [info_of(each) for each in records if each.stored]


def info_of(record: Record) -> ScheduleInfo:
    if (state := record.state) is None:
        return ScheduleInfo(name=record.name, status="damaged")
    spec, last = state.spec, state.last
    return ScheduleInfo(
        name=record.name,
        status="paused" if state.is_paused else "active",
        source="app" if state.owner else "run-time",
        agent=spec.prompt.agent,
        cron=spec.cron,
        timezone=spec.timezone,
        next=None if state.is_paused else time_of(state.next_ms),
        last=time_of(last.at_ms) if last else None,
        session=last.session if last else None,
        run=last.run if last else None,
        fired=state.fired,
        missed=state.missed,
        skipped=state.skipped,
        refused=state.refused,
        refusal=state.refusal,
    )


def _belongs_to_app(name: str, advice: str) -> Refused:
    return Refused("key_conflict", f"The schedule {name!r} is declared by an app. {advice}.")
