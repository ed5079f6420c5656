"""Follows a session until its open prompts have ended, or its run is parked."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator
from dataclasses import dataclass

from wakeline.client import run_stream
from wakeline.client.session_handle import SessionHandle
from wakeline.client.viewer import OUTCOMES, Item, StreamEvent
from wakeline.gateway.auth import hiding
from wakeline.gateway.auth.access import Caller
from wakeline.gateway.chat.state import ChatState
from wakeline.kernel.log.events import RunEnded, RunWaiting, UnknownEvent, UserMessage
from wakeline.kernel.types.errors import NewerFormat, Unavailable


@dataclass
class Follower:
    """It reads the session's stream, not a run's: a prompt may queue behind another run, or join it.

    `state` has taken in each event by the time that it is yielded. `steering` are the request's own prompts
    that the log does not have yet.
    """

    session: SessionHandle
    caller: Caller
    state: ChatState
    cursor: str | None
    open_prompts: set[str]
    steering: set[str]

    async def items(self) -> AsyncGenerator[Item, None]:
        """Tokens, progress and events, of any of the session's runs. It waits out an outage."""
        while self.open_prompts:
            try:
                if await self.is_parked():
                    return
                async with contextlib.aclosing(self._until_end_or_wait()) as items:
                    async for item in items:
                        yield item
                        del item  # It may be large, and the next may be long in coming.
            except Unavailable:
                await asyncio.sleep(run_stream.POLL_SECONDS)

    async def is_parked(self) -> bool:
        """A logged wait no longer counts once a decision, a signal or a cancel has been posted."""
        if self.steering and self.state.wakes_on_a_message:
            return False
        wait = self.state.wait
        return bool(wait and wait.run and await self.session.still_waits(wait.run, wait.seq))

    async def _until_end_or_wait(self) -> AsyncGenerator[Item, None]:
        """Yields up to an outcome or a wait. During a wait it also times out, for `items` to recheck."""
        items = self.session.stream(self.cursor)
        async with contextlib.aclosing(items):
            while True:
                try:
                    async with asyncio.timeout(run_stream.POLL_SECONDS if self.state.wait else None):
                        item = await anext(items)
                except TimeoutError:
                    return
                self.cursor = item.cursor
                if not isinstance(item, StreamEvent):
                    yield item
                    continue
                event = hiding.in_event(item.event) if self.caller.grant else item.event
                self.state.apply(event)
                if isinstance(event, UserMessage):
                    self.steering -= {event.prompt or event.run}
                if isinstance(event, RunEnded):
                    self.open_prompts -= {event.run, *event.joined}
                yield item.replace(event=event)
                if isinstance(event, UnknownEvent) and event.type in OUTCOMES:
                    raise NewerFormat("The outcome of this run")
                if isinstance(event, RunEnded | RunWaiting):
                    return
