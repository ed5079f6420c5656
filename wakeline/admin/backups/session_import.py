"""Imports one session: decides whether it may come in, and stages it in batches."""

import asyncio
from collections.abc import Iterable
from typing import Literal, NamedTuple, TypeAlias

from wakeline.admin.backups import cancellation
from wakeline.admin.backups.reader import ParsedPart
from wakeline.kernel.types.errors import StorageError
from wakeline.store.backups.parts import Delayed, Dropped, Part, Queued, Summary
from wakeline.store.backups.staging import Staging, stored_session
from wakeline.store.sessions import delays, log
from wakeline.store.store import Store

Unfinished: TypeAlias = Literal["continue", "cancel"]
Status: TypeAlias = Literal["imported", "cancelled", "present", "held_back", "refused", "unselected"]

_BATCH_BYTES = 256 << 10
_DELETE_ADVICE = "To take the export's, `wakeline delete` this one first."
_CANCEL_ADVICE = "Import it with `--unfinished cancel`."


class ImportResult(NamedTuple):
    """`has_moved`: the session exists here, and has changed since the export."""

    status: Status
    message: str = ""
    has_moved: bool = False


def refused(message: str) -> ImportResult:
    return ImportResult("refused", message)


_CONFLICT = refused(f"A session of this id is here, and lacks some of what the export has. {_DELETE_ADVICE}")


class SessionImport:
    """Buffers one batch of the session at a time. It does not call Redis until a batch is full."""

    def __init__(
        self,
        store: Store,
        summary: Summary,
        unfinished: Unfinished | None,
        *,
        was_moved: bool,
        parent: "asyncio.Future[ImportResult] | None",
    ) -> None:
        """`was_moved`: this export was imported here before, with `--unfinished continue`."""
        self._store, self._summary, self._unfinished = store, summary, unfinished
        self._was_moved, self._parent = was_moved, parent
        self._pieces: list[ParsedPart] = []
        self._size = 0
        self._result: ImportResult | None = None
        self._staging: Staging | None = None

    async def add(self, piece: ParsedPart) -> None:
        self._pieces.append(piece)
        self._size += piece.size
        if self._size >= _BATCH_BYTES:
            await self._send(is_last=False)

    async def finish(self) -> ImportResult:
        return await self._send(is_last=True)

    async def give_up(self) -> None:
        if self._staging:
            await self._staging.give_up()

    async def _send(self, *, is_last: bool) -> ImportResult:
        result = self._result = self._result or await self._begin()
        pieces, self._pieces, self._size = self._pieces, [], 0
        if result.status == "present" and not await self._are_accepted(pieces):
            result = self._result = _CONFLICT
        if self._staging is None:
            return result
        cancels = result.status == "cancelled"
        for piece in pieces:
            for part in cancellation.in_place_of(piece.part) if cancels else [piece.part]:
                self._staging.add(part, piece.events if part is piece.part else ())
        if cancels and is_last:
            self._add(cancellation.closing(self._summary, self._store.clock.now_ms()))
        answer = await self._staging.send(is_last=is_last)
        if answer != "stored":
            await self.give_up()
            lost = refused(
                "A delete, another import, a failover or a long pause came between. Import it again."
            )
            result = self._result = (await self._compare_with_stored())[0] or lost
        if answer != "stored" or is_last:
            self._staging = None
        return result

    async def _begin(self) -> ImportResult:
        result, summary = await self._decide(), self._summary
        if result.status == "imported":
            self._staging = Staging(self._store, summary, over_tombstone=not summary.unfinished)
        elif result.status == "cancelled":
            self._staging = Staging(self._store, cancellation.summary_of(summary), over_tombstone=True)
            self._add(cancellation.opening(summary))
        return result

    def _add(self, parts: Iterable[Part]) -> None:
        assert self._staging is not None
        for part in parts:
            self._staging.add(part)

    async def _decide(self) -> ImportResult:
        summary, parent = self._summary, self._parent and await self._parent
        if parent and parent.status == "refused":
            return refused(f"Its parent, {summary.parent!r}, is not imported.")
        if parent and parent.status == "held_back":
            return parent
        result, was_deleted = await self._compare_with_stored()
        if result or not summary.unfinished:
            return result or ImportResult("imported")
        if self._unfinished is None:
            return ImportResult("held_back")
        # The parent may have had this child's answer, and an ephemeral child leaves no trace of that.
        if self._unfinished == "cancel" or (parent and (parent.has_moved or parent.status == "cancelled")):
            return ImportResult("cancelled")
        if summary.live:
            return refused(
                "It was exported while a worker was up, and may have gone on since. "
                f"{_CANCEL_ADVICE.removesuffix('.')}, or stop the workers and export again."
            )
        if was_deleted or self._was_moved:
            return refused(f"It has been here and was deleted, so it may have gone on. {_CANCEL_ADVICE}")
        return ImportResult("imported")

    async def _are_accepted(self, pieces: list[ParsedPart]) -> bool:
        keys = self._store.keys.of(self._summary.session)

        async def is_known(run: str) -> bool:
            marks = await log.run_marks(self._store, keys, run)
            return bool(marks or await delays.why_dropped(self._store, keys, run))

        runs = [piece.part.run for piece in pieces if isinstance(piece.part, Queued | Delayed | Dropped)]
        return all(await asyncio.gather(*map(is_known, runs)))

    async def _compare_with_stored(self) -> tuple[ImportResult | None, bool]:
        """The result (None if the id is free), and whether the session was recently deleted."""
        store, summary = self._store, self._summary
        keys = store.keys.of(summary.session)
        try:
            here = await stored_session(store, keys)
            if here and here.tombstone == "removed" and summary.leaves:
                return ImportResult("present"), False
            if here is None or here.tombstone:
                return None, here is not None
            has_it_all = not summary.seq or await log.passes_through(store, keys, summary.position)
        except (StorageError, ValueError):
            return refused(f"A damaged session of this id is here. {_DELETE_ADVICE}"), False
        if has_it_all and here.posted >= summary.posted:
            has_moved = (here.seq, here.posted) != (summary.seq, summary.posted)
            return ImportResult("present", has_moved=has_moved), False
        return _CONFLICT, False
