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
    """`end` is the last seq before the rewind."""

    end: int
    effects: list[CallRecord]


class ReviewedRewind(rewinds.RewindCalls):
    """It stores nothing without `seen_end`, the `end` of a `review`, and refuses if the log has grown."""

    def __init__(self, connection: Connection, seen_end: int | None) -> None:
        self._connection, self._seen_end, self.review = connection, seen_end, Review(0, [])

    async def edit(self, session: str, seq: int, agent: str, text: Any) -> None:
        """Send `text` in the place of the user's message at `seq`. `agent` answers one that had no run."""
        limits = self._connection.limits
        blocks = checks.admit("", agent, checks.blocks_of(text, limits), limits).blocks
        await rewinds.replace_prompt(self, session, seq, agent, lambda prompt: prompt.replace(blocks=blocks))

    async def _append(self, session: str, rewind: rewinds.Rewind, reply: Address | None) -> bool:
        if self._seen_end not in (None, rewind.parent.seq):
            raise Refused("busy", f"Session {session!r} has changed since you looked. Look at it again.")
        self.review = Review(rewind.parent.seq, rewind.event.effects)
        return self._seen_end is None or await super()._append(session, rewind, reply)
