"""Waiting until every replica that could be promoted has what a connection has written or read.

Redis does not promise to promote a replica that has the write, so all must confirm. `WAIT` counts only its
connection's own writes, and a read or a resend makes none, so a marker key is written first. It also blocks
its connection, so these commands have one of their own, where one `WAIT` serves a whole batch. A short count
leaves the write's fate open, and the command is sent again.
"""

import asyncio
from collections.abc import Awaitable

from redis.exceptions import AskError, OutOfMemoryError, RedisError

from wakeline.store.connection.channel import Argument, Channel
from wakeline.store.scripts import Script

_WAIT_MS = 1000
_MARK_MS = 60_000
_MARK_WHEN_FULL = Script("shared/mark")


class NotReplicated(RedisError):
    """Too few replicas confirmed. The master has the write, but a failover may lose it."""

    def __init__(self, confirmed: int, needed: int, online: int) -> None:
        super().__init__(f"{confirmed} of {needed}")
        self.online = online


def needed(promotable: int, online: int) -> int:
    """How many replicas must confirm. A master that has been replaced has none left, so 0 is never enough."""
    return max(promotable, online, 1)


class Barrier:
    """Batches waits for replicas: one `WAIT` covers all commands that were sent since the previous one."""

    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self._next: asyncio.Task[Exception | None] | None = None
        self._lock = asyncio.Lock()
        self._marks: set[bytes] = set()
        self._promotable = 0
        self._online = 0

    def join(self, mark: bytes | None, promotable: int) -> Awaitable[Exception | None]:
        """Call this right after sending a command. The result is the error, or None once it is replicated.

        `WAIT` counts only the connection's own writes, and a read or a resend makes none. So `mark`, a key
        of the same server, is written first.
        """
        if mark:
            self._marks.add(mark)
        self._promotable = promotable
        self._next = self._next or asyncio.create_task(self._wait())
        return asyncio.shield(self._next)

    async def _wait(self) -> Exception | None:
        async with self._lock:
            marks, self._marks, self._next = self._marks, set(), None
            while True:
                asked = self._needed
                try:
                    count = await self._count(marks.pop() if marks else None, asked)
                except (RedisError, OSError) as fault:
                    # Any one marker will do, and a migrating slot must not hold up commands for other slots.
                    if isinstance(fault, AskError) and marks:
                        continue
                    return fault
                if count >= self._needed:
                    return None
                if count < asked:
                    return NotReplicated(count, self._needed, self._online)
                # The master has more replicas than were asked for.

    async def _count(self, mark: bytes | None, asked: int) -> int:
        if not mark:
            return await self._count_after(asked)
        try:
            return await self._count_after(asked, ("SET", mark, 1, "PX", _MARK_MS))
        except OutOfMemoryError:  # A delete must go through, and be confirmed.
            return await self._count_after(asked, (b"EVAL", _MARK_WHEN_FULL.source, 1, mark, _MARK_MS))

    async def _count_after(self, asked: int, *commands: tuple[Argument, ...]) -> int:
        *_, count, facts = await self.channel.ask_all(
            *commands, ("WAIT", asked, _WAIT_MS), ("INFO", "replication")
        )
        self._online = facts.count(b",state=online")
        return int(count)

    @property
    def _needed(self) -> int:
        return needed(self._promotable, self._online)
