"""The one stream of a session's page: its events, with the chat and the timeline that they fold into.

A frame holds all that some events have changed. Its id is the seq of the last, and that one's commit.
A page that comes back with an id gets the rest, and the text of a live reply again from its start.
"""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Sequence

import msgspec

from wakeline.client.session_handle import SessionHandle
from wakeline.client.viewer import Delta, Progress, StreamEvent, Viewer
from wakeline.gateway.routes.streams import frame_of
from wakeline.gateway.session_page.chat import Chat, Entry
from wakeline.gateway.session_page.markdown import GrowingText, Growth
from wakeline.kernel.log.events import Event, ReasoningStarted, RunEnded, ToolStarted
from wakeline.kernel.types.errors import NotFound
from wakeline.projections.timeline import Row, Timeline

_FRAME_BYTES = 256 << 10
_encode = msgspec.json.Encoder(enc_hook=list).encode


class Frame(msgspec.Struct, omit_defaults=True):
    """`is_live` comes once the page has caught up. Tokens and progress follow it."""

    events: Sequence[Event] = ()
    entries: Sequence[Entry] = ()
    rows: Sequence[Row] = ()
    is_live: bool = False
    text: Growth | None = None
    thinking: str = ""
    progress: Progress | None = None


class Feed:
    """It reads the log from its start, and keeps only what is open."""

    def __init__(self, session: SessionHandle, last_id: str) -> None:
        self._session, self._last_id = session, last_id
        self._chat, self._timeline, self._text = Chat(), Timeline(), GrowingText()
        self._viewer = Viewer(None, 0, "")
        self._running: dict[str, str] = {}
        """The cursor at the start of each running call. Its progress is read from there."""

    async def frames(self) -> AsyncGenerator[bytes, None]:
        async for frame in self._logged():
            yield frame
        yield _framed(Frame(is_live=True))
        cursor = next(iter(self._running.values()), self._viewer.cursor) if self._viewer.seq else None
        async with contextlib.aclosing(self._session.stream(cursor)) as items:
            async for item in items:
                if isinstance(item, Progress):
                    yield _framed(Frame(progress=item))
                elif isinstance(item, Delta) and item.kind == "thinking":
                    yield _framed(Frame(thinking=item.text))
                elif isinstance(item, Delta):
                    yield _framed(Frame(text=await asyncio.to_thread(self._text.add, item.text)))
                elif isinstance(item, StreamEvent) and item.event.seq > self._viewer.seq:
                    yield await self._folded([await self._whole(item.event)], item.cursor)
                del item  # It may be large, and the next may be long in coming.

    async def _logged(self) -> AsyncGenerator[bytes, None]:
        has_it, batch, size = bool(self._last_id), list[Event](), 0
        async for commit in self._session.commits(0, follow=False):
            for item in self._viewer.see(commit):
                if not isinstance(item, StreamEvent):
                    continue
                event = commit[item.event.seq - commit[0].seq]
                self._note_running(event, item.cursor)
                if has_it:
                    self._fold([event])
                    has_it = _id_of(item.cursor) != self._last_id
                    continue
                batch.append(event)
                if (size := size + len(_encode(event))) >= _FRAME_BYTES:
                    yield await self._folded(batch, item.cursor)
                    batch, size = [], 0
        if has_it:
            raise NotFound("The log no longer has what this page has shown. Read it from its start.")
        if batch:
            yield await self._folded(batch, self._viewer.cursor)

    def _note_running(self, event: Event, cursor: str) -> None:
        if isinstance(event, RunEnded):
            self._running.clear()
        elif not event.branch:
            self._running.pop(getattr(event, "call", ""), None)
            if type(event) is ToolStarted:
                self._running[event.call] = cursor

    async def _whole(self, event: Event) -> Event:
        """A stream has no text of a branch."""
        if not event.branch:
            return event
        async with contextlib.aclosing(self._session.commits(event.seq - 1, follow=False)) as commits:
            async for commit in commits:
                if event.seq <= commit[-1].seq:
                    return commit[event.seq - commit[0].seq]
        return event

    async def _folded(self, events: Sequence[Event], cursor: str) -> bytes:
        """Markdown is slow to parse, and other requests should not wait for it."""
        return await asyncio.to_thread(_framed, self._fold(events), _id_of(cursor))

    def _fold(self, events: Sequence[Event]) -> Frame:
        entries, rows = dict[str, Entry](), dict[str, Row]()
        for event in events:
            entries |= {each.key: each for each in self._chat.see(event)}
            rows |= {each.key: each for each in self._timeline.see(event)}
            if type(event) is ReasoningStarted and not event.branch:
                self._text = GrowingText()
        return Frame(events, [*entries.values()], [*rows.values()])


def _id_of(cursor: str) -> str:
    return ".".join(cursor.split(".")[:2])


def _framed(frame: Frame, id: str = "") -> bytes:
    return frame_of(msgspec.Raw(_encode(frame)), id)
