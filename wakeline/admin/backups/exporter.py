"""Writes the chosen sessions, each followed by its children."""

import asyncio
import contextlib
import secrets
from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple, Self

import msgspec

from wakeline.admin.backups import line_checks
from wakeline.admin.backups.reader import Problem, Report
from wakeline.admin.backups.records import End, Header, LeftOut, Published, Record
from wakeline.admin.backups.session_capture import SessionCapture
from wakeline.admin.maintenance import session_batches
from wakeline.client.connection import Connection
from wakeline.kernel.log.formats import is_newer
from wakeline.kernel.types.errors import NewerFormat, StorageError
from wakeline.kernel.types.times import time_of
from wakeline.store.backups import snapshots
from wakeline.store.backups.parts import Summary
from wakeline.store.sessions import index
from wakeline.store.shared import agents, streams
from wakeline.store.store import Store

_AT_ONCE = 32
# What reading corrupt keys can raise.
_DAMAGE = (StorageError, ValueError, LookupError, RecursionError)


class Selection(NamedTuple):
    """Which sessions to export. It applies to root sessions; children follow their parents."""

    prefix: str = ""
    agents: Collection[str] = ()
    before: datetime | None = None

    def takes(self, summary: Summary) -> bool:
        due = summary.due or summary.delayed
        agent = summary.agent or (due and due.agent)
        is_old = self.before is None or (summary.updated is not None and summary.updated <= self.before)
        return (
            is_old and summary.session.startswith(self.prefix) and (not self.agents or agent in self.agents)
        )


@dataclass
class Exported:
    """An export's counts: `seen` of `total` sessions. `live` are unfinished ones that a worker could reach.

    `children_apart` are children that match the selection, but whose parents do not.
    `unrouted` are prompts and outcomes that belong to no session, and that no worker has dealt with.
    """

    total: int = 0
    seen: int = 0
    sessions: int = 0
    events: int = 0
    unfinished: int = 0
    live: int = 0
    left_out: int = 0
    children_apart: int = 0
    unrouted: int = 0


class _Read(NamedTuple):
    summary: Summary
    capture: SessionCapture


class Exporter:
    def __init__(
        self, store: Store, write: Callable[[bytes], object], tally: Exported, report: Report
    ) -> None:
        self._store, self._write, self._tally, self._report = store, write, tally, report
        self._outboxes = snapshots.Outboxes({}, 0)
        self._published: set[str] = set()
        self._has_seen_workers = False

    @classmethod
    async def on(
        cls, connection: Connection, write: Callable[[bytes], object], tally: Exported, report: Report
    ) -> Self:
        return cls(await connection.store(), write, tally, report)

    async def export(self, selection: Selection) -> None:
        """It only reads. A damaged session is reported and left out."""
        store, tally = self._store, self._tally
        self._has_seen_workers = bool(await agents.workers(store))
        tally.total = await index.session_count(store)
        self._outboxes = await snapshots.outboxes(store)
        now = time_of(store.clock.now_ms())
        self._add(Header(store.format, secrets.token_hex(8), store.keys.namespace, now, tally.total))
        async for ids in session_batches(store, _AT_ONCE, selection.prefix):
            found = await asyncio.gather(*(self._read_if_chosen(each, selection) for each in ids))
            await self._add_families(found)
            tally.seen += len(ids)
        tally.unrouted = await streams.unread_prompts(store) + self._outboxes.refusals
        self._add(End(tally.sessions))

    async def _read_if_chosen(self, session: str, selection: Selection) -> _Read | LeftOut | None:
        try:
            summary = await snapshots.summary(self._store, self._store.keys.of(session))
        except _DAMAGE:
            return await self._read(session)
        if summary is None or not selection.takes(summary):
            return None
        if summary.parent is None:
            return await self._read(session)
        if selection != Selection():
            with contextlib.suppress(*_DAMAGE):
                root = await self._root_of(summary)
                self._tally.children_apart += not (root and (root.leaves or selection.takes(root)))
        return None

    async def _root_of(self, summary: Summary | None) -> Summary | None:
        while summary and summary.parent:
            summary = await snapshots.summary(self._store, self._store.keys.of(summary.parent))
        return summary

    async def _read(self, session: str, *, is_last_try: bool = False) -> _Read | LeftOut | None:
        newer = LeftOut(session, str(NewerFormat(f"Session {session!r}")))
        if session in self._outboxes.newer:
            return newer
        capture, undelivered = SessionCapture(), self._outboxes.by_session.get(session, ())
        with contextlib.ExitStack() as unless_read:
            unless_read.callback(capture.close)
            try:
                summary = await capture.read(self._store, self._store.keys.of(session), undelivered)
            except _DAMAGE as error:
                if not is_last_try:  # It may have been removed, or rewound by a failover, meanwhile.
                    return await self._read(session, is_last_try=True)
                if is_newer(error):
                    return newer
                is_explained = isinstance(error, StorageError)
                return LeftOut(session, str(error) if is_explained else f"Its keys are damaged ({error}).")
            if summary is None:
                return None
            unless_read.pop_all()
        return _Read(summary, capture)

    async def _add_families(self, found: list[_Read | LeftOut | None], parent: str | None = None) -> None:
        if not self._has_seen_workers and any(found):
            self._has_seen_workers = bool(await agents.workers(self._store))
        with contextlib.ExitStack() as captures:
            for each in found:
                if isinstance(each, _Read):
                    captures.callback(each.capture.close)
            for each in found:
                if isinstance(each, LeftOut):
                    self._add(each)
                    self._tally.left_out += 1
                    self._report(Problem(f"It is left out, with any children. {each.message}", each.session))
                elif each and (parent is None or each.summary.parent == parent or each.summary.leaves):
                    await self._add_session(each.summary.replace(parent=parent), each.capture)

    async def _add_session(self, summary: Summary, capture: SessionCapture) -> None:
        tally = self._tally
        versions = tuple([version for version in summary.versions if await self._publish(version)])
        is_live = summary.unfinished and (summary.live or self._has_seen_workers)
        self._add(summary.replace(versions=versions, live=is_live))
        for chunk in capture.chunks():
            self._write(chunk)
        tally.sessions += 1
        tally.events += summary.seq
        tally.unfinished += summary.unfinished
        tally.live += is_live
        # The children of a committed branch are logged twice.
        children = list(dict.fromkeys(capture.children))
        for first in range(0, len(children), _AT_ONCE):
            found = await asyncio.gather(*map(self._read, children[first : first + _AT_ONCE]))
            await self._add_families(found, summary.session)

    async def _publish(self, version: str) -> bool:
        """False for one that was never published, such as a live-only plan's."""
        if version not in self._published:
            stored = await agents.stored_definition(self._store, version)
            if stored is None:
                return False
            self._add(Published(version, stored[1], msgspec.Raw(stored[0])))
            self._published.add(version)
        return True

    def _add(self, record: Record) -> None:
        self._write(line_checks.with_check(msgspec.json.encode(record)))
