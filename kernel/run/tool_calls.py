"""The calls of one reply: which may start, what a crash means for each, and their results.

| Found with no effect in flight  | What happens                                  |
|---------------------------------|-----------------------------------------------|
| has a result                    | kept                                          |
| waits, or has a child           | goes on waiting                               |
| not started                     | checked, then started                         |
| started, `read` or `idempotent` | started again                                 |
| started, `write`                | never started again: reconciled, or `unknown` |
"""

from collections.abc import Callable, Container, Sequence
from typing import Any

from msgspec.structs import replace

from wakeline.kernel.effects import CheckCall, Reconcile, RunAfterToolHooks, RunTool
from wakeline.kernel.inputs import CallChecked
from wakeline.kernel.log.commands import ToolReport, ToolWait
from wakeline.kernel.log.events import (
    HookActed,
    StepCancelled,
    ToolBlocked,
    ToolExecuted,
    ToolReportedLate,
    ToolStarted,
    WorkflowCancelled,
)
from wakeline.kernel.requests import strategies
from wakeline.kernel.run import approvals, call_results, delegation, records, tool_retries, tool_waits
from wakeline.kernel.run.call_results import RESTORED_CALL, cut_short, fitted
from wakeline.kernel.run.result_size import cut
from wakeline.kernel.state.conversation import Call
from wakeline.kernel.step import Step
from wakeline.kernel.types.definition import ToolKind, ToolSpec
from wakeline.kernel.types.mending import mended_call
from wakeline.kernel.types.messages import Outcome, Text, ToolResult, ToolUse
from wakeline.kernel.types.steps import WAIT_STEPS


def advance(step: Step) -> None:
    offered = step.rules.call_config(step.state).tools
    if len(step.state.conversation.calls) > 1:
        _refuse_excess(step, offered)
    start(step, [(call, offered.get(call.use.tool)) for call in step.state.conversation.open_calls])


def start(step: Step, still_open: Sequence[tuple[Call, ToolSpec | None]]) -> None:
    """Start every call that may start. A sequential call waits for those before it, and they for it."""
    behind_others, held_back = False, _later_delegates(step, still_open)
    for call, spec in still_open:
        if spec and spec.kind == "handoff" and len(still_open) > 1:
            continue  # It goes last, since this agent must run the others first.
        alone = spec is not None and spec.sequential
        if alone and behind_others:
            return
        if call.use.call not in step.state.pending and call.use.call not in held_back:
            _advance_call(step, call, spec)
        if alone:
            return
        behind_others = True


def _later_delegates(step: Step, calls: Sequence[tuple[Call, ToolSpec | None]]) -> Container[str]:
    """The delegates' calls that are left for a later step, so that no commit grows too large."""
    unstarted = [
        call.use.call
        for call, spec in calls
        if spec and spec.kind == "delegate" and not (call.started or call.use.call in step.run.waits.open)
    ]
    return (
        set(unstarted[delegation.starts_at_once(step) :])
        if unstarted and len(step.state.conversation.calls) > 1
        else ()
    )


def _refuse_excess(step: Step, offered: dict[str, ToolSpec]) -> None:
    calls, limit = step.state.conversation.calls, step.rules.limits.max_calls_per_reply
    if step.state.pending or any(call != Call(call.use) for call in calls) or step.run.waits.listed:
        return
    if len(calls) > limit:
        excess = calls
        note = f"Not run: the reply made {len(calls)} calls, and the limit is {limit}. Make fewer at once."
    elif strategies.current_strategy(step.rules.definition, step.state.turn) == "react":
        excess, note = calls[1:], strategies.ONE_ACTION
    else:
        handoffs = {name for name, spec in offered.items() if spec.kind == "handoff"}
        excess = tuple(each for each in calls if each.use.tool in handoffs)[1:]
        note = "Not run: the conversation can be handed to one agent only."
    for call in excess:
        answer(step, call.use, "error", note)


