"""Reads a listing a page at a time, so that its size does not matter."""

import shlex
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from itertools import groupby
from operator import attrgetter
from typing import Annotated, TypeAlias, TypeVar

from cyclopts import CycloptsError, Parameter, validators

from wakeline.cli.output import terminal
from wakeline.kernel.admission import checks
from wakeline.workers.common import settings

Row = TypeVar("Row")

PAGE = 200

Prefix: TypeAlias = Annotated[
    str | None, Parameter(allow_leading_hyphen=True, help="Only sessions whose ids start with this.")
]
After: TypeAlias = Annotated[
    str | None, Parameter(allow_leading_hyphen=True, help="Start after the session with this id.")
]
SessionLimit: TypeAlias = Annotated[
    int | None,
    Parameter(validator=validators.Number(gte=1), help="Show at most this many sessions. Default: all."),
]


def check_ids(
    prefix: str | None, after: str | None, limit: int | None = None, only: str | None = None
) -> None:
    """`only` is the argument that names one session, if that was given."""
    if only and (prefix or after or limit):
        raise CycloptsError(msg=f"--prefix, --after and --limit choose among sessions. Drop them, or {only}.")
    for flag, text in (("--prefix", prefix), ("--after", after)):
        if text:
            checks.check_name(flag, text, settings.limits_from(None).max_session_id_bytes)


async def by_session(found: Awaitable[list[Row]]) -> list[list[Row]]:
    return [list(rows) for _, rows in groupby(await found, attrgetter("session"))]


async def pages(
    read: Callable[[str | None, int], Awaitable[list[Row]]],
    id_of: Callable[[Row], str],
    after: str | None,
    limit: int | None,
    if_empty: str | None,
) -> AsyncIterator[list[Row]]:
    """Yields pages. `if_empty` is the message for no rows; it also turns on the hint about `--after`."""
    left, is_empty = limit or sys.maxsize, True
    while left and (page := await read(after, min(left, PAGE))):
        yield page
        sys.stdout.flush()
        after, left, is_empty = id_of(page[-1]), left - len(page), False
    if if_empty and is_empty:
        terminal.say(if_empty)
    elif if_empty and after and not left and await read(after, 1):
        terminal.say(f"There are more: go on with --after {shlex.quote(after)}")
