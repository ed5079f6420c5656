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
    """The other variants are discarded. The output and the exit codes are those of `wakeline send`.
    Committing a branch that is discarded, stale, expired, failed or unknown exits with 1 and says which it
    is. Repeating a choice is harmless.

    The command waits for a worker. If `--timeout` passes first, the choice stays stored and the exit code is
    124. `--json` then prints `session`, `id` and the `status` `queued`. `wakeline branches` marks such a
    choice as pending, and a choice that contradicts it exits with 1.
    """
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
    """It lists the variants that are still open. Discarding the last one cancels the run. It waits for a
    worker, as `wakeline branch commit` does.

    `--json` prints the branch, with the fields of `wakeline branches`.
    """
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
