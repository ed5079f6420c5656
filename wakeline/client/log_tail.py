"""Reads a session from its end, so that the cost depends on what is asked for and not on its length."""

import itertools
from collections.abc import Callable

from wakeline.client.connection import Connection
from wakeline.kernel.log.commits import Position, damaged_log
from wakeline.kernel.log.events import Commit, Event, RunEnded, UserMessage
from wakeline.kernel.types.errors import StorageError
from wakeline.store.keys import SessionKeys
from wakeline.store.sessions import inbox, log, open_prompts
from wakeline.store.sessions.open_prompts import OpenPrompts as OpenPrompts
from wakeline.store.store import Store

_FIRST_EVENTS = 8
"""A turn with no tool call has about as many."""


async def read_tail(
    connection: Connection, session: str, is_enough: Callable[[list[Event]], bool]
) -> list[Event]:
    """The log's last commits: twice as many events each time, until they are enough. Raises NotFound."""
    while True:
        store, keys, head = await connection.existing(session)
        found: list[Event] = []
        end = head.position
        try:
            while end.seq and not (found and is_enough(found)):
                found = await _commits_before(store, keys, end, max(len(found), _FIRST_EVENTS)) + found
                end = Position(found[0].seq - 1, next(each.parent for each in found if type(each) is Commit))
            return found
        except StorageError:
            if not await log.was_rewound(store, keys, head.position):
                raise


async def _commits_before(store: Store, keys: SessionKeys, end: Position, events: int) -> list[Event]:
    found = await log.commit_holding(store, keys, end.seq - events + 1) if end.seq > events else []
    if end.seq > events and not found:
        raise damaged_log(keys.session, f"it does not reach its last commit, at {end.seq}")
    pages = [page async for page in log.pages(store, keys, log.end_of(found) if found else Position(), end)]
    return [*found, *itertools.chain(*pages)]


async def prompts_open_after(connection: Connection, session: str, seq: int) -> OpenPrompts:
    """The accepted prompts that had no outcome by `seq`, less those whose time has not come."""
    store, keys = await connection.locate(session)
    found = await open_prompts.read(store, keys)
    if found.seq > seq and (end := await log.end(store, keys)):
        for event in await log.events(store, keys, end, seq, found.seq - seq):
            if isinstance(event, RunEnded):
                found.runs.update((event.run or "", *event.joined))
            elif type(event) is UserMessage and event.prompt:
                found.runs.add(event.prompt)
    return found


async def run_with_key(connection: Connection, session: str, key: str) -> str:
    """Raises NotFound if the session has had no such key, or has forgotten it."""
    return await inbox.run_with_key(await connection.store(), session, key)
