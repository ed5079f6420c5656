"""Which model a call goes to, and when a failed call is made again.

An attempt asks a `Fallback`'s models in order, and is over when all have failed. By default a run goes on
through ten minutes of an outage. A failure that is no sign of one, such as a malformed reply or a host that
has never answered, gets five attempts.

The log announces which model is asked, so prices, limits, viewers and recovery need no second path for a
fallback. That a model is down is only a hint from the pool, which changes the order.
"""

from datetime import datetime
from typing import NamedTuple

from wakeline.kernel.inputs import ModelFailed
from wakeline.kernel.requests.call_config import ROUTER_SLOT, base_slot
from wakeline.kernel.state.run_state import RunState
from wakeline.kernel.state.waits import RETRY
from wakeline.kernel.step import Step, WaitKind
from wakeline.kernel.types.failures import RETRIED, backoff_ms
from wakeline.kernel.types.times import time_of

OUTAGE_MS = 600_000
FEW_ATTEMPTS = 5
EMPTY_REPLIES = 3
LONGEST_RETRY_AFTER_MS = 3_600_000
# One model's `Retry-After` says nothing of the others.
_LONGEST_FALLBACK_WAIT_MS = 30_000


class Retry(NamedTuple):
    """When to retry, if at all. `until` ends an outage's retries. `fallback` is this attempt's next model."""

    at: datetime | None = None
    until: datetime | None = None
    fallback: str | None = None


def choose(step: Step, slot: str) -> str:
    """The slot of the first model that has not failed in this attempt. Those that are down come last."""
    chain = step.rules.fallback_chains.get(slot)
    if chain is None:
        return slot
    run = step.run
    left = [each for each in chain if each not in run.retries.failed_slots] or chain
    if run.repair.trial and run.call.slot in left:
        return run.call.slot
    return _first_up(step, left)


def _first_up(step: Step, slots: list[str]) -> str:
    return min(slots, key=lambda each: step.rules.is_down(each, step.run.sender.tenant))


def is_backup(run: RunState) -> bool:
    return base_slot(run.call.slot) != run.call.slot


def after_failure(step: Step, failed: ModelFailed) -> Retry:
    """The retry of a failure that has no repair. A broken backup must not end a run that could still wait."""
    run, most = step.run, step.rules.definition.max_attempts
    slot, attempt = base_slot(run.call.slot), run.retries.attempts + 1
    if failed.kind not in RETRIED and not (failed.kind == "provider_permanent" and is_backup(run)):
        return Retry()
    until_ms = None
    # A router that fails is a miss. One with its own model waits out no outage, which would delay the answer.
    if most is None and (failed.is_outage or run.retries.met_outage) and slot != ROUTER_SLOT:
        until_ms = run.retries.until_ms or step.now_ms + OUTAGE_MS
    until = time_of(until_ms) if until_ms else None
    chain = step.rules.fallback_chains.get(slot, ())
    if left := [each for each in chain if each not in (*run.retries.failed_slots, run.call.slot)]:
        return Retry(time_of(step.now_ms), until, step.rules.models[_first_up(step, left)])
    if until_ms:
        goes_on = step.now_ms < until_ms or attempt < FEW_ATTEMPTS
    else:
        goes_on = attempt < most if most else run.retries.faults + 1 < FEW_ATTEMPTS
    if not goes_on or run.branch.purpose == "shadow":
        return Retry()
    asked_ms = min(failed.retry_after_ms or 0, _LONGEST_FALLBACK_WAIT_MS if chain else LONGEST_RETRY_AFTER_MS)
    return Retry(time_of(step.now_ms + max(asked_ms, backoff_ms(attempt, failed.jitter))), until)


def after_empty_reply(step: Step) -> Retry:
    most = min(step.rules.definition.max_attempts or EMPTY_REPLIES, EMPTY_REPLIES)
    return Retry(time_of(step.now_ms)) if step.run.retries.empty_replies + 1 < most else Retry()


def must_wait(step: Step) -> bool:
    return step.run.waits.is_pending(RETRY, step.now_ms)


# Nothing happens at its expiry but the next model call.
WAITS = {RETRY: WaitKind()}
