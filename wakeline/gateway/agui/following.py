"""Follows a thread until the prompts that it had have ended, or it waits for a person."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator

from ag_ui.encoder import EventEncoder

from wakeline.client import run_stream
from wakeline.client.run_stream import Item, StreamEvent
from wakeline.gateway.agui.translation import Events, Translation
from wakeline.gateway.auth import hiding
from wakeline.gateway.auth.access import Caller
from wakeline.gateway.errors import Problem
from wakeline.kernel.log.events import RunEnded, RunWaiting
from wakeline.kernel.types.errors import Unavailable
from wakeline.store.keys import SessionKeys
from wakeline.store.store import Store

_encode = EventEncoder().encode


class Follower:
    """It reads the session's stream, not a run's: a prompt may queue behind another run, or join it."""

    def __init__(
        self,
        store: Store,
        keys: SessionKeys,
        caller: Caller,
        translation: Translation,
        cursor: str | None,
        open_prompts: set[str],
    ) -> None:
        self._store, self._keys, self._caller, self._translation = store, keys, caller, translation
        self._cursor, self._open_prompts = cursor, open_prompts

    async def frames(self) -> AsyncGenerator[bytes, None]:
        yield _framed(self._translation.start())
        while self._open_prompts:
            try:
                if await self._is_parked():
                    break
                async with contextlib.aclosing(self._until_a_halt()) as items:
                    async for item in items:
                        yield _framed(self._translation.see(item))
            except Unavailable:
                await asyncio.sleep(run_stream.POLL_SECONDS)
        yield _framed(self._translation.finish())

    def last_words(self, problem: Problem) -> bytes:
        return _framed(self._translation.break_off(problem.kind, problem.message))

    async def _is_parked(self) -> bool:
        """A wait in the log does not hold if a decision or a cancel is on its way."""
        wait = self._translation.thread.wait
        if wait is None or wait.run is None:
            return False
        return (await run_stream.marks_of(self._store, self._keys, wait.run)).waiting == wait.seq

    async def _until_a_halt(self) -> AsyncGenerator[Item, None]:
        """Through an outcome or a wait. It ends as well if a wait has not given way, to have it checked."""
        items = run_stream.stream(self._store, self._keys, None, self._cursor)
        async with contextlib.aclosing(items):
            while True:
                seconds = run_stream.POLL_SECONDS if self._translation.thread.wait else None
                try:
                    async with asyncio.timeout(seconds):
                        item = await anext(items)
                except TimeoutError:
                    return
                self._cursor = item.cursor
                if not isinstance(item, StreamEvent):
                    yield item
                    continue
                event = item.event
                yield item.replace(event=hiding.in_event(event)) if self._caller.grant else item
                if isinstance(event, RunEnded):
                    self._open_prompts -= {event.run, *event.joined}
                if isinstance(event, RunEnded | RunWaiting):
                    return


def _framed(events: Events) -> bytes:
    return "".join(map(_encode, events)).encode()
