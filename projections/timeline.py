"""A session's runs, steps and branches as rows, for the inspector and `wakeline timeline` to show."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import TypeAlias

from msgspec.structs import asdict

from wakeline.kernel.log import events as ev
from wakeline.kernel.types.branch_kinds import ADOPTABLE
from wakeline.kernel.types.messages import Usage, Value
from wakeline.kernel.types.times import ms_of
from wakeline.projections import branches, runs
from wakeline.projections.timeline_steps import StepRow, Steps, excerpt, mark


class RunRow(Value, frozen=True, kw_only=True, omit_defaults=False, tag="run"):
    """A run. `reason` is its failure's kind, or why it was cancelled. `seq` to `last_seq` are its events."""

    key: str
    id: str
    number: int
    seq: int
    last_seq: int | None = None
    agent: str
    version: str | None
    tenant: str | None
    priority: int
    parent: str | None
    parent_run: str | None
    status: str = "running"
    reason: str | None = None
    message: str = ""
    started: datetime
    duration_ms: int | None = None
    usage: Usage = Usage()


class BranchRow(branches.Branch, frozen=True, kw_only=True, tag="branch"):
    """A branch. `adopted`: its steps have become the run's own. `is_open`: its time still runs."""

    key: str
    seq: int
    message: str
    adopted: bool
    is_open: bool


Row: TypeAlias = RunRow | StepRow | BranchRow


@dataclass
class _OpenBranch:
    seq: int
    texts: list[ev.Event] = field(default_factory=list)
    steps: Steps = field(default_factory=Steps)


class Timeline:
    """Takes a log's events in order. It keeps only what is open, and two numbers for each rewind."""

    def __init__(self) -> None:
        self._count, self._last_run = 0, ""
        self._run: RunRow | None = None
        self._listed: dict[str, runs.RunInfo] = {}
        self._steps = Steps()
        self._figures: dict[str, branches.BranchRow] = {}
        self._branches: dict[str, _OpenBranch] = {}
        self._rewinds: list[tuple[int, int]] = []

    def see(self, event: ev.Event) -> list[Row]:
        """The rows that the event makes or changes. Each replaces any earlier row with its key."""
        if type(event) is ev.SessionRewound:
            return [self._rewind(event)]
        # A committed branch's steps are logged a second time, but they have their rows, with the true times.
        if event.run is None or event.adopted_from:
            return []
        return [*self._see_run(event), *self._see_branches(event)]

    def _see_run(self, event: ev.Event) -> Iterator[Row]:
        before = self._run
        runs.follow(self._listed, event)
        if type(event) is ev.RunStarted:
            self._count, self._last_run, self._steps = self._count + 1, event.run or "", Steps()
            self._run = _started(self._listed[self._last_run], self._count, event)
            yield self._run
        elif before is None or before.id != event.run:
            if not (event.branch or type(event) is ev.UserMessage):
                yield mark(event)
        elif isinstance(event, ev.RunEnded):
            yield from self._steps.cut_short(event)
            yield _ended(before, self._listed.pop(before.id), event)
            self._run, self._steps = None, Steps()
        else:
            if not event.branch:
                yield from self._steps.see(event)
            info = self._listed[before.id]
            self._run = before.replace(status=info.status, usage=info.usage, version=info.version)
            if self._run != before:
                yield self._run

    def _see_branches(self, event: ev.Event) -> Iterator[Row]:
        if type(event) is ev.BranchScheduled and event.branch:
            self._branches.setdefault(event.branch, _OpenBranch(event.seq))
        before = dict(self._figures)
        branches.fold_branches(self._figures, event)
        if branch := self._branches.get(event.branch or ""):
            if type(event) is ev.BranchCommitted and event.purpose in ADOPTABLE:
                self._steps.adopt(branch.steps)
            elif isinstance(event, ev.BranchEnded):
                yield from branch.steps.cut_short(event)
            elif isinstance(event, ev.BranchMoved):
                branch.texts.append(event)
            else:
                yield from branch.steps.see(event)
        for figures in [each for id, each in self._figures.items() if each is not before.get(id)]:
            yield _branch_row(figures, self._branches[figures.id], event)
            if figures.is_settled:
                del self._figures[figures.id], self._branches[figures.id]

    def _rewind(self, event: ev.SessionRewound) -> StepRow:
        """A rewind into a part that was left brings that part back, so each names all that is left."""
        self._rewinds.append((event.to + 1, event.seq - 1))
        left: list[tuple[int, int]] = []
        for first, last in reversed(self._rewinds):
            if not left or last + 1 < left[-1][0]:
                left.append((first, last))
        return mark(event).replace(run=self._last_run, left=tuple(reversed(left)))


def _started(info: runs.RunInfo, number: int, event: ev.RunStarted) -> RunRow:
    return RunRow(
        key=f"run:{info.run}",
        id=info.run,
        number=number,
        seq=info.seq,
        agent=info.agent,
        version=info.version,
        tenant=info.tenant,
        priority=event.priority,
        parent=info.parent,
        parent_run=event.parent.run if event.parent else None,
        started=info.started,
    )


def _ended(row: RunRow, info: runs.RunInfo, event: ev.RunEnded) -> RunRow:
    return row.replace(
        last_seq=event.seq,
        status=info.status,
        reason=event.reason if type(event) is ev.RunCancelled else info.failure_kind,
        message=excerpt(event.message) if type(event) is ev.RunFailed else "",
        duration_ms=max(ms_of(info.ended or info.started) - ms_of(info.started), 0),
        usage=info.usage,
    )


def _branch_row(figures: branches.BranchRow, branch: _OpenBranch, event: ev.Event) -> BranchRow:
    return BranchRow(
        **asdict(branches.described(figures, branch.texts)),
        key=f"branch:{figures.id}",
        seq=branch.seq,
        message=excerpt(event.message) if type(event) is ev.BranchFailed else "",
        adopted=figures.status == "committed" and figures.purpose in ADOPTABLE,
        is_open=figures.status == "scheduled" or figures.is_calling,
    )
