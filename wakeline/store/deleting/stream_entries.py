"""Finds and removes a session's entries in the prompts, results and dead streams."""

import re
from collections.abc import AsyncIterator, Collection, Mapping, Sequence

from wakeline.store.deleting import finder
from wakeline.store.scripts import Script
from wakeline.store.sessions.outbox import NO_MESSAGE
from wakeline.store.shared.streams import HEADER_FIELDS, Header
from wakeline.store.store import Store

_REMOVE_RESULTS = Script("deleting/remove_results")
_AT_ONCE = 128


async def last_prompt(store: Store) -> bytes:
    return await finder.last_id(store, store.keys.prompts)


async def prompt_headers(store: Store, through: bytes) -> AsyncIterator[Header]:
    """The headers of the entries in the prompts stream. Their sizes are not read."""
    async for rows, _ in finder.pages(
        store, store.keys.prompts, HEADER_FIELDS, finder.START, through, step=1
    ):
        for entry, *values in rows:
            yield Header(entry, 0, *values)


async def remove_prompts(store: Store, entries: Sequence[bytes]) -> None:
    await _remove(store, store.keys.prompts, entries)


async def remove_results(store: Store, reply_to: str, runs: Collection[bytes]) -> None:
    stream = store.keys.results(reply_to)
    found = await finder.find(store, stream, ("run", "deleted"), runs)
    entries = [entry for entry, _, is_redacted in found if not is_redacted]
    for first in range(0, len(entries), _AT_ONCE):
        arguments = (NO_MESSAGE.encode(), *entries[first : first + _AT_ONCE])
        await store.link.run(_REMOVE_RESULTS, (stream,), arguments, confirm=True)


async def has_dead(store: Store, session: str) -> bool:
    return bool(await finder.find(store, store.keys.dead, ("session", "prompt"), {session.encode()}))


async def remove_dead(store: Store, through: Mapping[bytes, bytes]) -> None:
    """`through` maps each deleted session to the last id in the prompts stream that belongs to it."""
    found = await finder.find(store, store.keys.dead, ("session", "prompt"), through)
    entries = [entry for entry, session, prompt in found if not _is_later(prompt, through[session])]
    await _remove(store, store.keys.dead, entries)


def _is_later(prompt: bytes, last: bytes) -> bool:
    """A client's prompt is named by its run, and a damaged entry names none."""
    return re.fullmatch(rb"\d{1,20}-\d{1,20}", prompt) is not None and finder.is_after(prompt, last)


async def _remove(store: Store, stream: bytes, entries: Sequence[bytes]) -> None:
    for first in range(0, len(entries), _AT_ONCE):
        await store.link.call("XDEL", stream, *entries[first : first + _AT_ONCE], confirm=True)
