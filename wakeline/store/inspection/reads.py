"""Reads for operators' tools. They create nothing, and work on a server that workers would refuse."""

import contextlib
from collections.abc import AsyncGenerator, AsyncIterator

import msgspec

from wakeline.kernel.log.commands import Decision
from wakeline.kernel.log.commits import Position, damaged_log, unseal
from wakeline.kernel.log.events import Event
from wakeline.kernel.log.formats import BASE_FORMAT
from wakeline.kernel.types.errors import NewerFormat, NotFound, StorageError
from wakeline.store.connection.credentials import provider_from
from wakeline.store.connection.endpoint import Endpoint
from wakeline.store.connection.link import Link
from wakeline.store.deleting import tombstones
from wakeline.store.keys import Keys, SessionKeys
from wakeline.store.sessions import delays, log, paging
from wakeline.store.store import DEFAULT_PARTITIONS, Clock, Namespace, Store, read_namespace, server_ms

_PATIENCE_SECONDS = 10


class BrokenChain(StorageError):
    """The log is damaged from `seq` on."""

    def __init__(self, seq: int, error: StorageError) -> None:
        super().__init__(str(error))
        self.seq = seq


@contextlib.asynccontextmanager
async def connected(url: str) -> AsyncIterator[Link]:
    """A link on which an outage fails at once."""
    link = Link(Endpoint(url, provider_from(None)), patience=0)
    try:
        await link.call("TIME")
        yield link
    finally:
        await link.close()


@contextlib.asynccontextmanager
async def read_only(url: str, namespace: str) -> AsyncIterator[Store]:
    """Open a namespace without creating it. One that does not exist reads as empty."""
    async with connected(url) as link:
        store = await store_on(link, namespace)
        link.patience, link.endpoint.has_logged_in = _PATIENCE_SECONDS, True
        try:
            yield store
        finally:
            await store.close()


async def store_on(link: Link, namespace: str) -> Store:
    found = await read_namespace(link, namespace) or Namespace(BASE_FORMAT, DEFAULT_PARTITIONS)
    return Store(link, Keys(namespace, found.partitions), Clock(await server_ms(link)), found.format)


async def existing_head(store: Store, keys: SessionKeys) -> log.Head:
    head = await log.head(store, keys)
    if head is None:
        raise NotFound(
            f"There is no session {keys.session!r} in the namespace {store.keys.namespace!r}. "
            "`wakeline sessions` lists those there are."
        )
    return head


async def has_traces(store: Store, keys: SessionKeys) -> bool:
    """Whether anything is left of a session: its head, its log, or its place in the index."""
    if await store.link.call("EXISTS", keys.log) or (
        await store.link.call("EXISTS", keys.head) and not await tombstones.last_delete(store, keys)
    ):
        return True
    return await store.link.call("ZSCORE", keys.partition.index, keys.name) is not None


async def commits(
    store: Store, keys: SessionKeys, after: Position, until: Position
) -> AsyncGenerator[list[Event], None]:
    """Each commit's events. Unlike `log.pages`, it yields every intact commit before raising BrokenChain."""
    while after.seq < until.seq:
        try:
            page = await log.commits(store, keys, after.seq + 1, until.seq)
        except NewerFormat:
            raise
        except StorageError as error:
            raise BrokenChain(after.seq + 1, error) from None
        if not page:
            fault = f"the events from {after.seq + 1} to its head, at {until.seq}, are gone"
            raise BrokenChain(after.seq + 1, damaged_log(keys.session, fault))
        for sealed in page:
            try:
                events = unseal(keys.session, sealed, after)
            except StorageError as error:
                raise BrokenChain(sealed.position.seq, error) from None
            yield events
            after = sealed.position
    if after != until:
        fault = f"its head names another commit at {until.seq} than the log has"
        raise BrokenChain(until.seq, damaged_log(keys.session, fault))


async def queued_runs(store: Store, keys: SessionKeys) -> set[str]:
    """The ids of a session's delayed prompts, and of those in its inbox, to which they move."""
    delayed = set(await delays.runs(store, keys))
    entries = paging.entries_of(store.link, keys.inbox)
    return delayed | {fields[1].decode(errors="replace") async for _, fields in entries}


async def queue_of(store: Store, keys: SessionKeys) -> str:
    """The due set that a session is in, or empty."""
    return (await store.link.call("HGET", keys.head, "due") or b"").decode()


async def posted_decision(store: Store, keys: SessionKeys, call: str) -> Decision | None:
    """The first decision on a call among the signals that are not logged yet."""
    async for _, fields in paging.entries_of(store.link, keys.signals):
        with contextlib.suppress(ValueError, msgspec.DecodeError):
            if (decision := msgspec.json.decode(fields[-1], type=Decision)).call == call:
                return decision
    return None


async def oldest_prompt_seconds(store: Store) -> float:
    """How long the first entry of the prompts stream has waited to be forwarded."""
    entries = await store.link.call("XRANGE", store.keys.prompts, "-", "+", "COUNT", 1)
    if not entries:
        return 0
    return max(store.clock.now_ms() - int(entries[0][0].partition(b"-")[0]), 0) / 1000
