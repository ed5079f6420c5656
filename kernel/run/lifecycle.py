"""How a run starts and how it ends."""

from datetime import datetime
from typing import Any, Final

from msgspec.structs import replace

from wakeline.kernel.admission.resolution import mismatch
from wakeline.kernel.inputs import NobodyServes, TakenOver
from wakeline.kernel.log.commands import Cancel
from wakeline.kernel.log.events import (
    AssistantMessage,
    ReasoningFailed,
    RunCancelled,
    RunEnded,
    RunFailed,
    RunStarted,
    RunSucceeded,
    RunTakenOver,
    RunWaiting,
    UserMessage,
    Wait,
    WorkflowCancelled,
)
from wakeline.kernel.run import branch_status, remote_tasks, tool_calls, tool_retries
from wakeline.kernel.run.billing import billed
from wakeline.kernel.step import BranchStep, Step
from wakeline.kernel.types.failures import Failure, FailureKind
from wakeline.kernel.types.messages import Block, Text, Thinking, Usage, artifacts_of
from wakeline.kernel.types.plans import NO_OPTIONS, RunPlan
from wakeline.kernel.types.profiles import requirements_of_wait
from wakeline.kernel.types.times import time_of

SUSPECT_CRASHES = 2
"""After this many lost workers with no progress, a worker takes only one such session at a time."""
CRASH_LOOP_CRASHES = 5
_MAX_DETAILED_WAITS = 16
RESTORED: Final = "restored"
"""Why a run from a backup is cancelled: it may have gone on, and had effects, after the backup was taken."""
_RESTORED_NOTE = (
    "This conversation was restored from a backup, and what happened after this point is lost. "
    "What was last asked for may have been done already. Do not do it without checking first."
)


def start(step: Step, plan: RunPlan | None = None) -> None:
    """Open a run for the prompt at the front of the queue."""
    prompt = step.take_prompt()
    resumed = not prompt.blocks
    if not resumed:
        step.log(UserMessage(run=prompt.run, blocks=prompt.blocks, key=prompt.key, context=prompt.context))
    step.log(
        RunStarted(
            run=prompt.run,
            agent=prompt.agent,
            version=plan.version if plan else None,
            role="delegate" if prompt.parent else "root",
            resumed=resumed,
            context=prompt.context if resumed else None,
            deadline=None if prompt.deadline_ms is None else time_of(prompt.deadline_ms),
            variants=prompt.variants,
            wishes=None if prompt.wishes == NO_OPTIONS else prompt.wishes,
            parent=prompt.parent,
            plan=plan,
            traceparent=prompt.traceparent,
            tenant=prompt.tenant,
            priority=prompt.priority,
        )
    )


def on_cancel(step: Step, asked: Cancel) -> None:
    state = step.state
    if state.run is None and state.queue and state.queue[0].run == asked.run:
        start(step)
    run = step.state.run
    if run and (asked.run == run.id or asked.run in run.joined):
        if asked.reason == RESTORED or not is_left_to_workflow(step, asked.reason, asked.id):
            cancel(step, asked.reason)
    else:
        queue = step.state.queue
        marked = [each.replace(cancelled=asked.reason) if each.run == asked.run else each for each in queue]
        step.state = step.state.replace(queue=tuple(marked))


def is_left_to_workflow(step: Step, reason: str, id: str) -> bool:
    """Raise a first cancel in a workflow's function, which may undo its steps. False: the run ends now."""
    workflow = step.state.workflow
    if workflow is None or workflow.is_final or not step.run.plan.version or step.state.damage:
        return False
    if workflow.cancellation:
        return id in ("", workflow.cancellation.id)
    step.log(WorkflowCancelled(reason=reason, id=id))
    return True


def on_taken_over(step: Step, taken: TakenOver) -> None:
    if step.state.run:
        step.log(RunTakenOver(crashes=taken.crashes))
    if taken.crashes < CRASH_LOOP_CRASHES:
        return
    remote_tasks.give_up(step, "Workers kept dying.")
    if step.state.run is None and step.state.queue:
        start(step)
    if step.state.run:
        message = (
            f"{taken.crashes} workers in a row died while they held this run. "
            "Look in their logs for a tool or hook that kills its process, fix it, and resume."
        )
        fail(step, "crash_loop", message)


def on_nobody_serves(step: Step, unserved: NobodyServes) -> None:
    known = f"The known agents are: {', '.join(unserved.known)}." if unserved.known else "No agent is known."
    message = f"No worker has published an agent named {unserved.agent!r}. {known}"
    if step.state.run and step.run.agent == unserved.agent and not step.run.plan.version:
        fail(step, "unknown_agent", message)
    while step.state.run is None and step.state.queue:
        front = step.state.queue[0]
        if front.agent != unserved.agent or front.accepted_ms > unserved.accepted_before_ms:
            return
        start(step)
        fail(step, "unknown_agent", message)


