"""Parses and validates exports, which may be concatenated. It reports damage and continues."""

import hashlib
import io
import itertools
import json
from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple, TypeAlias

import msgspec

from wakeline.admin.backups import line_checks
from wakeline.admin.backups.records import End, Header, LeftOut, Published, Record
from wakeline.kernel.log import stored_files
from wakeline.kernel.log.commits import Position, unseal
from wakeline.kernel.log.events import Event
from wakeline.kernel.log.formats import FORMAT
from wakeline.kernel.types.errors import StorageError
from wakeline.store.backups.parts import Attached, Committed, Part, Summary, files_needed

_LONGEST_HEADER = 1 << 16
# Twice what Redis takes in one value.
_LONGEST_LINE = 1 << 30
_parse = msgspec.json.Decoder(dict[str, Any]).decode
_decode = msgspec.json.Decoder(Record).decode


class ParsedPart(NamedTuple):
    """One part of the session whose `Summary` came last. `size` is in bytes."""

    part: Part
    events: list[Event]
    size: int


class SessionEnd(NamedTuple):
    """All parts of the current session have been read and checked."""

    summary: Summary


class Problem(NamedTuple):
    """Damage in the file. A session that was being read is abandoned."""

    message: str
    session: str | None = None
    line: int | None = None


Item: TypeAlias = Header | Published | Summary | ParsedPart | SessionEnd | End | Problem
Report: TypeAlias = Callable[[Problem], None]


class _Damage(Exception):
    pass


def read(source: IO[bytes]) -> Iterator[tuple[int, Item]]:
    """Each item, with its line. Raises StorageError if the file does not begin as an export."""
    reader, number = _Reader(), 0
    for number, line in _numbered(source):
        for item in reader.take(number, line):
            yield number, item
    if not number:
        raise StorageError("The input is empty. Give a file that `wakeline export` wrote.")
    for item in reader.stop(number):
        yield number, item


class _Reader:
    def __init__(self) -> None:
        self._has_begun = self._is_in_export = self._is_damaged = self._is_skipping = False
        self._sessions = 0
        self._open: _Session | None = None

    def take(self, number: int, line: str) -> Iterator[Item]:
        try:
            record, written = _record_in(line)
            if not self._has_begun and type(record) is not Header:
                raise _Damage("is not the first line of an export")
            yield from self._take(number, record, written)
        except _Damage as damage:
            if not self._has_begun:
                raise StorageError(
                    f"Line {number} {damage}. Give a file as `wakeline export` wrote it: "
                    "not compressed, and with one object a line."
                ) from None
            yield self._problem(number, f"Line {number} {damage}.")

    def stop(self, number: int) -> Iterator[Item]:
        if self._is_in_export:
            yield self._problem(number, f"The export is cut short after line {number}: it has no `end`.")

    def _take(self, number: int, record: Record, written: bytes) -> Iterator[Item]:
        if isinstance(record, Header):
            yield from self.stop(number - 1)
            self._has_begun, self._is_in_export, self._is_damaged, self._sessions = True, True, False, 0
            self._is_skipping = False
            yield record
        elif not self._is_in_export:
            if not self._is_skipping:
                raise _Damage("is outside any export, and so is passed over with those that follow")
        elif isinstance(record, Published | Summary | LeftOut | End):
            if self._open:
                yield self._problem(number, f"Line {number} comes too early: a line before it is missing.")
            self._is_skipping = False
            yield from self._take_between_sessions(number, record)
        elif self._open:
            yield self._open.take(record, written)
        elif not self._is_skipping:
            raise _Damage(f"belongs to session {record.session!r}, which is not announced here")
        if self._open and self._open.is_whole():
            summary, self._open = self._open.summary, None
            yield SessionEnd(summary)

    def _take_between_sessions(
        self, number: int, record: Published | Summary | LeftOut | End
    ) -> Iterator[Item]:
        if isinstance(record, LeftOut):
            yield Problem(f"The export left this session out. {record.message}", record.session, number)
            return
        if isinstance(record, Summary):
            self._open, self._sessions = _Session(record), self._sessions + 1
        elif isinstance(record, End):
            self._is_in_export = False
            if record.sessions != self._sessions and not self._is_damaged:
                raise _Damage(f"counts {record.sessions:,} sessions, but the export has {self._sessions:,}")
        yield record

    def _problem(self, number: int, message: str) -> Problem:
        lost, self._open = self._open, None
        self._is_damaged = self._is_skipping = True
        return Problem(message, lost.summary.session if lost else None, number)


class _Session:
    def __init__(self, summary: Summary) -> None:
        self.summary = summary
        self._position, self._lines, self._digest = Position(), 0, hashlib.sha256()
        self._lacking: set[str] = set()

    def take(self, part: Part, written: bytes) -> ParsedPart:
        if part.session != self.summary.session:
            raise _Damage(f"belongs to session {part.session!r}, which is not announced here")
        events = []
        if type(part) is Committed:
            sealed = part.sealed
            try:
                events = unseal(part.session, sealed, self._position)
            except StorageError as error:
                fault = str(error).rpartition(" is damaged: ")[2].partition(". Restore")[0]
                raise _Damage(f"breaks the chain: {fault}") from None
            self._position = sealed.position
        elif type(part) is Attached:
            if stored_files.name_of(part.data) != part.name:
                raise _Damage("has a file that does not match its name")
            self._lacking.discard(part.name)
        self._lacking.update(files_needed(part, events))
        self._lines += 1
        self._digest.update(written)
        return ParsedPart(part, events, len(written))

    def is_whole(self) -> bool:
        summary = self.summary
        if self._lines < summary.lines:
            return False
        if (self._position, self._digest.hexdigest()[:16]) != (summary.position, summary.digest):
            raise _Damage("ends a session whose lines are repeated, moved or replaced")
        if self._lacking:
            raise _Damage(f"ends a session that lacks its file {min(self._lacking)}")
        return True


def _record_in(line: str) -> tuple[Record, bytes]:
    try:
        value = _parse(line)
    except UnicodeError:
        raise _Damage("is not valid Unicode") from None
    except (ValueError, RecursionError) as error:
        raise _Damage(f"is not one JSON object ({error})") from None
    if value.get("type") == "export" and type(found := value.get("format")) is int and found > FORMAT:
        raise StorageError(
            f"The export has format {found}, and this release reads {FORMAT}. Upgrade Wakeline."
        )
    if "check" not in value:
        raise _Damage("has no `check`")
    try:
        written = line_checks.first_written(value)
        return _decode(written), written
    except line_checks.Changed:
        raise _Damage("has been changed: it does not match its `check`") from None
    except ValueError as error:
        raise _Damage(f"seems to be from a newer release ({error})") from None


def _numbered(source: IO[bytes]) -> Iterator[tuple[int, str]]:
    """The lines that are not blank. A byte-order mark may begin any, since files get concatenated."""
    buffered = io.BufferedReader(source)  # type: ignore[type-var]
    text = io.TextIOWrapper(buffered, json.detect_encoding(buffered.peek(4)[:4]), "surrogateescape")
    limit = _LONGEST_HEADER
    try:
        for number in itertools.count(1):
            try:
                line = text.readline(limit)
            except UnicodeError:
                raise StorageError(f"The input is not valid {text.encoding} from line {number} on.") from None
            if not line:
                return
            if line := line.lstrip("\ufeff").strip():
                yield number, line
                limit = _LONGEST_LINE
    finally:
        if not source.closed:
            text.detach()
            buffered.detach()
