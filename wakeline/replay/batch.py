"""Replays a selection of runs, a few sessions at a time, and counts the verdicts."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Callable, Iterator

from wakeline.admin.wording import counted
from wakeline.kernel.types.budget import dollars
from wakeline.kernel.types.messages import Usage
from wakeline.replay.app import OpenApp
from wakeline.replay.live_budget import LiveBudget
from wakeline.replay.selection import Selection
from wakeline.replay.verdicts import ReplayedRun, replay_session

_AT_ONCE = 8


class Tally:
    budget: LiveBudget | None = None

    def __init__(self) -> None:
        self.verdicts, self._differences = Counter[str](), Counter[str]()
        self._skips, self._untried = Counter[str](), Counter[str]()
        self._compared, self._usage, self._recorded_usage = 0, Usage(), Usage()

    @property
    def has_failed(self) -> bool:
        return bool(self.verdicts["changed"] or self.verdicts["error"])

    def count(self, row: ReplayedRun) -> None:
        self.verdicts[row.verdict] += 1
        if row.difference:
            self._differences[row.difference] += 1
        if row.verdict == "skipped":
            self._skips[row.reason or ""] += 1
        for hook in row.untried_hooks:
            self._untried[f"the log lacks what the hook `{hook}` was given"] += 1
        if row.usage and row.recorded_usage:
            self._compared += 1
            self._usage += row.usage
            self._recorded_usage += row.recorded_usage

    def groups(self) -> Iterator[str]:
        """A line for each kind of difference, reason to skip and untried hook, the most frequent first."""
        runs = counted(self.verdicts.total(), "run")
        for counts, verbs in (
            (self._differences, ("differs", "differ")),
            (self._skips, ("is skipped", "are skipped")),
            (self._untried, ("leaves a hook untried", "leave a hook untried")),
        ):
            for words, count in counts.most_common():
                yield f"{count:,} of {runs} {verbs[count > 1]}: {words}"
        if self._compared:
            now, before = amount(self._usage), amount(self._recorded_usage)
            yield f"The {counted(self._compared, 'run')} that reached an end took {now}, and {before} before."
        if self.budget:
            yield f"The replay spent {amount(self.budget.spent)} of its budget of {self.budget.total}."

    def __str__(self) -> str:
        counts = (
            f"{n:,} {each}" for each in ("same", "changed", "error", "skipped") if (n := self.verdicts[each])
        )
        return f"{counted(self.verdicts.total(), 'run')}: {', '.join(counts)}."


def amount(usage: Usage) -> str:
    return counted(usage.total_tokens, "token") + ("" if usage.usd is None else f" ({dollars(usage.usd)})")


async def replay_all(app: OpenApp, selection: Selection, report: Callable[[ReplayedRun], None]) -> None:
    for session, message in selection.problems():
        report(ReplayedRun(session, "", "error", reason=message))
    sessions = selection.sessions()

    async def lane() -> None:
        for session, runs in sessions:
            async with contextlib.aclosing(selection.pages(session)) as pages:
                async for row in replay_session(app, session, runs, pages, selection.definition):
                    report(row)
                    await asyncio.sleep(0)  # Nothing else need wait, and Ctrl-C must get through.

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(_AT_ONCE):
                group.create_task(lane())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
