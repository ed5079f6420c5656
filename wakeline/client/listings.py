"""Checks what a caller asks of the lists of runs and sessions, and reads them."""

import contextlib
import re
import sys
from collections.abc import AsyncGenerator
from datetime import UTC, date, datetime, timedelta
from typing import Any, Literal, TypeAlias, get_args

from wakeline.client.connection import Connection
from wakeline.kernel.admission import checks
from wakeline.kernel.admission.checks import quoted
from wakeline.kernel.types.errors import Refused, SetupError
from wakeline.kernel.types.failures import FailureKind
from wakeline.kernel.types.times import duration_ms, ms_of, time_of
from wakeline.projections import run_search
from wakeline.projections.projector import list_sessions, listed
from wakeline.projections.runs import OUTCOMES, STATUSES, Place, RunFilter, RunInfo, place_of
from wakeline.projections.sessions import Session
from wakeline.store.shared import views

PastTime: TypeAlias = datetime | date | timedelta | float | str
SessionOrder: TypeAlias = Literal["id", "activity"]

_CHOICES = {"status": STATUSES, "outcome": OUTCOMES, "failure": get_args(FailureKind)}
_UNIT_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
# A number that looks like 2030, 203001 or 20300131 is not taken for seconds.
_AGO = re.compile(r"(?!20[2-9]\d(?:\d\d){0,2}$)(\d+(?:\.\d+)?) ?([smhd]?)")
# `fromisoformat` alone would read the zone of 2030-01-31+09:00 as a time, and 09.30 as 09:00.
_TIME = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?:[:Z +-].*)?)?")
ACTIVITY_CURSOR = re.compile(r"(\d{4}-\d\d-\d\dT\S+) (.+)", re.DOTALL)


def filter_of(now_ms: int, given: dict[str, Any], label: str = "`{}`") -> RunFilter:
    """Raises SetupError, which names the bad one of `given` by `label`."""
    fields: dict[str, Any] = {}
    for name, value in given.items():
        shown = label.format(name)
        value = getattr(value, "name", value) if name == "agent" else value
        if value is None or (name, value) == ("prefix", ""):
            continue
        if name in _CHOICES and value not in _CHOICES[name]:
            raise SetupError(f"{shown} is {quoted(value)}. Use one of: {', '.join(_CHOICES[name])}.")
        fields[name] = _time(shown, value, now_ms) if name in ("since", "until") else _name(shown, value)
    wanted = RunFilter(**fields)
    if wanted.since and wanted.until and wanted.since > wanted.until:
        since, until = map(label.format, ("since", "until"))
        raise SetupError(f"{since} is later than {until}. Swap them: a duration counts back from now.")
    return wanted


async def matching_runs(
    connection: Connection, wanted: RunFilter, after: RunInfo | str | None = None
) -> AsyncGenerator[tuple[list[RunInfo], int], None]:
    """Yields the matches a few at a time, each time with the number of runs that were looked at."""
    store = await connection.store()
    async with contextlib.aclosing(run_search.search(store, wanted, _place(after))) as rounds:
        async for each in rounds:
            yield each


async def may_lack_runs(connection: Connection) -> bool:
    return await views.is_rebuilding(await connection.store())


async def page_of_runs(
    connection: Connection, given: dict[str, Any], limit: int, after: RunInfo | str | None
) -> list[RunInfo]:
    store = await connection.store()
    await store.freshen_clock()
    return await page_of_matches(connection, filter_of(store.clock.now_ms(), given), limit, after)


async def page_of_matches(
    connection: Connection, wanted: RunFilter, limit: int, after: RunInfo | str | None
) -> list[RunInfo]:
    page: list[RunInfo] = []
    async with contextlib.aclosing(matching_runs(connection, wanted, after)) as rounds:
        async for rows, _ in rounds:
            if len(page := page + rows) >= limit:
                break
    return page[:limit]


async def page_of_sessions(
    connection: Connection, prefix: str, limit: int, after: Session | str | None, order: SessionOrder
) -> list[Session]:
    store = await connection.store()
    if order not in get_args(SessionOrder):
        raise SetupError(f'`order` is {quoted(order)}. Use "id" or "activity".')
    if order == "activity":
        return await run_search.recent_sessions(
            store, prefix, await _activity_place(connection, after), limit
        )
    if last := after.session if isinstance(after, Session) else after:
        checks.check_name("after", last, connection.limits.max_session_id_bytes)
    return await list_sessions(store, prefix=prefix, after=last, limit=limit)


def activity_cursor(row: Session) -> str:
    """Unlike the session's id, it keeps its place when the session moves."""
    return f"{row.updated.isoformat() if row.updated else ''} {row.session}"


async def _activity_place(connection: Connection, after: Session | str | None) -> tuple[int, str] | None:
    if not after:
        return None
    text = activity_cursor(after) if isinstance(after, Session) else _name("`after`", after)
    if cursor := ACTIVITY_CURSOR.fullmatch(text):
        return checks.checked_ms("after", cursor[1]), cursor[2]
    store, keys, _ = await connection.existing(text)
    return ms_of((await listed(store, keys)).updated or time_of(0)), text


def _place(after: RunInfo | str | None) -> Place | str | None:
    """A string is a run's id."""
    if isinstance(after, RunInfo):
        return place_of(after)
    if not after:
        return None
    cursor = re.fullmatch(r"(\d{1,16})-(\d{1,16})-(.+)", _name("`after`", after))
    return (int(cursor[1]), int(cursor[2]), cursor[3]) if cursor else after


def _name(shown: str, value: Any) -> str:
    try:
        return checks.check_name(shown, value, sys.maxsize)
    except Refused:
        raise SetupError(f"{shown} is {quoted(value)}. Give a name, or leave it out.") from None


def _time(shown: str, value: Any, now_ms: int) -> datetime:
    """A date, or a time with no zone, is local."""
    given = value
    with contextlib.suppress(ValueError, OverflowError):
        if isinstance(value, str):
            if ago := _AGO.fullmatch(value.strip()):
                given = float(ago[1]) * _UNIT_SECONDS[ago[2]]
            elif written := _TIME.fullmatch(value.strip().upper()):
                given = datetime.fromisoformat(written[0])
        if isinstance(given, date):
            time = given if isinstance(given, datetime) else datetime(given.year, given.month, given.day)
            return time.astimezone(UTC)
        if (ago_ms := duration_ms(given)) is not None and ago_ms >= 0:
            return time_of(now_ms - ago_ms)
    raise SetupError(
        f"{shown} is {quoted(value)}. Give how long ago, like 90s, 2h or 7d, a date, like 2030-01-31, "
        "or a time, like 2030-01-31T09:00:00Z."
    )
