"""The calls of one reply: which may start, what a crash means for each, and their results.

| Found with no effect in flight  | What happens                                  |
|---------------------------------|-----------------------------------------------|
| has a result                    | kept                                          |
| waits for a person or a child   | goes on waiting                               |
| not started                     | vetted, then started                          |
| started, `read` or `idempotent` | started again                                 |
| started, `write`                | never started again: reconciled, or `unknown` |
"""

from wakeline.kernel.effects import Reconcile, Relay, RunTool, VetCall
from wakeline.kernel.inputs import Vetted
from wakeline.kernel.log.commands import ToolReport
from wakeline.kernel.log.events import ToolBlocked, ToolExecuted, ToolReportedLate, ToolStarted
from wakeline.kernel.requests import strategies
from wakeline.kernel.run import approvals, delegation
from wakeline.kernel.state.conversation import Call
from wakeline.kernel.step import Step
from wakeline.kernel.types.definition import ToolSpec
from wakeline.kernel.types.messages import Outcome, Text, ToolUse


def unknown_note(cause: str) -> str:
    return (
        f"The outcome of this call is unknown: {cause}. It may or may not have taken effect. "
        "Do not repeat it without checking first."
    )


RESTORED_CALL = unknown_note("the conversation was restored from a backup that has no result for it")


def advance(step: Step) -> None:
    """Start every call that may start. A sequential call waits for those before it, and they for it."""
    offered = step.rules.call_config(step.state).tools
    calls = step.state.conversation.calls
    if len(calls) > 1:
        _refuse_excess(step, offered)
    still_open = [call for call in step.state.conversation.calls if call.result is None]
    behind_others = False
    for call in still_open:
        spec = offered.get(call.use.tool)
        if spec and spec.kind == "handoff" and len(still_open) > 1:
            continue  # It goes last, since the others are this agent's to run.
        alone = spec is not None and spec.sequential
        if alone and behind_others:
            return
        if call.use.call not in step.state.pending:
            _take_up(step, call)
        if alone:
            return
        behind_others = True


def _refuse_excess(step: Step, offered: dict[str, ToolSpec]) -> None:
    calls, limit = step.state.conversation.calls, step.rules.limits.max_calls_per_reply
    if step.state.pending or any(call != Call(call.use) for call in calls) or step.run.asks:
        return
    if len(calls) > limit:
        excess = calls
        note = f"Not run: the reply made {len(calls)} calls, and the limit is {limit}. Make fewer at once."
    elif strategies.in_force(step.rules.definition, step.state.turn) == "react":
        excess, note = calls[1:], strategies.ONE_ACTION
    else:
        excess = tuple(
            each for each in calls if (spec := offered.get(each.use.tool)) and spec.kind == "handoff"
        )[1:]
        note = "Not run: the conversation can be handed to one agent only."
    for call in excess:
        _answer(step, call.use, "error", note)


def _take_up(step: Step, call: Call) -> None:
    use, offered = call.use, step.rules.call_config(step.state).tools
    spec = offered.get(use.tool)
    if call.is_answered:
        _pass_on(step, use)
    elif call.child or use.call in step.run.asks:
        pass
    # A deploy may have changed the tool's class since the call started; the safer of the two holds.
    elif call.started and (call.started == "write" or (spec and spec.effect == "write")):
        step.ask(Reconcile(use.call, *step.origin, use))
    elif spec is None or use.unparsed is not None or _needs_vetting(step, call, spec):
        step.ask(VetCall(use.call, *step.origin, use, spec, tuple(offered), call.is_approved))
    else:
        _proceed(step, call, spec)


def _needs_vetting(step: Step, call: Call, spec: ToolSpec) -> bool:
    """Arguments are checked before a person is asked, and again if that person has edited them."""
    if call.started or (call.is_approved and not call.is_edited):
        return False
    is_vetted = call.approval_reason is not None and not call.is_approved
    return not is_vetted and (step.rules.vets or spec.approval or spec.kind != "function" or call.is_edited)


