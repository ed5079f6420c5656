"""The `branches` command."""

import sys
from collections.abc import Sequence
from typing import Annotated

import msgspec
from cyclopts import Parameter
from rich.text import Text

from wakeline.cli.arguments.options import Json, Limit, Namespace, Session, Url
from wakeline.cli.arguments.target import Target, session_keys
from wakeline.cli.output import branch_tree, terminal
from wakeline.cli.output.paging import pages
from wakeline.client.run_stream import marks_of
from wakeline.client.variants import number_of
from wakeline.kernel.admission import checks
from wakeline.kernel.log.events import BranchScheduled, UserMessage
from wakeline.kernel.types.definition import Variant
from wakeline.kernel.types.messages import JsonObject, text_of
from wakeline.projections.branches import Branch
from wakeline.projections.projector import list_branches
from wakeline.store.inspection import reads
from wakeline.store.keys import SessionKeys
from wakeline.store.sessions import log
from wakeline.store.store import Store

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
    url: Url = None,
    namespace: Namespace = None,
) -> None:
    async with Target.of(url, namespace).look() as store:
        keys = session_keys(store, session)
        await reads.existing_head(store, keys)
        numbers = range(1, sys.maxsize)
        if run is not None:
            numbers = await _numbers_in(store, keys, checks.check_name("--run", run))

        async def read(last: str | None, count: int) -> list[Branch]:
            first = max(numbers.start, (number_of(last) or 0) + 1)
            return await list_branches(store, keys, first - 1, max(min(count, numbers.stop - first), 0))

        turn: list[Branch] = []
        is_first = True
        async for page in pages(read, lambda row: row.id, after, limit, None):
            for branch in page:
                if json:
                    terminal.print_json(json_row(session, branch))
                    continue
                if turn and turn[0].run != branch.run:
                    await _draw(store, keys, turn, is_first=is_first, may_be_cut=is_first and bool(after))
                    turn, is_first = [], False
                turn.append(branch)
        if turn:
            await _draw(store, keys, turn, is_first=is_first, may_be_cut=bool(after or limit))
            if limit and await read(turn[-1].id, 1):
                terminal.say(f"There are more: go on with --after {turn[-1].id}")
        elif not json:
            owner = f"Run {run}" if run else f"Session {session!r}"
            terminal.say(f"{owner} has no branches{f' after {after}' if after else ''}.")


async def branches_of_run(store: Store, keys: SessionKeys, run: str) -> list[Branch]:
    numbers = await _numbers_in(store, keys, run)
    return await list_branches(store, keys, numbers.start - 1, len(numbers))


def json_row(session: str, branch: Branch) -> JsonObject:
    row = msgspec.structs.asdict(branch)
    variant, usage = row.pop("variant") or {}, row.pop("usage")
    settings = {name: variant.get(name) for name in Variant.__struct_fields__}
    return {"session": session, **row, **settings, **msgspec.structs.asdict(usage)}


async def _numbers_in(store: Store, keys: SessionKeys, run: str) -> range:
    """Those of a run's branches. They have no gaps, since a session has one run at a time."""
    marks = await marks_of(store, keys, run)
    end = (await reads.existing_head(store, keys)).position
    count = marks.end - marks.start if marks.end else None
    events = await log.events(store, keys, end, marks.start, count) if marks.start else []
    numbers = [number_of(event.branch) or 0 for event in events if type(event) is BranchScheduled]
    return range(numbers[0], numbers[-1] + 1) if numbers else range(1, 1)


async def _draw(
    store: Store, keys: SessionKeys, turn: Sequence[Branch], *, is_first: bool, may_be_cut: bool
) -> None:
    console, run = terminal.stdout(), turn[0].run
    start = (await marks_of(store, keys, run)).start
    [first] = (event for event in await log.commit_holding(store, keys, start) if event.seq == start)
    prompt = text_of(first.blocks) if type(first) is UserMessage else "(resumed)"
    title = Text.assemble(
        "" if is_first else "\n", (run, "bold"), "  ", (terminal.one_line(prompt, _PROMPT_EXCERPT), "blue")
    )
    is_cut = may_be_cut and len(await _numbers_in(store, keys, run)) > len(turn)
    branch_tree.draw(console, title, turn, is_whole=not is_cut)
