"""One session on its way in: whether it may come, and in what state."""

import asyncio
from collections.abc import Iterable
from typing import Literal, NamedTuple, TypeAlias

from wakeline.admin.backups import cancelling
from wakeline.admin.backups.reading import Piece
from wakeline.kernel.types.errors import StorageError
from wakeline.store.backups.parts import Part, Queued, Summary
from wakeline.store.backups.staging import Staging, holding
from wakeline.store.sessions import log
from wakeline.store.store import Store

Unfinished: TypeAlias = Literal["continue", "cancel"]
Status: TypeAlias = Literal["imported", "cancelled", "present", "held_back", "refused", "unselected"]

_BATCH_BYTES = 256 << 10
_WAY_OUT = "To take the export's, `wakeline delete` this one first."
_WENT_ON = "Import it with `--unfinished cancel`."


class Fate(NamedTuple):
    """`has_moved`: the session is here, and something has happened to it that the export does not have."""

    status: Status
    message: str = ""
    has_moved: bool = False


_ANOTHER = Fate("refused", f"A session of this id is here, and lacks some of what the export has. {_WAY_OUT}")


class Arrival:
    """Holds a batch of the session at a time. Nothing is asked of the server before one is full."""

    def __init__(
        self,
        store: Store,
        summary: Summary,
        unfinished: Unfinished | None,
        *,
        was_moved: bool,
        parent: "asyncio.Future[Fate] | None",
    ) -> None:
        """`was_moved`: this export's unfinished sessions have all gone on here once."""
        self._store, self._summary, self._unfinished = store, summary, unfinished
        self._was_moved, self._parent = was_moved, parent
        self._pieces: list[Piece] = []
        self._size = 0
        self._fate: Fate | None = None
        self._staging: Staging | None = None

    async def add(self, piece: Piece) -> None:
        self._pieces.append(piece)
        self._size += piece.size
        if self._size >= _BATCH_BYTES:
            await self._send(is_last=False)

    async def finish(self) -> Fate:
        return await self._send(is_last=True)

    async def give_up(self) -> None:
        if self._staging:
            await self._staging.give_up()

    async def _send(self, *, is_last: bool) -> Fate:
        fate = self._fate = self._fate or await self._begin()
        pieces, self._pieces, self._size = self._pieces, [], 0
        if fate.status == "present" and not await self._are_accepted(pieces):
            fate = self._fate = _ANOTHER
        if self._staging is None:
            return fate
        cancels = fate.status == "cancelled"
        for piece in pieces:
            for part in cancelling.in_place_of(piece.part) if cancels else [piece.part]:
                self._staging.add(part, piece.events if part is piece.part else ())
        if cancels and is_last:
            self._add(cancelling.closing(self._summary, self._store.clock.now_ms()))
        answer = await self._staging.send(is_last=is_last)
        if answer != "stored":
            await self.give_up()
            lost = Fate(
                "refused",
                "A delete, another import, a failover or a long pause came between. Import it again.",
            )
            fate = self._fate = (await self._against_what_is_here())[0] or lost
        if answer != "stored" or is_last:
            self._staging = None
        return fate

    async def _begin(self) -> Fate:
        fate, summary = await self._decide(), self._summary
        if fate.status == "imported":
            self._staging = Staging(self._store, summary, over_tombstone=not summary.unfinished)
        elif fate.status == "cancelled":
            self._staging = Staging(self._store, cancelling.summary_of(summary), over_tombstone=True)
            self._add(cancelling.opening(summary))
        return fate

    def _add(self, parts: Iterable[Part]) -> None:
        assert self._staging is not None
        for part in parts:
            self._staging.add(part)

    async def _decide(self) -> Fate:
        summary, parent = self._summary, self._parent and await self._parent
        if parent and parent.status == "refused":
            return Fate("refused", f"Its parent, {summary.parent!r}, is not imported.")
        if parent and parent.status == "held_back":
            return parent
        fate, was_deleted = await self._against_what_is_here()
        if fate or not summary.unfinished:
            return fate or Fate("imported")
        if self._unfinished is None:
            return Fate("held_back")
        # The parent may have had this child's answer, and an ephemeral child leaves no trace of that.
        if self._unfinished == "cancel" or (parent and (parent.has_moved or parent.status == "cancelled")):
            return Fate("cancelled")
        if summary.live:
            return Fate(
                "refused",
                "It was exported while a worker was up, and may have gone on since. "
                f"{_WENT_ON.removesuffix('.')}, or stop the workers and export again.",
            )
        if was_deleted or self._was_moved:
            return Fate("refused", f"It has been here and was deleted, so it may have gone on. {_WENT_ON}")
        return Fate("imported")

    async def _are_accepted(self, pieces: list[Piece]) -> bool:
        keys = self._store.keys.of(self._summary.session)
        runs = [piece.part.run for piece in pieces if type(piece.part) is Queued]
        return all(await asyncio.gather(*(log.run_marks(self._store, keys, run) for run in runs)))

    async def _against_what_is_here(self) -> tuple[Fate | None, bool]:
        """None if the id is free. Also whether it has just been deleted."""
        store, summary = self._store, self._summary
        keys = store.keys.of(summary.session)
        try:
            here = await holding(store, keys)
            if here and here.tombstone == "removed" and summary.leaves:
                return Fate("present"), False
            if here is None or here.tombstone:
                return None, here is not None
            has_it_all = not summary.seq or await log.passes_through(store, keys, summary.position)
        except (StorageError, ValueError):
            return Fate("refused", f"A damaged session of this id is here. {_WAY_OUT}"), False
        if has_it_all and here.posted >= summary.posted:
            return Fate("present", has_moved=(here.seq, here.posted) != (summary.seq, summary.posted)), False
        return _ANOTHER, False
