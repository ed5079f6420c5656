"""Server-sent events. A viewer's place is its cursor, so it can go on at any gateway."""

import asyncio
import contextlib
import time
from collections.abc import AsyncGenerator, Callable
from functools import partial
from typing import Annotated, Any, TypeAlias

import msgspec
from litestar import Response, get
from litestar.background_tasks import BackgroundTask
from litestar.params import HeaderParameter, QueryParameter
from litestar.response import Stream

from wakeline.client import run_stream
from wakeline.client.run_stream import Item, StreamEvent
from wakeline.gateway.auth import hiding
from wakeline.gateway.auth.access import Caller
from wakeline.gateway.errors import Problem, problem_of, rejection
from wakeline.gateway.hub import Hub
from wakeline.gateway.routing import Id, TheCaller, TheHub, needs
from wakeline.kernel.types.errors import Unavailable

KEEP_ALIVE_SECONDS = 10
_FRAMES_AHEAD = 32
MEDIA_TYPE = "text/event-stream"
# Each keeps some kind of proxy from holding frames back.
_HEADERS = {"Cache-Control": "no-cache, no-transform", "X-Accel-Buffering": "no"}
_OPENING = b"retry: 1000\n\n"
_DRAINING = Problem("unavailable", "The gateway is draining. The run goes on: send the request again.")
_EXPIRED = Problem("token_expired", "The token has expired. The run goes on: ask again with a new one.")

LastEventId: TypeAlias = Annotated[
    str | None, HeaderParameter(name="Last-Event-ID", description="The `id` of the last frame seen.")
]
Cursor: TypeAlias = Annotated[str | None, QueryParameter(description="The same, if that header is not sent.")]
Source: TypeAlias = Callable[[str | None], AsyncGenerator[Item, None]]


@get("/v1/sessions/{session:str}/stream", media_type=MEDIA_TYPE, **needs("read", takes_query=True))
async def stream_session(
    hub: TheHub, caller: TheCaller, session: Id, last: LastEventId = None, after: Cursor = None
) -> Stream:
    """The events and tokens of all the session's runs, from its start. It stays open for more."""
    store, keys = await hub.locate(session)
    await run_stream.has_more(store, keys, None, last or after or None)
    return _relayed(hub, caller, partial(run_stream.stream, store, keys, None), last or after)


@get(
    "/v1/sessions/{session:str}/runs/{run:str}/stream",
    media_type=MEDIA_TYPE,
    **needs("read", takes_query=True),
)
async def stream_run(
    hub: TheHub, caller: TheCaller, session: Id, run: Id, last: LastEventId = None, after: Cursor = None
) -> Stream:
    """The run's events and tokens, until it ends or waits. From that point on, the answer is 204."""
    found = await hub.run(session, run)
    if not await run_stream.has_more(*await hub.locate(session), run, last or after or None):
        # The only answer after which a browser does not connect again.
        over: Any = Response(None, status_code=204)
        return over  # type: ignore[no-any-return]
    return _relayed(hub, caller, found.stream, last or after)


class Relay:
    """Reads a few frames ahead of one viewer. If that one stalls, so does the reading.

    `last_words` gives the frames that end a stream which cannot go on.
    """

    def __init__(
        self,
        hub: Hub,
        caller: Caller,
        source: AsyncGenerator[bytes, None],
        last_words: Callable[[Problem], bytes],
    ) -> None:
        self._hub, self._grant, self._source, self._last_words = hub, caller.grant, source, last_words
        self._frames: asyncio.Queue[bytes] = asyncio.Queue(_FRAMES_AHEAD)
        self._reading: asyncio.Task[None] | None = None

    def response(self) -> Stream:
        return Stream(
            self._chunks(), media_type=MEDIA_TYPE, headers=_HEADERS, background=BackgroundTask(self._stop)
        )

    async def _chunks(self) -> AsyncGenerator[bytes, None]:
        self._reading = asyncio.create_task(self._read())
        yield _OPENING
        while True:
            frames = [b": keep-alive\n\n"]
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(KEEP_ALIVE_SECONDS):
                    frames = [await self._frames.get()]
            frames += (self._frames.get_nowait() for _ in range(self._frames.qsize()))
            yield b"".join(frames)
            if not frames[-1]:
                return

    async def _stop(self) -> None:
        if self._reading:
            self._reading.cancel()

    async def _read(self) -> None:
        """An empty frame is the end."""
        unsent, is_whole = b"", False
        with self._hub.viewers.track_inprogress():
            try:
                seconds = self._grant.expires - time.time() if self._grant else None
                async with self._hub.waiting(seconds), contextlib.aclosing(self._source):
                    async for unsent in self._source:
                        if unsent:
                            await self._frames.put(unsent)
                        unsent = b""
                    is_whole = True
                if not is_whole:
                    unsent += self._last_words(_DRAINING if self._hub.is_draining else _EXPIRED)
            except Exception as error:
                unsent += self._last_words(problem_of(rejection(error)))
            if unsent:
                await self._frames.put(unsent)
            await self._frames.put(b"")


def _relayed(hub: Hub, caller: Caller, source: Source, cursor: str | None) -> Stream:
    return Relay(hub, caller, _through_outages(caller, source, cursor or None), _error_frame).response()


async def _through_outages(caller: Caller, source: Source, cursor: str | None) -> AsyncGenerator[bytes, None]:
    """A browser that connected again meanwhile would get a 503, and give up for good."""
    while True:
        with contextlib.suppress(Unavailable):
            async with contextlib.aclosing(source(cursor)) as items:
                async for item in items:
                    yield _frame(_shown(caller, item), item.cursor)
                    cursor = item.cursor
            return
        await asyncio.sleep(run_stream.POLL_SECONDS)


def _shown(caller: Caller, item: Item) -> object:
    if type(item) is not StreamEvent:
        return item
    return hiding.in_event(item.event) if caller.grant else item.event


def _error_frame(problem: Problem) -> bytes:
    """After a drain or an expiry, a browser connects again by itself."""
    return b"" if problem in (_DRAINING, _EXPIRED) else _frame({"type": "error", "error": problem})


def _frame(data: object, cursor: str = "") -> bytes:
    """Compact JSON has no line break, so it needs no more framing than this."""
    return b"%bdata: %b\n\n" % (b"id: %b\n" % cursor.encode() if cursor else b"", msgspec.json.encode(data))


ROUTES = (stream_session, stream_run)
