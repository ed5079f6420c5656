"""Bounds the bytes that all requests hold together: their bodies, and what they have read of logs.

A request that finds no room waits. The newest goes first, and other tokens go before the one that has just
had room. After `WAIT_SECONDS` it gets 503, but a stream waits on. One request at a time may go over the
limit, so a session of any size can be read, and requests that each hold a part cannot wait for one another
for good. A limited token's requests may take half of the limit.

A body is held with 32 bytes for each JSON value. A stream holds one page of the log, and any other read what
it has read, until its answer is sent. A kept file holds 64 MiB until its size is known. A chat request holds
its body and the last turns, or the whole thread if an AG-UI client's list differs, and after that only what
its stream still needs: open calls' arguments, messages that the log lacks, or an answer that is not streamed.
"""

import asyncio
import bisect
import gc
import itertools
from collections import Counter
from collections.abc import Awaitable
from contextvars import ContextVar
from typing import NamedTuple

from wakeline.gateway.errors import Overloaded

WAIT_SECONDS = 30
_FREE_BYTES = 64 << 10
"""A request that holds no more is not counted, so a cancel or a token never waits."""
_SMALL_BYTES = 1 << 20
"""Requests that hold no more have as much room again, which large ones cannot take."""
_GARBAGE_BYTES = 32 << 20


class Claim:
    """What one request holds. With `kept`, it lets go of all but that before it reads each page."""

    def __init__(self, pool: "MemoryPool", number: int) -> None:
        self._pool, self.number = pool, number
        self.held = self.counted = 0
        self.token_id = ""
        self.kept: int | None = None
        self.is_closed = False

    @property
    def is_in_the_way(self) -> bool:
        return self._pool.blocks_a_waiter(self)

    def reserve(self, size: int, is_extra: bool = False) -> Awaitable[None] | None:
        """None if there is room. Otherwise the wait for it, which may raise Overloaded."""
        if self.kept is not None and not is_extra:
            self.keep(self.kept)
        return None if self._pool.take(self, size) else self._pool.wait(self, size)

    def keep(self, size: int) -> None:
        self.kept = size
        if not self.is_closed:
            self._pool.release(self, size)

    def close(self) -> None:
        self.is_closed = True
        self._pool.note_garbage(self.held)
        self._pool.release(self)


current_claim: ContextVar[Claim] = ContextVar("current_claim")


class _Waiter(NamedTuple):
    claim: Claim
    size: int
    admitted: asyncio.Event


class MemoryPool:
    def __init__(self, limit_bytes: int) -> None:
        self._limit, self._used = limit_bytes, 0
        self._by_token = Counter[str]()
        self._over_limit: Claim | None = None
        self._waiters: list[_Waiter] = []
        self._numbers, self._garbage = itertools.count(), 0

    def claim(self) -> Claim:
        return Claim(self, next(self._numbers))

    def take(self, claim: Claim, size: int) -> bool:
        held = claim.held + size
        # A request that has failed may leave reads behind, and nobody would release those.
        if size and claim is not self._over_limit and not claim.is_closed:
            if self._fits(claim, held):
                self._count(claim, held)
            elif self._over_limit is None:
                self._count(claim, 0)
                self._over_limit = claim
            else:
                return False
        claim.held = held
        return True

    async def wait(self, claim: Claim, size: int) -> None:
        waiter = _Waiter(claim, size, asyncio.Event())
        # The newest goes first, or it would wait until each stalled reader before it had been dropped.
        bisect.insort(self._waiters, waiter, key=lambda each: -each.claim.number)
        try:
            async with asyncio.timeout(WAIT_SECONDS):
                await waiter.admitted.wait()
        except TimeoutError:
            raise Overloaded("The gateway has no room for a request this large now (--buffer).") from None
        finally:
            if not waiter.admitted.is_set():
                self._waiters.remove(waiter)

    def blocks_a_waiter(self, claim: Claim) -> bool:
        if claim is self._over_limit:
            return bool(self._waiters)
        return claim.counted > 0 and any(self._needs_room_of(each, claim) for each in self._waiters)

    def note_garbage(self, size: int) -> None:
        """A request that was cut off leaves reference cycles, and Python collects by count, not by size."""
        self._garbage += size if size > _SMALL_BYTES else 0
        if self._garbage >= _GARBAGE_BYTES:
            self._garbage = 0
            asyncio.get_running_loop().call_soon(gc.collect)

    def release(self, claim: Claim, kept: int = 0) -> None:
        before, claim.held = (self._used, self._over_limit), kept
        if claim is self._over_limit and self._fits(claim, kept):
            self._over_limit = None
        if claim is not self._over_limit:
            self._count(claim, kept)
        if (self._used, self._over_limit) == before:
            return
        # Other tokens go first, or one could pass the place over the limit among its own requests.
        for waiter in sorted(self._waiters, key=lambda each: each.claim.token_id == claim.token_id):
            if self.take(waiter.claim, waiter.size):
                waiter.admitted.set()
        self._waiters = [each for each in self._waiters if not each.admitted.is_set()]

    def _needs_room_of(self, waiter: _Waiter, holder: Claim) -> bool:
        claim, held = waiter.claim, waiter.claim.held + waiter.size
        if claim is holder or held > self._share(claim, held):
            return False  # Only the place over the limit is large enough.
        return claim.token_id == holder.token_id or self._is_within_share(claim, held)

    def _room(self, held: int) -> int:
        return self._limit * (2 if held <= _SMALL_BYTES else 1)

    def _share(self, claim: Claim, held: int) -> int:
        return self._limit // 2 if claim.token_id else self._room(held)

    def _is_within_share(self, claim: Claim, held: int) -> bool:
        return self._by_token[claim.token_id] - claim.counted + held <= self._share(claim, held)

    def _fits(self, claim: Claim, held: int) -> bool:
        has_room = self._used - claim.counted + held <= self._room(held)
        return held <= _FREE_BYTES or (has_room and self._is_within_share(claim, held))

    def _count(self, claim: Claim, held: int) -> None:
        size = held if held > _FREE_BYTES else 0
        more, claim.counted = size - claim.counted, size
        self._used += more
        self._by_token[claim.token_id] += more
        if not self._by_token[claim.token_id]:
            del self._by_token[claim.token_id]
