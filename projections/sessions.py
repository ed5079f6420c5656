"""The list of sessions: a small row for each, folded from its log."""

from collections.abc import Sequence
from datetime import datetime

from wakeline.kernel.log.commits import Position
from wakeline.kernel.log.events import (
    ApprovalDecided,
    ApprovalRequested,
    BranchScheduled,
    Commit,
    Event,
    HandedOff,
    RunEnded,
    RunFailed,
    RunResolved,
    RunStarted,
    RunWaiting,
    StepScheduled,
    ToolStarted,
    UserMessage,
)
from wakeline.kernel.types.messages import Value
from wakeline.projections import run_counts, usage
from wakeline.projections.branches import BranchRow, fold_branches
from wakeline.projections.results import status_of
from wakeline.projections.runs import WAKING, RunInfo, follow

_IGNORED = frozenset({Commit, StepScheduled, ToolStarted, UserMessage})


class Session(Value, frozen=True, kw_only=True, omit_defaults=False):
    """A session, as `Client.sessions` lists it.

    Attributes:
        session: Its id.
        agent: The agent that has the conversation.
        status: `running`, `waiting` (parked), `queued` (a prompt waits for a worker), the latest run's
            outcome, `idle` before the first run, or `damaged`.
        run: The latest run's id.
        failure_kind: That run's kind of failure, if it failed.
        runs: How many runs have started.
        queued: How many prompts have not started.
        events: How many events its log has.
        created: The time of its first event.
        updated: The time of its last event.
    """

    session: str
    agent: str | None
    status: str
    failure_kind: str | None
    run: str | None
    runs: int
    queued: int
    events: int
    created: datetime | None
    updated: datetime | None


class Row(Value, frozen=True, array_like=True):
    """A session's stored row: the fold of its log up to `seq` and `commit`."""

    seq: int = 0
    commit: str = ""
    agent: str | None = None
    status: str = "idle"
    run: str | None = None
    runs: int = 0
    created: datetime | None = None
    updated: datetime | None = None
    failure_kind: str | None = None
    branch_count: int = 0
    branches: tuple[BranchRow, ...] = ()
    """The branches that are not settled."""
    approvals: dict[str, int] = {}
    """The seq of each request that has no decision, by call."""
    calls: usage.Calls = {}
    version: str | None = None
    """The published version that the open run is on."""
    open_runs: tuple[RunInfo, ...] = ()

    @property
    def position(self) -> Position:
        return Position(self.seq, self.commit)


def fold(
    row: Row,
    events: Sequence[Event],
    settled: list[BranchRow],
    spent: usage.Spent,
    ended: run_counts.Ended | None = None,
    runs: dict[str, RunInfo] | None = None,
) -> Row:
    """Fold whole commits. The branches, calls and runs that they finish are added to the three lists.

    `runs` gets the rows of the runs that were open or that start. Any others in it are folded too.
    """
    runs = {} if runs is None else runs
    runs |= {each.run: each for each in row.open_runs}
    rows, calls = {each.id: each for each in row.branches}, dict(row.calls)
    for event in events:
        if type(event) in _IGNORED:
            continue
        follow(runs, event)
        branch = rows.get(event.branch or "")
        usage.follow(calls, event, row.agent or "", branch.usage if branch else None, spent)
        if rows or event.branch:
            fold_branches(rows, event)
            settled += [rows.pop(each.id) for each in list(rows.values()) if each.is_settled]
        if type(event) is BranchScheduled:
            row = row.replace(branch_count=row.branch_count + 1)
        elif type(event) is RunWaiting:
            row = row.replace(status="waiting")
        elif type(event) is ApprovalRequested:
            row = row.replace(approvals=row.approvals | {event.call: event.seq})
        elif type(event) is ApprovalDecided:
            left = {call: seq for call, seq in row.approvals.items() if call != event.call}
            row = row.replace(approvals=left, status="running")
        elif type(event) is RunResolved:
            row = row.replace(agent=event.plan.agent, version=run_counts.version_of(event.plan))
        elif type(event) is HandedOff:
            row = row.replace(version=None)
        elif type(event) in WAKING:
            row = row.replace(status="running")
        elif type(event) is RunStarted:
            row = row.replace(
                agent=event.agent,
                status="running",
                run=event.run,
                runs=row.runs + 1,
                failure_kind=None,
                version=run_counts.version_of(event.plan),
            )
        elif isinstance(event, RunEnded):
            kind = event.kind if type(event) is RunFailed else None
            if row.version and ended is not None:
                ended.append((event, row.version))
            row = row.replace(status=status_of(event), failure_kind=kind, version=None)
    if events and type(last := events[-1]) is Commit:
        row = row.replace(seq=last.seq, commit=last.id, created=row.created or events[0].at, updated=last.at)
    open_runs = tuple(each for each in runs.values() if not each.ended)
    return row.replace(branches=tuple(rows.values()), calls=calls, open_runs=open_runs)
