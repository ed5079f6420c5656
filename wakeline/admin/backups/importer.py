"""Imports the sessions of an export, several at a time, and each parent before its children."""

import asyncio
import contextlib
import math
from collections import Counter, deque
from collections.abc import AsyncIterable, Iterable
from dataclasses import dataclass, field
from typing import Any, Self

from wakeline.admin.backups.reader import Item, ParsedPart, Problem, Report, SessionEnd
from wakeline.admin.backups.records import End, Header, Published
from wakeline.admin.backups.session_import import ImportResult, SessionImport, Status, Unfinished, refused
from wakeline.client.connection import Connection
from wakeline.kernel.types.errors import WakelineError
from wakeline.store.archive import files, location
from wakeline.store.backups import staging
from wakeline.store.backups.parts import Attached, Summary
from wakeline.store.shared import agents
from wakeline.store.store import Store
from wakeline.workers.background.archiving import Archiver

_AT_ONCE = 64
_STRIDE_BYTES = 1 << 20
"""With an archive, this much comes in between two looks at how full Redis is."""


@dataclass
class Imported:
    """An import's counts. `events` are those of imported sessions, and `problems` all that were reported."""

    sessions: Counter[Status] = field(default_factory=Counter)
    total: int = 0
    events: int = 0
    problems: int = 0


class Importer:
    def __init__(
        self,
        store: Store,
        tally: Imported,
        report: Report,
        *,
        unfinished: Unfinished | None = None,
        prefix: str = "",
        archiver: Archiver | None = None,
    ) -> None:
        self._store, self._tally, self._on_problem = store, tally, report
        self._unfinished, self._prefix = unfinished, prefix
        self._archiver, self._bytes, self._has_files = archiver, 0, False
        self._export, self._problems_before = "", 0
        self._moved_prefixes: tuple[str, ...] = ()
        self._versions: set[str] = set()
        self._current: SessionImport | None = None
        self._line, self._root = 0, ""
        self._ancestors: list[tuple[str, asyncio.Future[ImportResult]]] = []
        self._in_flight: deque[tuple[int, Summary, SessionImport, asyncio.Task[ImportResult]]] = deque()

    @classmethod
    async def on(
        cls, connection: Connection, tally: Imported, report: Report, archive: str | None, **options: Any
    ) -> Self:
        store = await connection.store()
        bucket = await location.attach(store, archive)
        archiver = Archiver(store, bucket, connection.limits) if bucket else None
        return cls(store, tally, report, archiver=archiver, **options)

    async def take(self, items: Iterable[tuple[int, Item]] | AsyncIterable[Item]) -> None:
        """Damaged and refused sessions are reported, and the rest are imported."""
        try:
            if isinstance(items, AsyncIterable):
                async for item in items:
                    await self._take(0, item)
            else:
                for line, item in items:
                    await self._take(line, item)
            await self._settle(0)
        finally:
            for *_, task in self._in_flight:
                task.cancel()
            await asyncio.gather(*(task for *_, task in self._in_flight), return_exceptions=True)
            with contextlib.suppress(WakelineError):
                for current in filter(None, (self._current, *(each[2] for each in self._in_flight))):
                    await current.give_up()

    async def _take(self, line: int, item: Item) -> None:
        match item:
            case ParsedPart() if self._current:
                self._bytes += item.size
                self._has_files |= type(item.part) is Attached
                await self._current.add(item)
            case Summary():
                await self._make_room()
                self._announce(line, item)
            case SessionEnd(summary) if self._current:
                task = asyncio.create_task(self._finish(self._current, summary, self._has_files))
                self._ancestors.append((summary.session, task))
                self._in_flight.append((self._line, summary, self._current, task))
                self._current, self._has_files = None, False
                if len(self._in_flight) >= _AT_ONCE:
                    await self._settle(_AT_ONCE // 2)
            case Published():
                await agents.keep_definition(self._store, item.version, bytes(item.definition), item.at)
                self._versions.add(item.version)
            case Problem():
                await self._settle(0)
                current, self._current = self._current, None
                if current:
                    await current.give_up()
                    self._tally.sessions["refused"] += 1
                self._report(item)
            case Header():
                await self._settle(0)
                await self._store.require_format(item.format, "This export")
                self._export, self._problems_before, self._ancestors = item.id, self._tally.problems, []
                self._tally.total += item.total
                moves = await staging.moves(self._store)
                self._moved_prefixes = tuple(prefix for export, prefix in moves if export == item.id)
            case End():
                await self._settle(0)
                if self._unfinished == "continue" and self._tally.problems == self._problems_before:
                    await staging.note_move(self._store, self._export, self._prefix)

    async def _finish(self, current: SessionImport, summary: Summary, has_files: bool) -> ImportResult:
        result, store = await current.finish(), self._store
        if has_files and self._archiver:
            await files.move_out(store, await location.required(store), store.keys.of(summary.session))
        return result

    async def _make_room(self) -> None:
        """Archive as a worker does when Redis is short of memory, since none may be up."""
        if self._archiver and self._bytes >= _STRIDE_BYTES:
            await self._settle(0)
            self._bytes = 0
            async for _ in self._archiver.walk({}, math.inf):
                pass

    def _announce(self, line: int, summary: Summary) -> None:
        while self._ancestors and self._ancestors[-1][0] != summary.parent:
            self._ancestors.pop()
        self._line, self._root = line, self._root if summary.parent else summary.session
        parent = self._ancestors[-1][1] if self._ancestors else None
        if not self._root.startswith(self._prefix):
            self._tally.sessions["unselected"] += 1
        elif summary.parent and parent is None:
            self._count(line, summary, refused(f"Its parent, {summary.parent!r}, is not imported."))
        elif lacking := [version for version in summary.versions if version not in self._versions]:
            message = f"It needs the definition of version {lacking[0]}, whose line is missing or damaged."
            self._count(line, summary, refused(message))
        else:
            was_moved = self._root.startswith(self._moved_prefixes)
            self._current = SessionImport(
                self._store, summary, self._unfinished, was_moved=was_moved, parent=parent
            )

    async def _settle(self, leaving: int) -> None:
        while len(self._in_flight) > leaving:
            line, summary, _, task = self._in_flight[0]
            self._count(line, summary, await task)
            self._in_flight.popleft()

    def _count(self, line: int, summary: Summary, result: ImportResult) -> None:
        self._tally.sessions[result.status] += 1
        if result.status in ("imported", "cancelled"):
            self._tally.events += summary.seq
        elif result.status == "refused":
            self._report(Problem(result.message, summary.session, line or None))

    def _report(self, problem: Problem) -> None:
        self._tally.problems += 1
        self._on_problem(problem)
