"""Lists sessions with the latest first, also those that the index of activity does not have."""

import asyncio
from typing import Literal

from msgspec import Struct

from wakeline.client import listings
from wakeline.client.connection import Connection
from wakeline.kernel.log.formats import BASE_FORMAT
from wakeline.projections.projector import list_sessions, listed
from wakeline.projections.sessions import Session
from wakeline.store.scheduling import leases
from wakeline.store.scheduling.backlog import backlog
from wakeline.store.sessions import index
from wakeline.store.store import Store

_PAGE = 100
_FEW = 200
"""So many are read whole and sorted. So a long enough prefix finds a session of any age."""
_SEARCHED_AT_ONCE = 500


class SessionPage(Struct):
    """`after` is where the list goes on. `unlisted` tells that sessions with no recent event are left out."""

    sessions: list[Session]
    after: str | None = None
    order: Literal["id", "activity"] = "activity"
    unlisted: bool = False


async def latest_sessions(
    connection: Connection, prefix: str, status: str | None, after: str | None
) -> SessionPage:
    """With a `status` a page may be short, or empty, and still have an `after`."""
    store = await connection.store()

    def matching(rows: list[Session]) -> list[Session]:
        return [row for row in rows if status in (None, row.status)]

    if not after and await index.session_count(store, prefix) <= _FEW:
        rows = matching(await list_sessions(store, prefix=prefix, after=None, limit=_FEW))
        rows.sort(key=lambda row: (row.updated is None, row.updated, row.session), reverse=True)
        return SessionPage(rows)
    order: listings.SessionOrder = "activity" if store.format >= BASE_FORMAT else "id"
    limit = _SEARCHED_AT_ONCE if status else _PAGE + 1
    seen = await listings.page_of_sessions(connection, prefix, limit, after, order)
    found = matching(seen)
    last = found[_PAGE - 1] if len(found) > _PAGE else seen[-1] if len(seen) == limit else None
    if order == "id":
        return SessionPage(found[:_PAGE], last.session if last else None, order)
    new = [] if after else matching(await _not_started(store, prefix))
    # One may have started between the two reads.
    rows = list({row.session: row for row in (*new, *found[:_PAGE])}.values())
    return SessionPage(rows, listings.activity_cursor(last) if last else None, unlisted=last is None)


async def _not_started(store: Store, prefix: str) -> list[Session]:
    """Sessions whose first prompt waits for a worker. They have no event yet, and so no time."""
    due = await asyncio.gather(*(leases.due_sessions(store, queue, _PAGE) for queue in await backlog(store)))
    names = sorted({name for each in due for name in each if name.startswith(prefix)})[:_FEW]
    rows = await asyncio.gather(*(listed(store, store.keys.of(name)) for name in names))
    return [row for row in rows if row.updated is None]
