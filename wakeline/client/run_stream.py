"""Streams a run or a whole session: events from the log, and live tokens between them."""

import bisect
import contextlib
import re
from collections.abc import AsyncGenerator, Iterable, Iterator
from typing import Any, Literal, TypeAlias

import msgspec

from wakeline.kernel.log.commits import Position, damaged_log
from wakeline.kernel.log.events import (
    STORED,
    AssistantMessage,
    Commit,
    Event,
    ReasoningFailed,
    ReasoningStarted,
    RunCancelled,
    RunEnded,
    RunFailed,
    RunWaiting,
    ToolStarted,
)
from wakeline.kernel.log.visibility import redacted
from wakeline.kernel.types.errors import NotFound, StorageError
from wakeline.kernel.types.messages import Value, text_of, thinking_of
from wakeline.kernel.types.times import time_of
from wakeline.store.connection.wakeup import Wakeup
from wakeline.store.deleting import tombstones
from wakeline.store.keys import SessionKeys
from wakeline.store.sessions import delays, live, log, running_calls
from wakeline.store.sessions.outbox import BUSY_WHEN_DUE
from wakeline.store.store import Store
from wakeline.store.topics import Topic

POLL_SECONDS = 1
OUTCOMES = {tag for tag, kind in STORED.items() if issubclass(kind, RunEnded)}
_CURSOR = re.compile(
    r"(\d{1,15})\.([0-9a-f]{1,64})\.(\d{1,15})\.(\d{1,15})\.(\d{1,15})(?:\.(\d{1,15}-\d{1,15}))?"
)


class Delta(Value, frozen=True, tag="delta"):
    """The next piece of the reply in progress. A reply's deltas, joined, are exactly its text or thinking."""

    kind: Literal["text", "thinking"]
    text: str
    cursor: str

    @property
    def type(self) -> str:
        return "delta"


class Reset(Value, frozen=True, tag="reset"):
    """The model call failed: drop the deltas since the last `reasoning_started` event."""

    cursor: str

    @property
    def type(self) -> str:
        return "reset"


class Progress(Value, frozen=True, tag="progress"):
    """What a running tool has passed to `ctx.progress`. It is in no log."""

    call: str
    value: Any
    cursor: str

    @property
    def type(self) -> str:
        return "progress"


class StreamEvent(Value, frozen=True, tag="event"):
    """An event of the run; a branch's comes without its text. The last is the outcome, unless it waits."""

    event: Event
    cursor: str

    @property
    def type(self) -> str:
        return self.event.type


Item: TypeAlias = Delta | Reset | Progress | StreamEvent


class _Viewer:
    """A viewer's position in `run`, or in the session. `attempt` is the seq of the open model call, or 0."""

    def __init__(
        self, run: str | None, seq: int, commit: str, attempt: int = 0, thinking: int = 0, text: int = 0
    ) -> None:
        self.run, self.seq, self.commit, self.attempt = run, seq, commit, attempt
        self.thinking, self.text = thinking, text
        self.has_ended = False
        self.waiting = 0
        self.progress = ""
        """The id of the last progress shown, if no event has followed it."""
        self.may_have_tools = False

    @classmethod
    def at(cls, run: str | None, cursor: re.Match[str]) -> "_Viewer":
        viewer = cls(run, int(cursor[1]), cursor[2], *map(int, cursor.groups()[2:5]))
        viewer.progress, viewer.may_have_tools = cursor[6] or "", not viewer.attempt
        return viewer

    @property
    def cursor(self) -> str:
        place = f"{self.seq}.{self.commit}.{self.attempt}.{self.thinking}.{self.text}"
        return f"{place}.{self.progress}" if self.progress else place

    def see(self, events: Iterable[Event]) -> Iterator[Item]:
        """Yields the items for whole commits."""
        batch: list[Event] = []
        for event in events:
            if type(event) is not Commit:
                batch.append(event)
                continue
            for each in batch:
                # A shadow may go on after the outcome.
                if self.run in (each.run, None) and each.seq >= self.seq and not self.has_ended:
                    yield from self._event(each, event.id)
            batch = []

    def see_tokens(self, tokens: live.Tokens) -> Iterator[Delta]:
        seen = self.thinking + self.text - (tokens.through - len(tokens.thinking) - len(tokens.text))
        # After a gap, the rest comes from the logged reply.
        if seen >= 0:
            yield from self._deltas(
                tokens.thinking[seen:], tokens.text[max(seen - len(tokens.thinking), 0) :]
            )

    def _event(self, event: Event, commit: str) -> Iterator[Item]:
        # By its type, since a newer release's outcome may hold what this one cannot read.
        self.has_ended = event.type in OUTCOMES and self.run is not None
        if not event.branch and isinstance(event, ToolStarted | ReasoningStarted | RunWaiting | RunEnded):
            self.may_have_tools = type(event) is ToolStarted
        if event.seq == self.seq:
            return
        self.progress = ""
        if event.branch:
            event = redacted(event)
        elif type(event) is RunWaiting:
            self.waiting = event.seq
        elif isinstance(event, RunEnded):
            self.attempt = self.thinking = self.text = 0
        elif type(event) is AssistantMessage:
            yield from self._deltas(
                thinking_of(event.blocks)[self.thinking :], text_of(event.blocks)[self.text :]
            )
            self.attempt = self.thinking = self.text = 0
        elif type(event) is ReasoningFailed and self.attempt:
            self.attempt = self.thinking = self.text = 0
            yield Reset(self.cursor)
        elif type(event) is ReasoningStarted:
            self.attempt, self.thinking, self.text, self.waiting = event.seq, 0, 0, 0
        self.seq, self.commit = event.seq, commit
        yield StreamEvent(event, self.cursor)

    def _deltas(self, thinking: str, text: str) -> Iterator[Delta]:
        if thinking:
            self.thinking += len(thinking)
            yield Delta("thinking", thinking, self.cursor)
        if text:
            self.text += len(text)
            yield Delta("text", text, self.cursor)


