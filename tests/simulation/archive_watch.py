"""Looks at Redis and the object store together, whenever either lets go of something.

It reads both directly, and not through the product's readers.
"""

import json

import zstandard

from wakeline import StorageError
from wakeline.kernel.log.commits import Position, Sealed, files_of, unseal

SUFFIX = ".jsonl.zst"


class Watch:
    def __init__(self, world):
        self._world, self._ask = world, world.server.backend.ask
        self._due_ms = {}
        self._overdue = {}

    def script_ran(self, process, done, answer):
        for name, key, *_ in done:
            if name == b"XTRIM" and b":log:" in key:
                session = key.decode().partition(":log:")[2]
                self._world.record.note(f"{process.name} archives {session}.")
                self._world.record.archivings.append(session)
                self.look_at(session, "after a swap")
            elif name == b"ZADD" and key.endswith(b":sweeping") and _is_an_upload(answer):
                life, what, _ = answer[1].decode().split(" ")
                self._due_ms[process, life, what if what.endswith(SUFFIX) else ""] = answer[2]

    def landed(self, path, process, is_told):
        """An upload that outlasts its record is cleared up only by its uploader, and not during a sweep."""
        *_, first, rest, name = path.split("/")
        due_ms = self._due_ms.get((process, first + rest, name if name.endswith(SUFFIX) else ""))
        server = self._world.server
        if due_ms and due_ms <= server.now_ms + max(server.step_ms, 0):
            is_being_swept = any(each.startswith(first + rest) for each in self.sweeping())
            self._overdue[path] = process, is_told and not is_being_swept, self._world.loop.now

    def sweeping(self):
        sets = (each.sweeping for each in self._world.keys.partitions)
        return [each.decode() for key in sets for each in self._ask("ZRANGE", key, 0, -1)]

    def with_files(self, session, sealed):
        """A commit that is being stored, with its large content."""
        missing = []
        sealed = self._with_files(self._folder_of(session), sealed, missing)
        self._world.record.gaps += [f"A new commit of {session} lacks {each}." for each in missing]
        return sealed

    def look_at_all(self, when):
        for session in self._sessions():
            self.look_at(session, when)

    def look_at(self, session, when):
        missing = []
        self.log_of(session, missing)
        self._world.record.gaps += [f"{when}, {session} lacks {each}." for each in missing]

    def log_of(self, session, missing):
        """Its segments, and then what Redis has."""
        keys, folder, stored = self._world.keys.of(session), self._folder_of(session), self._stored
        commits = []
        for path in self._segments_of(session):
            if path not in stored:
                missing.append(f"the segment {path}")
                return []
            commits += [_sealed(line) for line in lines_of(stored[path])[1:]]
        for entry, fields in self._ask("XRANGE", keys.log, "-", "+"):
            commits.append(Sealed(Position(int(entry[:-2]), fields[1].decode()), fields[-1]))
        events, position = [], Position()
        try:
            for sealed in commits:
                events += unseal(session, self._with_files(folder, sealed, missing), position)
                position = sealed.position
        except StorageError as error:
            missing.append(f"a commit ({error})")
        if position.seq != int(self._ask("HGET", keys.head, "seq") or 0):
            missing.append(f"what comes after {position.seq}")
        kept = [file.name for event in events for file in getattr(event, "kept", ())]
        missing += [f"the long result {name}" for name in kept if f"{folder}{name}" not in stored]
        return events

    def strays(self):
        """The segments that no session refers to, and the files of sessions that are gone."""
        sessions = self._sessions()
        needed = {path for session in sessions for path in self._segments_of(session)}
        folders = tuple(filter(None, map(self._folder_of, sessions)))
        return [
            path
            for path in self._stored
            if path not in needed
            and (path.endswith(SUFFIX) or not path.startswith(folders))
            and len(path.split("/")) == 5  # Not a marker or a trial of rights.
            and not self.is_excused(path)
        ]

    def is_excused(self, path):
        if path not in self._overdue:
            return False
        process, is_told, landed_at = self._overdue[path]
        return not is_told or process.is_dead or self._world.record.rewound_at > landed_at

    @property
    def _stored(self):
        return self._world.objects.stored

    def _sessions(self):
        return sorted(key.decode().partition(":head:")[2] for key in self._ask("KEYS", "*:head:*"))

    def _stub_of(self, session):
        return (self._ask("HGET", self._world.keys.of(session).head, "archive") or b"").decode().split()

    def _folder_of(self, session):
        if not (stub := self._stub_of(session)):
            return None
        location = json.loads(self._ask("GET", self._world.keys.archive))
        return f"{location['folder']}/{stub[0][:2]}/{stub[0][2:]}/"

    def _segments_of(self, session):
        if len(stub := self._stub_of(session)) < 2:
            return []
        folder = self._folder_of(session)
        last = f"{folder}{int(stub[1]):010}-{stub[2]}{SUFFIX}"
        earlier = json.loads(lines_of(self._stored[last])[0])["earlier"] if last in self._stored else []
        return [*(f"{folder}{seq:010}-{digest}{SUFFIX}" for seq, digest, _ in earlier), last]

    def _with_files(self, folder, sealed, missing):
        files = {name: self._stored.get(f"{folder}{name}") for name in files_of(sealed)}
        missing += [f"the file {name}" for name, data in files.items() if data is None]
        return sealed.replace(files=files) if files and all(files.values()) else sealed


def lines_of(segment):
    return zstandard.decompress(segment).splitlines()


def _sealed(line):
    fields = json.loads(line)
    return Sealed(Position(fields["seq"], fields["id"]), line.partition(b'"body":')[2][:-1])


def _is_an_upload(answer):
    return isinstance(answer, list) and len(answer) == 3 and isinstance(answer[2], int)
