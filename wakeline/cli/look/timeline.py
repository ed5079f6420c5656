"""The `timeline` command."""

import contextlib
from typing import Annotated

from cyclopts import Parameter
from msgspec.structs import asdict

from wakeline.cli.arguments.options import Json, Session
from wakeline.cli.arguments.target import READ_DEFAULTS, Target
from wakeline.cli.look import branches
from wakeline.cli.output import terminal
from wakeline.cli.output.timeline_lines import TimelineLines, rewound
from wakeline.kernel.admission import checks
from wakeline.kernel.log.events import Commit
from wakeline.kernel.types.messages import JsonObject, Usage
from wakeline.projections.timeline import BranchRow, Row, RunRow, Timeline
from wakeline.projections.timeline_steps import StepRow

_NOT_IN_JSON = {"key", "usage", "left", "last_seq", "is_open", "adopted", "group"}


async def timeline(
    session: Session,
    /,
    *,
    run: Annotated[str | None, Parameter(help="Only the run with this id.")] = None,
    json: Json = False,
    target: Target = READ_DEFAULTS,
) -> None:
    """It shows the rows of the inspector's timeline: each model call, tool call, wait and branch. It reads
    the whole log before it prints.

    A call's time is the `duration_ms` in the log, which for a workflow's step with retries is that of the
    last attempt. A wait, a child run and a call that was cut short show the time between their events. What
    is still open says `so far`, by Redis's clock. The steps of a committed draft or variant appear once, with
    the branch's mark, at the time when they ran. A retry that waits names its next try, and a run that a
    rewind has left says so.

    With `--json`, each line has `type`, `session`, `seq`, `status`, `message`, `started`, `duration_ms`, and
    the usage as `wakeline send` prints it. The other fields depend on the `type`:

    - `run` has `id`, `number`, `agent`, `version`, `tenant`, `priority`, `parent`, `parent_run`, `reason` and
      `rewound` (`left`, `partly left` or null).
    - `step` has `run`, `branch`, `kind` (`model`, `tool`, `child`, `person`, `wait` or `mark`), `label`,
      `note`, `ended`, `until`, `child` and `child_run`.
    - `branch` has the fields of `wakeline branches`, and `pending` (`commit`, `discard` or null).
    """
    projection, runs = Timeline(), dict[str, dict[str, Row]]()
    left: tuple[tuple[int, int], ...] = ()
    async with target.read() as connection:
        handle = await connection.session(session)
        if run is not None:
            await handle.run_status(checks.check_name("--run", run))  # It raises for an unknown run.
        pending = await handle.pending_choices()
        async with contextlib.aclosing(handle.commits(0, follow=False)) as commits:
            async for commit in commits:
                for row in (
                    row for each in commit if type(each) is not Commit for row in projection.see(each)
                ):
                    left = row.left if isinstance(row, StepRow) and row.left else left
                    owner = row.id if isinstance(row, RunRow) else row.run
                    if run in (None, owner):
                        runs.setdefault(owner, {})[row.key] = row
        lines = TimelineLines(terminal.stdout(), await connection.now_ms(), left, pending)
    for rows in runs.values():
        if json:
            for row in rows.values():
                terminal.print_json(_json_row(session, row, left, pending))
        else:
            lines.draw(list(rows.values()))
    if not (runs or json):
        terminal.say(f"Run {run} has not started." if run else f"Session {session!r} has no runs.")


def _json_row(
    session: str, row: Row, left: tuple[tuple[int, int], ...], pending: dict[str, str]
) -> JsonObject:
    if isinstance(row, BranchRow):
        fields = branches.json_row(session, row) | {"pending": pending.get(row.id)}
    else:
        fields = {"session": session, **asdict(row), **asdict(row.usage or Usage())}
    if isinstance(row, RunRow):
        fields["rewound"] = rewound(row, left)
    shown = {name: value for name, value in fields.items() if name not in _NOT_IN_JSON}
    return {"type": row.__struct_config__.tag, **shown}