def _advance_call(step: Step, call: Call, spec: ToolSpec | None) -> None:
    use = call.use
    if call.is_answered:
        return accept_given(step, call)
    if use.call in step.run.waits.open or tool_retries.must_wait(step, use.call):
        return None
    use = mended_call(use, spec)
    if call.warning is None and not call.started and spec and records.applies(step, use, spec):
        records.check(step, use, spec)
        checked = step.state.conversation.open_call(use.call)
        return _advance_call(step, checked, spec) if checked else None
    # A deploy may have changed the tool's class since the call started; the safer of the two holds.
    if call.started and (call.started == "write" or (spec and spec.effect == "write")):
        return step.ask(Reconcile(use.call, *step.origin, use))
    if spec is None or use.unparsed is not None or _needs_check(step, call, spec):
        offered, count = tuple(step.rules.call_config(step.state).tools), delegation.is_counted(step)
        root = delegation.root_of(step)
        return step.ask(CheckCall(use.call, *step.origin, use, spec, offered, call.is_approved, root, count))
    return _proceed(step, call, use, spec)


def _needs_check(step: Step, call: Call, spec: ToolSpec) -> bool:
    """A call is checked before a person is asked, and again after, since much may have changed."""
    if call.started:
        return False
    if call.is_approved:
        return step.rules.checks_calls or call.is_edited
    is_plain = spec.kind == "function" or (spec.kind == "delegate" and not delegation.needs_check(step))
    will_ask = spec.approval or bool(call.warning)
    return call.approval_reason is None and (step.rules.checks_calls or will_ask or not is_plain)


def _proceed(step: Step, call: Call, use: ToolUse, spec: ToolSpec) -> None:
    """Start a call that has passed its checks, or ask for its approval. `use` is the call as mended."""
    run = step.run
    if (
        call.is_approved
        or call.started
        or not (spec.approval or call.warning or call.approval_reason is not None)
    ):
        if why_not := _STARTS[spec.kind](step, use, spec):
            answer(step, use, "error", why_not)
    elif run.sender.parent and run.sender.parent.read_only:
        answer(step, use, "error", "Not run: it needs a person's approval, and this run is only a trial.")
    elif not run.branch.purpose:  # A branch stops here.
        approvals.request(step, use, "approval", " ".join(filter(None, (call.warning, call.approval_reason))))


def _run_function(step: Step, use: ToolUse, spec: ToolSpec) -> None:
    call = step.state.conversation.open_call(use.call) or Call(use)
    step.log(ToolStarted(call=use.call, tool=use.tool, effect=spec.effect))
    step.ask(RunTool(use.call, *step.origin, use, bool(call.started), call.failed_attempts))


# Each returns None, or tells the model why the call cannot start.
_STARTS: dict[ToolKind, Callable[[Step, ToolUse, ToolSpec], str | None]] = {
    "function": _run_function,
    "delegate": delegation.start_child,
    "handoff": delegation.hand_off,
    "client_tool": lambda step, use, spec: approvals.request(step, use, spec.kind),
    "question": lambda step, use, spec: approvals.request(step, use, spec.kind),
}


def _given(step: Step, call: Call) -> ToolResult | None:
    return call_results.of_wait(call) or step.given.get(call.use.call)


def accept_given(step: Step, call: Call, *, is_ending: bool = False) -> None:
    """The result of a person, a child or a wait goes through the hooks like any other.

    One that is too long takes the same way, since the worker may be able to keep it whole.
    """
    use, result, limit_bytes = call.use, _given(step, call), step.rules.limits.max_tool_result_bytes
    is_long = result and not is_ending and cut(result.content, limit_bytes) is not result.content
    if result and (is_long or _has_hooks(step, call)):
        use = mended_call(use, step.rules.spec_of(step.state, use))
        step.ask(RunAfterToolHooks(use.call, *step.origin, use, result, call.started))
    elif result:
        outcome, content = fitted(
            result.outcome, result.content, step.rules.limits, is_step=call.is_step, effect=call.started
        )
        step.log(ToolExecuted(call=use.call, tool=use.tool, outcome=outcome, content=content))


