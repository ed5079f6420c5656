"""Events about routing and speculative branches."""

from typing import Literal

from wakeline.kernel.history.summaries import Part
from wakeline.kernel.log.events.base import Conversational, Event, Public
from wakeline.kernel.types.branch_kinds import Purpose
from wakeline.kernel.types.definition import Check, Variant
from wakeline.kernel.types.messages import Usage


class GuardsChecked(Event, kw_only=True, tag="guards_checked"):
    """None of the state's guards returned true."""

    state: Public[str]
    check: Public[Check]


class StateChanged(Event, kw_only=True, tag="state_changed"):
    """The session is in another of its agent's states from here on."""

    state: Public[str]
    previous: Public[str]
    cause: Public[Literal["guard", "router"]]


class PlanMade(Event, kw_only=True, tag="plan_made"):
    """The steps that the run is to carry out before it answers."""

    steps: Public[tuple[str, ...]]


class BranchMoved(Event, kw_only=True):
    purpose: Public[Purpose]
    optimization: Public[str]
    priority: Public[str]
    commits_as: Public[str]

    @property
    def status(self) -> str:
        return self.type.removeprefix("branch_")


class BranchScheduled(BranchMoved, kw_only=True, tag="branch_scheduled"):
    """A branch begins, from the conversation as it stands. A summary is of a `part` of it."""

    variant: Variant | None = None
    part: Public[Part | None] = None


class BranchCompleted(BranchMoved, kw_only=True, tag="branch_completed"):
    """`result` is a router's pick, empty for a miss, or else the text of the branch's last reply.

    `stopped_at` is the tool that the branch wants next, and may not run.
    """

    result: Conversational[str | None] = None
    stopped_at: Public[str | None] = None


class BranchEnded(BranchMoved, kw_only=True):
    usage: Public[Usage | None] = None
    saved_ms: Public[int] = 0


class BranchCommitted(BranchEnded, kw_only=True, tag="branch_committed"):
    """The run goes on from this branch. `saved_ms` is the time gained by starting it early."""


class BranchDiscarded(BranchEnded, kw_only=True, tag="branch_discarded"):
    """`reason` is `miss`, `outranked`, `shadow`, `requested`, `stale`, `expired` or `run_ended`."""

    reason: Public[str]


class BranchFailed(BranchEnded, kw_only=True, tag="branch_failed"):
    """The branch ended in a failure of the named kind."""

    kind: Public[str]
    message: str


class BranchCancelled(BranchEnded, kw_only=True, tag="branch_cancelled"):
    """The branch was cut short. `reason` is `outranked`, `run_ended`, or a shadow's `dropped` or `budget`."""

    reason: Public[str]
