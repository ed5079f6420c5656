"""Agents that work together: a delegate is a child session, and a handoff goes on as another agent."""

import hashlib

from wakeline.kernel.log.commands import Cancel, ChildEnds, Prompt
from wakeline.kernel.log.events import ChildEnded, ChildStarted, HandedOff, ToolExecuted, ToolStarted
from wakeline.kernel.run import approvals, budgets
from wakeline.kernel.step import Step
from wakeline.kernel.types.definition import ToolSpec
from wakeline.kernel.types.messages import Text, ToolResult, ToolUse
from wakeline.kernel.types.plans import Parent


def start_child(step: Step, use: ToolUse, spec: ToolSpec) -> str | None:
    """Returns why not, in words for the model. The ids come from the call, so a resend starts no second."""
    run, limit = step.run, step.rules.limits.max_delegation_depth
    depth, task = run.parent.depth + 1 if run.parent else 1, str(use.arguments.get("task", ""))
    if depth > limit:
        return f"Not run: delegates are nested {limit} deep already (max_delegation_depth). Do it yourself."
    if not task.strip():
        return "Not run: the task is empty. Say what is to be done."
    child = _child_of(run.id, use.call)
    read_only = bool(run.purpose or (run.parent and run.parent.read_only))
    step.log(ToolStarted(run=run.id, call=use.call, tool=use.tool, effect="read" if read_only else "write"))
    share = budgets.share(step)
    step.log(ChildStarted(run=run.id, call=use.call, agent=spec.agent, child=child, budget=share))
    # The store fills in this session's id, which the core does not know.
    parent = Parent("", run.id, use.call, depth, run.replayable, spec.ephemeral, read_only, share)
    prompt = Prompt(
        run=_run_of(child),
        agent=spec.agent,
        blocks=(Text(task),),
        context=step.state.context or None,
        parent=parent,
        traceparent=run.traceparent,
        tenant=run.tenant,
        priority=run.priority,
    )
    step.send(child, prompt)
    return None


def cancel_children(step: Step) -> None:
    for call in step.state.conversation.calls:
        if call.child and not (call.result or call.is_answered):
            step.send(call.child, Cancel(_run_of(call.child), "cancel"))


def on_child_ends(step: Step, news: ChildEnds) -> None:
    """It stays in the inbox until it is a result, so it may come again."""
    call = step.state.conversation.open_call(news.call)
    if step.state.run is None or call is None or not call.child:
        return
    if not call.is_answered:
        approvals.withdraw(step, call.child)
        step.log(
            ChildEnded(
                run=step.run.id, call=news.call, child=call.child, status=news.status, usage=news.usage
            )
        )
    step.give(ToolResult(news.call, news.content, "ok" if news.status == "succeeded" else "error"))


def hand_off(step: Step, use: ToolUse, spec: ToolSpec) -> None:
    """The reply's other calls have their results."""
    run, note = step.run, Text(f"The conversation is now with {spec.agent}.")
    step.log(ToolExecuted(run=run.id, call=use.call, tool=use.tool, outcome="ok", content=(note,)))
    step.log(HandedOff(run=run.id, agent=spec.agent, previous=run.agent))
    newest = {name: version for name, version in step.state.newest.items() if name != spec.agent}
    step.state = step.state.replace(newest=newest)


def _child_of(run: str, call: str) -> str:
    return "c_" + hashlib.sha256(f"{run}:{call}".encode()).hexdigest()[:24]


def _run_of(child: str) -> str:
    return f"run_{child[2:18]}"
