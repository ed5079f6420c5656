"""The commands that decide on a variant: `branch commit` and `branch discard`."""

import time
from typing import Annotated, TypeAlias

from cyclopts import Parameter

from wakeline.cli.arguments.options import Json, Session
from wakeline.cli.arguments.prompt_options import Timeout
from wakeline.cli.arguments.target import WRITE_DEFAULTS, WriteTarget
from wakeline.cli.following.outcomes import follow_run
from wakeline.cli.following.stalls import reporting_stalls
from wakeline.cli.look.branches import json_row
from wakeline.cli.output import terminal
from wakeline.cli.output.exit_codes import TIMED_OUT
from wakeline.client.variants import number_of
from wakeline.kernel.types.branch_kinds import FINAL
from wakeline.kernel.types.errors import ResultTimeout

BranchId: TypeAlias = Annotated[str, Parameter(help="The variant's id, like b2.")]


async def commit(
    session: Session,
    branch: BranchId,
    /,
    *,
    timeout: Timeout = None,
    json: Json = False,
    target: WriteTarget = WRITE_DEFAULTS,
) -> int:
    began = time.monotonic()
    async with target.session(session) as handle, target.client() as client:
        try:
            async with reporting_stalls(handle):
                run = await client.commit_branch(session, branch, timeout=timeout)
        except ResultTimeout as late:
            return _still_open(late, session, branch, json)
        spent = time.monotonic() - began
        return await follow_run(handle, run, timeout, json, target.flags, since=branch, spent=spent)


async def discard(
    session: Session,
    branch: BranchId,
    /,
    *,
    timeout: Timeout = None,
    json: Json = False,
    target: WriteTarget = WRITE_DEFAULTS,
) -> int:
    async with target.session(session) as handle, target.client() as client:
        try:
            async with reporting_stalls(handle):
                await client.discard_branch(session, branch, timeout=timeout)
        except ResultTimeout as late:
            return _still_open(late, session, branch, json)
        number = number_of(branch) or 0
        [gone] = await handle.branches(range(number, number + 1))
        if json:
            terminal.print_json(json_row(session, gone))
            return 0
        left = [each.id for each in await handle.variants(gone.run) if each.status not in FINAL]
    rest = f"Still open: {', '.join(left)}." if left else "No variant of its run is open."
    terminal.write(terminal.stdout(), f"Branch {branch} is discarded. {rest}\n")
    return 0


def _still_open(late: ResultTimeout, session: str, branch: str, json: bool) -> int:
    terminal.say(str(late), "yellow")
    if json:
        terminal.print_json({"session": session, "id": branch, "status": "queued"})
    return TIMED_OUT
