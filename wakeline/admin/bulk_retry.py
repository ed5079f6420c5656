"""Retries many runs: which of them may be, and at what pace."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncGenerator, Iterable, Sequence
from typing import Literal

from msgspec import Struct, field

from wakeline.client import rewinds
from wakeline.client.client import Client
from wakeline.client.connection import Connection
from wakeline.kernel.types.errors import NoRoom, NotFound, Refused, StorageError
from wakeline.projections.runs import RunInfo

DEFAULT_RATE = 10


class Choice(Struct):
    """The sessions and runs to retry, the newest first; and how many are passed over, by the reason."""

    runs: list[tuple[str, str]] = []
    passed: Counter[str] = field(default_factory=Counter)

    async def add(self, connection: Connection, rows: Sequence[RunInfo]) -> None:
        reasons = await asyncio.gather(*(_why_not(connection, row) for row in rows))
        self.runs += [(row.session, row.run) for row, why in zip(rows, reasons, strict=True) if not why]
        self.passed.update(filter(None, reasons))


class Retry(Struct):
    """`run` is the new run, and `reason` says why there is none."""

    session: str
    retried: str
    status: Literal["retried", "skipped", "refused"]
    run: str | None = None
    reason: str | None = None


async def retry_each(
    client: Client, runs: Iterable[tuple[str, str]], rate: float, reply_to: str | None = None
) -> AsyncGenerator[Retry, None]:
    """It does not wait for the new runs. Each retry is stored whole, so it may be stopped at any point."""
    due = time.monotonic()
    for session, run in runs:
        await asyncio.sleep(due - time.monotonic())
        due = max(due, time.monotonic() - 1 / rate) + 1 / rate
        yield await _retry_one(client, session, run, reply_to)


async def _why_not(connection: Connection, row: RunInfo) -> str | None:
    if row.parent:
        return "of delegates, which are retried with their parents"
    if row.ended is None:
        return "still open"
    handle = await connection.session(row.session, must_exist=False)
    return None if await handle.last_run() == row.run else "whose session has moved on"


async def _retry_one(client: Client, session: str, run: str, reply_to: str | None) -> Retry:
    try:
        new, _ = await rewinds.retry(client, session, run, reply_to, is_unattended=True)
    except NoRoom:
        raise
    except (Refused, NotFound, StorageError) as error:
        has_moved_on = isinstance(error, NotFound) or (isinstance(error, Refused) and error.kind == "busy")
        return Retry(session, run, "skipped" if has_moved_on else "refused", reason=str(error))
    return Retry(session, run, "retried", new.id)
