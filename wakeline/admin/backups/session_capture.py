"""Reads a consistent snapshot of one session as export lines, even while a worker advances it."""

import hashlib
import tempfile
from collections.abc import Collection, Iterator, Sequence
from typing import IO

import msgspec

from wakeline.admin.backups import line_checks
from wakeline.kernel.log import events as ev
from wakeline.kernel.log.commands import Prompt
from wakeline.kernel.types.messages import ToolUse
from wakeline.store.archive import files
from wakeline.store.backups import snapshots
from wakeline.store.backups.parts import Attached, Awaited, Dropped, Part, Summary, Undelivered, files_needed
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
        self._files: dict[str, int] = {}
        self._deferred_run: str | None = None
        self._last_signal = 0

    async def read(
        self, store: Store, keys: SessionKeys, undelivered: Sequence[Undelivered]
    ) -> Summary | None:
        """None if there is no such session.

        A prompt moves from the delayed ones to the inbox, and then to the log. They are read in that order,
        so one that a worker moves meanwhile is found again, and only its last place counts.
        """
        with (
            tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES) as later,
            tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES) as inbox,
        ):
            delays = [(each.run, later.write(_encode(each))) async for each in snapshots.delayed(store, keys)]
            sizes = [(each.run, inbox.write(_encode(each))) async for each in snapshots.prompts(store, keys)]
            signals = [each async for each in snapshots.signals(store, keys)]
            summary = await snapshots.summary(store, keys)
            if summary is None:
                return None
            self.children += summary.leaves
            queued = {run for run, _ in (*delays, *sizes)}
            async for part, events in snapshots.commits(store, keys, summary.position):
                self._add(part, events)
                for event in events:
                    self._see(event, queued)
            self._add_prompts(inbox, sizes, queued)
            for each in list[Part]((*signals, *undelivered)):
                self._add(each)
            delayed = queued - {run for run, _ in sizes}
            last_signal = max([self._last_signal, *(each.id for each in signals)])
            async for note in snapshots.notes(store, keys, summary.seq, queued, last_signal):
                if type(note) is Dropped:
                    queued.discard(note.run)
                if not (type(note) is Awaited and note.run in delayed):
                    self._add(note)
            self._add_prompts(later, delays, delayed & queued)
        if summary.run:
            async for checkpoint in snapshots.checkpoints(store, keys):
                self._add(checkpoint)
        for name, size in self._files.items():
            self._add(Attached(keys.session, name, await files.required(store, keys, name, size)))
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

    def _add(self, part: Part, events: Sequence[ev.Event] = ()) -> None:
        self._files |= files_needed(part, events)
        self._write(_encode(part))

    def _add_prompts(self, spool: IO[bytes], sizes: list[tuple[str, int]], runs: Collection[str]) -> None:
        spool.seek(0)
        for run, size in sizes:
            record = spool.read(size)
            if run in runs:
                self._write(record)
                self._versions.add(msgspec.json.decode(record, type=_Queued).prompt.wishes.version)

    def _write(self, record: bytes) -> None:
        self._spool.write(line_checks.with_check(record))
        self._digest.update(record)
        self._count += 1

    def _see(self, event: ev.Event, queued: set[str]) -> None:
        self._open_calls = open_calls_after(event, self._open_calls)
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
            case ev.SignalReceived():
                self._last_signal = max(self._last_signal, event.number)
            case ev.ChildStarted():
                self.children.append(event.child)


def open_calls_after(event: ev.Event, calls: dict[str, str]) -> dict[str, str]:
    """The tools of a supplied history's unanswered calls."""
    if type(event) is ev.AssistantMessage and event.run is None:
        return {each.call: each.tool for each in event.blocks if type(each) is ToolUse}
    if isinstance(event, ev.ToolExecuted | ev.ToolBlocked):
        calls.pop(event.call, None)
    return calls


class _Queued(msgspec.Struct):
    prompt: Prompt
