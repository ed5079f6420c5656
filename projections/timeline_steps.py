"""The steps of a run or of a branch, as rows of the timeline."""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any, Literal, TypeAlias

from wakeline.kernel.log import events as ev
from wakeline.kernel.run.delegation import child_run_of
from wakeline.kernel.types.messages import Usage, Value, text_of
from wakeline.kernel.types.times import ms_of, time_of

Kind: TypeAlias = Literal["model", "tool", "child", "person", "wait", "mark"]

_MESSAGE_CHARACTERS, _LABEL_CHARACTERS = 2000, 300
_MODEL = ""
"""A model call has no id. No tool call has this one."""
_KINDS: dict[str, Kind] = {"call": "tool", "run": "child", "approval": "person"}
_DECISIONS = {"approve": "approved", "deny": "denied", "answer": "answered", "withdrawn": "cancelled"}
_WAKES = {"timeout": "timed out", "withdrawn": "cancelled"}
_UNDRAWN = (
    *(ev.UserMessage, ev.RunResolved, ev.RunWaiting, ev.GuardsChecked, ev.RepairKept, ev.WaitForwarded),
    *(ev.RecordRequested, ev.RecordChecked, ev.StepCancelled),
)


class StepRow(Value, frozen=True, kw_only=True, tag="step"):
    """A model call, a tool call, a wait, or a `mark` for something that took no time.

    It is open until it has `ended`. `duration_ms` is what the log has measured, or else the time between
    its events. `until` is the time of the next try, or the end of a wait. `group` is shared by the steps of
    a workflow's `map` or loop. A rewind's mark has `left`: all ranges of seqs that rewinds have left so far.
    """

    key: str
    run: str
    branch: str | None = None
    seq: int
    kind: Kind
    label: str
    status: str
    note: str = ""
    message: str = ""
    started: datetime
    ended: datetime | None = None
    duration_ms: int | None = None
    until: datetime | None = None
    usage: Usage | None = None
    child: str | None = None
    child_run: str | None = None
    group: str = ""
    left: tuple[tuple[int, int], ...] = ()


