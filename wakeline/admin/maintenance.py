"""Operations on all that a namespace has stored: walking its sessions, rebuilding its views, removing it."""

from collections.abc import AsyncIterator, Sequence

from wakeline.client.connection import Connection
from wakeline.projections import rebuilding
from wakeline.projections.custom_views import PREFIX, CustomView
from wakeline.store.inspection import namespaces, reads
from wakeline.store.sessions import index
from wakeline.store.shared import views
from wakeline.store.store import Store

_IDS_A_PAGE = 256


async def session_batches(store: Store, size: int, prefix: str = "") -> AsyncIterator[list[str]]:
    after = None
    while ids := await index.session_ids(store, prefix=prefix, after=after, limit=_IDS_A_PAGE):
        for first in range(0, len(ids), size):
            yield ids[first : first + size]
        after = ids[-1]


async def own_view_names(connection: Connection) -> list[str]:
    """The stored views of users' projections."""
    names = await views.names(await connection.store())
    return sorted(name.removeprefix(PREFIX) for name in names if name.startswith(PREFIX))


async def drop_own_view(connection: Connection, name: str) -> None:
    await views.drop(await connection.store(), PREFIX + name)


async def rebuild_views(connection: Connection, own: Sequence[CustomView]) -> AsyncIterator[tuple[int, int]]:
    """Folds the built-in views and `own` again. Yields the sessions done so far, and their total."""
    store = await connection.store()
    done, total = 0, await index.session_count(store)
    yield done, total
    async for count in rebuilding.rebuild(store, own):
        yield (done := done + count), total


async def remove_namespace(url: str, namespace: str) -> None:
    async with reads.connected(url) as link:
        await namespaces.remove(link, namespace)
