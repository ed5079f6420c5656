"""The commands that list, a page at a time: `sessions`, `events` and `dead`."""

import contextlib
import sys
from functools import partial
from typing import Annotated

from cyclopts import Parameter, validators
from rich.text import Text

from wakeline.admin import dead_entries
from wakeline.cli.arguments.options import Json, Limit, Session
from wakeline.cli.arguments.target import READ_DEFAULTS, Target
from wakeline.cli.output import render, terminal
from wakeline.cli.output.paging import After, Prefix, check_ids, pages
from wakeline.cli.output.step_names import StepNames
from wakeline.cli.output.table import Table
from wakeline.cli.output.terminal import one_line
from wakeline.client.client import client_on
from wakeline.client.listings import SessionOrder, activity_cursor
from wakeline.projections.sessions import Session as SessionRow

_FIELD_EXCERPT = 60
_TITLES = ("SESSION", "AGENT", "RUNS", "UPDATED", "STATUS")
_STYLES = {
    "succeeded": "green",
    "failed": "red",
    "damaged": "bold red",
    "cancelled": "yellow",
    "running": "cyan",
    "waiting": "bold yellow",
    "queued": "blue",
}


def _check_entry_id(_: object, entry_id: str | None) -> None:
    if entry_id is not None and not dead_entries.is_id(entry_id):
        raise ValueError("Give the id of a dead entry, like 1700000000000-0.")


async def sessions(
    *,
    prefix: Prefix = None,
    order: Annotated[SessionOrder, Parameter(help="By id, or the latest activity first.")] = "id",
    after: After = None,
    limit: Limit = None,
    json: Json = False,
    target: Target = READ_DEFAULTS,
) -> None:
    """`--json` prints `session`, `agent`, `status`, `failure_kind`, `run`, `runs`, `queued`, `events`,
    `created` and `updated`.
    """
    check_ids(prefix, after if order == "id" else None)
    table, some_wait = Table(terminal.stdout(), *_TITLES), False
    async with target.read() as connection:
        such = "such " if prefix or after else ""
        async for page in pages(
            lambda last, count: client_on(connection).sessions(
                prefix=prefix or "", after=last, limit=count, order=order
            ),
            activity_cursor if order == "activity" else lambda row: row.session,
            after,
            limit,
            None if json else f"There are no {such}sessions in the namespace {connection.namespace!r}.",
        ):
            if json:
                for row in page:
                    terminal.print_json(row)
            else:
                table.add(map(_cells, page))
                some_wait = some_wait or any(row.status == "waiting" for row in page)
    if some_wait:
        terminal.say("`wakeline approvals` lists the calls that wait, and `wakeline branches` the variants.")
        terminal.say("`wakeline events SESSION` shows a sleep, or a wait for a signal.")


async def events(
    session: Session,
    /,
    *,
    follow: Annotated[
        bool,
        Parameter(show_default=False, help="Wait for new events, across runs, until Ctrl-C or the limit."),
    ] = False,
    after: Annotated[
        int, Parameter(validator=validators.Number(gte=0), help="Start after the event with this seq.")
    ] = 0,
    limit: Limit = None,
    json: Json = False,
    target: Target = READ_DEFAULTS,
) -> None:
    """Each line has an event's seq, time, type and content. Long content is cut, and the cut is marked. An
    event of a branch is marked like `[b4]`, and one that a committed branch handed to the run like
    `[from b4]`. The events of a workflow's step show the step's name instead of the tool's, unless the step
    began before `--after`. If the log is damaged, the command shows the sound part and then fails.

    `--json` prints each event whole, as `events.schema.json` in the manual describes it. The two marks are
    the fields `branch` and `adopted_from`.
    """
    console, shown, steps = terminal.stdout(), 0, StepNames()
    async with target.session(session) as handle:
        async with contextlib.aclosing(handle.commits(after, follow=follow)) as commits:
            async for commit in commits:
                if not commit:
                    sys.stdout.flush()
                for event in (event for event in commit if event.seq > after):
                    if json:
                        terminal.print_json(event)
                    else:
                        terminal.print_hanging(console, *render.event_parts(steps.named(event)))
                    if (shown := shown + 1) == limit:
                        return
        if not shown and not json:
            terminal.say(f"Session {session!r} has no events {f'after {after}' if after else 'yet'}.")


async def dead(
    *,
    after: Annotated[
        str | None, Parameter(validator=_check_entry_id, help="Start after this dead entry's id.")
    ] = None,
    limit: Limit = None,
    json: Json = False,
    target: Target = READ_DEFAULTS,
) -> None:
    """`--json` prints each entry with nothing cut: `id`, `at`, `prompt` (the entry's id in its own stream),
    `kind` (`webhook` for a failed post), `reason` and `fields`.
    """
    some_failed_posts = False
    async with target.read() as connection:
        later = "later " if after else ""
        async for page in pages(
            partial(dead_entries.read, connection),
            lambda entry: entry.id,
            after,
            limit,
            None if json else f"There are no {later}dead entries in the namespace {connection.namespace!r}.",
        ):
            for entry in page:
                (terminal.print_json if json else _print_dead)(entry)
                some_failed_posts = some_failed_posts or entry.kind == dead_entries.WEBHOOK_KIND
    if some_failed_posts and not json:
        terminal.say("`wakeline resend ID` posts a webhook's entry again, and `--webhook NAME` all of them.")


def _print_dead(row: dead_entries.DeadEntry) -> None:
    console, line = terminal.stdout(), terminal.one_line
    time = f"{row.at.astimezone():%Y-%m-%d %H:%M:%S}" if row.at else ""
    console.print(Text.assemble((row.id, "bold"), (f"  {time}  ", "dim"), (line(row.kind), "red")))
    fields = " ".join(
        f"{line(name)}={line(render.json_text(value), _FIELD_EXCERPT)}" for name, value in row.fields.items()
    )
    terminal.print_hanging(console, Text("  "), Text(line(row.reason)))
    terminal.print_hanging(console, Text("  "), Text(f"Entry {line(row.prompt)}: {fields}", "dim"))


def status_text(status: str, failure_kind: str | None) -> Text:
    kind = f": {one_line(failure_kind)}" if status == "failed" and failure_kind else ""
    return Text(status + kind, _STYLES.get(status, ""))


def _cells(row: SessionRow) -> list[Text]:
    status = status_text(row.status, row.failure_kind)
    if behind := row.queued - (row.status == "queued"):
        status.append(f" +{behind:,} queued", "blue")
    return [
        Text(one_line(row.session)),
        Text(one_line(row.agent or "-")),
        Text(f"{row.runs:>4}"),
        Text(f"{row.updated.astimezone():%Y-%m-%d %H:%M}" if row.updated else "-", "dim"),
        status,
    ]
