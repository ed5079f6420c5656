"""The keys of the prompts that a session has accepted, and that are not in its log yet."""

import contextlib

import msgspec

from wakeline.client.connection import Connection
from wakeline.store.sessions import paging


class _Keyed(msgspec.Struct):
    key: str | None = None


async def queued_keys(connection: Connection, session: str) -> list[str]:
    """Read these before the log, since a prompt moves from here to there."""
    store, keys = await connection.locate(session)
    found = []
    async for _, fields in paging.entries_of(store.link, keys.inbox):
        with contextlib.suppress(msgspec.DecodeError):  # A worker fails the run of a damaged one.
            found.append(msgspec.json.decode(fields[fields.index(b"prompt") + 1], type=_Keyed).key)
    return [each for each in found if each]
