"""Reads a namespace's folder of an archive as if it were an export. It needs no Redis, and only reads.

Only a session's segments tell its id and parent. So a first pass reads them all, and lists the sessions in a
temporary database. The second pass gives them in the order that the importer needs. That list takes about 500
bytes a session. Of two sessions with one id, the one that changed last is taken. A log is read up to its
first missing or altered segment, and a child whose parent is missing comes in alone.

The folder is `URL/NAMESPACE/RANDOM/`, and holds:

- `namespace.json`: the namespace's name. Without it, the store counts as away.
- `AB/CDEFGHIJK/`: one session, under a random name.
- `AB/CDEFGHIJK/SEQ-HASH.jsonl.zst`: a segment, with about 1 MiB of the log up to `SEQ`. Its first line has
  the `type` `segment`, and each other line is a `commit`, whose `body` has `at` in milliseconds, the `run`
  and the `events`.
- `AB/CDEFGHIJK/HASH`: a file, under the first 32 digits of its SHA-256. A block with `"stored": true` has
  that name in the place of its `text` or `data`.
"""

import asyncio
import contextlib
import re
import sqlite3
from collections.abc import AsyncIterator, Iterator
from datetime import UTC, datetime
from itertools import groupby, islice

import msgspec

from wakeline.admin.backups.reader import Item, ParsedPart, Problem, SessionEnd
from wakeline.admin.backups.records import Header
from wakeline.admin.backups.session_capture import open_calls_after
from wakeline.kernel.log import stored_files
from wakeline.kernel.log.commits import Position, damaged_log, require_known, unseal
from wakeline.kernel.log.events import RunEnded, RunStarted
from wakeline.kernel.log.formats import BASE_FORMAT
from wakeline.kernel.step import Due
from wakeline.kernel.types.errors import NotFound, SetupError, StorageError
from wakeline.store.archive.location import prefix_of
from wakeline.store.archive.segments import SUFFIX, Name, Segment, fetch, folder_of
from wakeline.store.backups.parts import Attached, Committed, Summary, files_needed
from wakeline.store.connection.bucket import Bucket, checked_url

_AT_ONCE = 32
_SEGMENT = re.compile(rf"([\w-]{{2}})/([\w-]+)/(\d{{10}})-(\w+){re.escape(SUFFIX)}")
_TABLES = """
CREATE TABLE segments (life, seq, digest);
CREATE TABLE sessions (session PRIMARY KEY, parent, updated, life, seq, digest, summary);
CREATE INDEX children ON sessions (parent);
"""
_KEEP_NEWER = """
REPLACE INTO sessions SELECT ?, ?, ?, ?, ?, ?, ?
WHERE NOT EXISTS (SELECT 1 FROM sessions WHERE session = ? AND (updated, seq) >= (?, ?))
"""


async def find(url: str, namespace: str) -> Bucket:
    """The folder at `url`, or else the only one in use under it: of this namespace's, if it has any."""
    top = Bucket(url := checked_url(url), "")
    if await _has_sessions(top):
        return top
    names = [] if await top.is_there() else await top.folders()
    folders = [each for name in names for each in await top.folders(name)]
    used = [each for each in folders if await _has_sessions(Bucket(url, each))]
    found = [each for each in used if each.startswith(prefix_of(namespace))] or used
    if not found:
        raise NotFound(f"There are no archived sessions at {url}. Check the URL.")
    if len(found) > 1:
        choices = ", ".join(f"{url}/{each}" for each in found)
        raise SetupError(f"The archive has several namespaces' folders. Give one of these: {choices}")
    return Bucket(url, found[0])


async def _has_sessions(bucket: Bucket) -> bool:
    if await bucket.is_there():
        async for paths in bucket.paths():
            if any(map(_SEGMENT.fullmatch, paths)):
                return True
    return False


