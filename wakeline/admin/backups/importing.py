"""Brings the sessions of an export in, several at a time, and each parent before its children."""

import asyncio
import contextlib
from collections import Counter, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from wakeline.admin.backups.arriving import Arrival, Fate, Status, Unfinished
from wakeline.admin.backups.reading import Item, Piece, Problem, Whole
from wakeline.admin.backups.records import End, Header, Published
from wakeline.kernel.types.errors import WakelineError
from wakeline.store.backups import staging
from wakeline.store.backups.parts import Summary
from wakeline.store.shared import agents
from wakeline.store.store import Store

_AT_ONCE = 64


@dataclass
class Imported:
    """`events` are those of the sessions that came in. `problems` counts all that was told."""

    sessions: Counter[Status] = field(default_factory=Counter)
    total: int = 0
    events: int = 0
    problems: int = 0


class Importer:
    def __init__(
        self,
        store: Store,
        tally: Imported,
        tell: Callable[[Problem], None],
        *,
        unfinished: Unfinished | None = None,
        prefix: str = "",
    ) -> None:
        self._store, self._tally, self._tell = store, tally, tell
        self._unfinished, self._prefix = unfinished, prefix
        self._export, self._problems_before = "", 0
        self._moved_prefixes: tuple[str, ...] = ()
        self._versions: set[str] = set()
        self._arrival: Arrival | None = None
        self._line, self._root = 0, ""
        self._ancestors: list[tuple[str, asyncio.Future[Fate]]] = []
        self._under_way: deque[tuple[int, Summary, Arrival, asyncio.Task[Fate]]] = deque()

    async def take(self, items: Iterable[tuple[int, Item]]) -> None:
        """What is damaged or refused is told of, and the rest comes in."""
        try:
            for line, item in items:
                await self._take(line, item)
            await self._settle(0)
        finally:
            for *_, task in self._under_way:
                task.cancel()
            await asyncio.gather(*(task for *_, task in self._under_way), return_exceptions=True)
            with contextlib.suppress(WakelineError):
                for arrival in filter(None, (self._arrival, *(each[2] for each in self._under_way))):
                    await arrival.give_up()

    async def _take(self, line: int, item: Item) -> None:
        match item:
            case Piece() if self._arrival:
                await self._arrival.add(item)
            case Summary():
                self._announce(line, item)
            case Whole(summary) if self._arrival:
                task = asyncio.create_task(self._arrival.finish())
                self._ancestors.append((summary.session, task))
                self._under_way.append((self._line, summary, self._arrival, task))
                self._arrival = None
                if len(self._under_way) >= _AT_ONCE:
                    await self._settle(_AT_ONCE // 2)
            case Published():
                await agents.keep_definition(self._store, item.version, bytes(item.definition), item.at)
                self._versions.add(item.version)
            case Problem():
                await self._settle(0)
                arrival, self._arrival = self._arrival, None
                if arrival:
                    await arrival.give_up()
                    self._tally.sessions["refused"] += 1
                self._report(item)
            case Header():
                await self._settle(0)
                self._export, self._problems_before, self._ancestors = item.id, self._tally.problems, []
                self._tally.total += item.total
                moves = await staging.moves(self._store)
                self._moved_prefixes = tuple(prefix for export, prefix in moves if export == item.id)
            case End():
                await self._settle(0)
                if self._unfinished == "continue" and self._tally.problems == self._problems_before:
                    await staging.note_move(self._store, self._export, self._prefix)

    def _announce(self, line: int, summary: Summary) -> None:
        while self._ancestors and self._ancestors[-1][0] != summary.parent:
            self._ancestors.pop()
        self._line, self._root = line, self._root if summary.parent else summary.session
        parent = self._ancestors[-1][1] if self._ancestors else None
        if not self._root.startswith(self._prefix):
            self._tally.sessions["unselected"] += 1
        elif summary.parent and parent is None:
            self._count(line, summary, Fate("refused", f"Its parent, {summary.parent!r}, is not imported."))
        elif lacking := [version for version in summary.versions if version not in self._versions]:
            message = f"It needs the definition of version {lacking[0]}, whose line is missing or damaged."
            self._count(line, summary, Fate("refused", message))
        else:
            was_moved = self._root.startswith(self._moved_prefixes)
            self._arrival = Arrival(
                self._store, summary, self._unfinished, was_moved=was_moved, parent=parent
            )

    async def _settle(self, leaving: int) -> None:
        while len(self._under_way) > leaving:
            line, summary, _, task = self._under_way[0]
            self._count(line, summary, await task)
            self._under_way.popleft()

    def _count(self, line: int, summary: Summary, fate: Fate) -> None:
        self._tally.sessions[fate.status] += 1
        if fate.status in ("imported", "cancelled"):
            self._tally.events += summary.seq
        elif fate.status == "refused":
            self._report(Problem(fate.message, summary.session, line))

    def _report(self, problem: Problem) -> None:
        self._tally.problems += 1
        self._tell(problem)
