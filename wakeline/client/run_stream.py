"""Streams a run or a whole session: events from the log, and live tokens between them."""

import bisect
import contextlib
from collections.abc import AsyncGenerator

import msgspec

from wakeline.client.viewer import CURSOR, Item, Progress, StreamEvent, Viewer
from wakeline.kernel.log.commits import Position, damaged_log
from wakeline.kernel.log.events import (
    Commit,
    Event,
    RunCancelled,
    RunEnded,
    RunFailed,
    ToolStarted,
)
from wakeline.kernel.types.errors import NotFound, StorageError
from wakeline.kernel.types.times import time_of
from wakeline.store.connection.wakeup import Wakeup
from wakeline.store.deleting import tombstones
from wakeline.store.keys import SessionKeys
from wakeline.store.sessions import delays, live, log, running_calls
from wakeline.store.sessions.outbox import BUSY_WHEN_DUE
from wakeline.store.store import Store
from wakeline.store.topics import Topic

POLL_SECONDS = 1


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
                    if call not in viewer.ended_calls:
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
) -> tuple[Viewer, list[Event]] | None:
    """The viewer at its start or at its cursor, and the commit that holds that place. None if not yet."""
    if prompt is None:
        return await _open_session(store, keys, after)
    marks = await marks_of(store, keys, prompt)
    parts = CURSOR.fullmatch(after) if isinstance(after, str) else None
    seq = int(parts[1]) if parts else marks.start
    events = await log.commit_holding(store, keys, seq) if seq else []
    there = next((event for event in events if event.seq == seq and type(event) is not Commit), None)
    if there and there.run and type(end := events[-1]) is Commit:
        if after is None and prompt in (there.run, getattr(there, "prompt", None)):
            return Viewer(there.run, seq - 1, end.id), events
        if parts and parts[2] == end.id and 0 < marks.start <= seq <= (marks.end or seq):
            return Viewer.at(there.run, parts), events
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
) -> tuple[Viewer, list[Event]] | None:
    if after is None:
        events = await log.commit_holding(store, keys, 1)
        return (Viewer(None, 0, ""), events) if events else None
    parts = CURSOR.fullmatch(after)
    events = await log.commit_holding(store, keys, int(parts[1])) if parts else []
    if not (parts and events and log.end_of(events).commit == parts[2]):
        raise NotFound("This cursor is not a place in this session. Stream it from the start, with none.")
    return Viewer.at(None, parts), events