def _proceed(step: Step, call: Call, spec: ToolSpec) -> None:
    """With a call that has passed its checks."""
    use, run = call.use, step.run
    if (spec.approval or call.approval_reason is not None) and not (call.is_approved or call.started):
        if run.parent and run.parent.read_only:
            _answer(
                step, use, "error", "Not run: it needs a person's approval, and this run is only a trial."
            )
        elif not run.purpose:  # A branch stops here.
            approvals.request(step, use, "approval", call.approval_reason or "")
    elif spec.kind == "function":
        step.log(ToolStarted(run=run.id, call=use.call, tool=use.tool, effect=spec.effect))
        step.ask(RunTool(use.call, *step.origin, use))
    elif spec.kind == "delegate":
        if why_not := delegation.start_child(step, use, spec):
            _answer(step, use, "error", why_not)
    elif spec.kind == "handoff":
        delegation.hand_off(step, use, spec)
    else:
        approvals.request(step, use, spec.kind)


def _pass_on(step: Step, use: ToolUse) -> None:
    """A person's or a child's result goes through the hooks like any other."""
    result = step.given.get(use.call)
    if result and step.rules.edits_results:
        step.ask(Relay(use.call, *step.origin, use, result))
    elif result:
        step.log(
            ToolExecuted(
                run=step.run.id, call=use.call, tool=use.tool, outcome=result.outcome, content=result.content
            )
        )


def on_vetted(step: Step, vetted: Vetted) -> None:
    if not step.settle(vetted.call):
        return
    step.log_acts(vetted.acts)
    call = step.state.conversation.open_call(vetted.call)
    if call is None:
        return
    use = call.use
    block = next((act for act in vetted.acts if act.action == "blocked"), None)
    if block:
        step.log(
            ToolBlocked(
                run=step.run.id, call=use.call, tool=use.tool, hook=block.hook, reason=block.description
            )
        )
    elif not (step.run.failure or step.is_draining or step.is_overdue):
        _proceed(step, call, step.rules.call_config(step.state).tools[use.tool])


def on_report(step: Step, report: ToolReport) -> None:
    """The first report answers an open call. A later one can only shed light on an `unknown`."""
    run, call, tool = report.run, report.call, report.tool
    if step.state.run and step.state.conversation.open_call(call):
        step.settle(call)
        step.log_acts(report.acts)
        step.log(
            ToolExecuted(
                run=step.run.id,
                call=call,
                tool=tool,
                outcome=report.outcome,
                content=report.content,
                duration_ms=report.duration_ms,
                reconciled=report.reconciled,
            )
        )
    elif call in step.state.unknown_calls and report.outcome != "unknown":
        step.log_acts(report.acts, run)
        step.log(
            ToolReportedLate(
                run=run,
                call=call,
                tool=tool,
                outcome=report.outcome,
                content=report.content,
                duration_ms=report.duration_ms,
            )
        )


def close_all(step: Step, cause: str, *, is_restored: bool = False) -> None:
    """Answer every open call of a run that is ending."""
    approvals.withdraw(step)
    delegation.cancel_children(step)
    for call in step.state.conversation.calls:
        if call.result is not None:
            continue
        given = None if step.rules.edits_results else step.given.get(call.use.call)
        if given and step.run.version == step.rules.version:
            _pass_on(step, call.use)
        elif is_restored:
            _answer(step, call.use, "unknown", RESTORED_CALL)
        elif call.started == "write" or call.is_answered:
            _answer(step, call.use, "unknown", unknown_note(f"{cause} while it was running"))
        elif call.started:
            _answer(step, call.use, "error", f"Stopped midway, with no result: {cause}.")
        else:
            _answer(step, call.use, "error", f"Not run: {cause}.")


def _answer(step: Step, use: ToolUse, outcome: Outcome, note: str) -> None:
    step.log(
        ToolExecuted(run=step.run.id, call=use.call, tool=use.tool, outcome=outcome, content=(Text(note),))
    )
