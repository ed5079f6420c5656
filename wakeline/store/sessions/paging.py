"""Reads a session's streams in pages that are bounded in bytes.

An entry that is larger than a page is a page of its own. A process has few of those on their way at once,
since every other command on the connection waits behind them.

A page is 256 kB. Commits of over 2 MB are read one at a time, and a fork is cut into commits of 12 MB.
"""

import asyncio
import math
from collections.abc import AsyncIterator, Awaitable, Callable
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

from wakeline.store.connection.channel import Argument
from wakeline.store.connection.link import Link
from wakeline.store.scripts import Script

Entry: TypeAlias = tuple[bytes, list[Any]]

_READ = Script("sessions/page")
ENTRIES = 64
BYTES = 256 << 10
_LARGE_BYTES = 2 << 20
_MEDIUM_AT_ONCE = 4

reserve_memory: ContextVar[Callable[[int, bool], Awaitable[None] | None]] = ContextVar(
    "reserve_memory", default=lambda size, is_extra: None
)
"""Is told the size of each page that this task reads. If there is no room yet, it returns what to await."""

_gates: WeakKeyDictionary[Link, tuple[asyncio.Semaphore, asyncio.Semaphore]] = WeakKeyDictionary()


class Page(NamedTuple):
    """`is_full`: more entries may follow. `next_bytes` is the next one's size, if that is known.

    With a `stub`, the entries that were asked for may be in the archive instead.
    """

    entries: list[Entry]
    is_full: bool
    next_bytes: int = 0
    stub: bytes | None = None


async def read(
    link: Link,
    stream: bytes,
    first: Argument,
    last: Argument,
    count: int = ENTRIES,
    *,
    confirm: bool = False,
    first_bytes: int = 0,
    is_extra: bool = False,
    head: bytes | None = None,
) -> Page:
    """The bounds are those of `XRANGE`. With `confirm`, the replicas have whatever is returned.

    `first_bytes`, from the page before, spares Redis from measuring a large entry again.
    `is_extra`: the reader still holds a page of the log. `head` is given for a log.
    """
    names = (stream, head) if head else (stream,)
    arguments = (first, last, count, BYTES)
    is_large = first_bytes > BYTES
    entries, size, left_out, *stub = (
        ([], 0, first_bytes) if is_large else await link.run(_READ, names, arguments)
    )
    is_stale = bool(entries and confirm and link.replicated)
    if (wait := reserve_memory.get()(size or left_out, is_extra)) is not None:
        entries, is_stale = [], bool(entries)
        await wait
    if is_stale:
        entries, size, left_out, *stub = await link.run(_READ, names, arguments, confirm=confirm)
    if left_out and not entries:
        async with gate(link, left_out):
            entries = await link.call("XRANGE", stream, first, last, "COUNT", 1, confirm=confirm)
        return Page(entries, True, 0, head and await link.call("HGET", head, "archive"))
    return Page(entries, bool(left_out) or len(entries) == count, left_out, *stub)


async def reserve(size: int, *, is_extra: bool = False) -> None:
    """For a page, or a part of one, that does not come from Redis."""
    if (wait := reserve_memory.get()(size, is_extra)) is not None:
        await wait


async def entries_of(link: Link, stream: bytes) -> AsyncIterator[Entry]:
    first = b"-"
    while entries := (await read(link, stream, first, "+")).entries:
        for entry in entries:
            yield entry
        first = b"(" + entries[-1][0]


def gate(link: Link, size: float = math.inf) -> asyncio.Semaphore:
    """There are two, so that an ordinary tool result does not queue behind the largest prompts."""
    if link not in _gates:
        _gates[link] = asyncio.Semaphore(_MEDIUM_AT_ONCE), asyncio.Semaphore(1)
    return _gates[link][size > _LARGE_BYTES]
