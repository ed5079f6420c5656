"""A model call that its provider's limits hold up: it waits in line, and its session needs no worker.

The log has one event for the whole wait. The place in line is Redis's, so each holder looks it up: when it
has loaded the session, when the line calls, and now and then in case that call is lost.
"""

from wakeline.kernel.effects import CheckQueue, QueueRank
from wakeline.kernel.inputs import ModelDeferred, QueueChecked
from wakeline.kernel.log.commands import QueueReady
from wakeline.kernel.log.events import ReasoningDeferred
from wakeline.kernel.run import branch_status
from wakeline.kernel.state.state import RunState
from wakeline.kernel.step import BranchStep, Step

_FIRST_CHECK_MS = 30_000
_MS_A_PLACE = 1000
_LAST_CHECK_MS = 600_000


def rank(run: RunState) -> QueueRank:
    return QueueRank(run.tenant, run.priority, bool(run.steps or run.failed_attempts), bool(run.deferred_on))


def must_wait(step: Step) -> bool:
    run, check_ms = step.run, step.state.check_ms
    if not run.deferred_on or check_ms is None:
        return False
    if check_ms <= step.now_ms:
        step.ask(CheckQueue(run.key, *step.origin, run.deferred_on))
    return True


def on_deferred(step: Step, news: ModelDeferred) -> None:
    if not step.settle(news.key):
        return
    step.log(ReasoningDeferred(run=step.run.id, account=news.account, reason=news.reason, ahead=news.ahead))
    if isinstance(step, BranchStep) and step.run.purpose == "shadow":
        branch_status.drop(step.root, step.branch, "dropped")
    else:
        _check_later(step, news.ahead)


def on_checked(step: Step, news: QueueChecked) -> None:
    if not step.settle(news.key):
        return
    if news.ahead is None:
        step.state = step.state.replace(check_ms=None)
    else:
        _check_later(step, news.ahead)


def on_call(step: Step, _: QueueReady) -> None:
    for each in (step, *(BranchStep(step, branch) for branch in step.state.branches)):
        if each.state.check_ms:
            each.state = each.state.replace(check_ms=0)


def _check_later(step: Step, ahead: int) -> None:
    wait_ms = min(_FIRST_CHECK_MS + ahead * _MS_A_PLACE, _LAST_CHECK_MS)
    step.state = step.state.replace(check_ms=step.now_ms + wait_ms)
