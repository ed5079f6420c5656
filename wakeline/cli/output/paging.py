"""Reads a listing a page at a time, so that its size does not matter."""

import shlex
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Annotated, TypeAlias, TypeVar

from cyclopts import Parameter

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


def check_ids(prefix: str | None, after: str | None) -> None:
    for flag, text in (("--prefix", prefix), ("--after", after)):
        if text:
            checks.check_name(flag, text, settings.limits_from(None).max_session_id_bytes)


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
