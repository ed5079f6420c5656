"""The commands that go back in a session: `rewind`, and `retry` for one run or for many."""

import asyncio
from typing import Annotated

from cyclopts import CycloptsError, Parameter, validators

from wakeline.admin.bulk_retry import DEFAULT_RATE
from wakeline.admin.wording import counted
from wakeline.cli.act.bulk_retry import retry_all
from wakeline.cli.arguments import prompt_options as args
from wakeline.cli.arguments.options import Json, Session
from wakeline.cli.arguments.run_filters import NO_FILTERS, RunFilters
from wakeline.cli.arguments.target import WRITE_DEFAULTS, WriteTarget
from wakeline.cli.following.outcomes import follow_run
from wakeline.cli.output import terminal
from wakeline.cli.output.render import EXCERPT, use_text
from wakeline.client import rewinds
from wakeline.kernel.log.events import SessionRewound

_SHOWN_CALLS = 10
_SLOWEST_RATE = 0.001


def _check_rate(_: object, rate: float | None) -> None:
    if rate is not None and not rate >= _SLOWEST_RATE:
        raise ValueError(f"Give a number from {_SLOWEST_RATE}.")


async def rewind(
    session: Session,
    /,
    *,
    at: Annotated[
        int, Parameter(validator=validators.Number(gte=0), help="The seq to go on from, or 0 for the start.")
    ],
    json: Json = False,
    target: WriteTarget = WRITE_DEFAULTS,
) -> None:
    """Nothing is undone in the outside world, so the command lists the calls since that event whose effects
    stand.

    `--json` prints `session`, `status`, `to` and `effects`. Each effect has `call`, `tool`, `arguments` and
    `outcome`.
    """
    async with target.session(session), target.client() as client:
        event = await rewinds.rewind(client, session, at)
    if json:
        terminal.print_json(
            {"session": session, "status": "rewound", "to": event.to, "effects": event.effects}
        )
    else:
        terminal.print_line(f"Session {session!r} goes on from event {event.to}.")
        _say_what_stands(event)


def retry(
    session: Annotated[
        str | None, Parameter(allow_leading_hyphen=True, help="The session. Or give filters, for many.")
    ] = None,
    /,
    *,
    run: Annotated[str | None, Parameter(help="The run to answer again. Default: the last.")] = None,
    filters: RunFilters = NO_FILTERS,
    rate: Annotated[
        float | None,
        Parameter(
            validator=_check_rate,
            help=f"With filters: retries a second. Default: {DEFAULT_RATE}.",
        ),
    ] = None,
    yes: Annotated[bool, Parameter(show_default=False, help="Do not ask before retrying many.")] = False,
    reply_to: args.ReplyTo = None,
    timeout: args.Timeout = None,
    json: Json = False,
    target: WriteTarget = WRITE_DEFAULTS,
) -> int:
    """With only a session, it retries one run and follows it, with the output and exit codes of
    `wakeline send`.

    With any filter, it counts the matching runs, asks, and retries them, the oldest first. It does not wait
    for their results, and exits with 1 if one was refused. It skips a run that is still open, a delegate's
    run, and one whose session has had a later run or a rewind, so you can stop it and repeat it. A repeat
    also retries the retries that match, unless `--until` leaves them out.

    With filters, `--json` prints a line for each run: `session`, `retried` (the old run), `status`
    (`retried`, `skipped` or `refused`), and the new `run` or else the `reason`.
    """
    if filters != NO_FILTERS:
        if run is not None or timeout is not None:
            flag = "--timeout" if run is None else "--run"
            raise CycloptsError(msg=f"{flag} is for one run. Drop it, or the filters.")
        wanted = filters.checked().replace(session=session)
        return retry_all(wanted, target, rate or DEFAULT_RATE, reply_to, is_confirmed=yes, json=json)
    if session is None:
        raise CycloptsError(msg="Name a session, or choose runs with filters such as --status failed.")
    if rate is not None:
        raise CycloptsError(msg="--rate is for many runs. Drop it, or give filters.")

    async def one() -> int:
        async with target.session(session) as handle, target.client() as client:
            new, event = await rewinds.retry(client, session, run, reply_to)
            if not json:
                _say_what_stands(event)
            return await follow_run(handle, new, timeout, json, target.flags)

    return asyncio.run(one())


def _say_what_stands(event: SessionRewound) -> None:
    effects = event.effects
    for each in effects[:_SHOWN_CALLS]:
        verb = "stands" if each.outcome == "ok" else "may stand"
        terminal.say(f"This {verb}: {use_text(each.tool, each.arguments, EXCERPT)}", "yellow")
    if len(effects) > _SHOWN_CALLS:
        terminal.say(f"So do {counted(len(effects) - _SHOWN_CALLS, 'more call')}.", "yellow")