class Steps:
    """The open steps of one run or branch."""

    def __init__(self) -> None:
        self._open: dict[str, StepRow] = {}
        self._answered: dict[str, StepRow] = {}
        """Waits that are over, and whose call has no result yet."""
        self._child_runs: dict[str | None, str] = {}

    def see(self, event: ev.Event) -> Iterator[StepRow]:
        if type(event) is ev.ChildStarted:
            self._child_runs[event.child] = child_run_of(event.run or "", event.call)
        elif type(event) is ev.ChildEnded:
            self._child_runs.pop(event.child, None)
        call = getattr(event, "call", None)
        step = self._open.get(call) if isinstance(call, str) else None
        if step and step.group and call and not isinstance(event, ev.HookActed):
            self._open[call] = changed = _workflow_step(step, event)
            if changed != step:
                yield self._open.pop(call) if changed.ended else changed
        elif isinstance(
            event, ev.ReasoningStarted | ev.ReasoningDeferred | ev.ReasoningFailed | ev.AssistantMessage
        ):
            yield from self._model_call(event)
        elif isinstance(event, ev.WaitOpened | ev.WaitClosed):
            yield from self._wait(event)
        else:
            yield from self._tool_call(event, step)

    def adopt(self, branch: "Steps") -> None:
        """What a committed branch has in flight goes on as the run's."""
        self._open |= branch._open
        self._answered |= branch._answered
        self._child_runs |= branch._child_runs

    def cut_short(self, event: ev.Event) -> list[StepRow]:
        return [_ended(step, event, "cancelled") for step in self._open.values()]

    def _model_call(self, event: ev.Event) -> Iterator[StepRow]:
        step = self._open.get(_MODEL)
        match event:
            case ev.ReasoningStarted():
                note = f"attempt {event.attempt}" if event.attempt > 1 else ""
                yield from self._begin(_MODEL, event, "model", event.model, note=note)
            case ev.ReasoningDeferred() if step:
                note = f"in queue: {_words(event.reason)}"
                self._open[_MODEL] = step.replace(kind="wait", status="waiting", note=note)
                yield self._open[_MODEL]
            case ev.AssistantMessage() if step:
                status = "cancelled" if event.stop_reason == "cancelled" else "ok"
                is_plain = event.stop_reason in ("stop", "tool_calls", "cancelled")
                note, measured = (
                    "" if is_plain else _words(event.stop_reason),
                    _measured(event, status == "ok"),
                )
                yield _ended(self._open.pop(_MODEL), event, status, measured, note).replace(usage=event.usage)
            case ev.ReasoningFailed() if step:
                measured = _measured(event, event.kind != "worker_lost")
                failed = _ended(self._open.pop(_MODEL), event, "failed", measured, _words(event.kind))
                yield failed.replace(usage=event.usage, message=excerpt(event.message))
                yield from self._pause(_MODEL, event, step.label)

    def _tool_call(self, event: ev.Event, step: StepRow | None) -> Iterator[StepRow]:
        match event:
            case ev.StepScheduled():
                kind, group = _KINDS.get(event.kind, "wait"), _group_of(event.step)
                yield from self._begin(event.call, event, kind, event.step, "queued", group=group)
            case ev.ToolStarted():
                yield from self._begin(event.call, event, "tool", event.tool)
            case ev.ToolRetrying() if step:
                failed = _ended(
                    self._open.pop(event.call), event, "failed", event.duration_ms, f"attempt {event.attempt}"
                )
                yield failed.replace(message=excerpt(event.message))
                yield from self._pause(event.call, event, event.tool)
            case ev.ChildStarted() | ev.ChildEnded() if step:
                self._open[event.call] = _with_child(step, event)
                yield self._open[event.call]
            case ev.ToolExecuted() if waited := self._answered.pop(event.call, None):
                if event.outcome != "ok" and waited.status != "cancelled":
                    yield waited.replace(status=event.outcome, message=excerpt(text_of(event.content)))
            case ev.ToolExecuted():
                # A call that never started has a result too: an unknown tool, bad arguments, a record.
                ran = self._open.pop(event.call) if step else _row(event, "tool", event.tool)
                yield _with_result(ran, event)
            case ev.ToolBlocked():
                if event.hook != "approval":  # The row of its wait has the denial.
                    yield _blocked(_row(event, "tool", event.tool), event)
            case _ if not isinstance(event, _UNDRAWN):
                yield mark(event)

    def _wait(self, event: ev.WaitOpened | ev.WaitClosed) -> Iterator[StepRow]:
        if isinstance(event, ev.WaitOpened):
            kind: Kind = "wait" if type(event) is ev.WaitStarted else "person"
            note = f"signal {event.wait.name}" if event.wait.name else _words(event.kind)
            if tool := self._open.pop(event.call, None):
                yield _ended(tool, event, "ok")
            fields = {"note": note, "until": event.until, "child": event.child}
            fields["child_run"] = self._child_runs.get(event.child)
            yield from self._begin(event.call, event, kind, event.tool, "waiting", **fields)
        elif step := self._open.pop(event.call, None):
            if type(event) is ev.ApprovalDecided:
                step = _ended(step, event, status_after_wait(event), note=event.by and f"by {event.by}")
                step = step.replace(message=excerpt(event.reason))
            elif type(event) is ev.WaitEnded:
                note = "woken by a prompt" if event.reason == "steered" else ""
                step = _ended(step, event, status_after_wait(event), note=note)
            if not step.child and step.status not in ("approved", "denied", "expired"):
                self._answered[event.call] = step
            yield step

    def _pause(
        self, call: str, failure: ev.ReasoningFailed | ev.ToolRetrying, label: str
    ) -> Iterator[StepRow]:
        if failure.retry_at and failure.retry_at > _at(failure):
            yield from self._begin(
                call, failure, "wait", label, "retrying", note="between tries", until=failure.retry_at
            )

    def _begin(
        self, call: str, event: ev.Event, kind: Kind, label: str, status: str = "running", **fields: Any
    ) -> Iterator[StepRow]:
        if before := self._open.get(call):
            # Only a step that was lost with its worker begins again while it runs.
            is_lost = before.status == "running"
            yield (
                _ended(before, event, "unknown", note="lost") if is_lost else _ended(before, event, "waited")
            )
        self._open[call] = _row(event, kind, label, status, **fields)
        yield self._open[call]


def mark(event: ev.Event) -> StepRow:
    label, status, note, message = _words(event.type), "noted", "", ""
    match event:
        case ev.RunTakenOver():
            label, status, note = "taken over", "interrupted", "worker lost"
        case ev.WorkflowCancelled():
            label, status, note = event.reason, "interrupted", "of the workflow"
        case ev.SignalReceived():
            label, note = "signal", event.name
        case ev.HandedOff():
            note = f"to {event.agent}"
        case ev.StateChanged():
            note = f"to {event.state}"
        case ev.SessionRewound():
            label, note = "rewound", f"to event {event.to}"
        case ev.HookActed():
            label, note, message = event.hook, event.action, event.description
            status = "failed" if event.action == "raised" else status
        case ev.RemoteTask():
            note = event.task_id
        case ev.RemoteCancelled(error=str(message)):
            status = "failed"
        case ev.ToolReportedLate():
            label, status, note = event.tool, event.outcome, "reported late"
    return _row(event, "mark", label, status, note=note, message=excerpt(message), ended=_at(event))


