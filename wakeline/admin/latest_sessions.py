"""Lists all sessions, the latest first.

The index of activity lacks those with no event, and those that have long been idle. They follow, by id.
"""

import asyncio
import re

from msgspec import Struct

from wakeline.client import listings
from wakeline.client.connection import Connection
from wakeline.kernel.admission.checks import checked_ms
from wakeline.kernel.log.formats import BASE_FORMAT
from wakeline.kernel.types.times import ms_of
from wakeline.projections.projector import list_sessions, listed
from wakeline.projections.sessions import Session
from wakeline.store.scheduling import leases
from wakeline.store.scheduling.backlog import backlog
from wakeline.store.sessions import index
from wakeline.store.shared.run_index import LAST_MS
from wakeline.store.store import Store

_FEW = 200
"""So many are read whole, and sorted."""
_SEARCHED_AT_ONCE = 500
_REST_CURSOR = re.compile(r"before (\d{1,16}) (.*)", re.DOTALL)


class SessionPage(Struct):
    """`after` is where the list goes on. The page may be short, or empty, and still have one."""

    sessions: list[Session]
    after: str | None = None
    is_by_id: bool = False


async def latest_sessions(
    connection: Connection, prefix: str, status: str | None, after: str | None, limit: int
) -> SessionPage:
    store = await connection.store()

    def matching(rows: list[Session]) -> list[Session]:
        return [row for row in rows if status in (None, row.status)]

    if not after and await index.session_count(store, prefix) <= _FEW:
        rows = matching(await list_sessions(store, prefix=prefix, after=None, limit=_FEW))
        return SessionPage(sorted(rows, key=_active_ms, reverse=True))
    if not after and store.format < BASE_FORMAT:
        return SessionPage([], f"before {LAST_MS} ")
    if rest := _REST_CURSOR.fullmatch(after or ""):
        seen = await list_sessions(store, prefix=prefix, after=rest[2] or None, limit=_SEARCHED_AT_ONCE)
        found = [row for row in matching(seen) if not row.updated or ms_of(row.updated) < int(rest[1])]
        last = _last_taken(found, limit, seen, _SEARCHED_AT_ONCE)
        return SessionPage(found[:limit], f"before {rest[1]} {last.session}" if last else None, bool(found))
    asked = _SEARCHED_AT_ONCE if status else limit + 1
    seen = await listings.page_of_sessions(connection, prefix, asked, after, "activity")
    found, new = matching(seen), [] if after else matching(await _not_started(store, prefix))
    if last := _last_taken(found, limit, seen, asked):
        return SessionPage(new + found[:limit], listings.activity_cursor(last))
    end = listings.ACTIVITY_CURSOR.fullmatch(listings.activity_cursor(seen[-1]) if seen else after or "")
    return SessionPage(new + found, f"before {checked_ms('after', end[1]) if end else LAST_MS} ")


def _active_ms(row: Session) -> int:
    return ms_of(row.updated) if row.updated else LAST_MS if row.queued else 0


def _last_taken(found: list[Session], limit: int, seen: list[Session], asked: int) -> Session | None:
    """The row after which the list goes on. None if it has ended."""
    return found[limit - 1] if len(found) > limit else seen[-1] if len(seen) == asked else None


async def _not_started(store: Store, prefix: str) -> list[Session]:
    """Sessions whose first prompt waits for a worker. They have no event yet, and so no time."""
    due = await asyncio.gather(*(leases.due_sessions(store, queue, _FEW) for queue in await backlog(store)))
    names = sorted({name for each in due for name in each if name.startswith(prefix)})[:_FEW]
    rows = await asyncio.gather(*(listed(store, store.keys.of(name)) for name in names))
    return [row for row in rows if row.updated is None]
