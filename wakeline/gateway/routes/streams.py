"""Server-sent events. Each frame has a cursor, so a viewer can resume at any gateway."""

import asyncio
import contextlib
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Annotated, Any, TypeAlias

import msgspec
from litestar import Response, get
from litestar.background_tasks import BackgroundTask, BackgroundTasks
from litestar.params import HeaderParameter, QueryParameter
from litestar.response import Stream

from wakeline.client import run_stream
from wakeline.client.viewer import Item, Progress, StreamEvent
from wakeline.gateway.auth import hiding
from wakeline.gateway.auth.access import Caller
from wakeline.gateway.connections import SLICE_BYTES, slices
from wakeline.gateway.errors import DRAINING, EXPIRED, Problem, problem_of, rejection
from wakeline.gateway.memory import current_claim
from wakeline.gateway.routing import Id, TheCaller, TheGateway, needs
from wakeline.gateway.state import GatewayState
from wakeline.kernel.types.errors import Unavailable

KEEP_ALIVE_SECONDS = 10
MEDIA_TYPE = "text/event-stream"
# Each keeps some kind of proxy from holding frames back.
_HEADERS = {"Cache-Control": "no-cache, no-transform", "X-Accel-Buffering": "no"}
DONE = b"data: [DONE]\n\n"
"""The last frame of OpenAI's streams, and of the AI SDK's."""
_UNLOGGED = "end"
"""The id of an outcome that has no place in the log. With none, a browser would ask for it for ever."""

LastEventId: TypeAlias = Annotated[
    str | None, HeaderParameter(name="Last-Event-ID", description="The `id` of the last frame seen.")
]
Cursor: TypeAlias = Annotated[str | None, QueryParameter(description="The same, if that header is not sent.")]
Source: TypeAlias = Callable[[str | None], AsyncGenerator[Item, None]]


@get("/v1/sessions/{session:str}/stream", media_type=MEDIA_TYPE, **needs("read", takes_query=True))
async def stream_session(
    gateway: TheGateway, caller: TheCaller, session: Id, last: LastEventId = None, after: Cursor = None
) -> Stream:
    """The events and tokens of all the session's runs, from its start. It stays open for more.

    Each frame's `id` is a cursor, from which any gateway can go on. Its `data` is JSON, with one of these as
    its `type`:

    - An event's type. A branch's events come without their text.
    - `delta`: the next piece of the reply, with `kind` and `text`.
    - `reset`: the model call failed, and its deltas are void.
    - `progress`: a tool's report, with `call` and `value`. Only these frames have a name, `event: progress`.
      They are not logged, so a late viewer may miss some.
    - `error`: the stream cannot go on. This is its last frame.

    A quiet stream gets a comment every 10 s, and waits while Redis or the archive is away. The gateway reads
    one page of the log ahead of a viewer: 256 KiB, or one commit if that is larger. A viewer that stalls is
    dropped, and can go on from its cursor. A limited token may be given as `?token=`.
    """
    handle = await gateway.connection.session(session)
    if last or after:
        await handle.has_more(None, last or after)
    return _relayed(gateway, caller, handle.stream, last or after)


@get(
    "/v1/sessions/{session:str}/runs/{run:str}/stream",
    media_type=MEDIA_TYPE,
    **needs("read", takes_query=True),
)
async def stream_run(
    gateway: TheGateway,
    caller: TheCaller,
    session: Id,
    run: Id,
    last: LastEventId = None,
    after: Cursor = None,
) -> Stream:
    """The run's events and tokens, until it ends or waits. The frames are as in a session's stream.

    A request from that point on gets 204, which stops a browser from connecting again. A delayed prompt that
    is cancelled, or rejected as `busy`, is in no log, so only this stream has its outcome.
    """
    found = await gateway.client.run(session, run)
    if not await (await gateway.connection.session(session)).has_more(run, last or after or None):
        # The only answer after which a browser does not connect again.
        over: Any = Response(None, status_code=204)
        return over  # type: ignore[no-any-return]
    return _relayed(gateway, caller, found.stream, last or after)