def park_if_idle(step: Step, logged: int) -> None:
    """Park a run that waits for someone outside, unless it has moved on since it had `logged` events."""
    listed = step.run.waits.listed if step.state.run and not step.run.waits.is_parked else ()
    if listed and (failure := _forbidden_wait(step)):
        refuse(step, failure)
    elif listed and len(step.events) == logged and not _has_more_to_do(step):
        park(step, listed, step.run.spending.usage)


def _has_more_to_do(step: Step) -> bool:
    return bool(step.state.pending or step.awaits_inbox or tool_retries.has_pause(step))


def _forbidden_wait(step: Step) -> Failure | None:
    """The mismatch, if the run has opened a wait that its agent's profile does not allow."""
    found = (
        mismatch(requirements_of_wait(each.kind), step.rules.definition) for each in step.run.waits.listed
    )
    return next(filter(None, found), None)


def park(step: Step, waits: tuple[Wait, ...], usage: Usage, until: datetime | None = None) -> None:
    """Log that the run waits for someone outside."""
    if step.state.workflow and len(waits) > _MAX_DETAILED_WAITS:
        # Each decision parks it again, so the details of many would fill the log.
        waits = tuple(each.replace(arguments={}) for each in waits)
    run, spent = step.run, None if usage == Usage() else usage
    step.log(RunWaiting(waiting_for=waits, until=until, usage=spent, joined=run.joined))


def succeed(step: Step, text: str, output: Any) -> None:
    """End the run with its answer. In a branch, this and `fail` end only the branch."""
    if isinstance(step, BranchStep):
        branch_status.complete(step.root, step.branch, text)
    else:
        last = step.state.conversation.history.last
        artifacts = artifacts_of(last.blocks if last else ())
        withheld = step.run.withheld
        _end(step, RunSucceeded(text=text, output=output, artifacts=artifacts, files_withheld=withheld))


def fail(step: Step, kind: FailureKind | str, message: str) -> None:
    if isinstance(step, BranchStep):
        branch_status.fail(step.root, step.branch, kind, message)
    else:
        refuse(step, Failure(kind, message))


def fail_when_idle(step: Step) -> None:
    """Fail with the run's recorded failure, once its running tools have finished."""
    if (failure := step.run.failure) and not step.state.pending:
        fail(step, failure.kind, failure.message)


def refuse(step: Step, failure: Failure, *, is_final: bool = False) -> None:
    _cut_short(step, f"the run failed ({failure.kind})")
    kind, message = failure.kind, failure.message
    _end(step, RunFailed(kind=kind, message=message, mismatches=failure.mismatches, final=is_final))


def cancel(step: Step, reason: str) -> None:
    _cut_short(step, "the run was cancelled", is_restored=reason == RESTORED)
    if reason == RESTORED:
        step.log(UserMessage(blocks=(Text(_RESTORED_NOTE),), correction=True))
    _end(step, RunCancelled(reason=reason))


def _cut_short(step: Step, cause: str, *, is_restored: bool = False) -> None:
    """Close whatever is open, so that the next request is one that a provider accepts."""
    run = step.run
    streamed = step.streamed.get(run.key)
    if run.call.is_running:
        blocks: list[Block] = []
        if streamed and streamed.thinking:
            blocks.append(Thinking(streamed.thinking))
        if streamed and streamed.text:
            blocks.append(Text(streamed.text))
        if blocks:
            usage = billed(step.state, step.rules, None, blocks)
            step.log(AssistantMessage(blocks=tuple(blocks), stop_reason="cancelled", usage=usage))
        elif run.key not in step.state.pending:
            step.log(lost_call_event(step))
    step.cancel_waits()
    tool_calls.close_all(step, cause, is_restored=is_restored)
    for branch in step.state.branches.values():
        if branch.run.id == run.id:
            branch_status.drop(step, branch, "run_ended")


def lost_call_event(step: Step) -> ReasoningFailed:
    message, usage = "The worker was lost during this call.", billed(step.state, step.rules, None)
    return ReasoningFailed(run=step.run.id, kind="worker_lost", message=message, usage=usage)


def _end(step: Step, event: RunEnded) -> None:
    run = step.run
    if event.text is None:
        last = step.state.conversation.history.last
        event.text = run.replies.text if last and last.role == "assistant" else ""
    event.joined = run.joined
    event.usage = None if run.spending.usage == Usage() else run.spending.usage
    step.log(event)
    step.state = replace(step.state, pending=frozenset())
