"""Stores the changes that `ticks` works out, and sends a tick's prompt. Workers and clients share it."""

from collections.abc import Callable

from wakeline.kernel.admission.checks import check_name
from wakeline.kernel.log.schedules import ScheduleSpec, ScheduleState, Tick
from wakeline.kernel.types.errors import NotFound
from wakeline.kernel.types.limits import Limits
from wakeline.store.sessions import inbox
from wakeline.store.sessions.outbox import Address
from wakeline.store.shared import schedules
from wakeline.store.shared.schedules import Record
from wakeline.store.store import Store
from wakeline.workers.schedules import ticks


async def existing(store: Store, name: str) -> Record:
    [record] = await schedules.read(store, [check_name("name", name)])
    if not record.stored:
        raise NotFound(f"There is no schedule {name!r} in the namespace {store.keys.namespace!r}.")
    return record


async def save(store: Store, seen: Record, state: ScheduleState) -> Record | None:
    """None if someone else has changed the schedule since it was read."""
    return await schedules.swap(store, seen, state, ticks.due_ms(state, store.clock.now_ms()))


async def update(store: Store, name: str, change: Callable[[ScheduleState], ScheduleState]) -> Record:
    while True:
        seen = await existing(store, name)
        if saved := await save(store, seen, change(seen.readable())):
            return saved


async def send(store: Store, spec: ScheduleSpec, tick: Tick, limits: Limits) -> None:
    """It is safe to repeat. Raises Refused."""
    reply = Address("", reply_to=spec.reply_to, run=tick.run) if spec.reply_to else None
    await inbox.accept(store, tick.session, ticks.prompt_of(spec, tick), limits, reply)