def _has_hooks(step: Step, call: Call) -> bool:
    return step.rules.edits_results and not (call.is_step and call.use.tool in WAIT_STEPS)


def on_checked(step: Step, checked: CallChecked) -> None:
    if not step.settle(checked.call):
        return
    before, acts = step.state.conversation.open_call(checked.call), checked.acts
    if before and before.is_approved:
        acts = tuple(filter(None, (_after_approval(before, act) for act in acts)))
    step.log_acts(acts)
    if checked.failure:
        step.state = step.state.with_run(failure=step.run.failure or checked.failure)
    call = step.state.conversation.open_call(checked.call)
    if call is None:
        return
    use = call.use
    if block := next((act for act in acts if act.action == "blocked"), None):
        step.log(ToolBlocked(call=use.call, tool=use.tool, hook=block.hook, reason=block.description))
    elif not (step.run.failure or step.is_draining or step.is_overdue or _is_cancel_unseen(step)) and (
        spec := step.rules.spec_of(step.state, use)
    ):
        _proceed(step, call, mended_call(use, spec), spec)


def _is_cancel_unseen(step: Step) -> bool:
    """Whether this step has raised a cancel in a workflow, whose function may then give the call up."""
    return bool(step.state.workflow) and WorkflowCancelled in map(type, step.events)


def _after_approval(call: Call, act: HookActed) -> HookActed | None:
    """A call is decided once. So a request that its approver never saw blocks it, and needs a new call."""
    if act.action != "asked":
        return act
    if call.is_edited or act.hook == call.asked_by:
        return None
    reason = f"it needs a new approval ({act.description}). Call the tool again to ask for one"
    return replace(act, action="blocked", description=reason)


def on_report(step: Step, report: ToolReport) -> None:
    """The first report answers an open call. A later one is logged only if the result was `unknown`."""
    call = report.call
    fields: dict[str, Any] = {"call": call, "tool": report.tool, "outcome": report.outcome}
    fields |= {"content": report.content, "duration_ms": report.duration_ms, "kept": report.kept}
    open_call = step.state.run and step.state.conversation.open_call(call)
    if report.wait:
        # A report that came through the inbox may be read twice.
        if open_call and not (open_call.is_answered or call in step.run.waits.open):
            _start_wait(step, open_call.use, report.wait)
    elif open_call:
        step.settle(call)
        # It may have been reconciled as waiting, and have returned after all.
        if wait := step.run.waits.open.get(call):
            tool_waits.withdraw(step, wait)
        step.log_acts(report.acts)
        step.log(ToolExecuted(reconciled=report.reconciled, worker=report.worker, **fields))
    elif call in step.state.unknown_calls and report.outcome != "unknown":
        step.log_acts(report.acts, report.run)
        step.log(ToolReportedLate(run=report.run, **fields))


def _start_wait(step: Step, use: ToolUse, wait: ToolWait) -> None:
    step.settle(use.call)
    if step.run.sender.parent and step.run.sender.parent.read_only:
        answer(step, use, "error", "No result: the tool has to wait, and this run is only a trial.")
    else:
        tool_waits.start(step, use.call, use.tool, wait)


def close_all(step: Step, cause: str, *, is_restored: bool = False) -> None:
    """Answer every open call of a run that is ending."""
    for call in step.state.conversation.open_calls:
        close(step, call, cause, is_restored=is_restored)


def close(step: Step, call: Call, cause: str, *, is_restored: bool = False) -> None:
    if _given(step, call) and not _has_hooks(step, call) and step.run.plan.version == step.rules.version:
        return accept_given(step, call, is_ending=True)
    if call.is_step and not call.is_cancelled:
        step.log(StepCancelled(call=call.use.call, tool=call.use.tool))
    return answer(step, call.use, *(("unknown", RESTORED_CALL) if is_restored else cut_short(call, cause)))


def answer(step: Step, use: ToolUse, outcome: Outcome, note: str) -> None:
    step.log(ToolExecuted(call=use.call, tool=use.tool, outcome=outcome, content=(Text(note),)))
