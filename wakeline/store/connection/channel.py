"""One connection shared by many callers: commands go out in batches, and replies return in order.

A caller that is cancelled keeps its place, so replies never shift.
"""

import asyncio
import contextlib
import functools
from collections import deque
from collections.abc import Callable
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

import hiredis
from redis.asyncio.connection import AbstractConnection, DefaultParser
from redis.exceptions import ConnectionError, RedisError, ResponseError

from wakeline.store.connection.credentials import Credentials, Login

Argument: TypeAlias = bytes | str | int

# Silence is counted in ticks instead of time, so a blocked event loop is not taken for a silent server.
_MAX_SILENT_TICKS = 10
# The last megabytes of a large command wait in buffers, where their progress cannot be seen.
# So it gets one more tick for each piece.
_PIECE_BYTES = 65_536
_MAX_EXTRA_TICKS = 60


class _Parser(DefaultParser):  # type: ignore[misc, valid-type]
    """Reports each read from the socket, since one large reply can take long."""

    def __init__(self, on_bytes: Callable[[], None], socket_read_size: int) -> None:
        super().__init__(socket_read_size)
        self._on_bytes = on_bytes

    async def read_from_socket(self) -> None:
        await super().read_from_socket()
        self._on_bytes()


class Channel:
    """One pipelined connection. A cancelled caller's reply is still consumed, so replies stay matched."""

    def __init__(
        self, connection: AbstractConnection, silent_seconds: int, on_push: Callable[[Any], None] | None
    ) -> None:
        """The channel is dropped if no bytes move for `silent_seconds` while a reply is due.

        With `on_push` it is a subscriber's connection, and everything that arrives goes to that callback.
        """
        self.fault: Exception | None = None
        self._connection = connection
        self._silent_seconds = silent_seconds
        self._on_push = on_push
        self._loop = asyncio.get_running_loop()
        self._outgoing: list[bytes] = []
        self._has_outgoing = asyncio.Event()
        self._waiting: deque[asyncio.Future[Any]] = deque()
        self._extra_ticks = WeakKeyDictionary[asyncio.Future[Any], int]()
        self._silent_ticks = 0
        self._is_open = False
        self._credentials: Credentials | None = None
        if isinstance(connection, AbstractConnection):
            connection.set_parser(functools.partial(_Parser, self._note_progress))  # type: ignore[arg-type]
            if isinstance(connection.credential_provider, Credentials):
                self._credentials = connection.credential_provider
        self._schedule_tick()
        self.task = self._loop.create_task(self._serve())

    def send(self, command: tuple[Argument, ...]) -> None:
        if not self._outgoing:
            self._has_outgoing.set()
        self._outgoing.append(hiredis.pack_command(command))  # type: ignore[arg-type]

    def ask(self, command: tuple[Argument, ...]) -> asyncio.Future[Any]:
        reply = self._loop.create_future()
        if self.fault:
            reply.set_exception(self.fault)
        else:
            self.send(command)
            self._waiting.append(reply)
            if pieces := len(self._outgoing[-1]) // _PIECE_BYTES:
                self._extra_ticks[reply] = min(pieces, _MAX_EXTRA_TICKS)
        return reply

    async def ask_all(self, *commands: tuple[Argument, ...]) -> list[Any]:
        """Send the commands in one round trip. Raises the first error."""
        answers = await asyncio.gather(*map(self.ask, commands), return_exceptions=True)
        for answer in answers:
            if isinstance(answer, BaseException):
                raise answer
        return answers

    def drop(self, fault: Exception) -> None:
        """Close the connection, and fail everyone who waits on it."""
        if self.fault is not None:
            return
        self.fault = fault
        self._watchdog.cancel()
        self.task.cancel()
        for reply in self._waiting:
            if not reply.done():
                reply.set_exception(fault)
        self._waiting.clear()

    async def close(self) -> None:
        self.drop(ConnectionError("the connection was closed"))
        await asyncio.wait([self.task])

    async def _serve(self) -> None:
        reader, credentials = None, self._credentials
        try:
            with credentials.renewing(self._log_in_again) if credentials else contextlib.nullcontext():
                await self._connection.connect()  # type: ignore[no-untyped-call]
                self._is_open = True
                reader = self._loop.create_task(self._read())
                while await self._has_outgoing.wait():
                    self._has_outgoing.clear()
                    batch, self._outgoing = b"".join(self._outgoing), []
                    await self._write(batch)
        except (RedisError, OSError) as fault:
            self.drop(fault)
        finally:
            if reader:
                reader.cancel()
            await self._connection.disconnect(nowait=True)

    async def _write(self, batch: bytes) -> None:
        for start in range(0, len(batch), _PIECE_BYTES):
            # The library would reconnect by itself, and replies would then go to the wrong callers.
            if not self._connection.is_connected:
                raise ConnectionError("the connection was closed")
            # A first piece proves nothing: the socket's buffer takes small commands for a dead server too.
            if start:
                self._note_progress()
            piece = batch[start : start + _PIECE_BYTES]
            await self._connection.send_packed_command(piece, check_health=False)

    def _log_in_again(self, login: Login) -> None:
        """Azure closes a connection whose token has expired. A subscriber cannot send `AUTH`."""
        if not self._on_push and self.fault is None:
            self.ask(("AUTH", *login)).cancel()
        elif self._is_open:
            self.drop(ConnectionError("the token was renewed"))

    async def _read(self) -> None:
        read, waiting = self._connection.read_response, self._waiting
        while self.fault is None:
            try:
                answer = await read(disconnect_on_error=False)
            except ResponseError as error:
                answer = error
            except (RedisError, OSError) as fault:
                return self.drop(fault)
            self._silent_ticks = 0
            if self._on_push:
                self._on_push(answer)
            elif waiting and not (reply := waiting.popleft()).done():
                if isinstance(answer, ResponseError):
                    reply.set_exception(answer)
                else:
                    reply.set_result(answer)
        return None

    def _note_progress(self) -> None:
        self._silent_ticks = 0

    def _schedule_tick(self) -> None:
        self._watchdog = self._loop.call_later(self._silent_seconds / _MAX_SILENT_TICKS, self._tick)

    def _tick(self) -> None:
        # The credential provider has a time limit of its own.
        awaits_login = not self._is_open and self._credentials and self._credentials.is_asking
        is_silent = (self._waiting or self._on_push) and not awaits_login
        self._silent_ticks = self._silent_ticks + 1 if is_silent else 0
        extra_ticks = self._extra_ticks.get(self._waiting[0], 0) if self._waiting and self._is_open else 0
        if self._on_push and self._silent_ticks == _MAX_SILENT_TICKS // 2:
            # A subscriber sends no requests, so without a ping it would not notice a dead server.
            self.send((b"PING",))
        if self._silent_ticks > _MAX_SILENT_TICKS + extra_ticks:
            self.drop(ConnectionError(f"no reply for {self._silent_seconds} s"))
        else:
            self._schedule_tick()
