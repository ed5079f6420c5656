"""Views that users define: a row for each session, kept in Redis or in a database of their own."""

import asyncio
import inspect
import logging
import re
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any

import msgspec

from wakeline.kernel.log.commits import Position, require_known
from wakeline.kernel.log.events import Commit, Event
from wakeline.kernel.types.errors import NewerFormat, SetupError, StorageError, Unavailable
from wakeline.store.connection.bucket import ArchiveAway
from wakeline.store.deleting import tombstones
from wakeline.store.keys import Partition, SessionKeys
from wakeline.store.sessions import log
from wakeline.store.shared import views
from wakeline.store.store import Store

PREFIX = "own:"
_NAME = re.compile(r"[\w-]{1,64}")
_POSITION = re.compile(r"(\d{1,15})\.([0-9a-f]{1,64})")
_logger = logging.getLogger("wakeline")


class Projection:
    """A view of your own, with one row for each session. Subclass it with a `name` and a `fold`.

    Put an instance at the app's top level, or pass it to `Worker(projections=...)`. Read a row with
    `Client.view`. Rows are JSON values, kept in Redis and written whole on each change.

    To keep them in your own database, define `load`, `save` and `delete` too. Those may be plain or async;
    plain ones run in threads. After a failover has rewound a log, its row is folded again from the start. If
    your code raises, the worker logs that and tries the session again within half a minute.

    Attributes:
        name: 1 to 64 letters, digits, `-` and `_`.
    """

    name: str

    def fold(self, row: Any, event: Event, /) -> Any:
        """Return the session's `row` after this `event`. It must depend on nothing but its arguments.

        The row starts as None. It gets every event but `commit`, in order, those of branches too.
        """
        raise NotImplementedError

    def load(self, session: str, /) -> tuple[str, Any] | Awaitable[tuple[str, Any] | None] | None:
        """Return the position and the row that `save` last stored, or None."""
        raise NotImplementedError

    def save(self, session: str, position: str, row: Any, previous: str | None, /) -> bool | Awaitable[bool]:
        """In one transaction: if the stored position is still `previous`, store `position` and `row`.

        Return whether they were stored. A position is an opaque string, and `previous` is None if there was
        no row. This check keeps an event from counting twice when several workers save at once.
        """
        raise NotImplementedError

    def delete(self, session: str, /) -> Awaitable[None] | None:
        """Remove the position and the row of a session that was deleted. It may be called twice."""
        raise NotImplementedError


class CustomView:
    def __init__(self, projection: Projection) -> None:
        if not isinstance(projection, Projection):
            raise SetupError(
                f"Give an instance of a Projection subclass, such as `Mine()`, not {projection!r}."
            )
        kind, name = type(projection), getattr(projection, "name", None)
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise SetupError(
                f"Projection {kind.__name__} needs a `name` of 1 to 64 letters, digits, `-` and `_`."
            )
        own = {getattr(kind, each) is not getattr(Projection, each) for each in ("load", "save", "delete")}
        if kind.fold is Projection.fold or inspect.iscoroutinefunction(kind.fold) or len(own) > 1:
            raise SetupError(
                f"Projection `{name}` must define a plain `fold`, "
                "and all of `load`, `save` and `delete` or none."
            )
        self.name, self.view = name, PREFIX + name
        self._projection, self._is_in_redis = projection, not any(own)
        self._last_fault = ""

    async def refresh(self, store: Store, partition: Partition, sessions: Sequence[str]) -> list[str]:
        """Returns the sessions for which the user's code failed, and those left for later."""
        failed = []
        for session in sessions:
            try:
                await self.update(store, SessionKeys(partition, session))
            except (NewerFormat, ArchiveAway):
                failed.append(session)
            except Unavailable:
                raise
            except Exception as error:
                failed.append(session)
                if repr(error) != self._last_fault:
                    message = "Projection `%s` failed on session %r, and will be tried again."
                    _logger.error(message, self.name, session, exc_info=error)
                self._last_fault = repr(error)
        return failed

    async def update(self, store: Store, keys: SessionKeys, *, afresh: bool = False) -> None:
        while True:
            token, position, row = await self._load(store, keys)
            until = await log.end(store, keys)
            if not (until and until.seq) and token and await tombstones.last_delete(store, keys):
                await self._delete(store, keys)
                # A new session with the same id may have had its row saved just before.
                if await log.end(store, keys) == until:
                    return
                continue
            start = (Position(), None) if afresh else (position, row)
            end, row = await self._caught_up(store, keys, until, *start)
            if not end.seq or (end == position and not afresh):
                return
            if await self._save(store, keys, end, row, token):
                # A concurrent delete found no row to remove, so check. Redis refuses such a row itself.
                if token or self._is_in_redis or await log.passes_through(store, keys, end):
                    return
                continue
            is_unchanged = (await self._load(store, keys))[0] == token
            # In Redis, a failover may have undone the write that came first.
            if is_unchanged and not self._is_in_redis:
                raise SetupError(
                    f"Projection `{self.name}`: `save` must return True when it has stored the row."
                )

    async def row(self, store: Store, keys: SessionKeys) -> Any:
        _, position, row = await self._load(store, keys)
        return (await self._caught_up(store, keys, await log.end(store, keys), position, row))[1]

    async def _caught_up(
        self, store: Store, keys: SessionKeys, until: Position | None, at: Position, row: Any
    ) -> tuple[Position, Any]:
        """Fold the rest of the log into the row. A damaged log is folded as far as it can be read."""
        start = at
        try:
            async for events in log.pages(store, keys, at, until):
                require_known(events)
                for event in events:
                    row = row if type(event) is Commit else self._projection.fold(row, event)
                at = log.end_of(events)
        except NewerFormat:
            raise
        except StorageError:
            if start.seq:  # A failover may have rewound the log behind the row.
                return await self._caught_up(store, keys, await log.end(store, keys), Position(), None)
        return at, row

    async def _load(self, store: Store, keys: SessionKeys) -> tuple[Any, Position, Any]:
        """The token for `_save`'s compare-and-set, the position, and the row."""
        token: Any
        if self._is_in_redis:
            [token] = await views.read_rows(store, keys.partition, self.view, [keys.session])
            position, row = msgspec.json.decode(token) if token else (None, None)
        else:
            position, row = await _call(self._projection.load, keys.session) or (None, None)
            token = position
        parts = _POSITION.fullmatch(position or "")
        return (token, Position(int(parts[1]), parts[2]), row) if parts else (token, Position(), None)

    async def _save(self, store: Store, keys: SessionKeys, at: Position, row: Any, token: Any) -> bool:
        position = f"{at.seq}.{at.commit}"
        if not self._is_in_redis:
            return bool(await _call(self._projection.save, keys.session, position, row, token))
        change = views.Change(keys.session, token, msgspec.json.encode([position, row]), {})
        return not await views.write_rows(store, keys.partition, self.view, [change])

    async def _delete(self, store: Store, keys: SessionKeys) -> None:
        if self._is_in_redis:
            await views.drop_row(store, keys, self.view)
        else:
            await _call(self._projection.delete, keys.session)


def own_views(projections: Projection | Iterable[Projection]) -> list[CustomView]:
    found = list(map(CustomView, projections if isinstance(projections, Iterable) else [projections]))
    if len({each.name for each in found}) < len(found):
        raise SetupError("Two projections have the same name. Rename one.")
    return found


async def _call(method: Callable[..., Any], *arguments: object) -> Any:
    if inspect.iscoroutinefunction(method):
        return await method(*arguments)
    return await asyncio.to_thread(method, *arguments)
