"""Retries the runs that a filter picks, at a set pace."""

import asyncio
import contextlib
import sys
from collections import Counter
from datetime import UTC, datetime

from cyclopts import CycloptsError

from wakeline.admin.bulk_retry import Choice, retry_each
from wakeline.admin.wording import counted
from wakeline.cli.arguments.run_filters import matching_pages
from wakeline.cli.arguments.target import WriteTarget
from wakeline.cli.output import terminal
from wakeline.cli.output.exit_codes import FAILED
from wakeline.cli.output.progress import Progress
from wakeline.client.client import client_on
from wakeline.kernel.admission.checks import check_name
from wakeline.projections.runs import RunFilter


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
    choice = asyncio.run(_choose(wanted, target))
    runs, passed = choice.runs[::-1], choice.passed
    total = len(runs) + passed.total()
    terminal.say(f"Of {counted(total, 'matching run')}, {len(runs):,} can be retried.", "")
    for why, count in passed.items():
        terminal.say(f"Passed over: {count:,} {why}.")
    # It asks outside the event loop, where Ctrl-C can end a read of the keyboard.
    if runs and not (is_confirmed or _agrees(f"Retry {counted(len(runs), 'run')}, {rate:g} a second?")):
        terminal.say("Nothing was retried.")
        return FAILED
    return asyncio.run(_retry(runs, target, rate, reply_to, json)) if runs else 0


async def _choose(wanted: RunFilter, target: WriteTarget) -> Choice:
    choice = Choice()
    async with (
        target.read() as connection,
        contextlib.aclosing(matching_pages(client_on(connection), wanted)) as pages,
    ):
        async for page in pages:
            await choice.add(connection, page)
    return choice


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
    done, began = Counter[str](), datetime.now(UTC)
    try:
        async with target.client() as client:
            with Progress(lambda: (done.total(), len(runs), ""), "run") as progress:
                async for each in retry_each(client, runs, rate, reply_to):
                    done[each.status] += 1
                    if json or each.reason:
                        with progress.hidden():
                            terminal.print_json(each) if json else terminal.say(each.reason or "", "yellow")
    finally:
        terminal.say(f"Retried {done['retried']:,} of {counted(len(runs), 'run')}.", "")
        moment = f"{began:%Y-%m-%dT%H:%M:%SZ}"
        if done.total() < len(runs):
            terminal.say(f"For the rest, repeat the command with --until {moment}")
        elif done["retried"]:
            terminal.say(f"Follow them with: wakeline runs --since {moment}{target.flags}")
    return FAILED if done["refused"] else 0
