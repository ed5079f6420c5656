"""The simulation's Redis: a real server that runs the real scripts, one command at a time.

Only what depends on time or on other connections is played here: the clock, expiry, pub/sub, `WAIT`,
and a replica that has some first part of the writes.
"""

import hashlib
import json
import socket
from pathlib import Path

import hiredis
from redis._parsers import BaseParser
from redis.exceptions import ResponseError

from tests.simulation.machine.loop import EPOCH_MS
from tests.simulation.record import Entry, Saved, Stored, ViewRow
from wakeline.kernel.log.commits import Position, Sealed, unseal
from wakeline.projections import stored_rows

_AROUND = Path(__file__).with_name("around_script.lua").read_bytes()
_WRITES = {
    b"SET",
    b"HSET",
    b"HSETNX",
    b"HDEL",
    b"SADD",
    b"SREM",
    b"ZREM",
    b"XADD",
    b"XACK",
    b"XDEL",
    b"XGROUP",
    b"RENAME",
    b"DEL",
    b"UNLINK",
}
_WRITES_IF_FOUND = {b"XREADGROUP", b"XAUTOCLAIM"}


class Backend:
    """A blocking connection to the real server, shared by one simulation after another."""

    def __init__(self, path):
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.connect(str(path))
        self._reader = hiredis.Reader(replyError=BaseParser.parse_error)
        self._wrapped = {}
        self._owed = 0
        """A test that times out leaves its reply unread, which the next must not take for its own."""

    def ask(self, *command):
        self._socket.sendall(hiredis.pack_command(command))
        self._owed += 1
        while self._owed:
            if (answer := self._reader.gets()) is False:
                self._reader.feed(self._socket.recv(1 << 16))
            else:
                self._owed -= 1
        return answer

    def wrapped(self, source):
        if source not in self._wrapped:
            self._wrapped[source] = self.ask("SCRIPT", "LOAD", _AROUND.replace(b"SCRIPT", source))
        return self._wrapped[source]

    def close(self):
        self._socket.close()


