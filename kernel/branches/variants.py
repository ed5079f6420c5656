"""Branches on request: a run tries several variants, then waits for its sender to commit one."""

from wakeline.kernel.log.commands import Choice
from wakeline.kernel.log.events import RunWaiting, Wait
from wakeline.kernel.run import branch_status, lifecycle
from wakeline.kernel.step import Step
from wakeline.kernel.types.messages import Usage
from wakeline.kernel.types.times import time_of

_VARIANTS = {"variant"}


def start(step: Step) -> None:
    for variant in step.run.variants:
        branch_status.schedule(step, "variant", variant=variant)


def advance(step: Step) -> None:
    """While no variant is committed."""
    run, variants = step.run, branch_status.open_among(step, _VARIANTS)
    if any(each.is_running for each in variants):
        return
    if not variants and run.variant_failure and not run.has_discarded:
        lifecycle.fail(step, run.variant_failure.kind, run.variant_failure.message)
    elif not variants:
        lifecycle.cancel(step, "discarded")
    elif step.state.queue or 0 < run.expires_ms <= step.now_ms:
        # The next prompt changes the transcript's last message, and the variants answer this one.
        reason = "stale" if step.state.queue else "expired"
        for each in variants:
            branch_status.discard(step, each, reason)
        lifecycle.cancel(step, reason)
    elif not run.waiting:
        usage = sum((each.run.usage for each in variants), run.usage)
        step.log(
            RunWaiting(
                run=run.id,
                waiting_for=tuple(Wait("branch", each.id) for each in variants),
                until=time_of(
                    run.expires_ms or step.now_ms + int(step.rules.limits.undecided_seconds * 1000)
                ),
                usage=None if usage == Usage() else usage,
                joined=run.joined,
            )
        )


def on_choice(step: Step, choice: Choice) -> None:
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