async def stream(
    store: Store, keys: SessionKeys, prompt: str | None, after: str | None
) -> AsyncGenerator[Item, None]:
    """With no `prompt` it shows the whole session, and never ends.

    Nothing is buffered for a slow viewer: it reads on from its own place when it is ready.
    """
    cursor = after or ""
    try:
        async with contextlib.aclosing(_follow(store, keys, prompt, after)) as items:
            async for item in items:
                cursor = item.cursor
                yield item
                del item  # It may be large, and the next may be long in coming.
    except (NotFound, StorageError):
        if not (ended := prompt and await unlogged_outcome(store, keys, prompt)):
            raise
        yield StreamEvent(ended, cursor)


async def unlogged_outcome(store: Store, keys: SessionKeys, prompt: str) -> RunEnded | None:
    """That of a delayed prompt that was dropped, or of a run that was open when its session was deleted.

    Raises NotFound if the run had ended by then.
    """
    status = await tombstones.status_when_deleted(store, keys, prompt)
    if status == "ended":
        raise _deleted(keys) from None
    reason = "deleted" if status else await delays.why_dropped(store, keys, prompt)
    now = time_of(store.clock.now_ms())
    if reason == "busy":
        return RunFailed(session=keys.session, at=now, run=prompt, kind=reason, message=BUSY_WHEN_DUE)
    return RunCancelled(session=keys.session, at=now, run=prompt, reason=reason) if reason else None


def _deleted(keys: SessionKeys) -> NotFound:
    return NotFound(f"Session {keys.session!r} was deleted.")


async def _follow(
    store: Store, keys: SessionKeys, prompt: str | None, after: str | None
) -> AsyncGenerator[Item, None]:
    wakeup, may_be_gone = Wakeup(), False

    def on_notice(notice: bytes | None) -> None:
        nonlocal may_be_gone
        may_be_gone = may_be_gone or bool(notice)
        wakeup.set()

    with store.listening(Topic("session", keys.session, keys.partition), on_notice):
        while not (opened := await _open(store, keys, prompt, after)):
            await wakeup.wait(POLL_SECONDS)
        viewer, events = opened
        del opened
        while True:
            shown = 0
            if events:
                position = log.end_of(events)
            # Read after the log's page, so that all that came before a call's result is found.
            if viewer.may_have_tools or any(type(each) is ToolStarted for each in events):
                first = viewer.progress or f"{viewer.seq}-0"
                async for entry, call, value in running_calls.progress(store, keys, first, position.seq):
                    before_it = bisect.bisect(events, int(entry.partition("-")[0]), key=lambda each: each.seq)
                    for item in viewer.see(events[shown:before_it]):
                        yield item
                    if viewer.has_ended:
                        return
                    shown, viewer.progress = before_it, entry
                    yield Progress(call, msgspec.json.decode(value), viewer.cursor)
            for item in viewer.see(events[shown:]):
                yield item
                del item
            # Asked again until the run moves: a signal that changes nothing hides a wait only for a while.
            waiting = viewer.waiting
            is_parked = prompt and waiting and waiting == (await marks_of(store, keys, prompt)).waiting
            if viewer.has_ended or is_parked:
                return
            was_woken = True
            if events:
                events = []
            elif not viewer.attempt:
                was_woken = await wakeup.wait(POLL_SECONDS)
            else:
                found, is_full = await live.read(store, keys, viewer.attempt, viewer.thinking + viewer.text)
                before = viewer.cursor
                for tokens in found:
                    for delta in viewer.see_tokens(tokens):
                        yield delta
                if not is_full or viewer.cursor == before:
                    was_woken = await wakeup.wait(POLL_SECONDS)
            is_quiet, may_be_gone = may_be_gone or not was_woken, False
            events = await _next_page(store, keys, position, is_quiet=is_quiet)


