"""The frames of one response: the translation of what the follower sees, and the snapshots that it needs."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator
from dataclasses import dataclass

from ag_ui.encoder import EventEncoder

from wakeline.client import run_stream
from wakeline.client.viewer import Delta, Progress
from wakeline.gateway.agui.thread import thread_of
from wakeline.gateway.agui.translation import Events, Translation
from wakeline.gateway.chat.follower import Follower
from wakeline.gateway.chat.intake import Chat
from wakeline.gateway.chat.reading import Reading
from wakeline.gateway.errors import Problem
from wakeline.gateway.memory import Claim, current_claim
from wakeline.kernel.types.errors import Unavailable

_encode = EventEncoder().encode


@dataclass
class Frames:
    chat: Chat
    follower: Follower
    translation: Translation

    async def stream(self) -> AsyncGenerator[bytes, None]:
        yield _framed(self.translation.start())
        # The relay asks for a frame once the last is sent, so the thread's text is gone by now.
        claim = current_claim.get()
        claim.keep(self.translation.kept_bytes)
        async with contextlib.aclosing(self.follower.items()) as items:
            async for item in items:
                yield _framed(self.translation.see(item))
                if isinstance(item, Delta | Progress):
                    continue
                if self.translation.needs_snapshot:
                    yield await self._snapshot(claim)
                claim.kept = self.translation.kept_bytes
        yield _framed(self.translation.finish())

    def error(self, problem: Problem) -> bytes:
        return _framed(self.translation.break_off(problem.kind, problem.message))

    async def _snapshot(self, claim: Claim) -> bytes:
        """Reads the whole thread, as far as the stream has come. It waits out an outage."""
        chat, seen = self.chat, self.translation.thread
        while True:
            claim.kept = None
            with contextlib.suppress(Unavailable):
                logged = await chat.gateway.client.events(chat.session, limit=seen.seq) if seen.seq else []
                whole = thread_of(chat.session, Reading(logged, chat.caller), seen.result_ids)
                return _framed(self.translation.snapshot(whole.messages))
            claim.keep(self.translation.kept_bytes)
            await asyncio.sleep(run_stream.POLL_SECONDS)


def _framed(events: Events) -> bytes:
    return "".join(map(_encode, events)).encode()