def status_after_wait(event: ev.ApprovalDecided | ev.WaitEnded) -> str:
    if isinstance(event, ev.WaitEnded):
        return _WAKES.get(event.reason, "ok")
    return _DECISIONS.get(event.decision, event.decision)


def status_after_block(hook: str) -> str:
    return "denied" if hook == "approval" else "blocked"


def excerpt(text: str, most: int = _MESSAGE_CHARACTERS) -> str:
    return text if len(text) <= most else f"{text[:most]}…"


def _workflow_step(step: StepRow, event: ev.Event) -> StepRow:
    """A workflow's step is one row, from when it is asked for to its result."""
    match event:
        case ev.StepCancelled():
            return step.replace(status="cancelled", until=None)
        case ev.ToolExecuted():
            done = _with_result(step, event)
            is_cancelled = step.status == "cancelled" and event.outcome == "error"
            return done.replace(status="cancelled", message="") if is_cancelled else done
        case ev.ToolBlocked():
            return _blocked(step, event)
        case ev.ChildStarted() | ev.ChildEnded():
            return _with_child(step, event)
        case _ if step.status == "cancelled":
            return step
        case ev.ToolStarted():
            return step.replace(status="running", until=None)
        case ev.ToolRetrying():
            note, message = f"attempt {event.attempt + 1}", excerpt(event.message)
            return step.replace(status="retrying", note=note, message=message, until=event.retry_at)
        case ev.WaitOpened():
            kind = "wait" if type(event) is ev.WaitStarted else step.kind
            note = f"signal {event.wait.name}" if event.wait.name else step.note
            return step.replace(kind=kind, status="waiting", note=note, until=event.until)
        case ev.WaitEnded(reason="timeout"):
            return step.replace(note=_joined(step.note, "timed out"))
    return step


def _with_child(step: StepRow, event: ev.ChildStarted | ev.ChildEnded) -> StepRow:
    if isinstance(event, ev.ChildEnded):
        return step.replace(usage=event.usage, note=_joined(step.note, _words(event.failure_kind)))
    label, run = step.label if step.group else event.agent, child_run_of(step.run, event.call)
    return step.replace(kind="child", label=label, child=event.child, child_run=run)


def _with_result(step: StepRow, event: ev.ToolExecuted) -> StepRow:
    is_timed = event.outcome == "ok" or bool(event.worker)
    measured = _measured(event, is_timed) if step.kind == "tool" else None
    note = "recorded, not run again" if event.record else "reconciled" if event.reconciled else ""
    message = "" if event.outcome == "ok" else excerpt(text_of(event.content))
    return _ended(step, event, event.outcome, measured, note).replace(message=message)


def _blocked(step: StepRow, event: ev.ToolBlocked) -> StepRow:
    status = status_after_block(event.hook)
    note = f"by {event.hook}" if status == "blocked" else ""
    return _ended(step, event, status, note=note).replace(message=excerpt(event.reason))


def _measured(
    event: ev.AssistantMessage | ev.ReasoningFailed | ev.ToolExecuted, is_timed: bool
) -> int | None:
    """The kernel times nothing, so a call that it has cut short has a 0 that is no measurement."""
    return event.duration_ms if event.duration_ms or is_timed else None


def _row(event: ev.Event, kind: Kind, label: str, status: str = "running", **fields: Any) -> StepRow:
    return StepRow(
        key=f"step:{event.seq}",
        run=event.run or "",
        branch=event.branch,
        seq=event.seq,
        kind=kind,
        label=excerpt(label, _LABEL_CHARACTERS),
        status=status,
        started=_at(event),
        **fields,
    )


def _ended(
    step: StepRow, event: ev.Event, status: str, measured: int | None = None, note: str = ""
) -> StepRow:
    ended = max(_at(event), step.started)
    duration_ms = ms_of(ended) - ms_of(step.started) if measured is None else measured
    note = _joined(step.note, note)
    return step.replace(status=status, ended=ended, duration_ms=duration_ms, until=None, note=note)


def _group_of(step: str) -> str:
    """The outermost `map`, such as `map#1`, or else the name without its counts."""
    return step.partition("[")[0] if "[" in step else re.sub(r"#\d+", "", step)


def _joined(*notes: str) -> str:
    return " · ".join(filter(None, notes))


def _words(name: str) -> str:
    return name.replace("_", " ")


def _at(event: ev.Event) -> datetime:
    return event.at or time_of(0)
