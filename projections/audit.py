"""Checks that a session's log keeps the promises in docs/architecture.md.

It shares no fold with the kernel, so a bug in the kernel's fold cannot hide from it.
"""

from dataclasses import dataclass

from wakeline.kernel.log.events import (
    ApprovalDecided,
    ApprovalRequested,
    AssistantMessage,
    BranchEnded,
    BranchScheduled,
    ChildStarted,
    ContextCompacted,
    Event,
    HookActed,
    ReasoningDeferred,
    ReasoningFailed,
    ReasoningStarted,
    RunEnded,
    RunResolved,
    RunStarted,
    SessionForked,
    StepScheduled,
    ToolBlocked,
    ToolExecuted,
    ToolReportedLate,
    ToolRetrying,
    ToolStarted,
    UserMessage,
    WaitEnded,
    WaitStarted,
)
from wakeline.kernel.state.state import State
from wakeline.kernel.types.messages import ToolUse
from wakeline.kernel.types.steps import WORKFLOW
from wakeline.projections.audit_branches import BranchAudit

_ONE_RUN = "a session has one run at a time"
_ONE_OUTCOME = "a prompt runs once and ends in exactly one outcome"
_INTENT_FIRST = "a model call is announced before it is made"
_NO_REPEAT = "a write tool never runs twice for one call"
_PAIRED = "every call of a reply has exactly one result"
_APPROVED = "a call that waits for a person is decided once, and runs only if approved"
_WAITED = "a call waits once, and its tool does not run again"
_RETRIED = "only a started attempt of a read or idempotent call is retried"
_LATE = "only an unknown call is reported late, and only once"


@dataclass(slots=True)
class _Call:
    started: bool = False
    may_fail: bool = False
    writes: bool = False
    answered: bool = False
    awaits_report: bool = False
    is_refused: bool = False
    has_waited: bool = False


