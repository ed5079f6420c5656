"""Deletes a session, its children, and their entries in the public streams.

One script turns the session into a tombstone and lists the delete as unfinished. The other data is in other
slots, and removing it is idempotent. The caller does so at once, and a worker takes over if the caller dies.
"""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import TypeVar

from wakeline.kernel.types.errors import NewerFormat, NotFound
from wakeline.kernel.types.limits import Limits
from wakeline.projections import spending
from wakeline.store.archive import location, uploads
from wakeline.store.connection.bucket import ArchiveAway
from wakeline.store.deleting import finder, stream_entries, tombstones
from wakeline.store.deleting.tombstones import DeleteRequest, Tombstone
from wakeline.store.shared import run_index, views
from wakeline.store.store import Store
from wakeline.workers.background import entries
from wakeline.workers.background.waiting_entries import PROMPT_OPS
from wakeline.workers.common.logs import log

T = TypeVar("T")
R = TypeVar("R")

_AT_ONCE = 64
_CLAIMED_AT_ONCE = 256
_POLL_SECONDS = 7


async def delete(store: Store, session: str, limits: Limits) -> None:
    order = DeleteRequest(session, "existing", await stream_entries.last_prompt(store))
    [result] = await delete_all(store, [order])
    if result == "missing":
        result = await _delete_from_streams(store, order, limits)
    if result == "missing":
        raise NotFound(f"There is no session {session!r} in the namespace {store.keys.namespace!r}.")
    if result == "format":
        raise NewerFormat(f"Session {session!r}")
    if not await finish(store, [session], limits):
        raise NewerFormat(f"Session {session!r} is deleted, but one of its children")


async def delete_all(store: Store, orders: Sequence[DeleteRequest]) -> list[tombstones.DeleteResult]:
    await spending.catch_up(store, [order.session for order in orders])
    return await _for_each(partial(tombstones.delete, store, views=await views.with_rows(store)), orders)


async def finish(store: Store, sessions: Sequence[str], limits: Limits) -> bool:
    """Delete these tombstoned sessions' descendants and stream entries. Each stream is searched once.

    False if a descendant is of a newer format. Its ancestors then stay listed, for a newer worker to finish.
    """
    generations: list[list[Tombstone]] = []
    left: set[str] = set()
    while sessions:
        generations.append(await _for_each(partial(tombstones.read, store), sessions))
        orders = [child for each in generations[-1] for child in each.children]
        results = await delete_all(store, orders) if orders else []
        sessions = [each.session for each, result in zip(orders, results, strict=True) if result == "deleted"]
        left.update(each.session for each, result in zip(orders, results, strict=True) if result == "format")
    deleted = [each for generation in generations for each in generation]
    await _remove_traces(store, deleted, limits)
    await run_index.trim(store, dict.fromkeys(each.keys.partition.runs for each in deleted))
    # Parents come last, so that a second `delete` can find everything that an interrupted one left.
    for generation in reversed(generations):
        left |= {each.keys.session for each in generation if left & {kid.session for kid in each.children}}
        finished = [each for each in generation if each.keys.session not in left]
        await _for_each(partial(tombstones.finish, store), finished)
    await _sweep_archive(store, deleted)
    return not left


async def _sweep_archive(store: Store, deleted: Sequence[Tombstone]) -> None:
    """The delete is on record, so any worker finishes this."""
    try:
        if deleted and (bucket := await location.bucket_of(store)):
            await uploads.sweep(store, bucket, {each.keys.partition for each in deleted}, len(deleted))
    except ArchiveAway as fault:
        log.warning("%s A worker removes the deleted sessions from it when it can.", fault)


async def finish_abandoned(store: Store, limits: Limits) -> None:
    while True:
        claims = await asyncio.gather(
            *(tombstones.claim_unfinished(store, each, _CLAIMED_AT_ONCE) for each in store.keys.partitions)
        )
        if sessions := [session for claimed in claims for session in claimed]:
            await finish(store, sessions, limits)
        else:
            await asyncio.sleep(_POLL_SECONDS)


async def unforwarded(store: Store, through: bytes, limits: Limits) -> set[str]:
    """The sessions that have entries in the prompts stream."""
    return {entries.session_of(each, limits) async for each in stream_entries.prompt_headers(store, through)}


async def _delete_from_streams(store: Store, order: DeleteRequest, limits: Limits) -> tombstones.DeleteResult:
    """Delete a session that is only in the streams, because no worker is up or all its entries were refused.

    An entry moves from the prompts stream to its partition, and from there to the dead stream. Searching in
    the same order cannot miss it.
    """
    if order.session not in await unforwarded(store, order.through, limits):
        [result] = await delete_all(store, [order])
        if result != "missing" or not await stream_entries.has_dead(store, order.session):
            return result
    return (await delete_all(store, [order._replace(scope="any")]))[0]


async def _remove_traces(store: Store, deleted: Sequence[Tombstone], limits: Limits) -> None:
    through = {each.keys.name: each.through for each in deleted}
    dropped = []
    async for entry in stream_entries.prompt_headers(store, await stream_entries.last_prompt(store)):
        session = entries.session_of(entry, limits)
        if (last := through.get(session.encode())) and not finder.is_after(entry.id, last):
            dropped.append(entry.id)
            if entry.op in PROMPT_OPS:
                await tombstones.drop_entry(store, store.keys.of(session), entries.address_of(entry))
    await stream_entries.remove_prompts(store, dropped)

    runs: dict[str, set[bytes]] = defaultdict(set)
    for each in deleted:
        for name in each.reply_names:
            runs[name].update(each.runs)
    await _for_each(lambda name: stream_entries.remove_results(store, name, runs[name]), list(runs))
    await stream_entries.remove_dead(store, through)


async def _for_each(work: Callable[[T], Awaitable[R]], items: Sequence[T]) -> list[R]:
    """Run `work` on the items in small batches, since runs share the connection."""
    done: list[R] = []
    for first in range(0, len(items), _AT_ONCE):
        done += await asyncio.gather(*map(work, items[first : first + _AT_ONCE]))
    return done
