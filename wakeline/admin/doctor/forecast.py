"""Estimates when Redis's memory runs out, from the ages and sizes of a sample of the sessions."""

import asyncio
import contextlib
import math
from collections.abc import Sequence
from typing import NamedTuple

from wakeline.admin.doctor.server_checks import Check, memory_of, size_text
from wakeline.admin.wording import duration
from wakeline.kernel.types.definition import ARCHIVE_AFTER_MS
from wakeline.kernel.types.errors import SetupError, StorageError
from wakeline.projections import projector, stored_rows
from wakeline.projections.sessions import Row
from wakeline.store.archive import location
from wakeline.store.archive.segments import Stub
from wakeline.store.backups import snapshots
from wakeline.store.backups.parts import Summary
from wakeline.store.connection import server
from wakeline.store.connection.link import CommandError
from wakeline.store.inspection import sizes
from wakeline.store.keys import SessionKeys
from wakeline.store.sessions import index
from wakeline.store.shared import agents, views
from wakeline.store.store import Store

_SAMPLE = 512
_HOUR, _DAY = 3600, 86400
_LONGEST_LOOK_BACK = 7 * _DAY
_HORIZON = 3650 * _DAY
_ALERT = 14 * _DAY
_SHORTEST_WAIT = 60
_ADVICE = (
    "Give agents a `retention`, export and delete old sessions, or raise `maxmemory`. "
    "With an archive (WAKELINE_ARCHIVE), an idle session keeps only a stub in Redis."
)


class Sampled(NamedTuple):
    """One sampled session. Times are in seconds ago, and `size` is scaled up to all that it represents."""

    size: float
    created: float
    updated: float
    retention: float = math.inf
    wakes_in: float = 0
    """Retention spares it until a delayed prompt or a tool's wait is due, and counts from then."""
    gives_way: bool = False
    """It goes to the archive early if memory is short."""

    def pace(self, look_back: float) -> float:
        """Its share of the bytes written a second, if it grew evenly. Retention shortens what can be seen."""
        seen = min(look_back, self.retention)
        if self.updated > seen:
            return 0
        share = 1 if self.created <= seen else (seen - self.updated) / (self.created - self.updated)
        return self.size * share / seen


async def forecast(store: Store) -> list[Check]:
    masters = await server.masters(store.link)
    try:
        sample = await _sampled(store, all(int(each.facts.get("maxmemory", 0)) for each in masters))
    except (CommandError, SetupError):
        return [Check("forecast", "warning", "The server does not tell sizes.", "Allow MEMORY USAGE.")]
    rooms = [limit - used for used, limit in (memory_of(each.facts) for each in masters) if limit]
    # Partitions spread evenly, so the master with the least room fills first.
    return [judge(sample, min(rooms) * len(rooms) if rooms else None)] if sample else []


def judge(sample: Sequence[Sampled], free: int | None) -> Check:
    look_back = min(max(_HOUR, *(each.created for each in sample)), _LONGEST_LOOK_BACK)
    paces = [each.pace(look_back) for each in sample]

    def growth(seconds: float, is_pressed: bool = False) -> float:
        return sum(
            -each.size
            if is_pressed and each.gives_way
            else pace * min(seconds, each.wakes_in + each.retention)
            - each.size * (seconds + (-each.wakes_in or each.updated) >= each.retention)
            for each, pace in zip(sample, paces, strict=True)
        )

    facts = (
        f"Sessions take {size_text(sum(each.size for each in sample))}. At the pace of the last "
        f"{duration(look_back)}, {size_text(sum(paces) * _DAY)} is written a day"
    )
    if free is None:
        return Check("forecast", "ok", f"{facts}.")
    seconds = 60.0
    while seconds < _HORIZON and growth(seconds, is_pressed=True) < free:
        seconds *= 1.02
    if seconds < _HORIZON:
        message = f"{facts}, and memory runs out in about {duration(seconds)}."
        if free <= 0:
            message = f"{facts}, and memory has run out."
        return (
            Check("forecast", "warning", message, _ADVICE)
            if seconds < _ALERT
            else Check("forecast", "ok", message)
        )
    if any(paces) and growth(_HORIZON) == growth(2 * _HORIZON):
        level = sum(each.size for each in sample) + growth(_HORIZON)
        return Check("forecast", "ok", f"{facts}, and retention holds them at about {size_text(level)}.")
    return Check("forecast", "ok", f"{facts}, and memory lasts for over 10 years.")


async def _sampled(store: Store, has_limit: bool) -> list[Sampled]:
    """With an archive a session is two samples: its stub, and the rest, which is kept for `archive_after`."""
    has_archive, waits_ms = await location.bucket_of(store), await agents.archive_waits_ms(store)
    chosen, retentions_ms = await sizes.sample(store, _SAMPLE), await agents.retentions_ms(store)
    weight = await index.session_count(store) / max(len(chosen), 1)

    async def measure(keys: SessionKeys) -> list[Sampled]:
        head, stub, now = Summary(session=keys.session), Stub(), store.clock.now_ms() / 1000
        with contextlib.suppress(StorageError, ValueError, LookupError):  # `verify` reports damage.
            stub = await sizes.stub_of(store, keys)
            head = await snapshots.summary(store, keys, is_rough=True) or head
        row = await _stored_row(store, keys) if stub.last else (await projector.exact_row(store, keys))[0]
        # A session with only delayed prompts has no events, which would give its age and its agent.
        times = (row.created or head.updated, row.updated or head.updated)
        created, updated = (max(now - at.timestamp(), 0) if at else 0 for at in times)
        retention = retentions_ms.get(row.agent or (head.delayed.agent if head.delayed else ""), math.inf)
        timers = (head.delayed, None if head.asking else head.due)
        wakes_in = max([0, *(each.at_ms / 1000 - now for each in timers if each)])
        size = await sizes.size_of(store, keys) * weight
        whole = Sampled(size, created, updated, retention / 1000, wakes_in)
        if not has_archive or head.asking or wakes_in or stub.seq == head.seq:
            return [whole]
        stays = min(size, sizes.ARCHIVED_BYTES * weight)
        wait = max(min(retention, waits_ms.get(head.agent or "", ARCHIVE_AFTER_MS)) / 1000, _SHORTEST_WAIT)
        rest = Sampled(
            size - stays, max(min(created, now - stub.seconds), updated), updated, wait, 0, has_limit
        )
        return [whole._replace(size=stays), rest]

    return [each for found in await asyncio.gather(*map(measure, chosen)) for each in found]


async def _stored_row(store: Store, keys: SessionKeys) -> Row:
    """To bring it up to date might need the archive."""
    [stored] = await views.read_rows(store, keys.partition, projector.VIEW, [keys.session])
    with contextlib.suppress(ValueError):
        return stored_rows.decode(stored) if stored else Row()
    return Row()
