"""The commands that list, a page at a time: `sessions`, `events` and `dead`."""

import contextlib
import sys
from collections.abc import AsyncGenerator
from typing import Annotated

from cyclopts import Parameter, validators
from rich.text import Text

from wakeline.admin import dead_entries
from wakeline.cli.arguments.options import Json, Limit, Namespace, Session, Url
from wakeline.cli.arguments.target import Target, session_keys
from wakeline.cli.output import render, session_table, terminal
from wakeline.cli.output.paging import After, Prefix, check_ids, pages
from wakeline.cli.output.table import Table
from wakeline.client.run_stream import POLL_SECONDS
from wakeline.kernel.log.commits import Position
from wakeline.kernel.log.events import Event
from wakeline.projections.projector import list_sessions
from wakeline.store.connection.wakeup import Wakeup
from wakeline.store.inspection import reads
from wakeline.store.keys import SessionKeys
from wakeline.store.sessions import log
from wakeline.store.shared import streams
from wakeline.store.store import Store

_FIELD_EXCERPT = 60


def _check_entry_id(_: object, entry_id: str | None) -> None:
    if entry_id is not None and not dead_entries.is_id(entry_id):
        raise ValueError("Give the id of a dead entry, like 1700000000000-0.")


async def sessions(
    *,
    prefix: Prefix = None,
    after: After = None,
    limit: Limit = None,
    json: Json = False,
    url: Url = None,
    namespace: Namespace = None,
) -> None:
    check_ids(prefix, after)
    table, some_wait = Table(terminal.stdout(), *session_table.TITLES), False
    async with Target.of(url, namespace).look() as store:
        such = "such " if prefix or after else ""
        async for page in pages(
            lambda last, count: list_sessions(store, prefix=prefix or "", after=last, limit=count),
            lambda row: row.session,
            after,
            limit,
            None if json else f"There are no {such}sessions in the namespace {store.keys.namespace!r}.",
        ):
            if json:
                for row in page:
                    terminal.print_json(row)
            else:
                table.add(map(session_table.cells, page))
                some_wait = some_wait or any(row.status == "waiting" for row in page)
    if some_wait:
        terminal.say("`wakeline approvals` lists the calls that wait, and `wakeline branches` the variants.")


async def events(
    session: Session,
    /,
    *,
    follow: Annotated[
        bool, Parameter(show_default=False, help="Wait for new events, until Ctrl-C or the limit.")
    ] = False,
    after: Annotated[int, Parameter(validator=validators.Number(gte=0), help="Start after this seq.")] = 0,
    limit: Limit = None,
    json: Json = False,
    url: Url = None,
    namespace: Namespace = None,
) -> None:
    console, shown = terminal.stdout(), 0
    async with Target.of(url, namespace).look() as store:
        async with contextlib.aclosing(_log(store, session_keys(store, session), after, follow)) as commits:
            async for commit in commits:
                for event in (event for event in commit if event.seq > after):
                    if json:
                        terminal.print_json(event)
                    else:
                        terminal.print_hanging(console, *render.event_parts(event))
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
    url: Url = None,
    namespace: Namespace = None,
) -> None:
    async with Target.of(url, namespace).look() as store:
        later = "later " if after else ""
        async for page in pages(
            lambda last, count: streams.read_dead(store, after=last, limit=count),
            lambda entry: entry.id,
            after,
            limit,
            None if json else f"There are no {later}dead entries in the namespace {store.keys.namespace!r}.",
        ):
            for entry in page:
                (terminal.print_json if json else _print_dead)(dead_entries.described(entry))


async def _log(
    store: Store, keys: SessionKeys, after: int, follow: bool
) -> AsyncGenerator[list[Event], None]:
    """Whole commits, from the one that holds seq `after`."""
    end = (await reads.existing_head(store, keys)).position
    position = end if after >= end.seq else Position()
    if 0 < after < end.seq and (first := await log.commit_holding(store, keys, after)):
        yield first
        position = log.end_of(first)
    wakeup = Wakeup()
    topic = store.keys.topic("session", keys.session)
    with store.notices.listening(topic, wakeup.set) if follow else contextlib.nullcontext():
        while True:
            async for commit in reads.commits(store, keys, position, end):
                yield commit
            if not follow:
                return
            sys.stdout.flush()
            await wakeup.wait(POLL_SECONDS)
            position, end = end, (await reads.existing_head(store, keys)).position


def _print_dead(row: dead_entries.DeadEntry) -> None:
    console, line = terminal.stdout(), terminal.one_line
    time = f"{row.at.astimezone():%Y-%m-%d %H:%M:%S}" if row.at else ""
    console.print(Text.assemble((row.id, "bold"), (f"  {time}  ", "dim"), (line(row.kind), "red")))
    fields = " ".join(
        f"{line(name)}={line(render.json_text(value), _FIELD_EXCERPT)}" for name, value in row.fields.items()
    )
    terminal.print_hanging(console, Text("  "), Text(line(row.reason)))
    terminal.print_hanging(console, Text("  "), Text(f"Entry {line(row.prompt)}: {fields}", "dim"))
