"""Streams a thread until its open prompts have ended, or its run is parked."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Mapping, Sequence
from dataclasses import dataclass

from ag_ui.encoder import EventEncoder

from wakeline.client import run_stream
from wakeline.client.client import Client
from wakeline.client.session_handle import SessionHandle
from wakeline.client.viewer import OUTCOMES, Delta, Item, Progress, StreamEvent
from wakeline.gateway.agui.thread import Thread
from wakeline.gateway.agui.translation import Events, Translation
from wakeline.gateway.auth import hiding
from wakeline.gateway.auth.access import Caller
from wakeline.gateway.errors import Problem
from wakeline.gateway.memory import Claim, current_claim
from wakeline.kernel.log.events import Event, RunEnded, RunWaiting, SessionRewound, UnknownEvent
from wakeline.kernel.log.rewinds import standing
from wakeline.kernel.types.errors import NewerFormat, Unavailable

_encode = EventEncoder().encode


def thread_of(session: str, logged: Sequence[Event], caller: Caller, result_ids: Mapping[str, str]) -> Thread:
    thread = Thread(session, result_ids)
    for event in logged:
        # A later rewind may go to a point that an earlier one has left.
        if type(event) is SessionRewound:
            thread.seq, thread.outcome = event.seq, None
        else:
            thread.see(hiding.in_event(event) if caller.grant else event)
    thread.keep({each.seq for each in standing(logged)})
    return thread


@dataclass
class Follower:
    """It reads the session's stream, not a run's: a prompt may queue behind another run, or join it."""

    client: Client
    session: SessionHandle
    caller: Caller
    translation: Translation
    cursor: str | None
    open_prompts: set[str]

    async def frames(self) -> AsyncGenerator[bytes, None]:
        yield _framed(self.translation.start())
        # The relay asks for a frame once the last is sent, so the thread's text is gone by now.
        claim = current_claim.get()
        claim.keep(self.translation.kept_bytes)
        while self.open_prompts:
            try:
                if await self._is_parked():
                    break
                async with contextlib.aclosing(self._until_end_or_wait()) as items:
                    async for item in items:
                        yield _framed(self.translation.see(item))
                        if isinstance(item, Delta | Progress):
                            continue
                        if self.translation.needs_snapshot:
                            yield await self._snapshot(claim)
                        claim.kept = self.translation.kept_bytes
            except Unavailable:
                await asyncio.sleep(run_stream.POLL_SECONDS)
        yield _framed(self.translation.finish())

    def error_frames(self, problem: Problem) -> bytes:
        return _framed(self.translation.break_off(problem.kind, problem.message))

    async def _snapshot(self, claim: Claim) -> bytes:
        """Reads the thread again, as far as the stream has come. It waits out an outage."""
        id, seen = self.session.id, self.translation.thread
        while True:
            claim.kept = None
            with contextlib.suppress(Unavailable):
                logged = await self.client.events(id, limit=seen.seq) if seen.seq else []
                whole = thread_of(id, logged, self.caller, seen.result_ids)
                return _framed(self.translation.snapshot(whole.messages))
            claim.keep(self.translation.kept_bytes)
            await asyncio.sleep(run_stream.POLL_SECONDS)

    async def _is_parked(self) -> bool:
        """A logged wait no longer counts once a decision, a signal or a cancel has been posted."""
        if self.translation.ends_a_sleep:
            return False
        wait = self.translation.thread.wait
        return bool(wait and wait.run and await self.session.still_waits(wait.run, wait.seq))

    async def _until_end_or_wait(self) -> AsyncGenerator[Item, None]:
        """Yields up to an outcome or a wait. During a wait it also times out, for `frames` to recheck."""
        items = self.session.stream(self.cursor)
        async with contextlib.aclosing(items):
            while True:
                seconds = run_stream.POLL_SECONDS if self.translation.thread.wait else None
                try:
                    async with asyncio.timeout(seconds):
                        item = await anext(items)
                except TimeoutError:
                    return
                self.cursor = item.cursor
                if not isinstance(item, StreamEvent):
                    yield item
                    continue
                event = item.event
                yield item.replace(event=hiding.in_event(event)) if self.caller.grant else item
                if isinstance(event, UnknownEvent) and event.type in OUTCOMES:
                    raise NewerFormat("The outcome of this run")
                if isinstance(event, RunEnded):
                    self.open_prompts -= {event.run, *event.joined}
                if isinstance(event, RunEnded | RunWaiting):
                    return


def _framed(events: Events) -> bytes:
    return "".join(map(_encode, events)).encode()
