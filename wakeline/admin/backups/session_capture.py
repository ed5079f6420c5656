"""Reads a consistent snapshot of one session as export lines, even while a worker advances it."""

import hashlib
import tempfile
from collections.abc import Iterator, Sequence

import msgspec

from wakeline.admin.backups import line_checks
from wakeline.kernel.log import events as ev
from wakeline.kernel.log.commands import Prompt
from wakeline.kernel.types.messages import ToolUse
from wakeline.store.backups import snapshots
from wakeline.store.backups.parts import Part, Summary, Undelivered
from wakeline.store.keys import SessionKeys
from wakeline.store.store import Store

_IN_MEMORY_BYTES = 256 << 10
_encode = msgspec.json.Encoder().encode


class SessionCapture:
    """Buffers a session's lines, on disk if they are many, so that a damaged one is never half written."""

    def __init__(self) -> None:
        self.children: list[str] = []
        self._spool = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        self._digest, self._count = hashlib.sha256(), 0
        self._versions: set[str | None] = set()
        self._open_calls: dict[str, str] = {}
        self._deferred_run: str | None = None

    async def read(
        self, store: Store, keys: SessionKeys, undelivered: Sequence[Undelivered]
    ) -> Summary | None:
        """None if there is no such session.

        The commands are read before the head, so one that a worker takes meanwhile is in the log.
        """
        with tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES) as inbox:
            sizes = [(each.run, inbox.write(_encode(each))) async for each in snapshots.prompts(store, keys)]
            signals = [each async for each in snapshots.signals(store, keys)]
            summary = await snapshots.summary(store, keys)
            if summary is None:
                return None
            self.children += summary.leaves
            queued = {run for run, _ in sizes}
            async for part, events in snapshots.commits(store, keys, summary.position):
                self._add(part)
                for event in events:
                    self._see(event, queued)
            inbox.seek(0)
            for run, size in sizes:
                record = inbox.read(size)
                if run in queued:
                    self._write(record)
                    self._versions.add(msgspec.json.decode(record, type=_Queued).prompt.wishes.version)
        for each in list[Part]((*signals, *undelivered)):
            self._add(each)
        async for note in snapshots.notes(store, keys, summary.seq, queued):
            self._add(note)
        open_calls = {} if summary.run else self._open_calls
        if summary.due and summary.run and summary.run == self._deferred_run:
            # Its place in the rate limit's queue is not exported, so nothing would wake it.
            summary = summary.replace(due=summary.due.replace(at_ms=0))
        return summary.replace(
            unfinished=bool(summary.run or queued or open_calls),
            open_calls=open_calls,
            versions=tuple(sorted(filter(None, self._versions))),
            lines=self._count,
            digest=self._digest.hexdigest()[:16],
        )

    def chunks(self) -> Iterator[bytes]:
        self._spool.seek(0)
        return iter(lambda: self._spool.read(_IN_MEMORY_BYTES), b"")

    def close(self) -> None:
        self._spool.close()

    def _add(self, part: Part) -> None:
        self._write(_encode(part))

    def _write(self, record: bytes) -> None:
        self._spool.write(line_checks.with_check(record))
        self._digest.update(record)
        self._count += 1

    def _see(self, event: ev.Event, queued: set[str]) -> None:
        match event:
            case ev.RunStarted():
                queued.discard(event.run or "")
                self._versions.update((event.version, event.wishes.version if event.wishes else None))
            case ev.UserMessage():
                queued.discard(event.prompt or "")
            case ev.RunResolved():
                self._versions.add(event.plan.version)
            case ev.ApprovalRequested():
                self._versions.add(event.version)
            case ev.ReasoningDeferred():
                self._deferred_run = event.run
            case ev.ChildStarted():
                self.children.append(event.child)
            case ev.AssistantMessage(run=None):
                self._open_calls = {each.call: each.tool for each in event.blocks if type(each) is ToolUse}
            case ev.ToolExecuted() | ev.ToolBlocked():
                self._open_calls.pop(event.call, None)


class _Queued(msgspec.Struct):
    prompt: Prompt
