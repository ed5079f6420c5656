"""The statuses of a session's branches, folded from its log."""

from collections.abc import Iterable
from datetime import datetime

import msgspec

from wakeline.kernel.log.events import (
    AssistantMessage,
    BranchCancelled,
    BranchCommitted,
    BranchCompleted,
    BranchDiscarded,
    BranchEnded,
    BranchFailed,
    BranchMoved,
    BranchScheduled,
    ChildEnded,
    Event,
    ReasoningDeferred,
    ReasoningFailed,
    ReasoningStarted,
    RunEnded,
)
from wakeline.kernel.types.branch_kinds import FINAL, LABELS, Purpose, may_move
from wakeline.kernel.types.errors import StorageError
from wakeline.kernel.types.messages import JsonObject, Usage, Value
from wakeline.kernel.types.times import ms_of, time_of


class Branch(Value, frozen=True, kw_only=True, omit_defaults=False):
    """One branch of a run, such as a router's call, a draft or a variant, as `Client.branches` lists it.

    Attributes:
        id: Its id in the session, like `b12`.
        run: The run that it belongs to.
        purpose: `transition`, `skill`, `reasoning`, `thought`, `plan`, `draft`, `shadow`, `variant` or
            `summary`.
        optimization: The kind of speculation that started it, if any.
        priority: From `critical` to `low`, by its purpose.
        commits_as: What it gives the run if it is committed, such as `final_response`.
        status: `scheduled`, `completed`, or one of the final `committed`, `discarded`, `failed` and
            `cancelled`.
        reason: Why it lost, or its failure's kind.
        result: A router's pick, empty for a miss, or the text of the last reply. It is None unless the branch
            has completed.
        stopped_at: The tool that it wants next, and may not run.
        variant: A variant's settings.
        started: When it started.
        duration_ms: How long it worked.
        saved_ms: How long it had already worked when it was first needed.
        usage: Its tokens and cost.
    """

    id: str
    run: str
    purpose: str
    optimization: str
    priority: str
    commits_as: str
    status: str
    reason: str | None
    result: str | None
    stopped_at: str | None
    variant: JsonObject | None
    started: datetime
    duration_ms: int | None
    saved_ms: int
    usage: Usage


class BranchRow(Value, frozen=True, array_like=True):
    """A branch as it is stored. Its texts stay in the log, at `variant_seq` and `result_seq`."""

    id: str
    run: str
    purpose: Purpose
    optimization: str
    started_ms: int
    variant_seq: int
    status: str = "scheduled"
    result_seq: int = 0
    duration_ms: int | None = None
    usage: Usage = Usage()
    saved_ms: int = 0
    reason: str | None = None
    is_calling: bool = False
    """The branch has a model call in flight. If the branch is committed, the call continues as the run's."""

    @property
    def is_settled(self) -> bool:
        return self.status in FINAL and not self.is_calling


def fold_branches(rows: dict[str, BranchRow], event: Event) -> None:
    """Apply an event to `rows`, the branches that are not settled."""
    if type(event) is BranchScheduled and event.branch and event.branch not in rows:
        variant_seq = event.seq if event.variant is not None else 0
        rows[event.branch] = BranchRow(
            event.branch, event.run or "", event.purpose, event.optimization, _ms(event), variant_seq
        )
    elif event.branch in rows:
        rows[event.branch] = _moved(rows[event.branch], event)
    elif not event.adopted_from and isinstance(event, AssistantMessage | ReasoningFailed | RunEnded):
        for row in [row for row in rows.values() if row.status == "committed" and row.is_calling]:
            usage = row.usage if isinstance(event, RunEnded) else row.usage + (event.usage or Usage())
            rows[row.id] = row.replace(is_calling=False, usage=usage, duration_ms=_ms(event) - row.started_ms)


def described(row: BranchRow, texts: Iterable[Event]) -> Branch:
    """The public form of a row. `texts` are the events at its `variant_seq` and `result_seq`."""
    result = stopped_at = variant = None
    for event in texts:
        if type(event) is BranchCompleted:
            result, stopped_at = event.result, event.stopped_at
        elif type(event) is BranchScheduled:
            variant = msgspec.to_builtins(event.variant)
    return Branch(
        id=row.id,
        run=row.run,
        purpose=row.purpose,
        optimization=row.optimization,
        priority=LABELS[row.purpose].priority,
        commits_as=LABELS[row.purpose].commits_as,
        status=row.status,
        reason=row.reason,
        result=result,
        stopped_at=stopped_at,
        variant=variant,
        started=time_of(row.started_ms),
        duration_ms=row.duration_ms,
        saved_ms=row.saved_ms,
        usage=row.usage,
    )


def _moved(row: BranchRow, event: Event) -> BranchRow:
    if isinstance(event, ReasoningStarted | ReasoningDeferred):
        return row.replace(is_calling=type(event) is ReasoningStarted)
    if isinstance(event, AssistantMessage | ReasoningFailed):
        return row.replace(is_calling=False, usage=row.usage + (event.usage or Usage()))
    if type(event) is ChildEnded:
        return row.replace(usage=row.usage + (event.usage or Usage()))
    if not isinstance(event, BranchMoved):
        return row
    if not may_move(row.status, event.status):
        raise StorageError(f"Event {event.seq} moves branch {row.id} from {row.status} to {event.status}.")
    duration_ms = _ms(event) - row.started_ms if row.duration_ms is None else row.duration_ms
    row = row.replace(status=event.status, optimization=event.optimization, duration_ms=duration_ms)
    if not isinstance(event, BranchEnded):
        return row.replace(result_seq=event.seq)
    reason = event.reason if isinstance(event, BranchDiscarded | BranchCancelled) else None
    return row.replace(
        usage=event.usage or Usage(),
        saved_ms=event.saved_ms,
        reason=event.kind if type(event) is BranchFailed else reason,
        is_calling=row.is_calling and type(event) is BranchCommitted,
    )


def _ms(event: Event) -> int:
    return ms_of(event.at) if event.at else 0
