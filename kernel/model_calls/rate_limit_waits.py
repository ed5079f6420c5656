"""Calls that exceed a rate limit wait in their account's queue, and their sessions need no worker meanwhile.

The log has one event for the whole wait. Only Redis knows the place in the queue, so a worker looks it up:
when it has loaded the session, on `QueueReady`, and now and then in case that signal is lost.

Start times that were handed out far ahead could not follow cancels, settled tokens or a 429, nor put a later
call first. So each worker that knows the account signals the front of the queue as room comes up.
"""

from wakeline.kernel.effects import CheckQueue, LeaveQueue
from wakeline.kernel.inputs import ModelDeferred, QueueChecked
from wakeline.kernel.log.commands import QueueReady
from wakeline.kernel.log.events import ReasoningDeferred
from wakeline.kernel.run import branch_status
from wakeline.kernel.state.waits import RATE_LIMIT, OpenWait
from wakeline.kernel.step import BranchStep, Step, WaitKind, run_and_branches

_FIRST_CHECK_MS = 30_000
_MS_PER_PLACE = 1000
_LAST_CHECK_MS = 600_000


def must_wait(step: Step) -> bool:
    """Whether the call is still queued. Its place is looked up at `due_ms`, which is None once it may go."""
    wait = step.run.waits.open.get(RATE_LIMIT)
    if wait and wait.is_due(step.now_ms):
        step.ask(CheckQueue(step.run.key, *step.origin, wait.source))
    return wait is not None and wait.due_ms is not None


def on_deferred(step: Step, result: ModelDeferred) -> None:
    if not step.settle(result.key):
        return
    step.log(ReasoningDeferred(account=result.account, reason=result.reason, ahead=result.ahead))
    if isinstance(step, BranchStep) and step.run.branch.purpose == "shadow":
        branch_status.drop(step.root, step.branch, "dropped")
    else:
        _check_at(step, _next_check_ms(step, result.ahead))


def on_checked(step: Step, result: QueueChecked) -> None:
    if step.settle(result.key):
        _check_at(step, None if result.ahead is None else _next_check_ms(step, result.ahead))


def _on_ready(step: Step, _: QueueReady) -> None:
    for each in run_and_branches(step):
        if each.state.run and (wait := each.run.waits.open.get(RATE_LIMIT)) and wait.due_ms:
            _check_at(each, 0)


def _leave(step: Step, wait: OpenWait) -> None:
    step.cleanups.append(LeaveQueue(step.run.key, wait.source))


def _next_check_ms(step: Step, ahead: int) -> int:
    return step.now_ms + min(_FIRST_CHECK_MS + ahead * _MS_PER_PLACE, _LAST_CHECK_MS)


def _check_at(step: Step, due_ms: int | None) -> None:
    waits = step.run.waits
    step.state = step.state.with_run(waits=waits.plus(waits.open[RATE_LIMIT].replace(due_ms=due_ms)))


WAITS = {RATE_LIMIT: WaitKind({QueueReady: _on_ready}, cancel=_leave)}
