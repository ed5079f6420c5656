"""A `memory://` server whose time can be moved forward, for the pytest fixture.

Its methods do not await, so no worker on the caller's loop acts between a look at the timers and a move.
"""

import math
import re
import time
from functools import partial
from typing import Any

import fakeredis

from wakeline.store.connection.endpoint import memory_options
from wakeline.store.store import Store

_TIMERS = re.compile(rb"[^:]+:\{(\d+|meta)[^:]*:(delays$|due:|schedules-due:)")
_LONGEST_POLL_MS = 5000


class MovableTime:
    def __init__(self, name: str) -> None:
        """Make it before anything connects to `memory://NAME`."""
        self.commands = self._ahead_ms = 0
        options, run = memory_options(name), self._run

        class Connection(fakeredis.FakeAsyncRedisConnection):
            async def _connect(self) -> None:
                await super()._connect()
                # fakeredis has no clock to replace, but each command passes here, also a script's.
                socket: Any = self._sock
                socket._run_command = partial(run, socket._db, socket._run_command)

        options["connection_class"] = Connection
        self._redis: Any = fakeredis.FakeRedis(server=options["server"])

    def leased(self) -> list[str]:
        keys = filter(re.compile(rb"[^:]+:[^:]+:leases").fullmatch, self._redis.keys())
        return [session.decode() for key in keys for session in self._redis.hkeys(key)]

    def until_next_timer_ms(self) -> float:
        """How long until a session, a delayed prompt or a schedule needs a worker. It may be negative."""
        return min((due_ms for _, due_ms in self._timers()), default=math.inf) - self._now_ms()

    def advance(self, ms: int, stores: list[Store]) -> None:
        """Move the server and these stores' clocks, and wake the workers whose next poll would be late."""
        self._ahead_ms += ms
        for store in stores:
            store.clock.set(self._now_ms())
        for key, due_ms in self._timers():
            if due_ms <= self._now_ms() + _LONGEST_POLL_MS:
                # A channel is named as its key is. The notice is the partition's number.
                self._redis.publish(key.string + b":" * (key[2] == b"delays"), key[1])

    def _now_ms(self) -> int:
        return int(time.time() * 1000) + self._ahead_ms

    def _timers(self) -> list[tuple[re.Match[bytes], float]]:
        keys = filter(None, map(_TIMERS.match, self._redis.keys()))
        return [(key, at) for key in keys for _, at in self._redis.zrange(key.string, 0, 0, withscores=True)]

    def _run(self, db: Any, run: Any, function: Any, command: Any, given: list[bytes], *rest: Any) -> Any:
        self.commands += 1
        if self._ahead_ms:
            db.time = (now_ms := self._now_ms()) / 1000  # Keys expire by this.
            if command.name == "time":
                return [b"%d" % (now_ms // 1000), b"%d" % (now_ms % 1000 * 1000)]
            # An entry's age is read from its id.
            if command.name == "xadd" and given[at := 4 if given[1] == b"MAXLEN" else 1] == b"*":
                given = [*given[:at], b"%d-*" % now_ms, *given[at + 1 :]]
        return run(function, command, given, *rest)
