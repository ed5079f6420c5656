"""The `approvals` command: the calls that wait for a person."""

from itertools import chain, groupby
from typing import Annotated

from cyclopts import CycloptsError, Parameter, validators
from rich.text import Text

from wakeline.admin.wording import duration
from wakeline.cli.arguments.options import Json
from wakeline.cli.arguments.target import READ_DEFAULTS, Target
from wakeline.cli.output import parked, terminal
from wakeline.cli.output.paging import After, Prefix, check_ids, pages
from wakeline.cli.output.render import EXCERPT, use_text
from wakeline.cli.output.table import Table
from wakeline.cli.output.terminal import one_line
from wakeline.client.client import Client, client_on
from wakeline.projections.approvals import Approval


async def approvals(
    *,
    session: Annotated[
        str | None, Parameter(allow_leading_hyphen=True, help="Only this session's, with nothing cut.")
    ] = None,
    prefix: Prefix = None,
    after: After = None,
    limit: Annotated[
        int | None,
        Parameter(validator=validators.Number(gte=1), help="Show at most this many sessions. Default: all."),
    ] = None,
    json: Json = False,
    target: Target = READ_DEFAULTS,
) -> None:
    if session is not None and (prefix or after or limit):
        raise CycloptsError(
            msg="--prefix, --after and --limit choose among sessions. Drop them, or --session."
        )
    check_ids(prefix, after)
    table, kinds = Table(terminal.stdout(), "SESSION", "CALL", "KIND", "WAITED", "TOOL"), set[str]()

    async def show(found: list[Approval]) -> None:
        if json:
            for each in found:
                terminal.print_json(parked.json_row(each))
        elif found:
            most = EXCERPT if session is None else None
            now_ms = await connection.now_ms()
            table.add(_cells(each, now_ms, most) for each in found)
            kinds.update(each.kind for each in found)

    async with target.read() as connection:
        client = client_on(connection)
        if session is not None:
            await show(await client.approvals(session))
            if not (kinds or json):
                terminal.say(f"No call waits in session {session!r}.")
        else:
            such = "such " if prefix or after else ""
            async for page in pages(
                lambda last, count: _by_session(client, prefix or "", last, count),
                lambda calls: calls[0].session,
                after,
                limit,
                None if json else f"No {such}call waits in the namespace {connection.namespace!r}.",
            ):
                await show(list(chain(*page)))
    if kinds:
        _say_commands(kinds, target.flags)


async def _by_session(client: Client, prefix: str, after: str | None, limit: int) -> list[list[Approval]]:
    found = await client.approvals(prefix=prefix, after=after, limit=limit)
    return [list(calls) for _, calls in groupby(found, lambda each: each.session)]


def _cells(approval: Approval, now_ms: int, most: int | None) -> list[Text]:
    waited = max(now_ms / 1000 - approval.requested.timestamp(), 0) if approval.requested else 0
    call = Text(use_text(approval.tool, approval.arguments, most))
    if approval.reason:
        call.append(f"  {one_line(approval.reason, most)}", "yellow")
    if approval.child:
        call.append(f"  from {one_line(approval.child)}", "dim")
    ids = (approval.session, approval.call, approval.kind)
    return [*(Text(one_line(each)) for each in ids), Text(duration(waited), "dim"), call]


def _say_commands(kinds: set[str], flags: str) -> None:
    commands = ["approve SESSION CALL"] if "approval" in kinds else []
    commands += ["answer SESSION CALL TEXT"] if kinds - {"approval"} else []
    terminal.say("To decide:")
    for command in [*commands, "deny SESSION CALL"]:
        terminal.stderr().print(one_line(f"  wakeline {command}{flags}"), style="cyan")