class Server:
    def __init__(self, backend, loop, record):
        backend.ask("FLUSHALL")
        self.backend = backend
        self.connections = {}
        self.is_up = True
        self.fill = 0
        """The memory that is used, in percent of `maxmemory`."""
        self.step_ms = 0
        """What `TIME` adds. Stream ids and expiries do not follow it."""
        self.has_replica = True
        self.journal = []
        """The commands that wrote, in order. The replica is known to have the first `confirmed`."""
        self.confirmed = 0
        self.scripts = {}
        self.commands = 0
        self.watch = None
        """Set where the namespace has an archive."""
        self._loop = loop
        self._record = record
        self._expiries = {}

    @property
    def now_ms(self):
        return EPOCH_MS + int(self._loop.now * 1000)

    def execute(self, connection, command):
        self.commands += 1
        for key in [key for key, at in self._expiries.items() if at <= self.now_ms]:
            del self._expiries[key]
            self.backend.ask("DEL", key)
            self.journal.append(("DEL", key))
        name = command[0]
        if name in (b"EVAL", b"EVALSHA"):
            return self._run_script(connection, command)
        if name == b"TIME":
            return [(self.now_ms + self.step_ms) // 1000, (self.now_ms + self.step_ms) % 1000 * 1000]
        if name == b"INFO":
            return b"slave0:ip=replica,state=online" if self.has_replica else b"role:master"
        if name == b"WAIT":
            self.confirmed = max(self.confirmed, connection.offset) if self.has_replica else self.confirmed
            return int(self.has_replica)
        if self.fill > 100 and name in (b"XADD", b"SET", b"HSET", b"HSETNX", b"SADD"):
            return BaseParser.parse_error("OOM command not allowed when used memory > 'maxmemory'.")
        return self._run_command(connection, command)

    def go_down(self):
        self.is_up = False
        self.scripts.clear()
        for connection in list(self.connections):
            connection.cut(unread_land=False)

    def rewind(self, length):
        """The replica takes over with the first `length` writes."""
        del self.journal[length:]
        self.backend.ask("FLUSHALL")
        for command in self.journal:
            self.backend.ask(*command)
        self._record.rewind(length)
        self._expiries = dict.fromkeys(self.backend.ask("KEYS", "*-lock"), self.now_ms + 2000)
        if self.watch:
            self.watch.look_at_all("after a failover")

    def _run_command(self, connection, command):
        name = command[0]
        if name == b"XADD":
            command[command.index(b"*")] = b"%d-*" % self.now_ms
        elif name == b"SET" and b"PX" in command:
            command = command[:3]
        elif name == b"XAUTOCLAIM":
            command[4] = b"0"
        answer = self.backend.ask(*command)
        if name in _WRITES or (name in _WRITES_IF_FOUND and answer):
            self._wrote(connection, command)
        if name == b"XADD":
            self._stream_grew(command[1])
        return sorted(answer) if name == b"SMEMBERS" else answer

    def _run_script(self, connection, command):
        if command[0] == b"EVAL":
            source = self.scripts[hashlib.sha1(command[1]).hexdigest().encode()] = command[1]
        elif (source := self.scripts.get(command[1])) is None:
            return BaseParser.parse_error("NOSCRIPT No matching script.")
        first_argument = 3 + int(command[2])
        command[:2] = b"EVALSHA", self.backend.wrapped(source)
        command[first_argument:first_argument] = self.now_ms, self.now_ms + self.step_ms, self.fill
        answer = self.backend.ask(*command)
        if isinstance(answer, ResponseError):
            return answer
        answer, done = answer
        if any(name != b"PUBLISH" for name, *_ in done):
            self._wrote(connection, command)
        for name, key, word, lasts_ms in done:
            if name == b"PUBLISH":
                for each in self.connections:
                    each.publish(key, word)
            elif lasts_ms:
                self._expiries[key] = self.now_ms + int(lasts_ms)
            else:
                if name == b"XADD":
                    self._note_entry(connection.process, key, word, command, done)
                    self._stream_grew(key)
                elif b":delayed-prompts:" in key:
                    self._record.posts.append(Entry(len(self.journal), key.decode().split(":")[3], "delay"))
                elif key.endswith(b":schedules") and name in (b"HSET", b"HDEL"):
                    self._note_saved(self._record.schedule_states, key, word)
                elif name == b"HSET" and b":call-checkpoints:" in key:
                    self._note_saved(self._record.checkpoints, key, word)
                elif name == b"HSET" and key.endswith(b":view:sessions"):
                    row = stored_rows.decode(self.backend.ask("HGET", key, word))
                    self._record.rows.append(ViewRow(len(self.journal), word.decode(), row))
                self._record.wrote(len(self.journal), connection.process, name, key, word)
        if self.watch:
            self.watch.script_ran(connection.process, done, answer)
        return answer

    def _stream_grew(self, key):
        for each in self.connections:
            each.stream_grew(key)

    def _note_saved(self, saved, key, field):
        stored = self.backend.ask("HGET", key, field)
        value = stored and json.loads(stored[stored.index(b"{") :])
        saved.append(Saved(len(self.journal), self._loop.now, value))

    def _note_entry(self, process, key, entry, command, done):
        namespace, tag, kind, session = (key.decode() + "::").split(":")[:4]
        if kind in ("inbox", "signals"):
            self._record.posts.append(Entry(len(self.journal), session, kind))
        if kind == "log":
            [[_, [_, commit, _, body]]] = self.backend.ask("XRANGE", key, entry, entry)
            position = Position(int(entry.removesuffix(b"-0")), commit.decode())
            sealed = Sealed(position, body)
            events = unseal(session, self.watch.with_files(session, sealed) if self.watch else sealed)
            self._record.stored(process, events)
            releases = any(name == b"HDEL" and key.endswith(b":leases") for name, key, *_ in done)
            is_asking = self.backend.ask("ZSCORE", f"{namespace}:{tag}:asking", session) is not None
            self._record.commits.append(
                Stored(len(self.journal), self._loop.now, process.name, session, events, releases, is_asking)
            )
        elif kind == "live":
            self._record.tokens.append(Entry(len(self.journal), session, command[-1].decode()))
        elif kind == "signals":
            [[_, [_, signal]]] = self.backend.ask("XRANGE", key, entry, entry)
            self._record.signals.append(Entry(len(self.journal), session, signal.decode(), self._loop.now))

    def _wrote(self, connection, command):
        self.journal.append(tuple(command))
        connection.offset = len(self.journal)
