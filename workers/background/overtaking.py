"""Lets some entries of the prompts stream overtake others, while intake is behind.

Entries of small groups overtake those of large ones, but never their own session's. While prompts are held
for lack of memory, cancels, decisions and signals overtake them all.

An entry that overtakes does not move its partition's `forwarded` id, but forwarding it twice is still safe:
its run's id is a hash of the entry, and a session accepts each run once.
"""

import asyncio
import contextlib
import math
import time
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from wakeline.kernel.log.commands import Prompt
from wakeline.kernel.types.errors import Refused
from wakeline.store.connection.link import CommandError
from wakeline.store.scheduling import tenant_usage
from wakeline.store.sessions import inbox
from wakeline.store.shared import agents, streams
from wakeline.workers.background import signals
from wakeline.workers.background.entries import Submission, read_entry, session_of
from wakeline.workers.background.waiting_entries import PROMPT_OPS, START, WaitingEntries
from wakeline.workers.runtime.services import Services

_PAGES_PER_ROUND = 16
_MAX_KNOWN = 250_000
_MAX_AT_ONCE = 64
_MAX_BYTES_AT_ONCE = 4 << 20
_AGENTS_SECONDS = 5


class PageProgress(NamedTuple):
    """The entries of a page that have left the stream, and those at which a partition has stalled.

    `is_held`: one has stalled because Redis is nearly full.
    """

    done: list[str]
    stalled: list[str]
    is_held: bool


class Overtaking:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._agents: set[bytes] = set()
        self._agents_at = -math.inf
        self._reset()

    def _reset(self) -> None:
        self._outage = self._services.store.link.last_outage
        self._waiting, self._signals_seen = WaitingEntries(), START
        self._prompted: set[int] = set()
        """The hashes of the sessions with a prompt before `_signals_seen`."""

    async def after_page(self, first: str, progress: PageProgress, *, is_behind: bool) -> bool:
        """`first` is the id of the page's first entry. Returns whether any overtook, unless held."""
        # A failover may have changed the stream's end.
        if not is_behind or self._outage != self._services.store.link.last_outage:
            self._reset()
        for entry in progress.done:
            self._waiting.remove(entry.encode())
        self._waiting.remove_before(first)
        if progress.is_held:
            await self._forward_signals()
        elif is_behind:
            await self._read_ahead()
            chosen = self._waiting.choose(_MAX_AT_ONCE, map(str.encode, progress.stalled))
            gone = await self._forward(_take(chosen))
            for each in gone:
                self._waiting.remove(each)
            return bool(gone)
        return False

    async def _read_ahead(self) -> None:
        store, waiting = self._services.store, self._waiting
        if time.monotonic() - self._agents_at > _AGENTS_SECONDS:
            self._agents, self._agents_at = set(map(str.encode, await agents.names(store))), time.monotonic()
        for _ in range(_PAGES_PER_ROUND):
            if len(waiting) >= _MAX_KNOWN:
                break
            entries, has_more = await streams.read_ahead(store, waiting.last)
            for entry in entries:
                waiting.add(entry, session_of(entry, self._services.limits), self._agents)
            if not has_more:
                break

    async def _forward_signals(self) -> None:
        for _ in range(_PAGES_PER_ROUND):
            entries, has_more = await streams.read_ahead(self._services.store, self._signals_seen)
            found, behind_prompts = [], set()
            for entry in entries:
                session = hash(session_of(entry, self._services.limits))
                is_crowded = len(self._prompted) >= _MAX_KNOWN
                if entry.op not in PROMPT_OPS:
                    found.append((entry.id, entry.size))
                    if is_crowded or session in self._prompted:
                        behind_prompts.add(entry.id.decode())
                elif not is_crowded:
                    self._prompted.add(session)
            left = iter(found)
            while batch := _take(left):
                await self._forward(batch, behind_prompts)
            self._signals_seen = entries[-1].id if entries else self._signals_seen
            if not has_more:
                break

    async def _forward(self, ids: Sequence[bytes], behind_prompts: Collection[str] = ()) -> list[bytes]:
        """Returns those that have left the stream. A refused one is left for intake to handle in order.

        So is a cancel that finds nothing to end, if it is behind a prompt that it may be meant for.
        """
        store, limits = self._services.store, self._services.limits
        entries = await asyncio.gather(*(streams.read_prompt(store, each.decode()) for each in ids))
        found = [read_entry(entry, limits) for entry in entries if entry]
        tenants = (each.command.tenant for each in found if isinstance(each.command, Prompt))
        over_quota = await tenant_usage.over(store, tenants, limits.max_tenant_bytes)
        if self._outage != store.link.last_outage:
            return []
        async with asyncio.TaskGroup() as group:
            accepted = [group.create_task(self._accept(each, over_quota)) for each in found]
            applied = await signals.apply_all(store, filter(signals.is_signal, found), limits)
        done = [each.entry.id for each, task in zip(found, accepted, strict=True) if task.result()]
        for entry_id, result in applied.items():
            if result is True or (result is False and entry_id not in behind_prompts):
                done.append(entry_id)
        await streams.drop_prompts(store, done)
        missing = [each for each, entry in zip(ids, entries, strict=True) if not entry]
        return [*map(str.encode, done), *missing]

    async def _accept(self, submission: Submission, over_quota: Collection[str]) -> bool:
        store, limits = self._services.store, self._services.limits
        _, session, address, command = submission
        with contextlib.suppress(Refused, CommandError):
            if isinstance(command, Prompt):
                await inbox.accept(store, session, command, limits, address, over_quota)
                return True
        return False


def _take(entries: Iterable[tuple[bytes, int]]) -> list[bytes]:
    """As many of the ids as one round may read."""
    taken, room = [], _MAX_BYTES_AT_ONCE
    for entry, size in entries:
        taken.append(entry)
        if (room := room - size) <= 0 or len(taken) == _MAX_AT_ONCE:
            break
    return taken