async def has_more(store: Store, keys: SessionKeys, prompt: str | None, after: str | None) -> bool:
    """False if the cursor is at the run's outcome or its current wait. Raises NotFound if it is invalid."""
    opened = await _open(store, keys, prompt, after)
    if not (opened and prompt and after):
        return True
    marks = await marks_of(store, keys, prompt)
    return opened[0].seq != (marks.end or marks.waiting)


def cursor_after(events: Iterable[Event]) -> str | None:
    """The cursor of a session's stream after `events`, which are whole commits from the log's start."""
    viewer = _Viewer(None, 0, "")
    for _ in viewer.see(events):
        pass
    return viewer.cursor if viewer.seq else None


async def marks_of(store: Store, keys: SessionKeys, prompt: str) -> log.RunMarks:
    marks = await log.run_marks(store, keys, prompt)
    if marks is None:
        raise log.unknown_run(keys.session, prompt)
    return marks


async def _next_page(store: Store, keys: SessionKeys, after: Position, *, is_quiet: bool) -> list[Event]:
    """A failover may rewind the log behind the viewer, so its position is checked when idle too."""
    try:
        events = await log.next_page(store, keys, after)
    except StorageError:
        await _check_place(store, keys, after)
        raise
    if is_quiet and not events and not await log.ends_at(store, keys, after):
        await _check_place(store, keys, after)
    return events


async def _check_place(store: Store, keys: SessionKeys, place: Position) -> None:
    if not await log.passes_through(store, keys, place):
        if await tombstones.last_delete(store, keys):
            raise _deleted(keys)
        raise NotFound(
            f"Redis has lost the end of session {keys.session!r}, in a crash or a failover, and with it "
            "what this stream has shown. Stream the run again from its start."
        )


async def _open(
    store: Store, keys: SessionKeys, prompt: str | None, after: str | None
) -> tuple[_Viewer, list[Event]] | None:
    """The viewer at its start or at its cursor, and the commit that holds that place. None if not yet."""
    if prompt is None:
        return await _open_session(store, keys, after)
    marks = await marks_of(store, keys, prompt)
    parts = _CURSOR.fullmatch(after) if isinstance(after, str) else None
    seq = int(parts[1]) if parts else marks.start
    events = await log.commit_holding(store, keys, seq) if seq else []
    there = next((event for event in events if event.seq == seq and type(event) is not Commit), None)
    if there and there.run and type(end := events[-1]) is Commit:
        if after is None and prompt in (there.run, getattr(there, "prompt", None)):
            return _Viewer(there.run, seq - 1, end.id), events
        if parts and parts[2] == end.id and 0 < marks.start <= seq <= (marks.end or seq):
            return _Viewer.at(there.run, parts), events
    if after is not None:
        raise NotFound("This cursor is not a place in this run. Stream it from the start, without `after`.")
    # A failover may have undone the start between the two reads.
    if (
        seq
        and (await marks_of(store, keys, prompt)).start == seq
        and not await log.commit_holding(store, keys, seq)
    ):
        raise damaged_log(keys.session, f"the run's first event, at {seq}, is gone")
    return None


async def _open_session(
    store: Store, keys: SessionKeys, after: str | None
) -> tuple[_Viewer, list[Event]] | None:
    if after is None:
        events = await log.commit_holding(store, keys, 1)
        return (_Viewer(None, 0, ""), events) if events else None
    parts = _CURSOR.fullmatch(after)
    events = await log.commit_holding(store, keys, int(parts[1])) if parts else []
    if not (parts and events and log.end_of(events).commit == parts[2]):
        raise NotFound("This cursor is not a place in this session. Stream it from the start, with none.")
    return _Viewer.at(None, parts), events
