"""The part of the audit that is about branches: their statuses, and that losers leave no trace."""

from collections.abc import Iterator

from wakeline.kernel.log.events import (
    BranchCommitted,
    BranchMoved,
    BranchScheduled,
    Commit,
    Event,
    RunEnded,
    ToolStarted,
)
from wakeline.kernel.types.branch_kinds import FINAL, may_move

_STATUS = "a branch's status only moves on, and a final one stays"
_NO_TRACE = "a branch that is not committed leaves no trace"


class BranchAudit:
    def __init__(self) -> None:
        self._statuses: dict[str, str] = {}
        self._open: dict[str, BranchScheduled] = {}
        self._adopting: str | None = None

    def faults_of(self, event: Event, open_run: str | None) -> Iterator[tuple[str, str]]:
        """Yields each fault of the event, with the promise that it breaks."""
        if event.adopted_from is None:
            self._adopting = None
        elif event.adopted_from != self._adopting:
            yield f"is taken from branch {event.adopted_from}, which is not being committed", _NO_TRACE
        if isinstance(event, BranchMoved):
            yield from self._moved(event, open_run)
        elif event.branch is not None:
            yield from self._stepped(event, event.branch)
        elif isinstance(event, RunEnded):
            for name in self._rivals():
                del self._open[name]
                yield f"leaves branch {name} undecided", _STATUS
        elif type(event) is Commit:
            self._adopting = None

    def _moved(self, event: BranchMoved, open_run: str | None) -> Iterator[tuple[str, str]]:
        name = event.branch or ""
        status = self._statuses.get(name)
        if status is None and (type(event) is not BranchScheduled or event.run != open_run):
            yield f"is about branch {name}, which no open run has scheduled", _STATUS
        elif status is not None and not may_move(status, event.status):
            yield f"moves branch {name} from {status} to {event.status}", _STATUS
            return
        self._statuses[name] = event.status
        if type(event) is BranchScheduled:
            self._open[name] = event
        elif event.status in FINAL:
            self._open.pop(name, None)
        if type(event) is BranchCommitted and event.commits_as == "discard_only":
            yield f"commits the shadow {name}", _NO_TRACE
        elif type(event) is BranchCommitted and event.commits_as == "final_response":
            self._adopting = name
            for rival in self._rivals():
                yield f"makes {name} the answer while branch {rival} is undecided", _NO_TRACE

    def _stepped(self, event: Event, name: str) -> Iterator[tuple[str, str]]:
        if self._statuses.get(name) != "scheduled" or name not in self._open:
            yield f"is a step of branch {name}, which is not running", _STATUS
        elif type(event) is ToolStarted and (event.effect, self._open[name].purpose) != ("read", "variant"):
            yield f"starts the {event.effect} tool {event.tool} in the uncommitted branch {name}", _NO_TRACE

    def _rivals(self) -> list[str]:
        return [name for name, scheduled in self._open.items() if scheduled.purpose != "shadow"]
