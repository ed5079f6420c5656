"""One connection shared by many callers: commands go out in batches, and replies return in order."""

import asyncio
from collections import deque
from collections.abc import Callable
from typing import Any, TypeAlias

import hiredis
from redis.asyncio.connection import AbstractConnection
from redis.exceptions import ConnectionError, RedisError, ResponseError

Argument: TypeAlias = bytes | str | int

# Silence is counted in ticks instead of time, so a blocked event loop is not taken for a silent server.
_MAX_SILENT_TICKS = 10


class Channel:
    """One pipelined connection. A cancelled caller's reply is still consumed, so replies stay matched."""

    def __init__(
        self, connection: AbstractConnection, silent_seconds: int, on_push: Callable[[Any], None] | None
    ) -> None:
        """The channel is dropped if the server stays silent for `silent_seconds` while a reply is due.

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
        self._silent_ticks = 0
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
        reader = None
        try:
            await self._connection.connect()  # type: ignore[no-untyped-call]
            reader = self._loop.create_task(self._read())
            # The library would reconnect by itself, and replies would then go to the wrong callers.
            while await self._has_outgoing.wait() and self._connection.is_connected:
                self._has_outgoing.clear()
                batch, self._outgoing = self._outgoing, []
                await self._connection.send_packed_command(b"".join(batch), check_health=False)
            raise ConnectionError("the connection was closed")
        except (RedisError, OSError) as fault:
            self.drop(fault)
        finally:
            if reader:
                reader.cancel()
            await self._connection.disconnect(nowait=True)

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

    def _schedule_tick(self) -> None:
        self._watchdog = self._loop.call_later(self._silent_seconds / _MAX_SILENT_TICKS, self._tick)

    def _tick(self) -> None:
        self._silent_ticks = self._silent_ticks + 1 if self._waiting or self._on_push else 0
        if self._on_push and self._silent_ticks == _MAX_SILENT_TICKS // 2:
            # A subscriber sends no requests, so without a ping it would not notice a dead server.
            self.send((b"PING",))
        if self._silent_ticks > _MAX_SILENT_TICKS:
            self.drop(ConnectionError(f"no reply for {self._silent_seconds} s"))
        else:
            self._schedule_tick()
