"""The `branches` command."""

import sys
from collections.abc import Sequence
from typing import Annotated

import msgspec
from cyclopts import Parameter
from rich.text import Text

from wakeline.cli.arguments.options import Json, Limit, Session
from wakeline.cli.arguments.target import READ_DEFAULTS, Target
from wakeline.cli.output import branch_tree, terminal
from wakeline.cli.output.paging import pages
from wakeline.client.session_handle import SessionHandle
from wakeline.client.variants import number_of
from wakeline.kernel.admission import checks
from wakeline.kernel.log.events import UserMessage
from wakeline.kernel.types.branch_kinds import FINAL
from wakeline.kernel.types.definition import Variant
from wakeline.kernel.types.messages import JsonObject, text_of
from wakeline.projections.branches import Branch

_PROMPT_EXCERPT = 48


def _check_branch_id(_: object, branch: str | None) -> None:
    if branch is not None and number_of(branch) is None:
        raise ValueError("Give the id of a branch, like b12.")


async def branches(
    session: Session,
    /,
    *,
    run: Annotated[str | None, Parameter(help="Only the turn with this run id.")] = None,
    after: Annotated[
        str | None, Parameter(validator=_check_branch_id, help="Start after this branch.")
    ] = None,
    limit: Limit = None,
    json: Json = False,
    target: Target = READ_DEFAULTS,
) -> None:
    """Each turn that has branches is drawn as a tree, which ends with the time that speculation saved and the
    tokens that it wasted. `~` marks an estimate, and `-` a figure that is not known. A variant or a shadow
    also shows its settings and the start of its text.

    `--json` prints each branch with nothing cut: `session`, `id`, `run`, `purpose`, `optimization`,
    `priority`, `commits_as`, `status`, `reason`, `result`, `stopped_at`, `started`, `duration_ms`,
    `saved_ms`, and the usage as `wakeline send` prints it. A variant's or a shadow's settings are in `model`,
    `instructions` and `temperature`.
    """
    async with target.session(session) as handle:
        numbers = range(1, sys.maxsize)
        if run is not None:
            numbers = await handle.branch_numbers(checks.check_name("--run", run))

        async def read(last: str | None, count: int) -> list[Branch]:
            first = max(numbers.start, (number_of(last) or 0) + 1)
            return await handle.branches(range(first, min(first + count, numbers.stop)))

        turn: list[Branch] = []
        is_first = True
        async for page in pages(read, lambda row: row.id, after, limit, None):
            for branch in page:
                if json:
                    terminal.print_json(json_row(session, branch))
                    continue
                if turn and turn[0].run != branch.run:
                    await _draw(handle, turn, is_first=is_first, may_be_cut=is_first and bool(after))
                    turn, is_first = [], False
                turn.append(branch)
        if turn:
            await _draw(handle, turn, is_first=is_first, may_be_cut=bool(after or limit))
            if limit and await read(turn[-1].id, 1):
                terminal.say(f"There are more: go on with --after {turn[-1].id}")
        elif not json:
            owner = f"Run {run}" if run else f"Session {session!r}"
            terminal.say(f"{owner} has no branches{f' after {after}' if after else ''}.")


def json_row(session: str, branch: Branch) -> JsonObject:
    row = msgspec.structs.asdict(branch)
    variant, usage = row.pop("variant") or {}, row.pop("usage")
    settings = {name: variant.get(name) for name in Variant.__struct_fields__}
    return {"session": session, **row, **settings, **msgspec.structs.asdict(usage)}


async def _draw(session: SessionHandle, turn: Sequence[Branch], *, is_first: bool, may_be_cut: bool) -> None:
    console, run = terminal.stdout(), turn[0].run
    first = await session.first_event(run)
    prompt = text_of(first.blocks) if type(first) is UserMessage else "(resumed)"
    title = Text.assemble(
        "" if is_first else "\n", (run, "bold"), "  ", (terminal.one_line(prompt, _PROMPT_EXCERPT), "blue")
    )
    is_cut = may_be_cut and len(await session.branch_numbers(run)) > len(turn)
    pending = {} if all(each.status in FINAL for each in turn) else await session.pending_choices()
    branch_tree.draw(console, title, turn, is_whole=not is_cut, pending=pending)
