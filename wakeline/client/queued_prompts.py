"""Finds, by its key, a prompt that a session has accepted and that is not in its log yet."""

import contextlib
from collections.abc import Callable

import msgspec

from wakeline.client.connection import Connection
from wakeline.kernel.log.commands import Prompt
from wakeline.store.sessions import paging


class _Keyed(msgspec.Struct):
    key: str | None = None


async def first_queued(
    connection: Connection, session: str, is_wanted: Callable[[str], bool]
) -> Prompt | None:
    """Call it before reading the log, since a prompt moves from here to there."""
    store, keys = await connection.locate(session)
    async for _, fields in paging.entries_of(store.link, keys.inbox):
        stored = fields[fields.index(b"prompt") + 1]
        with contextlib.suppress(msgspec.DecodeError):  # A worker fails the run of a damaged one.
            if (key := msgspec.json.decode(stored, type=_Keyed).key) and is_wanted(key):
                return msgspec.json.decode(stored, type=Prompt)
    return None