class Relay:
    """Reads one slice ahead of a viewer. If that one stalls, so does the reading.

    `error_frames` returns the frames that end a stream which cannot go on.
    """

    def __init__(
        self,
        gateway: GatewayState,
        caller: Caller,
        source: AsyncGenerator[bytes, None],
        error_frames: Callable[[Problem], bytes],
    ) -> None:
        self._gateway, self._grant, self._source, self._error_frames = (
            gateway,
            caller.grant,
            source,
            error_frames,
        )
        self._frames: asyncio.Queue[bytes] = asyncio.Queue()
        self._unsent_bytes, self._has_room = 0, asyncio.Event()
        self._reading: asyncio.Task[None] | None = None

    def response(
        self, *afterwards: Callable[[], Awaitable[None]], opening: bytes = b"retry: 1000\n\n"
    ) -> Stream:
        tasks = BackgroundTasks([BackgroundTask(each) for each in (self._stop, *afterwards)])
        return Stream(self._chunks(opening), media_type=MEDIA_TYPE, headers=_HEADERS, background=tasks)

    async def _chunks(self, opening: bytes) -> AsyncGenerator[bytes, None]:
        self._reading = asyncio.create_task(self._read())
        yield opening
        while True:
            try:
                async with asyncio.timeout(KEEP_ALIVE_SECONDS):
                    frames = [await self._frames.get()]
            except TimeoutError:
                yield b": keep-alive\n\n"
                continue
            frames += (self._frames.get_nowait() for _ in range(self._frames.qsize()))
            for piece in slices(b"".join(frames)):
                yield piece
            if not frames[-1]:
                return
            self._unsent_bytes -= sum(map(len, frames))
            self._has_room.set()
            del frames

    def _put(self, frame: bytes) -> None:
        if frame:
            self._unsent_bytes += len(frame)
            self._frames.put_nowait(frame)

    async def _stop(self) -> None:
        if self._reading:
            self._reading.cancel()

    async def _read(self) -> None:
        """Fills the queue from the source. An empty frame marks the end."""
        is_whole = False
        with self._gateway.viewers.track_inprogress():
            try:
                seconds = self._grant.expires - time.time() if self._grant else None
                async with self._gateway.waiting(seconds), contextlib.aclosing(self._source):
                    async for frame in self._source:
                        self._put(frame)
                        del frame  # It may be large, and the next may be long in coming.
                        while self._unsent_bytes >= SLICE_BYTES:
                            self._has_room.clear()
                            await self._has_room.wait()
                    is_whole = True
                if not is_whole:
                    self._put(self._error_frames(DRAINING if self._gateway.is_draining else EXPIRED))
            except Exception as error:
                self._put(self._error_frames(problem_of(rejection(error))))
            self._frames.put_nowait(b"")


def _relayed(gateway: GatewayState, caller: Caller, source: Source, cursor: str | None) -> Stream:
    current_claim.get().kept = 0
    return Relay(gateway, caller, _resuming_frames(caller, source, cursor or None), _error_frame).response()


async def _resuming_frames(caller: Caller, source: Source, cursor: str | None) -> AsyncGenerator[bytes, None]:
    """Waits out a Redis outage: a browser that reconnected during one would get a 503 and give up."""
    while True:
        with contextlib.suppress(Unavailable):
            async with contextlib.aclosing(source(cursor)) as items:
                async for item in items:
                    name = b"event: progress\n" if type(item) is Progress else b""
                    yield name + frame_of(_shown(caller, item), item.cursor or _UNLOGGED)
                    cursor = item.cursor
                    del item
            return
        await asyncio.sleep(run_stream.POLL_SECONDS)


def _shown(caller: Caller, item: Item) -> object:
    if type(item) is not StreamEvent:
        return item
    return hiding.in_event(item.event) if caller.grant else item.event


def _error_frame(problem: Problem) -> bytes:
    """After a drain or an expiry, a browser connects again by itself."""
    return b"" if problem in (DRAINING, EXPIRED) else frame_of({"type": "error", "error": problem})


def frame_of(data: object, cursor: str = "") -> bytes:
    """Compact JSON has no line break, so it needs no more framing than this."""
    return b"%bdata: %b\n\n" % (b"id: %b\n" % cursor.encode() if cursor else b"", msgspec.json.encode(data))


ROUTES = (stream_session, stream_run)
