"""Replays an export as a test."""

import contextlib
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from wakeline.client.listings import filter_of
from wakeline.kernel.types.errors import SetupError
from wakeline.projections.runs import RunFilter
from wakeline.replay.app import open_app
from wakeline.replay.batch import Tally, replay_all
from wakeline.replay.selection import Selection
from wakeline.replay.verdicts import ReplayedRun
from wakeline.workers.agents.agent import Agent

_SHOWN_LINES = 200


async def failure_of(
    agents: Agent | Iterable[Agent], export: Path, filters: dict[str, Any], **settings: Any
) -> str:
    """The test's message if it fails, or else an empty one."""
    if unknown := filters.keys() - RunFilter.__struct_fields__:
        raise SetupError(
            f"There is no filter `{min(unknown)}`. Use: {', '.join(RunFilter.__struct_fields__)}."
        )
    wanted, tally, shown = filter_of(time.time_ns() // 10**6, filters), Tally(), list[str]()

    def report(row: ReplayedRun) -> None:
        tally.count(row)
        if row.verdict in ("changed", "error") and len(shown) < _SHOWN_LINES:
            shown.extend(["", f"{row.session} {row.run}: {row.difference or row.reason}", *row.diff])

    with contextlib.closing(Selection()) as selection, export.open("rb") as source:
        for _ in selection.read_export(source, wanted):
            pass
        async with open_app(agents, **settings) as app:
            await replay_all(app, selection, report)
    if tally.verdicts["same"] and not tally.has_failed:
        return ""
    lines = [str(tally) if tally.has_failed else f"No run of {export} was replayed.", *tally.groups(), *shown]
    # A model's text must not control the terminal.
    return "\n".join("".join(x if x.isprintable() else ascii(x)[1:-1] for x in line) for line in lines)
