"""The handle that `Client.send` returns for one prompt."""

import contextlib
import time
from collections.abc import AsyncGenerator

from wakeline.client import run_stream
from wakeline.client.viewer import Item
from wakeline.kernel.log.commits import Sealed
from wakeline.kernel.log.events import RunEnded, RunWaiting
from wakeline.kernel.types.errors import NotFound, ResultTimeout, StorageError
from wakeline.projections.results import Result, result_of
from wakeline.store.archive import location
from wakeline.store.connection.wakeup import Wakeup
from wakeline.store.sessions import delays, log
from wakeline.store.store import Store
from wakeline.store.topics import Topic


class Run:
    """The handle of one prompt's run, as `Client.send` returns it.

    It holds no state: `client.run(session, id)` gives the same in any process, at any later time.

    Attributes:
        session: The session's id.
        id: The run's id.
    """

    def __init__(self, store: Store, session: str, id: str) -> None:
        self.session = session
        self.id = id
        self._store = store
        self._keys = store.keys.of(session)

    def __repr__(self) -> str:
        return f"<Run {self.id} of {self.session!r}>"

    def stream(self, after: str | None = None) -> AsyncGenerator[Item, None]:
        """Yield the run's `Delta`, `Reset`, `Progress` and `StreamEvent` items, until it ends or waits.

        Args:
            after: The `cursor` of the last item seen. The stream goes on from there, at any later time, with
                no event or text missing and none twice.
        """
        return run_stream.stream(self._store, self._keys, self.id, after)

    async def result(self, timeout: float | None = None) -> Result:
        """Wait until the run ends or is parked. A run that fails gives a result too, and raises nothing.

        A parked run is `waiting` once its own tools have finished. Its delegates may still be working, and
        may ask for more. A run whose session is deleted ends as `cancelled`.

        Args:
            timeout: The most seconds to wait. By default there is no limit.

        Raises:
            ResultTimeout: The time is up. The run goes on.
            NotFound: The session was deleted after the run had ended.
        """
        try:
            return await self._result(timeout)
        except (NotFound, StorageError):
            if ended := await run_stream.unlogged_outcome(self._store, self._keys, self.id):
                return result_of(ended)
            raise

    async def _result(self, timeout: float | None) -> Result:
        store, wakeup, news = self._store, Wakeup(), b""
        gives_up = float("inf") if timeout is None else time.monotonic() + timeout

        def on_notice(notice: bytes | None) -> None:
            nonlocal news
            news = notice or news
            wakeup.set()

        with store.listening(Topic("run", self.id, store.keys.of(self.session).partition), on_notice):
            # The first wait ends as soon as the subscription is active, so one read is enough.
            await wakeup.wait(min(gives_up - time.monotonic(), run_stream.POLL_SECONDS / 20))
            while True:
                notice, news = news, b""
                seq, told = log.read_notice(notice) if notice else (await self._last_mark(), None)
                ended = await self._outcome_at(seq, told) if seq else None
                if ended and (isinstance(ended, RunEnded) or seq == await self._last_mark()):
                    return result_of(ended)
                if time.monotonic() >= gives_up:
                    raise ResultTimeout(
                        f"Run {self.id} of session {self.session!r} has not ended after {timeout:g} s. "
                        f"It goes on: wait again, or cancel it. {await self._why_not_started()}"
                    )
                await wakeup.wait(min(gives_up - time.monotonic(), run_stream.POLL_SECONDS))

    async def _why_not_started(self) -> str:
        if why := await location.why_waiting(self._store, self._keys):
            return why
        is_delayed = self.id in await delays.runs(self._store, self._keys)
        return "It is delayed." if is_delayed else "If it never starts, check that a worker runs."

    async def _outcome_at(self, seq: int, told: Sealed | None) -> RunEnded | RunWaiting | None:
        """None if a failover has undone the outcome since it was announced."""
        with contextlib.suppress(StorageError):
            ended = await log.outcome_at(self._store, self._keys, seq, told)
            if self.id == ended.run or self.id in ended.joined:
                return ended
        if await self._last_mark() != seq:
            return None
        return await log.outcome_at(self._store, self._keys, seq)

    async def _last_mark(self) -> int:
        marks = await run_stream.marks_of(self._store, self._keys, self.id)
        return marks.end or marks.waiting
