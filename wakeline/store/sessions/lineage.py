"""Asks the runs above a run whether they go on, and whether they may have another descendant.

Descendants are counted in the root's head, since shares like a budget's would refuse a lopsided tree. The
count need not be exact: a repeated check counts twice, and an import starts it anew.
"""

from wakeline.kernel.log.events import RunStarted
from wakeline.kernel.types.errors import StorageError
from wakeline.kernel.types.times import ms_of
from wakeline.store.connection.link import CommandError
from wakeline.store.scripts import Script
from wakeline.store.sessions import log
from wakeline.store.store import Store

_COUNT = Script("sessions/count_descendant")


async def count_descendant(store: Store, session: str, run: str, weight: int, most: int) -> int | None:
    """0 if one more fits under a root's run, or else how many did not. None if that run is over."""
    refused: int = await store.link.run(_COUNT, (store.keys.of(session).head,), (run, weight, most))
    return None if refused < 0 else refused


async def is_ending(store: Store, session: str, run: str) -> bool:
    """Whether the run or one of its ancestors has ended, is cancelled, or is past its deadline."""
    keys = store.keys.of(session)
    try:
        fields = (f"{mark}:{run}" for mark in ("start", "cancel", "end", "unwinding"))
        start, cancel, end, is_unwinding = await store.link.call("HMGET", keys.head, *fields)
        if cancel or end or is_unwinding:
            return not is_unwinding  # A workflow that undoes its steps goes on, whatever has cancelled it.
        commit = (
            await log.commit_holding(store, keys, int(start), hollow=True) if start and int(start) else []
        )
    except (StorageError, CommandError, ValueError):
        return False  # A damaged session fails when a worker loads it, and then cancels its children.
    started = next((each for each in commit if type(each) is RunStarted and each.run == run), None)
    if started is None:
        return False
    if started.deadline and ms_of(started.deadline) <= store.clock.now_ms():
        return True
    parent = started.parent
    return parent is not None and await is_ending(store, parent.session, parent.run)


async def is_open_run_ending(store: Store, session: str) -> bool:
    run = await store.link.call("HGET", store.keys.of(session).head, "run")
    return bool(run) and await is_ending(store, session, run.decode())
