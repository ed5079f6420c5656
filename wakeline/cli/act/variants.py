"""The commands that decide on a variant: `branch commit` and `branch discard`."""

import time
from typing import Annotated, TypeAlias

from cyclopts import Parameter

from wakeline.cli.arguments.options import Durability, Json, Namespace, Session, Url
from wakeline.cli.arguments.prompt_options import Timeout
from wakeline.cli.arguments.target import Target, flags_for, session_keys
from wakeline.cli.following.attending import minding_workers
from wakeline.cli.following.outcomes import attend
from wakeline.cli.look.branches import branches_of_run, json_row
from wakeline.cli.output import terminal
from wakeline.cli.output.exit_codes import TIMED_OUT
from wakeline.client.client import Client
from wakeline.client.variants import number_of
from wakeline.kernel.types.branch_kinds import FINAL
from wakeline.kernel.types.errors import ResultTimeout
from wakeline.projections.projector import list_branches
from wakeline.store.inspection import reads

BranchId: TypeAlias = Annotated[str, Parameter(help="The variant's id, like b2.")]


async def commit(
    session: Session,
    branch: BranchId,
    /,
    *,
    timeout: Timeout = None,
    json: Json = False,
    url: Url = None,
    namespace: Namespace = None,
    durability: Durability = None,
) -> int:
    target, began = Target.to_act_on(url, namespace), time.monotonic()
    async with target.look() as store:
        await reads.existing_head(store, session_keys(store, session))
        async with Client(target.url, namespace=target.namespace, durability=durability) as client:
            try:
                async with minding_workers(store, session):
                    run = await client.commit_branch(session, branch, timeout=timeout)
            except ResultTimeout as late:
                return _still_open(late, session, branch, json)
            flags, spent = flags_for(url, namespace), time.monotonic() - began
            return await attend(store, run, timeout, json, flags, since=branch, spent=spent)


async def discard(
    session: Session,
    branch: BranchId,
    /,
    *,
    timeout: Timeout = None,
    json: Json = False,
    url: Url = None,
    namespace: Namespace = None,
    durability: Durability = None,
) -> int:
    target = Target.to_act_on(url, namespace)
    async with target.look() as store:
        await reads.existing_head(store, keys := session_keys(store, session))
        async with Client(target.url, namespace=target.namespace, durability=durability) as client:
            try:
                async with minding_workers(store, session):
                    await client.discard_branch(session, branch, timeout=timeout)
            except ResultTimeout as late:
                return _still_open(late, session, branch, json)
            [gone] = await list_branches(store, keys, (number_of(branch) or 0) - 1, 1)
            if json:
                terminal.print_json(json_row(session, gone))
                return 0
            left = [
                each.id
                for each in await branches_of_run(store, keys, gone.run)
                if each.purpose == "variant" and each.status not in FINAL
            ]
    rest = f"Still open: {', '.join(left)}." if left else "No variant of its run is open."
    terminal.write(terminal.stdout(), f"Branch {branch} is discarded. {rest}\n")
    return 0


def _still_open(late: ResultTimeout, session: str, branch: str, json: bool) -> int:
    terminal.say(str(late), "yellow")
    if json:
        terminal.print_json({"session": session, "id": branch, "status": "queued"})
    return TIMED_OUT