class Audit:
    """Give `see` each commit in order. A run still open at the end is no fault: it may be in progress.

    `started` and `ended` hold prompt ids, those of prompts that joined a run too.
    """

    def __init__(self, start: State | None = None) -> None:
        """`start` is the checkpoint's state, if the log is not read from its beginning."""
        self.faults: list[str] = []
        self.open_run: str | None = None
        self.started: set[str] = set()
        self.ended: set[str] = set()
        self._joined: list[str] = []
        self._announced = self._is_workflow = False
        self._calls: dict[str, _Call] = {}
        self._unanswered: set[str] = set()
        self._awaiting: set[str] = set()
        self._branches = BranchAudit()
        self._branch_audits: dict[str, Audit] = {}
        """An audit for each open branch, since a branch keeps the same promises as a run."""
        for call in start.unknown_calls if start else ():
            self._calls[call] = _Call(started=True, answered=True, awaits_report=True)
        if start and (run := start.run):
            self._announced = run.call.is_running
            self.open_run, self._joined, self.started = run.id, list(run.joined), {run.id, *run.joined}
            self._is_workflow = run.plan.backend == WORKFLOW
            self._awaiting = {wait.id for wait in run.waits.open.values() if wait.listed}
            for step in start.conversation.calls:
                self._unanswered.add(step.use.call)
                self._calls[step.use.call] = _Call(
                    started=bool(step.started),
                    may_fail=step.started in ("read", "idempotent"),
                    writes=step.started == "write",
                )

    def see(self, commit_events: list[Event]) -> None:
        for event, following in zip(commit_events, _following(commit_events), strict=True):
            for what, promise in self._branches.faults_of(event, self.open_run):
                self._fault(event, what, promise)
            if event.branch is None:
                self._see_own(event, following)
            elif type(event) is BranchScheduled:
                branch_audit = self._branch_audits[event.branch] = Audit()
                branch_audit.open_run, branch_audit.faults = event.run, self.faults
            elif isinstance(event, BranchEnded):
                self._branch_audits.pop(event.branch, None)
            elif event.branch in self._branch_audits:
                self._branch_audits[event.branch]._see_own(event, following)

    def _see_own(self, event: Event, following: Event | None) -> None:
        self._check_run(event, following)
        match event:
            case RunStarted() | RunResolved():
                self._is_workflow = event.plan is not None and event.plan.backend == WORKFLOW
                if type(event) is RunStarted:
                    self._start_run(event)
            case UserMessage(prompt=str(prompt)):
                self._start_prompt(event, prompt)
                self._joined.append(prompt)
            case ContextCompacted():
                self._check_answered(event)
            case ReasoningStarted():
                self._check_answered(event)
                self._announced = True
            case AssistantMessage() if self._is_workflow:  # Its return value.
                self._check_answered(event)
            case AssistantMessage():
                self._end_attempt(event)
                self._open_calls(event, [block.call for block in event.blocks if isinstance(block, ToolUse)])
            case StepScheduled():
                if is_reopened := event.reopened and event.call not in self._unanswered:
                    self._calls.pop(event.call, None)
                self._open_calls(event, [event.call])
                self._calls[event.call] = _Call(
                    started=is_reopened, writes=is_reopened and event.effect == "write"
                )
            case ReasoningFailed() | ReasoningDeferred():
                self._end_attempt(event)
            case ToolStarted():
                self._start_call(event)
            case ToolRetrying():
                self._fail_attempt(event)
            case ToolExecuted() | ToolBlocked():
                self._answer_call(event)
            case ApprovalRequested() | ApprovalDecided():
                self._move_approval(event)
            case WaitStarted() | WaitEnded():
                self._move_wait(event)
            case ChildStarted() if event.call in self._calls:
                self._calls[event.call].writes = True
            case ToolReportedLate():
                self._report_late(event)
            case RunEnded() if event.run == self.open_run:
                self._end_run(event)

    def _check_run(self, event: Event, following: Event | None) -> None:
        """An event must belong to the open run, except for a few types that may occur outside a run."""
        if event._may_be_outside_run or (event.run is not None and event.run == self.open_run):
            return
        match event, following:
            case HookActed(), ToolReportedLate():
                return
            case UserMessage(), RunStarted() as start if start.run == event.run:
                return
        if event.run in self.ended:
            self._fault(event, f"comes after the outcome of run {event.run}", _ONE_OUTCOME)
        elif not self._is_supplied(event):
            self._fault(event, f"belongs to run {event.run}, which is not open", _ONE_RUN)

    def _is_supplied(self, event: Event) -> bool:
        """Whether the event is from a supplied history: a message or result of no run, before any prompt."""
        is_message = isinstance(event, UserMessage | AssistantMessage | ToolExecuted | SessionForked)
        return is_message and event.run is None and not self.started

    def _start_run(self, event: RunStarted) -> None:
        if self.open_run is not None:
            self._fault(event, f"opens run {event.run} while run {self.open_run} has no outcome", _ONE_RUN)
        self.open_run, self._joined, self._announced = event.run or "", [], False
        self._start_prompt(event, self.open_run)

    def _start_prompt(self, event: Event, prompt: str) -> None:
        if prompt in self.started:
            self._fault(event, f"starts prompt {prompt} a second time", _ONE_OUTCOME)
        self.started.add(prompt)

    def _end_run(self, event: RunEnded) -> None:
        self._check_answered(event)
        if list(event.joined) != self._joined:
            self._fault(event, "does not list the prompts that joined its run", _ONE_OUTCOME)
        self.ended.update((event.run or "", *self._joined))
        self.open_run, self._joined, self._announced = None, [], False

    def _end_attempt(self, event: Event) -> None:
        if not self._announced and not self._is_supplied(event):
            self._fault(event, "follows no reasoning_started", _INTENT_FIRST)
        self._announced = False

    def _open_calls(self, event: Event, calls: list[str]) -> None:
        for call in calls:
            if call in self._calls:
                self._fault(event, f"uses the id of call {call} again", _PAIRED)
            self._calls[call] = _Call()
            self._unanswered.add(call)

    def _check_answered(self, event: Event) -> None:
        if self._unanswered:
            self._fault(event, f"leaves {', '.join(sorted(self._unanswered))} unanswered", _PAIRED)
            # One lost result is one fault, not one for every later request.
            self._unanswered.clear()

    def _start_call(self, event: ToolStarted) -> None:
        call = self._calls.get(event.call)
        if call is None:
            return self._fault(event, f"starts call {event.call}, which no reply made", _PAIRED)
        call.writes |= event.effect == "write"
        if call.started and call.writes:
            self._fault(event, f"starts the write call {event.call} again", _NO_REPEAT)
        elif call.has_waited:
            self._fault(event, f"starts call {event.call} again", _WAITED)
        elif event.call in self._awaiting or call.is_refused:
            self._fault(event, f"starts call {event.call}, which is not approved", _APPROVED)
        elif call.answered:
            self._fault(event, f"starts call {event.call}, which has its result", _PAIRED)
        call.started, call.may_fail = True, not call.writes
        return None

    def _fail_attempt(self, event: ToolRetrying) -> None:
        call = self._calls.get(event.call, _Call())
        if not call.may_fail or call.answered or call.has_waited:
            self._fault(event, f"is out of turn for call {event.call}", _RETRIED)
        call.may_fail = False

    def _answer_call(self, event: ToolExecuted | ToolBlocked) -> None:
        call = self._calls.get(event.call)
        if call is None:
            self._fault(event, f"answers call {event.call}, which no reply made", _PAIRED)
        elif call.answered:
            self._fault(event, f"is a second result for call {event.call}", _PAIRED)
        else:
            call.answered = True
            call.awaits_report = isinstance(event, ToolExecuted) and event.outcome == "unknown"
            self._unanswered.discard(event.call)

    def _move_approval(self, event: ApprovalRequested | ApprovalDecided) -> None:
        if (event.call in self._awaiting) != (type(event) is ApprovalDecided):
            self._fault(event, f"is out of turn for call {event.call}", _APPROVED)
        if isinstance(event, ApprovalRequested):
            self._awaiting.add(event.call)
            return
        self._awaiting.discard(event.call)
        if event.decision != "approve" and event.call in self._calls:
            self._calls[event.call].is_refused = True

    def _move_wait(self, event: WaitStarted | WaitEnded) -> None:
        if (event.call in self._awaiting) != (type(event) is WaitEnded):
            self._fault(event, f"is out of turn for call {event.call}", _WAITED)
        self._awaiting ^= {event.call}
        if event.call in self._calls:
            self._calls[event.call].has_waited = True

    def _report_late(self, event: ToolReportedLate) -> None:
        call = self._calls.get(event.call)
        if call is None or not call.awaits_report:
            self._fault(event, f"is about call {event.call}, whose outcome is not in doubt", _LATE)
        else:
            call.awaits_report = False

    def _fault(self, event: Event, what: str, promise: str) -> None:
        self.faults.append(f"The {event.type} at seq {event.seq} {what}. Broken promise: {promise}.")


def _following(events: list[Event]) -> list[Event | None]:
    """For each event, the next one that is not a `hook_acted`, which precedes the event that it affects."""
    following: list[Event | None] = []
    upcoming = None
    for event in reversed(events):
        following.append(upcoming)
        if not isinstance(event, HookActed):
            upcoming = event
    return following[::-1]
