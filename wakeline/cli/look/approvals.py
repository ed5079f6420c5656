"""The `approvals` command: the calls that wait for a person."""

from itertools import chain, groupby
from typing import Annotated

from cyclopts import CycloptsError, Parameter, validators
from rich.text import Text

from wakeline.cli.arguments.options import Json, Namespace, Url
from wakeline.cli.arguments.target import Target, flags_for, session_keys
from wakeline.cli.output import parked, terminal
from wakeline.cli.output.paging import After, Prefix, check_ids, pages
from wakeline.cli.output.render import EXCERPT, use_text
from wakeline.cli.output.table import Table
from wakeline.cli.output.terminal import one_line
from wakeline.projections.approvals import Approval, approvals_of, list_approvals
from wakeline.store.inspection import reads
from wakeline.store.store import Store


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
    url: Url = None,
    namespace: Namespace = None,
) -> None:
    if session is not None and (prefix or after or limit):
        raise CycloptsError(
            msg="--prefix, --after and --limit choose among sessions. Drop them, or --session."
        )
    check_ids(prefix, after)
    table, kinds = Table(terminal.stdout(), "SESSION", "CALL", "KIND", "WAITED", "TOOL"), set[str]()

    def show(store: Store, found: list[Approval]) -> None:
        if json:
            for each in found:
                terminal.print_json(parked.json_row(each))
        elif found:
            most = EXCERPT if session is None else None
            table.add(_cells(each, store.clock.now_ms(), most) for each in found)
            kinds.update(each.kind for each in found)

    async with Target.of(url, namespace).look() as store:
        if session is not None:
            await reads.existing_head(store, keys := session_keys(store, session))
            show(store, await approvals_of(store, keys))
            if not (kinds or json):
                terminal.say(f"No call waits in session {session!r}.")
        else:
            such = "such " if prefix or after else ""
            async for page in pages(
                lambda last, count: _by_session(store, prefix or "", last, count),
                lambda calls: calls[0].session,
                after,
                limit,
                None if json else f"No {such}call waits in the namespace {store.keys.namespace!r}.",
            ):
                show(store, list(chain(*page)))
    if kinds:
        _say_commands(kinds, flags_for(url, namespace))


async def _by_session(store: Store, prefix: str, after: str | None, limit: int) -> list[list[Approval]]:
    found = await list_approvals(store, prefix=prefix, after=after, limit=limit)
    return [list(calls) for _, calls in groupby(found, lambda each: each.session)]


def _cells(approval: Approval, now_ms: int, most: int | None) -> list[Text]:
    waited = max(now_ms / 1000 - approval.requested.timestamp(), 0) if approval.requested else 0
    call = Text(use_text(approval.tool, approval.arguments, most))
    if approval.reason:
        call.append(f"  {one_line(approval.reason, most)}", "yellow")
    if approval.child:
        call.append(f"  from {one_line(approval.child)}", "dim")
    ids = (approval.session, approval.call, approval.kind)
    return [*(Text(one_line(each)) for each in ids), Text(terminal.duration(waited), "dim"), call]


def _say_commands(kinds: set[str], flags: str) -> None:
    commands = ["approve SESSION CALL"] if "approval" in kinds else []
    commands += ["answer SESSION CALL TEXT"] if kinds - {"approval"} else []
    terminal.say("To decide:")
    for command in [*commands, "deny SESSION CALL"]:
        terminal.stderr().print(one_line(f"  wakeline {command}{flags}"), style="cyan")
