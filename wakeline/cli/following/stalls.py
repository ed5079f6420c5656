"""Tells the user why a run is not moving: no worker or version, no archive, or a parked run ahead."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from wakeline.cli.output import parked, terminal, tool_waits
from wakeline.cli.output.exit_codes import CANCELLED, FAILED, WAITING
from wakeline.client import stalls
from wakeline.client.session_handle import ArchiveAway, SessionHandle
from wakeline.kernel.types.errors import NotFound, ResultTimeout, WakelineError
from wakeline.projections.results import Result

_CHECK_SECONDS = 1


def exit_code(result: Result) -> int:
    return {"succeeded": 0, "cancelled": CANCELLED, "waiting": WAITING}.get(result.status, FAILED)


@contextlib.asynccontextmanager
async def reporting_stalls(
    session: SessionHandle, run: str | None = None, flags: str = ""
) -> AsyncIterator[None]:
    """While the block runs, warns once for each cause that keeps the run from moving.

    With no `run`, the wait is for a choice among variants, which the block has yet to store.
    """
    reporter = _StallReporter(session, run, flags)

    async def keep_checking() -> None:
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            await reporter.check()

    if run:
        await reporter.check()
    checker = asyncio.create_task(keep_checking())
    try:
        yield
    finally:
        checker.cancel()


async def sleeping_run(session: SessionHandle) -> Result | None:
    """The session's open run, if it is parked and has a sleep or a signal to wait for."""
    # Only idle sessions are archived, and a prompt or a signal for one is taken while the archive is away.
    with contextlib.suppress(NotFound, ResultTimeout, ArchiveAway):
        last = session.commits(max((await session.end()).seq - 1, 0), follow=False)
        runs = [event.run async for commit in last for event in commit if event.run]
        if runs and tool_waits.of(result := await session.run(runs[-1]).result(0)):
            return result
    return None


async def warn_if_no_worker(session: SessionHandle, stored: str) -> bool:
    if message := await stalls.lack_of_worker(session, stored):
        terminal.say(message, "yellow")
    return bool(message)


class _StallReporter:
    def __init__(self, session: SessionHandle, run: str | None, flags: str) -> None:
        self._session, self._run, self._flags = session, run, flags
        self._unreported = [self._no_worker, self._no_version, self._no_archive, self._parked_ahead]
        self._has_started = self._was_unserved = False

    async def check(self) -> None:
        # The wait for the run hits the same error, and reports it.
        with contextlib.suppress(WakelineError):
            if self._run:
                status = await self._session.run_status(self._run)
                if status in ("waiting", "ended"):
                    return
                self._has_started = status == "running"
            self._unreported = [tell for tell in self._unreported if not await tell()]

    async def _no_worker(self) -> bool:
        stored = "The run is stored" if self._has_started else "The prompt is accepted"
        return await warn_if_no_worker(self._session, stored if self._run else "The choice is stored")

    async def _no_version(self) -> bool:
        unserved = await stalls.lack_of_version(self._session)
        # A worker that can run it takes a moment to say so, so it must be seen twice.
        is_sure, self._was_unserved = bool(unserved and self._was_unserved), bool(unserved)
        if unserved and is_sure:
            terminal.say(unserved, "yellow")
        return is_sure

    async def _no_archive(self) -> bool:
        if why := await self._session.archive_wait():
            terminal.say(f"The {'run' if self._has_started else 'prompt'} is stored. {why}", "yellow")
        return bool(why)

    async def _parked_ahead(self) -> bool:
        if not self._run or self._has_started or not await self._session.is_behind_another(self._run):
            return False
        waiting = [each for each in await self._session.approvals() if each.run != self._run]
        if waiting:
            terminal.say("The prompt is queued behind a run that waits for a person.", "yellow")
        for each in waiting:
            parked.print_call(terminal.stderr(), each)
            parked.print_commands(terminal.stderr(), each, self._flags)
        if not waiting and (ahead := await sleeping_run(self._session)) and ahead.run != self._run:
            terminal.say("The prompt is queued behind a run that waits.", "yellow")
            tool_waits.say(ahead, self._flags)
            return True
        return bool(waiting)
