"""Calls that wait for a person: an approval, a client tool's result, or the answer to a question.

A child's waits are logged in its parent too. The store gives a decision to the child, then to the parent.
"""

from wakeline.kernel.log.commands import PERSON_WAITS, ChildAsks, ChildSettled, Decision
from wakeline.kernel.log.events import ApprovalDecided, ApprovalOutcome, ApprovalRequested, ToolBlocked, Wait
from wakeline.kernel.state.waits import OpenWait
from wakeline.kernel.step import Step, WaitKind
from wakeline.kernel.types.messages import ToolResult, ToolUse
from wakeline.kernel.types.times import time_of


def request(step: Step, use: ToolUse, kind: str, reason: str = "") -> None:
    until = time_of(step.now_ms + int(step.rules.limits.approval_seconds * 1000))
    _log_request(step, Wait(kind, use.call, use.tool, use.arguments, reason, until, step.run.plan.version))


def _withdraw(step: Step, wait: OpenWait) -> None:
    _log_outcome(step, wait, "withdrawn")


def _expire(step: Step, wait: OpenWait) -> None:
    _log_outcome(step, wait, "expired")
    _block(step, wait, "nobody decided in time")


def _on_decision(step: Step, decision: Decision) -> None:
    """A call's first decision wins. An answer may come again: it stays in the inbox until it is a result."""
    if step.state.run is None:
        return
    wait = step.run.waits.open.get(decision.call)
    if wait and wait.kind in decision.kinds:
        _log_outcome(step, wait, decision.decision, decision)
        if decision.decision == "deny" and not wait.source:
            by = f" by {decision.by}" if decision.by else ""
            _block(step, wait, f"denied{by}: {decision.reason}" if decision.reason else f"denied{by}")
    call = step.state.conversation.open_call(decision.call)
    if call and call.is_answered and decision.decision == "answer":
        step.give(ToolResult(decision.call, decision.result))


def _on_child_settled(step: Step, signal: ChildSettled) -> None:
    wait = step.state.run and step.run.waits.open.get(signal.call)
    if wait and wait.source and wait.kind == signal.kind:
        _log_outcome(step, wait, signal.verdict, signal)


def _log_request(step: Step, wait: Wait, child: str | None = None) -> None:
    step.log(
        ApprovalRequested(
            call=wait.id,
            tool=wait.tool,
            kind=wait.kind,
            arguments=wait.arguments,
            reason=wait.reason,
            until=wait.until,
            version=wait.version,
            child=child,
        )
    )
    if parent := step.run.sender.parent:
        step.send(parent.session, ChildAsks(parent.call, wait))


def _log_outcome(
    step: Step, wait: OpenWait, outcome: ApprovalOutcome, signal: Decision | ChildSettled | None = None
) -> None:
    by, arguments, reason = (signal.by, signal.arguments, signal.reason) if signal else ("", None, "")
    decided = ApprovalDecided(
        call=wait.id, tool=wait.tool, decision=outcome, by=by, arguments=arguments, reason=reason
    )
    step.log(decided)
    if parent := step.run.sender.parent:
        step.send(parent.session, ChildSettled(wait.id, wait.kind, outcome, by, arguments, reason))


def _block(step: Step, wait: OpenWait, reason: str) -> None:
    step.log(ToolBlocked(call=wait.id, tool=wait.tool, hook="approval", reason=reason))


WAITS = dict.fromkeys(
    PERSON_WAITS,
    WaitKind(
        {Decision: _on_decision, ChildSettled: _on_child_settled},
        expire=_expire,
        cancel=_withdraw,
        mirror=_log_request,
        asks_a_person=True,
    ),
)
