"""What the mock can be told to answer. A string, a `Call` or a list of calls is short for an `Answer`."""

import asyncio
import json
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field

WAIT_S = 20


@dataclass
class Call:
    """`arguments` given as a string are sent as written. Without an `id`, the mock makes one up."""

    tool: str
    arguments: dict | str = field(default_factory=dict)
    id: str | None = None

    @property
    def written(self):
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)


class Gate:
    """Holds each stream that reaches it. Put it among an answer's pieces of text or a raw body's chunks."""

    def __init__(self):
        self.arrivals = 0
        self.departures = 0
        """Clients that hung up while they were held."""
        self._changed = threading.Condition()
        self._is_open = False
        self._wakers = []

    def open(self):
        with self._changed:
            self._is_open = True
            wakers, self._wakers = self._wakers, []
        for loop, event in wakers:
            if not loop.is_closed():
                loop.call_soon_threadsafe(event.set)

    def wait_reached(self, streams=1):
        self._wait(lambda: self.arrivals >= streams, "the gate was not reached")

    async def reached(self, streams=1):
        await asyncio.to_thread(self.wait_reached, streams)

    async def abandoned(self, streams=1):
        await asyncio.to_thread(self._wait, lambda: self.departures >= streams, "the client did not hang up")

    def _wait(self, condition, complaint):
        with self._changed:
            assert self._changed.wait_for(condition, WAIT_S), complaint

    async def hold(self):
        opened = asyncio.Event()
        with self._changed:
            self.arrivals += 1
            self._changed.notify_all()
            if self._is_open:
                return
            self._wakers.append((asyncio.get_running_loop(), opened))
        try:
            await opened.wait()
        except asyncio.CancelledError:
            with self._changed:
                self.departures += 1
                self._changed.notify_all()
            raise


@dataclass
class Answer:
    """A streamed reply: thinking, then text, then calls.

    `text` is a string, sent a word at a time, or a list of pieces and gates. `thinking` is signed, and must
    come back with this reply's calls. `stop` is "length", "content_filter", "pause" or a raw finish reason.
    In place of the finish, `error` sends an error of that type and `cut` drops the connection.
    In Responses, any `stop` makes the reply incomplete, and `error` is the code of `response.failed`.
    """

    text: str | Sequence[str | Gate] = ""
    calls: Sequence[Call] = ()
    thinking: str = ""
    stop: str | None = None
    error: str | None = None
    cut: bool = False
    input_tokens: int = 10
    output_tokens: int = 5
    cached_tokens: int = 0


@dataclass
class HttpError:
    status: int
    message: str = "The mock was told to fail."
    headers: dict = field(default_factory=dict)
    type: str = "mock_error"
    code: str | None = None


@dataclass
class Raw:
    """A body of your own: bytes, or chunks of bytes and gates."""

    body: bytes | Sequence[bytes | Gate]
    status: int = 200
    content_type: str = "text/event-stream"
    headers: dict = field(default_factory=dict)


def spelled_out(step):
    if isinstance(step, str):
        return Answer(step)
    if isinstance(step, Call):
        return Answer(calls=[step])
    return Answer(calls=step) if isinstance(step, list) else step
