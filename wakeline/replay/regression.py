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

_SHOWN_RUNS = 20


async def failure_of(
    agents: Agent | Iterable[Agent], export: Path, filters: dict[str, Any], **settings: Any
) -> str:
    """The test's message if it fails, or else an empty one."""
    if unknown := filters.keys() - RunFilter.__struct_fields__:
        raise SetupError(
            f"There is no filter `{min(unknown)}`. Use: {', '.join(RunFilter.__struct_fields__)}."
        )
    wanted, tally, diffs = filter_of(time.time_ns() // 10**6, filters), Tally(), list[str]()

    def report(row: ReplayedRun) -> None:
        tally.count(row)
        if row.verdict in ("changed", "error") and len(diffs) < _SHOWN_RUNS:
            diffs.append("\n".join([f"\n{row.session} {row.run}: {row.difference or row.reason}", *row.diff]))

    with contextlib.closing(Selection()) as selection, export.open("rb") as source:
        for _ in selection.read_export(source, wanted):
            pass
        async with open_app(agents, **settings) as app:
            await replay_all(app, selection, report)
    if tally.has_failed:
        return "\n".join([str(tally), *tally.groups(), *diffs])
    return "" if tally.verdicts["same"] else "\n".join([f"No run of {export} was replayed.", *tally.groups()])
