"""The runs to replay, and where their logs are: in a namespace, or in an export.

Runs are found by time and replayed by session. A temporary database regroups them, so memory stays flat.
"""

import contextlib
import sqlite3
from collections.abc import AsyncGenerator, Iterable, Iterator
from itertools import groupby
from typing import IO

import msgspec

from wakeline.admin.backups import reader
from wakeline.admin.backups.records import Published
from wakeline.client.connection import Connection
from wakeline.kernel.log.commits import Position, Sealed, files_of, unseal
from wakeline.kernel.log.events import Event
from wakeline.kernel.types.definition import Definition
from wakeline.projections.runs import RunFilter, RunInfo, follow, place_of
from wakeline.store.backups.parts import Attached, Committed, Summary
from wakeline.store.sessions import log
from wakeline.store.shared import agents

_TABLES = """
CREATE TABLE runs (session, at, seq, run, PRIMARY KEY (session, run));
CREATE TABLE commits (session, seq, id, body, PRIMARY KEY (session, seq));
CREATE TABLE files (name PRIMARY KEY, data);
CREATE TABLE problems (session, message);
"""


class Selection:
    """With no `connection`, `read_export` gives it the runs and their logs."""

    def __init__(self, connection: Connection | None = None) -> None:
        self._connection, self._db = connection, sqlite3.connect("")
        self._db.executescript(_TABLES)
        self._definitions: dict[str, Definition | None] = {}

    def __len__(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM runs").fetchone()[0])

    def close(self) -> None:
        self._db.close()

    def add(self, rows: Iterable[RunInfo]) -> None:
        self._db.executemany(
            "REPLACE INTO runs VALUES (?, ?, ?, ?)", ((x.session, *place_of(x)) for x in rows)
        )

    def keep_newest(self, count: int) -> None:
        older = "SELECT rowid FROM runs ORDER BY at DESC, seq DESC, run DESC LIMIT -1 OFFSET ?"
        self._db.execute(f"DELETE FROM runs WHERE rowid IN ({older})", (min(count, len(self)),))

    def read_export(self, source: IO[bytes], wanted: RunFilter) -> Iterator[None]:
        """Yields after each session. Raises StorageError if the file is no export."""
        rows, run = dict[str, RunInfo](), self._db.execute
        for _, item in reader.read(source):
            match item:
                case Published():
                    with contextlib.suppress(msgspec.DecodeError):
                        self._definitions[item.version] = msgspec.json.decode(
                            item.definition, type=Definition
                        )
                case Summary():  # Of two exports in one file, the later counts.
                    rows = {}
                    run("DELETE FROM runs WHERE session = ?", (item.session,))
                    run("DELETE FROM commits WHERE session = ?", (item.session,))
                case reader.ParsedPart(part=Committed() as part):
                    run(
                        "INSERT INTO commits VALUES (?, ?, ?, ?)",
                        (part.session, part.seq, part.id, bytes(part.body)),
                    )
                    for event in item.events:
                        follow(rows, event)
                case reader.ParsedPart(part=Attached() as file):
                    run("REPLACE INTO files VALUES (?, ?)", (file.name, file.data))
                case reader.SessionEnd():
                    self.add(filter(wanted.matches, rows.values()))
                    yield
                case reader.Problem():
                    self.add_problem(item.session or "", f"The export is damaged. {item.message}")

    def add_problem(self, session: str, message: str) -> None:
        self._db.execute("INSERT INTO problems VALUES (?, ?)", (session, message))

    def problems(self) -> Iterator[tuple[str, str]]:
        """The damage that hides runs, each with its session if it has one."""
        return self._db.execute("SELECT * FROM problems")

    def sessions(self) -> Iterator[tuple[str, list[str]]]:
        rows = self._db.execute("SELECT session, run FROM runs ORDER BY session")
        return ((session, [run for _, run in own]) for session, own in groupby(rows, lambda row: row[0]))

    async def pages(self, session: str) -> AsyncGenerator[list[Event], None]:
        if self._connection:
            store = await self._connection.store()
            async for page in log.pages(store, store.keys.of(session), Position()):
                yield page
            return
        query = "SELECT seq, id, body FROM commits WHERE session = ? ORDER BY seq"
        for seq, id, body in self._db.execute(query, (session,)):
            sealed = Sealed(Position(seq, id), body)
            found = (
                self._db.execute("SELECT * FROM files WHERE name = ?", (each,)) for each in files_of(sealed)
            )
            yield unseal(session, sealed.replace(files=dict(each.fetchone() for each in found)))

    async def definition(self, version: str) -> Definition | None:
        if self._connection and version not in self._definitions:
            self._definitions[version] = await agents.readable_definition(
                await self._connection.store(), version
            )
        return self._definitions.get(version)
