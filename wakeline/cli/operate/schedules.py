"""The `schedules` command, and those under it."""

import asyncio
from datetime import datetime
from typing import Annotated, Any, TypeAlias
from zoneinfo import ZoneInfo

from cyclopts import App, CycloptsError, Parameter
from rich.text import Text

from wakeline.admin import schedules as admin
from wakeline.cli.arguments import prompt_options as args
from wakeline.cli.arguments.options import Json
from wakeline.cli.arguments.target import READ_DEFAULTS, WRITE_DEFAULTS, Target, WriteTarget
from wakeline.cli.output import terminal
from wakeline.cli.output.table import Table
from wakeline.cli.output.terminal import one_line
from wakeline.client.client import client_on
from wakeline.client.schedules import ScheduleInfo
from wakeline.kernel.admission.checks import quoted
from wakeline.kernel.log.schedules import Overlap
from wakeline.workers.schedules.schedule import Schedule

Name: TypeAlias = Annotated[str, Parameter(help="The schedule's name.")]

_TITLES = (
    "NAME",
    "AGENT",
    "CRON",
    "ZONE",
    "NEXT",
    "FIRED",
    "MISSED",
    "SKIPPED",
    "REFUSED",
    "LAST",
    "SESSION",
)

schedules = App(name="schedules", version_flags=())


@schedules.default
async def _list(*, json: Json = False, target: Target = READ_DEFAULTS) -> None:
    """The table shows times in each schedule's own zone.

    `--json` prints `name`, `status`, `source`, `agent`, `cron`, `timezone`, `next`, `last`, `session`, `run`,
    `fired`, `missed`, `skipped`, `refused` and `refusal`. The Python class `ScheduleInfo` explains them.
    `add`, `pause` and `resume` print the same fields.
    """
    async with target.read() as connection:
        rows = await client_on(connection).schedules()
    if json:
        for row in rows:
            terminal.print_json(row)
    elif rows:
        Table(terminal.stdout(), *_TITLES).add(map(_cells, rows))
        for row in rows:
            if row.refusal:
                terminal.say(one_line(f"The last tick of {row.name!r} was refused: {row.refusal}"), "yellow")
    else:
        terminal.say(f"There is no schedule in the namespace {connection.namespace!r}.")


@schedules.command(help="Add a schedule, or replace the one of its name.")
def add(
    name: Name,
    agent: args.AgentName,
    text: Annotated[str, Parameter(allow_leading_hyphen=True, help="The prompt, or - to read stdin.")],
    /,
    *,
    cron: Annotated[
        str, Parameter(help="When it fires, like `0 9 * * 1-5`. A sixth field, in front, is seconds.")
    ],
    timezone: Annotated[
        str, Parameter(help="The cron line's time zone, like Europe/Oslo.")
    ] = Schedule.timezone,
    overlap: Annotated[Overlap, Parameter(help="What a tick does while the last run is open.")] = "skip",
    catch_up: Annotated[
        str | None, Parameter(help="How old a missed tick may be and still fire. Default: 1h.")
    ] = None,
    session: Annotated[str | None, Parameter(help="The session of all ticks. Default: one for each.")] = None,
    context: args.Context = None,
    on_busy: args.IfBusy = "queue",
    deadline: Annotated[str | None, Parameter(help="How long after its tick a run fails, like 90s.")] = None,
    tenant: args.Tenant = None,
    priority: args.Priority = None,
    reply_to: Annotated[str | None, Parameter(help="Post each result to the stream results:NAME.")] = None,
    options: args.RunOptions = args.NO_OPTIONS,
    json: Json = False,
    target: WriteTarget = WRITE_DEFAULTS,
) -> None:
    fields: dict[str, Any] = args.prompt_fields(context, tenant, priority) | options.checked()
    fields |= {"timezone": timezone, "overlap": overlap, "session": session, "on_busy": on_busy}
    for field, given in (("catch_up", catch_up), ("deadline", deadline)):
        fields |= {} if given is None else {field: _seconds(f"--{field.replace('_', '-')}", given)}
    made = Schedule(name, cron=cron, agent=agent, text=args.text_from(text), reply_to=reply_to, **fields)

    async def store() -> ScheduleInfo:
        async with target.client() as client:
            return await client.schedule(made)

    _report(asyncio.run(store()), json)


@schedules.command(help="Remove a schedule. The runs that it has started go on.")
async def remove(name: Name, /, *, target: WriteTarget = WRITE_DEFAULTS) -> None:
    await _check(target, name)
    async with target.client() as client:
        await client.unschedule(name)
    terminal.print_line(f"Schedule {name!r} is removed.")


@schedules.command(help="Stop a schedule's ticks until it is resumed.")
async def pause(name: Name, /, *, json: Json = False, target: WriteTarget = WRITE_DEFAULTS) -> None:
    await _check(target, name)
    async with target.write() as connection:
        _report(await admin.set_paused(connection, name, True), json)


@schedules.command(help="Go on with the next tick from now.")
async def resume(name: Name, /, *, json: Json = False, target: WriteTarget = WRITE_DEFAULTS) -> None:
    await _check(target, name)
    async with target.write() as connection:
        _report(await admin.set_paused(connection, name, False), json)


@schedules.command(help="Send a schedule's prompt now.")
async def fire(name: Name, /, *, json: Json = False, target: WriteTarget = WRITE_DEFAULTS) -> None:
    """`--json` prints the `session` and the `run`."""
    await _check(target, name)
    async with target.write() as connection:
        run = await admin.fire(connection, name)
    if json:
        terminal.print_json({"session": run.session, "run": run.id})
    else:
        terminal.print_line(f"Run {run.id} is queued in session {run.session}.")


async def _check(target: Target, name: str) -> None:
    """Connecting to write would create a namespace that is misspelt."""
    async with target.read() as connection:
        await admin.check(connection, name)


def _seconds(flag: str, text: str) -> float:
    try:
        return args.seconds_in(text)
    except ValueError:
        raise CycloptsError(msg=f"{flag} is {quoted(text)}. Give a duration, like 90s, 2h or 7d.") from None


def _report(row: ScheduleInfo, json: bool) -> None:
    if json:
        return terminal.print_json(row)
    news = f"next fires at {_shown(row.next, row)} {row.timezone}" if row.next else "is paused"
    return terminal.print_line(f"Schedule {row.name!r} {news}.")


def _cells(row: ScheduleInfo) -> list[Text]:
    times = row.cron, row.timezone, _shown(row.next, row) or row.status
    counts = (f"{each:,}" for each in (row.fired, row.missed, row.skipped, row.refused))
    cells = row.name, row.agent, *times, *counts, _shown(row.last, row), row.session
    return [Text(one_line(each or "-")) for each in cells]


def _shown(time: datetime | None, row: ScheduleInfo) -> str:
    try:
        return f"{time.astimezone(ZoneInfo(row.timezone or 'UTC')):%Y-%m-%d %H:%M:%S}" if time else ""
    except (LookupError, ValueError):  # This machine's zones may be older than those of the sender.
        return f"{time:%Y-%m-%d %H:%M:%S}Z"
