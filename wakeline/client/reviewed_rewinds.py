"""Going back in a session in two steps: a person sees the effects that would stand, and then confirms."""

from typing import Any

from wakeline.client import rewinds
from wakeline.client.connection import Connection
from wakeline.kernel.admission import checks
from wakeline.kernel.log.events import CallRecord
from wakeline.kernel.types.errors import Refused
from wakeline.kernel.types.messages import Value
from wakeline.store.sessions.outbox import Address


class Review(Value, frozen=True, omit_defaults=False):
    """`end` is the last seq before the rewind. `run` is the retry's, once that is stored."""

    end: int
    effects: list[CallRecord]
    run: str | None = None


class ReviewedRewind(rewinds.RewindCalls):
    """It stores nothing without `seen_end`, the `end` of a review, and refuses if the log has grown since."""

    def __init__(self, connection: Connection, seen_end: int | None) -> None:
        self._connection, self._seen_end, self._review = connection, seen_end, Review(0, [])

    async def to_event(self, session: str, at: int) -> Review:
        await rewinds.rewind(self, session, at)
        return self._review

    async def to_prompt(self, session: str, run: str | None, text: Any = None) -> Review:
        """A retry, with `text` in the place of the run's prompt if it is given."""
        edit = {} if text is None else {"blocks": checks.blocks_of(text, self._connection.limits)}
        new, _ = await rewinds.retry(self, session, run, adapt=lambda prompt: prompt.replace(**edit))
        return self._review if self._seen_end is None else self._review.replace(run=new.id)

    async def _append(self, session: str, rewind: rewinds.Rewind, reply: Address | None) -> bool:
        if prompt := rewind.prompt:
            checks.admit(prompt.run, prompt.agent, prompt.blocks, self._connection.limits)
        if self._seen_end not in (None, rewind.parent.seq):
            raise Refused("busy", f"Session {session!r} has changed since you looked. Look at it again.")
        self._review = Review(rewind.parent.seq, rewind.event.effects)
        return self._seen_end is None or await super()._append(session, rewind, reply)
