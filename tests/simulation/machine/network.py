"""Connections, in the place of redis-py's. `Network`'s rates say how often they fail."""

import contextvars
from collections import deque

import hiredis
from redis.exceptions import ConnectionError

from tests.simulation.machine.loop import current
from wakeline.store.connection.wakeup import Wakeup


class Network:
    def __init__(self, loop, server, random, record):
        self.loop, self.server, self.random, self.record = loop, server, random, record
        self.cut_rate = self.late_rate = self.lost_notice_rate = 0

    def delay(self):
        is_late = self.random.random() < self.late_rate
        return self.random.uniform(0, 2) if is_late else self.random.uniform(0.0001, 0.002)


class Connection:
    """Keeps its order both ways. What was sent may land after the sender has died or given up."""

    def __init__(self, network):
        self.process = current.get()
        self.is_connected = False
        self.offset = 0
        self._network, self._loop, self._server = network, network.loop, network.server
        self._outside = contextvars.Context()
        self._reader = hiredis.Reader()
        self._commands, self._replies = deque(), deque()
        self._wakeup = Wakeup()
        self._topics = set()
        self._blocked = None
        self._last_out = self._last_in = 0
        self._lands = True

    async def connect(self):
        if not self._server.is_up:
            raise ConnectionError("Connection refused")
        self.is_connected = True
        self._server.connections[self] = None

    async def disconnect(self, nowait):
        self.cut()

    async def send_packed_command(self, data, check_health):
        self._reader.feed(data)
        self._last_out = max(self._last_out, self._loop.now + self._network.delay())
        self._loop.call_at(
            self._last_out, self._arrive, list(iter(self._reader.gets, False)), context=self._outside
        )
        if self._network.random.random() < self._network.cut_rate:
            self._network.record.note("A connection is cut with commands on their way.")
            self.cut(unread_land=self._network.random.random() < 0.7)

    async def read_response(self, disconnect_on_error):
        while not self._replies:
            if not self.is_connected:
                raise ConnectionError("Connection reset")
            await self._wakeup.wait()
        if isinstance(reply := self._replies.popleft(), Exception):
            raise reply
        return reply

    def cut(self, unread_land=True):
        self.is_connected = False
        self._lands &= unread_land
        self._wakeup.set()
        self._loop.call_at(
            self._last_out + 0.001, self._server.connections.pop, self, None, context=self._outside
        )

    def publish(self, topic, message):
        if topic in self._topics and self._network.random.random() >= self._network.lost_notice_rate:
            self._reply([b"message", topic, message])

    def stream_grew(self, key):
        if self._blocked and self._commands[0][-2] == key:
            self._blocked.cancel()
            self._blocked = self._loop.call_soon(self._unblock, context=self._outside)

    def _arrive(self, commands):
        self._commands += commands
        self._serve()

    def _serve(self):
        while self._commands and self._lands and not self._blocked:
            command = self._commands[0]
            if command[0] in (b"SUBSCRIBE", b"UNSUBSCRIBE"):
                (self._topics.add if command[0] == b"SUBSCRIBE" else self._topics.discard)(command[1])
                reply = [command[0].lower(), command[1], len(self._topics)]
            elif command[0] == b"XREAD" and b"BLOCK" in command:
                at = command.index(b"BLOCK")
                seconds, command[at : at + 2] = int(command[at + 1]) / 1000, []
                if (reply := self._server.execute(self, command)) is None:
                    self._blocked = self._loop.call_later(seconds, self._unblock, context=self._outside)
                    return
            else:
                reply = self._server.execute(self, command)
            self._commands.popleft()
            self._reply(reply)

    def _unblock(self):
        self._blocked = None
        self._serve()

    def _reply(self, reply):
        self._last_in = max(self._last_in, self._loop.now + self._network.delay())
        self._loop.call_at(self._last_in, self._receive, reply, context=self._outside)

    def _receive(self, reply):
        if self.is_connected:
            self._replies.append(reply)
            self._wakeup.set()
