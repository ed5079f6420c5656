"""The list of runs: a small row for each, folded from its session's log, and the filter that picks rows."""

from datetime import datetime
from typing import TypeAlias

from wakeline.kernel.log import events
from wakeline.kernel.types.definition import TOOL_NAME
from wakeline.kernel.types.messages import Usage, Value
from wakeline.kernel.types.times import ms_of, time_of
from wakeline.projections.results import status_of

STATUSES = ("running", "waiting", "succeeded", "failed", "cancelled")
OUTCOMES = ("ok", "error", "unknown", "blocked")
WAKING = (
    events.ApprovalDecided,
    events.BranchCommitted,
    events.WaitEnded,
    events.WaitForwarded,
    events.WorkflowCancelled,
)
"""The events after which a waiting run is running again."""
# A model may call a tool by any text, and a row holds none.
_NO_TOOL_NAME = "?"


class RunInfo(Value, frozen=True, kw_only=True, omit_defaults=False):
    """A run, as `Client.runs` lists it. It holds no prompt, answer, arguments or failure message.

    A delegate's calls are in the row of its own run. An ephemeral delegate's run is listed only if a call was
    `unknown`, from the time that it waits or ends. Its log is removed as usual, so no export has that row,
    and a result that arrives after the removal does not change it.

    Attributes:
        session: The session's id.
        run: The run's id.
        agent: The agent that it started on.
        version: That agent's version.
        tenant: Whose run it is.
        status: `running`, `waiting`, `succeeded`, `failed` or `cancelled`.
        failure_kind: The kind of failure, if it failed.
        started: When it started.
        ended: When it ended, or None while it is open.
        usage: Its tokens and cost so far, with those of its delegates.
        tools: Each tool's calls by outcome, like `{"refund": {"ok": 2, "unknown": 1}}`. A name that no tool
            could have is `?`.
        parent: For a delegate's run, the session that started it.
        seq: The seq of its `run_started` event.
        cursor: Its place in the list, for `after`.
    """

    session: str
    run: str
    agent: str
    version: str | None = None
    tenant: str | None = None
    status: str = "running"
    failure_kind: str | None = None
    started: datetime
    ended: datetime | None = None
    usage: Usage = Usage()
    tools: dict[str, dict[str, int]] = {}
    parent: str | None = None
    seq: int
    cursor: str


Place: TypeAlias = tuple[int, int, str]
"""What runs are ordered by: the time and the seq of the start, and the id. None of them ever changes."""


class RunFilter(Value, frozen=True, kw_only=True):
    """A run must meet all that are given. It started at `since` or later, and before `until`."""

    agent: str | None = None
    version: str | None = None
    tenant: str | None = None
    status: str | None = None
    failure: str | None = None
    tool: str | None = None
    outcome: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    session: str | None = None
    prefix: str = ""

    def matches(self, row: RunInfo) -> bool:
        return (
            self.agent in (None, row.agent)
            and self.version in (None, row.version)
            and self.tenant in (None, row.tenant)
            and self.status in (None, row.status)
            and self.failure in (None, row.failure_kind)
            and self.session in (None, row.session)
            and row.session.startswith(self.prefix)
            and (self.since is None or row.started >= self.since)
            and (self.until is None or row.started < self.until)
            and ((self.tool is None and self.outcome is None) or self._matches_a_tool(row))
        )

    def _matches_a_tool(self, row: RunInfo) -> bool:
        return any(
            self.tool in (None, tool) and self.outcome in (None, *outcomes)
            for tool, outcomes in row.tools.items()
        )


def place_of(row: RunInfo) -> Place:
    return ms_of(row.started), row.seq, row.run


def cursor_of(place: Place) -> str:
    return "{}-{}-{}".format(*place)


def follow(rows: dict[str, RunInfo], event: events.Event) -> None:
    """Fold an event into the row of its run. A winning branch's steps count when they are logged again."""
    if event.run is None or (event.branch and type(event) is not events.BranchCommitted):
        return
    if type(event) is events.RunStarted:
        rows[event.run] = _started(event.run, event)
    elif row := rows.get(event.run):
        rows[event.run] = _changed(row, event)


def _started(run: str, event: events.RunStarted) -> RunInfo:
    started = event.at or time_of(0)
    return RunInfo(
        session=event.session,
        run=run,
        agent=event.agent,
        version=event.version,
        tenant=event.tenant,
        started=started,
        parent=event.parent.session if event.parent else None,
        seq=event.seq,
        cursor=cursor_of((ms_of(started), event.seq, run)),
    )


def _changed(row: RunInfo, event: events.Event) -> RunInfo:
    if type(event) is events.ToolExecuted:
        return _with_call(row, event.tool, event.outcome)
    if type(event) is events.ToolBlocked:
        return _with_call(row, event.tool, "blocked")
    if type(event) is events.ToolReportedLate:
        return _with_call(_with_call(row, event.tool, "unknown", -1), event.tool, event.outcome)
    if row.ended:
        return row
    if type(event) is events.AssistantMessage or type(event) is events.ChildEnded:
        return row.replace(usage=row.usage + event.usage) if event.usage else row
    if type(event) in WAKING:
        return row.replace(status="running")
    if type(event) is events.RunWaiting:
        return row.replace(status="waiting", usage=event.usage or row.usage)
    if type(event) is events.RunResolved and row.version is None and event.plan.agent == row.agent:
        return row.replace(version=event.plan.version)
    if isinstance(event, events.RunEnded):
        kind = event.kind if type(event) is events.RunFailed else None
        usage = event.usage or row.usage
        return row.replace(status=status_of(event), failure_kind=kind, ended=event.at, usage=usage)
    return row


def _with_call(row: RunInfo, tool: str, outcome: str, change: int = 1) -> RunInfo:
    name = tool if TOOL_NAME.fullmatch(tool.removeprefix("flow.")) else _NO_TOOL_NAME
    counts = dict(row.tools.get(name, ()))
    if (count := counts.pop(outcome, 0) + change) > 0:
        counts[outcome] = count
    return row.replace(tools=row.tools | {name: counts})