async def read(bucket: Bucket, prefix: str) -> AsyncIterator[Item]:
    with contextlib.closing(sqlite3.connect("")) as db:
        db.executescript(_TABLES)
        async for paths in bucket.paths():
            names = [(x[1] + x[2], int(x[3]), x[4]) for x in map(_SEGMENT.fullmatch, paths) if x]
            db.executemany("INSERT INTO segments VALUES (?, ?, ?)", names)
        listed = groupby(db.execute("SELECT * FROM segments ORDER BY life, seq DESC"), lambda row: row[0])
        lives = ((life, [Name(*row[1:]) for row in rows]) for life, rows in listed)
        while batch := list(islice(lives, _AT_ONCE)):
            for problem in filter(None, await asyncio.gather(*(_list(db, bucket, *each) for each in batch))):
                yield problem
        [total] = db.execute("SELECT count(*) FROM sessions").fetchone()
        yield Header(BASE_FORMAT, "archive", bucket.folder, datetime.now(UTC), total)
        db.execute("UPDATE sessions SET parent = NULL WHERE parent NOT IN (SELECT session FROM sessions)")
        ordered = _families(db, None, prefix)
        while chosen := list(islice(ordered, _AT_ONCE)):
            reads = [fetch(bucket, summary.session, life, name) for summary, life, name in chosen]
            lasts = await asyncio.gather(*reads, return_exceptions=True)
            for (summary, life, _), last in zip(chosen, lasts, strict=True):
                yield summary
                try:
                    if isinstance(last, BaseException):
                        raise last
                    async for part in _parts(bucket, life, last):
                        yield part
                    yield SessionEnd(summary)
                except StorageError as error:
                    yield Problem(f"It is not imported. {error}", summary.session)


def _families(db: sqlite3.Connection, parent: str | None, prefix: str) -> Iterator[tuple[Summary, str, Name]]:
    query = "SELECT session, summary, life, seq, digest FROM sessions WHERE parent IS ?"
    for session, summary, life, *name in db.execute(query, (parent,)):
        if session.startswith(prefix):
            yield msgspec.json.decode(summary, type=Summary).replace(parent=parent), life, Name(*name)
            yield from _families(db, session, "")


async def _list(db: sqlite3.Connection, bucket: Bucket, life: str, names: list[Name]) -> Problem | None:
    """List a life by its longest chain that holds. The segments beside that are of unfinished uploads."""
    session, damage = None, None
    for name in names:
        try:
            last = await fetch(bucket, session or "?", life, name)
            session = last.header.session
            summary = await _summary(bucket, life, last)
        except StorageError as error:
            damage = damage or error
            continue
        age = (summary.updated.timestamp() if summary.updated else 0, name.seq)
        row = (session, summary.parent, age[0], life, name.seq, name.digest, msgspec.json.encode(summary))
        db.execute(_KEEP_NEWER, (*row, session, *age))
        if name.seq == names[0].seq:
            return None
        return Problem(f"Only its first {name.seq} events can be read. {damage}", session)
    return Problem(f"It is not imported. {damage}", session)


async def _summary(bucket: Bucket, life: str, last: Segment) -> Summary:
    agent, parent, run, calls = last.header.agent, None, None, dict[str, str]()
    async for commit in _commits(bucket, life, last):
        for event in commit.events:
            calls = open_calls_after(event, calls)
            if type(event) is RunStarted:
                agent, run = event.agent, event.run
                parent = parent or event.parent
            elif isinstance(event, RunEnded) and event.run == run:
                run = None
    return Summary(
        session=last.header.session,
        agent=agent,
        parent=parent.session if parent else None,
        updated=event.at,
        seq=event.seq,
        commit=last.commits[-1].position.commit,
        unfinished=bool(run or calls),
        live=bool(run),  # It was idle when it was archived, so that run has gone on.
        run=run,
        open_calls={} if run else calls,
        due=Due(agent, 0) if run and agent else None,
    )


async def _commits(bucket: Bucket, life: str, last: Segment) -> AsyncIterator[ParsedPart]:
    session, position = last.header.session, Position()
    for name in (*last.header.earlier, None):
        for sealed in (await fetch(bucket, session, life, name) if name else last).commits:
            require_known(events := unseal(session, sealed, position))
            position = sealed.position
            part = Committed(session, position.seq, position.commit, msgspec.Raw(sealed.body))
            yield ParsedPart(part, events, sealed.size)


async def _parts(bucket: Bucket, life: str, last: Segment) -> AsyncIterator[ParsedPart]:
    session, sizes = last.header.session, dict[str, int]()
    async for commit in _commits(bucket, life, last):
        sizes |= files_needed(commit.part, commit.events)
        yield commit
    for name, size in sizes.items():
        data = await bucket.get(folder_of(life) + name, size)
        if data is None or stored_files.name_of(data) != name:
            raise damaged_log(session, f"its file {name} in the archive is missing or has been altered")
        yield ParsedPart(Attached(session, name, data), [], size)
