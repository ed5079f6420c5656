"""Pauses, resumes and fires a schedule of either kind."""

import contextlib
import secrets

from wakeline.client.connection import Connection
from wakeline.client.run import Run
from wakeline.client.schedules import ScheduleInfo, info_of
from wakeline.kernel.types.errors import NotFound
from wakeline.workers.schedules import changes, ticks


async def check(connection: Connection, name: str) -> None:
    """Raises NotFound. The connection may be read-only."""
    await changes.existing(await connection.store(), name)


async def set_paused(connection: Connection, name: str, is_paused: bool) -> ScheduleInfo:
    store = await connection.store()
    await store.sync_clock()
    return info_of(
        await changes.update(store, name, lambda state: ticks.paused(state, is_paused, store.clock.now_ms()))
    )


async def fire(connection: Connection, name: str) -> Run:
    """Send the prompt now, even during a pause or an open run. The regular ticks keep their times."""
    store = await connection.store()
    await store.sync_clock()
    spec = (await changes.existing(store, name)).readable().spec
    tick = ticks.tick_at(spec, store.clock.now_ms(), secrets.token_hex(8))
    await changes.send(store, spec, tick, connection.limits)
    with contextlib.suppress(NotFound):
        await changes.update(store, name, lambda state: ticks.settled(state, tick, None))
    return Run(store, tick.session, tick.run)
