"""What a command does while it waits for a run."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from wakeline.cli.output import parked, terminal
from wakeline.cli.output.exit_codes import CANCELLED, FAILED, WAITING
from wakeline.kernel.types.errors import WakelineError
from wakeline.projections.approvals import approvals_of
from wakeline.projections.results import Result
from wakeline.store.inspection import reads
from wakeline.store.keys import SessionKeys
from wakeline.store.scheduling import queues
from wakeline.store.sessions import log
from wakeline.store.shared import agents
from wakeline.store.store import Store

_CHECK_SECONDS = 1
_NAMES_SHOWN = 10


def exit_code(result: Result) -> int:
    return {"succeeded": 0, "cancelled": CANCELLED, "waiting": WAITING}.get(result.status, FAILED)


@contextlib.asynccontextmanager
async def minding_workers(
    store: Store, session: str, run: str | None = None, flags: str = ""
) -> AsyncIterator[None]:
    """Say so, once for each cause, if nothing will happen until someone acts.

    With no `run`, the wait is for a choice among variants, which the block has yet to store.
    """
    minder = _Minder(store, store.keys.of(session), run, flags)

    async def keep_checking() -> None:
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            await minder.check()

    if run:
        await minder.check()
    checker = asyncio.create_task(keep_checking())
    try:
        yield
    finally:
        checker.cancel()


async def tell_of_no_worker(store: Store, keys: SessionKeys, stored: str) -> bool:
    agent = queues.agent_of(await reads.queue_of(store, keys))
    if not agent or await agents.worker_count(store, agent) != 0:
        return False
    known = await agents.names(store)
    message = f"No worker listens for the agent {agent!r}. {stored}, and waits for one."
    if known and agent not in known:
        more = ", ..." if len(known) > _NAMES_SHOWN else ""
        message += f" Check the name: workers have published only {', '.join(known[:_NAMES_SHOWN])}{more}."
    else:
        message += " Start one with `wakeline worker APP`."
    terminal.say(message, "yellow")
    return True


class _Minder:
    def __init__(self, store: Store, keys: SessionKeys, run: str | None, flags: str) -> None:
        self._store, self._keys, self._run, self._flags = store, keys, run, flags
        self._untold = [self._no_worker, self._no_version, self._parked_ahead]
        self._has_started = self._was_unserved = False

    async def check(self) -> None:
        # The wait for the run meets the same fault, and reports it.
        with contextlib.suppress(WakelineError):
            if self._run:
                marks = await log.run_marks(self._store, self._keys, self._run)
                if not marks or marks.end or marks.waiting:
                    return
                self._has_started = bool(marks.start)
            self._untold = [tell for tell in self._untold if not await tell()]

    async def _no_worker(self) -> bool:
        stored = "The run is stored" if self._has_started else "The prompt is accepted"
        return await tell_of_no_worker(
            self._store, self._keys, stored if self._run else "The choice is stored"
        )

    async def _no_version(self) -> bool:
        queue = await reads.queue_of(self._store, self._keys)
        version = queues.version_of(queue) and await agents.unserved_version(self._store, queue)
        # A worker that can run it takes a moment to say so.
        is_sure, self._was_unserved = bool(version and self._was_unserved), bool(version)
        if is_sure:
            terminal.say(
                f"The session needs version {version} of the agent {queues.agent_of(queue)!r}, which no "
                "worker serves. It waits for one that has that version's code. See `wakeline agents`.",
                "yellow",
            )
        return is_sure

    async def _parked_ahead(self) -> bool:
        head = await log.head(self._store, self._keys) if self._run and not self._has_started else None
        if not head or head.run in (None, self._run):
            return False
        waiting = [each for each in await approvals_of(self._store, self._keys) if each.run != self._run]
        if waiting:
            terminal.say("The prompt is queued behind a run that waits for a person.", "yellow")
        for each in waiting:
            parked.print_call(terminal.stderr(), each)
            parked.print_commands(terminal.stderr(), each, self._flags)
        return bool(waiting)
