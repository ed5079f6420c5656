"""Bounds what one limited token takes of a gateway's open files and of its time.

JSON takes time to decode by the value, so a token's large bodies are checked one at a time. After each, the
next waits for a multiple of the CPU time that it took, even if it was refused.
"""

import asyncio
import contextlib
import time
from dataclasses import dataclass, field

from wakeline.gateway.connections import most_connections
from wakeline.gateway.errors import Rejected

MAX_OPEN_REQUESTS = 1000
_LONGEST_TURN_SECONDS = 1
"""A request may wait for memory that the next in line holds."""
_PAUSE_PER_CPU_SECOND = 3


@dataclass
class _Load:
    open_requests: int = 0
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    pause: asyncio.Task[None] | None = None


class TokenLoads:
    """It knows a token only while that has a request open, or pauses after one."""

    def __init__(self) -> None:
        self._most_open = max(min(MAX_OPEN_REQUESTS, most_connections() // 4), 1)
        self._loads: dict[str, _Load] = {}

    def open(self, token_id: str) -> None:
        load = self._loads.setdefault(token_id, _Load())
        if load.open_requests >= self._most_open:
            raise Rejected(
                429,
                "limit",
                f"The token has {self._most_open:,} open requests at this gateway, the limit for one token. "
                "Close a stream, or give each viewer a token of its own.",
            )
        load.open_requests += 1

    def close(self, token_id: str) -> None:
        self._loads[token_id].open_requests -= 1
        self._forget_if_idle(token_id)

    async def take_turn(self, token_id: str, answered: asyncio.Event) -> None:
        """Checking a large body holds up all requests, even if it is then refused.

        So a token's are checked one at a time, and each is followed by a pause in proportion to its cost.
        """
        load = self._loads[token_id]
        await load.turn.acquire()
        load.pause = asyncio.create_task(self._end_turn(token_id, answered, time.thread_time()))

    async def _end_turn(self, token_id: str, answered: asyncio.Event, began: float) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(answered.wait(), _LONGEST_TURN_SECONDS)
        await asyncio.sleep((time.thread_time() - began) * _PAUSE_PER_CPU_SECOND)
        self._loads[token_id].turn.release()
        self._forget_if_idle(token_id)

    def _forget_if_idle(self, token_id: str) -> None:
        load = self._loads[token_id]
        if not (load.open_requests or load.turn.locked()):
            del self._loads[token_id]
