"""The `approvals` command: the calls that wait for a person."""

from itertools import chain
from typing import Annotated

from cyclopts import Parameter
from rich.text import Text

from wakeline.admin.wording import duration
from wakeline.cli.arguments.options import Json
from wakeline.cli.arguments.target import READ_DEFAULTS, Target
from wakeline.cli.output import parked, terminal
from wakeline.cli.output.paging import After, Prefix, SessionLimit, by_session, check_ids, pages
from wakeline.cli.output.render import EXCERPT, reason_text, use_text
from wakeline.cli.output.table import Table
from wakeline.cli.output.terminal import one_line
from wakeline.client.client import client_on
from wakeline.projections.approvals import Approval


async def approvals(
    *,
    session: Annotated[
        str | None, Parameter(allow_leading_hyphen=True, help="Only this session's, with nothing cut.")
    ] = None,
    prefix: Prefix = None,
    after: After = None,
    limit: SessionLimit = None,
    json: Json = False,
    target: Target = READ_DEFAULTS,
) -> None:
    """A delegate's call is listed under the root session, and can be decided there. The table cuts long
    arguments, and marks the cut. `--prefix`, `--after` and `--limit` choose among sessions, so a page never
    splits one session's calls.

    `--json` prints `session`, `run`, `call`, `kind` (`approval`, `question` or `client_tool`), `tool`,
    `arguments` (an object), `reason`, `child`, `version`, `requested`, `until` and `status` (`waiting`).
    """
    check_ids(prefix, after, limit, "--session" if session is not None else None)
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
                lambda last, count: by_session(
                    client.approvals(prefix=prefix or "", after=last, limit=count)
                ),
                lambda calls: calls[0].session,
                after,
                limit,
                None if json else f"No {such}call waits in the namespace {connection.namespace!r}.",
            ):
                await show(list(chain(*page)))
    if kinds:
        _say_commands(kinds, target.flags)


def _cells(approval: Approval, now_ms: int, most: int | None) -> list[Text]:
    waited = max(now_ms / 1000 - approval.requested.timestamp(), 0) if approval.requested else 0
    call = Text(use_text(approval.tool, approval.arguments, most))
    if reason := reason_text(approval.reason, approval.arguments, most):
        call.append(f"  {reason}", "yellow")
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
