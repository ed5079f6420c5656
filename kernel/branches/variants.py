"""Branches on request: a run tries several variants, then waits for its sender to commit one."""

from wakeline.kernel.log.commands import Choice
from wakeline.kernel.log.events import Wait
from wakeline.kernel.run import branch_status, lifecycle
from wakeline.kernel.state.waits import CHOICE
from wakeline.kernel.step import Step, WaitKind
from wakeline.kernel.types.times import time_of

_VARIANTS = {"variant"}


def start(step: Step) -> None:
    for variant in step.run.variants.requested:
        branch_status.schedule(step, "variant", variant=variant)


def advance(step: Step) -> None:
    """Once no variant is running: wait for the choice, or end the run if none can be made."""
    run, variants = step.run, branch_status.open_among(step, _VARIANTS)
    wait = run.waits.open[CHOICE]
    if any(each.is_running for each in variants):
        return None
    if not variants:
        if (failure := run.variants.failure) and not run.variants.has_discarded:
            return lifecycle.fail(step, failure.kind, failure.message)
        return lifecycle.cancel(step, "discarded")
    if step.state.queue or wait.is_due(step.now_ms):
        # The next prompt changes the transcript's last message, and the variants answer this one.
        reason = "stale" if step.state.queue else "expired"
        for each in variants:
            branch_status.discard(step, each, reason)
        return lifecycle.cancel(step, reason)
    if not run.waits.is_parked:
        until_ms = wait.due_ms or step.now_ms + int(step.rules.limits.undecided_seconds * 1000)
        usage = sum((each.run.spending.usage for each in variants), run.spending.usage)
        lifecycle.park(step, tuple(Wait("branch", each.id) for each in variants), usage, time_of(until_ms))
    return None


def _on_choice(step: Step, choice: Choice) -> None:
    """A choice that comes too late changes nothing. Its sender learns that from the branch's status."""
    chosen = step.state.branches.get(choice.branch)
    if chosen is None or chosen.purpose != "variant" or chosen.run.id != choice.run or step.is_overdue:
        return
    if not choice.commits:
        branch_status.discard(step, chosen, "requested")
        return
    for other in branch_status.open_among(step, _VARIANTS):
        if other is not chosen:
            branch_status.discard(step, other, "outranked")
    branch_status.commit(step, chosen)


WAITS = {CHOICE: WaitKind({Choice: _on_choice}, expire=lambda step, wait: advance(step))}
