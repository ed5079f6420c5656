"""Retries the runs that a filter picks, at a set pace."""

import asyncio
import contextlib
import sys
import time
from collections import Counter
from datetime import UTC, datetime

from cyclopts import CycloptsError

from wakeline.admin.wording import counted
from wakeline.cli.arguments.run_filters import matching_pages
from wakeline.cli.arguments.target import WriteTarget
from wakeline.cli.output import terminal
from wakeline.cli.output.exit_codes import FAILED
from wakeline.cli.output.progress import Progress
from wakeline.client import rewinds
from wakeline.client.client import Client, client_on
from wakeline.client.connection import Connection
from wakeline.kernel.admission.checks import check_name
from wakeline.kernel.types.errors import NoRoom, NotFound, Refused, StorageError
from wakeline.projections.runs import RunFilter, RunInfo

DEFAULT_RATE = 10


def retry_all(
    wanted: RunFilter,
    target: WriteTarget,
    rate: float,
    reply_to: str | None,
    *,
    is_confirmed: bool,
    json: bool,
) -> int:
    if reply_to is not None:
        check_name("--reply-to", reply_to)
    runs, passed = asyncio.run(_choose(wanted, target))
    total = len(runs) + passed.total()
    terminal.say(f"Of {counted(total, 'matching run')}, {len(runs):,} can be retried.", "")
    for why, count in passed.items():
        terminal.say(f"Passed over: {count:,} {why}.")
    # It asks outside the event loop, where Ctrl-C can end a read of the keyboard.
    if runs and not (is_confirmed or _agrees(f"Retry {counted(len(runs), 'run')}, {rate:g} a second?")):
        terminal.say("Nothing was retried.")
        return FAILED
    return asyncio.run(_retry(runs, target, rate, reply_to, json)) if runs else 0


async def _choose(wanted: RunFilter, target: WriteTarget) -> tuple[list[tuple[str, str]], Counter[str]]:
    """The sessions and runs to retry, the oldest first; and why the others are not."""
    runs, passed = list[tuple[str, str]](), Counter[str]()
    async with (
        target.read() as connection,
        contextlib.aclosing(matching_pages(client_on(connection), wanted)) as pages,
    ):
        async for page in pages:
            reasons = await asyncio.gather(*(_why_not(connection, row) for row in page))
            runs += [(row.session, row.run) for row, why in zip(page, reasons, strict=True) if not why]
            passed.update(filter(None, reasons))
    return runs[::-1], passed


async def _why_not(connection: Connection, row: RunInfo) -> str | None:
    if row.parent:
        return "of delegates, which are retried with their parents"
    if row.ended is None:
        return "still open"
    handle = await connection.session(row.session, must_exist=False)
    return None if await handle.last_run() == row.run else "whose session has moved on"


def _agrees(question: str) -> bool:
    terminal.write(terminal.stderr(), f"{question} [y/N] ")
    answer = sys.stdin.readline() if sys.stdin else ""
    if not answer:
        terminal.say("")
        raise CycloptsError(msg="There is nobody to ask, and nothing was retried. Add --yes.")
    return answer.strip().lower() in ("y", "yes")


async def _retry(
    runs: list[tuple[str, str]], target: WriteTarget, rate: float, reply_to: str | None, json: bool
) -> int:
    """It does not wait for the new runs. Each retry is stored whole, so it may be stopped at any point."""
    done, began, due = Counter[str](), datetime.now(UTC), time.monotonic()
    try:
        async with target.client() as client:
            with Progress(lambda: (done.total(), len(runs), ""), "run") as progress:
                for session, run in runs:
                    await asyncio.sleep(due - time.monotonic())
                    due = max(due, time.monotonic() - 1 / rate) + 1 / rate
                    status, new, reason = await _retry_one(client, session, run, reply_to)
                    done[status] += 1
                    row = {"session": session, "retried": run, "status": status, "run": new, "reason": reason}
                    if json or reason:
                        with progress.hidden():
                            terminal.print_json(row) if json else terminal.say(reason or "", "yellow")
    finally:
        terminal.say(f"Retried {done['retried']:,} of {counted(len(runs), 'run')}.", "")
        moment = f"{began:%Y-%m-%dT%H:%M:%SZ}"
        if done.total() < len(runs):
            terminal.say(f"For the rest, repeat the command with --until {moment}")
        elif done["retried"]:
            terminal.say(f"Follow them with: wakeline runs --since {moment}{target.flags}")
    return FAILED if done["refused"] else 0


async def _retry_one(
    client: Client, session: str, run: str, reply_to: str | None
) -> tuple[str, str | None, str | None]:
    """The status, the new run, and why there is none."""
    try:
        new, _ = await rewinds.retry(client, session, run, reply_to, is_unattended=True)
    except NoRoom:
        raise
    except (Refused, NotFound, StorageError) as error:
        has_moved_on = isinstance(error, NotFound) or (isinstance(error, Refused) and error.kind == "busy")
        return "skipped" if has_moved_on else "refused", None, str(error)
    return "retried", new.id, None
