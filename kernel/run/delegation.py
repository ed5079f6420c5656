"""Agents that work together: a delegate is a child session, and a handoff goes on as another agent."""

import hashlib

import msgspec

from wakeline.kernel.log.commands import Cancel, ChildAsks, ChildEnds, Prompt
from wakeline.kernel.log.events import ChildEnded, ChildStarted, HandedOff, ToolExecuted, ToolStarted
from wakeline.kernel.run import budgets, records
from wakeline.kernel.state.waits import CHILD, OpenWait
from wakeline.kernel.step import Step, WaitKind
from wakeline.kernel.types.definition import ToolSpec
from wakeline.kernel.types.messages import JsonObject, Text, ToolResult, ToolUse
from wakeline.kernel.types.plans import Parent

_CONTEXT_BYTES_PER_COMMIT = 8 << 20


def root_of(step: Step) -> tuple[str, str] | None:
    """The session and the run at the top, unless that is this run."""
    parent = step.run.sender.parent
    return (parent.root or (parent.session, parent.run)) if parent else None


def is_counted(step: Step) -> bool:
    """Whether a child counts towards `max_descendants`, which is meant for models.

    Each child of a workflow at the top has a count of its own. One that undoes a cancelled run has none.
    """
    workflow = step.state.workflow
    return workflow is None or bool(step.run.sender.parent and not workflow.cancellation)


def needs_check(step: Step) -> bool:
    """A check also ends the step, which keeps children with a large context from sharing one commit."""
    return is_counted(step) or starts_at_once(step) < step.rules.limits.max_calls_per_reply


def context_bytes(context: JsonObject) -> int:
    return len(msgspec.json.encode(context))


def starts_at_once(step: Step) -> int:
    """How many children one commit may start. The prompt of each holds the context."""
    if step.state.workflow and budgets.must_wait_for_refund(step):
        return 0
    return max(_CONTEXT_BYTES_PER_COMMIT // context_bytes(step.state.context), 1)


def start_child(step: Step, use: ToolUse, spec: ToolSpec) -> str | None:
    """Start a child, or return why not, for the model. Its ids derive from the call, so a resend is safe."""
    run, limit = step.run, step.rules.limits.max_delegation_depth
    depth, task = run.sender.parent.depth + 1 if run.sender.parent else 1, use.arguments.get("task", "")
    task = task if isinstance(task, str) else msgspec.json.encode(task).decode()
    if depth > limit:
        return f"Not run: delegates are nested {limit} deep already (max_delegation_depth). Do it yourself."
    if not (task.strip() or step.rules.is_workflow):
        return "Not run: the task is empty. Say what is to be done."
    call, new = step.state.conversation.open_call(use.call), _child_of(run.id, use.call)
    child = (call and call.resumes) or new
    read_only = bool(run.branch.purpose or (run.sender.parent and run.sender.parent.read_only))
    step.log(ToolStarted(call=use.call, tool=use.tool, effect="read" if read_only else "write"))
    share = budgets.share(step)
    step.log(ChildStarted(call=use.call, agent=spec.agent, child=child, budget=share))
    # The store fills in this session's id, which the kernel does not know.
    parent = Parent("", run.id, use.call, depth, run.plan.replayable, spec.ephemeral, read_only, share)
    root = root_of(step) if is_counted(step) else (child, _run_of(new))
    prompt = Prompt(
        run=_run_of(new),
        agent=spec.agent,
        blocks=(Text(task),) if child == new else (),
        context=step.state.context or None,
        parent=parent.replace(root=root, is_step=step.rules.is_workflow, rewind=records.rewind_of(step)),
        traceparent=run.sender.traceparent,
        tenant=run.sender.tenant,
        priority=run.sender.priority,
    )
    step.send(child, prompt)
    return None


def cancel_child(step: Step, wait: OpenWait) -> None:
    call = step.state.conversation.open_call(wait.id)
    second = wait.id if call and call.is_cancelled else ""
    run = _run_of(_child_of(step.run.id, wait.id) if call and call.resumes else wait.source)
    step.send(wait.source, Cancel(run, "cancel", second))


def _on_child_asks(step: Step, signal: ChildAsks) -> None:
    run, via, wait = step.state.run, step.state.conversation.open_call(signal.call), signal.wait
    if run is None or via is None or not via.child or via.is_answered:
        return
    is_new = (
        wait.id not in run.waits.open and (via.child, wait.id, wait.kind) not in run.waits.closed_in_children
    )
    if is_new and (mirror := step.wait_kinds[wait.kind].mirror):
        mirror(step, wait, via.child)


def _on_child_ends(step: Step, signal: ChildEnds) -> None:
    """The signal may come again, since it stays in the inbox until it is logged as the call's result."""
    call = step.state.conversation.open_call(signal.call)
    if step.state.run is None or call is None or not call.child:
        return
    if not call.is_answered:
        for wait in step.run.waits.open.values():
            if wait.listed and wait.source == call.child and (withdraw := step.wait_kinds[wait.kind].cancel):
                withdraw(step, wait)
        status, kind = signal.status, signal.failure
        step.log(
            ChildEnded(
                call=signal.call, child=call.child, status=status, failure_kind=kind, usage=signal.usage
            )
        )
    step.give(ToolResult(signal.call, signal.content, "ok" if signal.status == "succeeded" else "error"))


def hand_off(step: Step, use: ToolUse, spec: ToolSpec) -> None:
    """Pass the run to another agent. The reply's other calls already have their results."""
    run, note = step.run, Text(f"The conversation is now with {spec.agent}.")
    step.log(ToolExecuted(call=use.call, tool=use.tool, outcome="ok", content=(note,)))
    step.log(HandedOff(agent=spec.agent, previous=run.agent))
    newest = {name: version for name, version in step.state.newest.items() if name != spec.agent}
    step.state = step.state.replace(newest=newest)


def child_run_of(run: str, call: str) -> str:
    """The id of the run that answers a delegate's call."""
    return _run_of(_child_of(run, call))


def _child_of(run: str, call: str) -> str:
    return "c_" + hashlib.sha256(f"{run}:{call}".encode()).hexdigest()[:24]


def _run_of(child: str) -> str:
    return f"run_{child[2:18]}"


WAITS = {CHILD: WaitKind({ChildAsks: _on_child_asks, ChildEnds: _on_child_ends}, cancel=cancel_child)}
