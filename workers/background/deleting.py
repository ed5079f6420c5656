"""Deletes a session, its children, and what the outside streams hold of them.

One script turns the session into a tombstone and lists the delete as unfinished. The rest lies in other
slots, and is safe to do twice: whoever asked does it at once, and a worker does it for one who has died.
"""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from functools import partial
from typing import TypeVar

from wakeline.kernel.types.errors import NotFound, StorageError
from wakeline.kernel.types.limits import Limits
from wakeline.projections import spending
from wakeline.store.deleting import finder, remnants, tombstones
from wakeline.store.deleting.tombstones import Order, Tombstone
from wakeline.store.shared import views
from wakeline.store.store import Store
from wakeline.workers.background import entries

T = TypeVar("T")
R = TypeVar("R")

_AT_ONCE = 64
_CLAIMED_AT_ONCE = 256
_POLL_SECONDS = 10


async def delete(store: Store, session: str, limits: Limits) -> None:
    order = Order(session, "existing", await remnants.last_prompt(store))
    [verdict] = await carry_out(store, [order])
    if verdict == "missing":
        verdict = await _delete_unborn(store, order, limits)
    if verdict == "missing":
        raise NotFound(f"There is no session {session!r} in the namespace {store.keys.namespace!r}.")
    if verdict == "format":
        raise StorageError(f"Session {session!r} was written by a newer release. Upgrade Wakeline.")
    await finish(store, [session], limits)


async def carry_out(store: Store, orders: Sequence[Order]) -> list[tombstones.DeleteResult]:
    await spending.catch_up(store, [order.session for order in orders])
    return await _for_each(partial(tombstones.delete, store, views=await views.with_rows(store)), orders)


async def finish(store: Store, sessions: Sequence[str], limits: Limits) -> None:
    """Each stream is searched once for all of them."""
    generations: list[list[Tombstone]] = []
    while sessions:
        generations.append(await _for_each(partial(tombstones.read, store), sessions))
        orders = [child for each in generations[-1] for child in each.children]
        verdicts = await carry_out(store, orders) if orders else []
        sessions = [each.session for each, said in zip(orders, verdicts, strict=True) if said == "deleted"]
    await _remove_traces(store, [each for generation in generations for each in generation], limits)
    # Parents come last, so that a second `delete` finds its way to all that the first has left.
    for generation in reversed(generations):
        await _for_each(partial(tombstones.finish, store), generation)


async def finish_for_others(store: Store, limits: Limits) -> None:
    while True:
        claims = await asyncio.gather(
            *(tombstones.claim_unfinished(store, each, _CLAIMED_AT_ONCE) for each in store.keys.partitions)
        )
        if sessions := [session for claimed in claims for session in claimed]:
            await finish(store, sessions, limits)
        else:
            await asyncio.sleep(_POLL_SECONDS)


async def unforwarded(store: Store, through: bytes, limits: Limits) -> AsyncIterator[entries.Submission]:
    """The entries of the prompts stream. Only their sessions and addresses are of use."""
    async for entry in remnants.prompt_headers(store, through):
        yield entries.read_entry(entry, limits)


async def _delete_unborn(store: Store, order: Order, limits: Limits) -> tombstones.DeleteResult:
    """With no worker up, or if all its entries were refused, a session is only in the streams.

    An entry moves from the prompts stream to its partition, and from there to the dead stream. Looked for in
    that order, it cannot slip past.
    """
    if order.session not in {each.session async for each in unforwarded(store, order.through, limits)}:
        [verdict] = await carry_out(store, [order])
        if verdict != "missing" or not await remnants.has_dead(store, order.session):
            return verdict
    return (await carry_out(store, [order._replace(scope="any")]))[0]


async def _remove_traces(store: Store, deleted: Sequence[Tombstone], limits: Limits) -> None:
    through = {each.keys.name: each.through for each in deleted}
    dropped = [
        each
        async for each in unforwarded(store, await remnants.last_prompt(store), limits)
        if not finder.is_after(each.entry.id.encode(), through.get(each.session.encode(), finder.START))
    ]
    for entry, session, address, _ in dropped:
        if dict(zip(entry.fields[::2], entry.fields[1::2], strict=True))[b"op"] in (b"", b"prompt"):
            await tombstones.drop_entry(store, store.keys.of(session), address)
    await remnants.remove_prompts(store, [each.entry.id.encode() for each in dropped])

    runs: dict[str, set[bytes]] = defaultdict(set)
    for each in deleted:
        for name in each.reply_names:
            runs[name].update(each.runs)
    await _for_each(lambda name: remnants.remove_results(store, name, runs[name]), list(runs))
    await remnants.remove_dead(store, through)


async def _for_each(work: Callable[[T], Awaitable[R]], items: Sequence[T]) -> list[R]:
    """A few at a time, since runs share the connection."""
    done: list[R] = []
    for first in range(0, len(items), _AT_ONCE):
        done += await asyncio.gather(*map(work, items[first : first + _AT_ONCE]))
    return done
