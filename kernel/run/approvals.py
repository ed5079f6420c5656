"""Calls that wait for a person: an approval, a client tool's result, or the answer to a question.

A child's are logged in its parent too. The store gives a decision to the child first, and then to the parent.
"""

from wakeline.kernel.log.commands import ChildAsks, ChildSettled, Decision
from wakeline.kernel.log.events import (
    ApprovalDecided,
    ApprovalOutcome,
    ApprovalRequested,
    RunWaiting,
    ToolBlocked,
    Wait,
)
from wakeline.kernel.state.state import Ask
from wakeline.kernel.step import Step
from wakeline.kernel.types.messages import ToolResult, ToolUse, Usage
from wakeline.kernel.types.times import time_of


def request(step: Step, use: ToolUse, kind: str, reason: str = "") -> None:
    until = time_of(step.now_ms + int(step.rules.limits.approval_seconds * 1000))
    _log_request(step, Wait(kind, use.call, use.tool, use.arguments, reason, until, step.run.version))


def expire(step: Step) -> None:
    for ask in step.run.asks.values():
        if 0 < ask.expires_ms <= step.now_ms:
            _log_verdict(step, ask, "expired")
            _block(step, ask, "nobody decided in time")


def park(step: Step) -> None:
    """Once nothing more can be done with the reply's calls."""
    run = step.run
    if run.asks and not (run.waiting or step.state.pending):
        waits = tuple(ask.wait for ask in run.asks.values())
        usage = None if run.usage == Usage() else run.usage
        step.log(RunWaiting(run=run.id, waiting_for=waits, usage=usage, joined=run.joined))


def on_decision(step: Step, decision: Decision) -> None:
    """The first for a call wins. An answer stays in the inbox until it is a result, so it may come again."""
    if step.state.run is None:
        return
    ask, call = step.run.asks.get(decision.call), step.state.conversation.open_call(decision.call)
    if ask and (decision.decision != "approve" or ask.wait.kind == "approval"):
        _log_verdict(step, ask, decision.decision, decision)
        if decision.decision == "deny" and not ask.child:
            by = f" by {decision.by}" if decision.by else ""
            _block(step, ask, f"denied{by}: {decision.reason}" if decision.reason else f"denied{by}")
        call = step.state.conversation.open_call(decision.call)
    if call and call.is_answered and decision.decision == "answer":
        step.give(ToolResult(decision.call, decision.result))


def on_child_asks(step: Step, news: ChildAsks) -> None:
    run, via = step.state.run, step.state.conversation.open_call(news.call)
    if run and via and via.child and not via.is_answered:
        wait = news.wait
        if wait.id not in run.asks and (wait.id, wait.kind) not in run.settled_below:
            _log_request(step, wait, via.child)


def on_child_settled(step: Step, news: ChildSettled) -> None:
    ask = step.state.run and step.run.asks.get(news.call)
    if ask and ask.child and ask.wait.kind == news.kind:
        _log_verdict(step, ask, news.verdict, news)


def withdraw(step: Step, child: str | None = None) -> None:
    """Close what nobody need decide any more: all of it, or what one child asked."""
    for ask in step.run.asks.values():
        if child in (None, ask.child):
            _log_verdict(step, ask, "withdrawn")


def _log_request(step: Step, wait: Wait, child: str | None = None) -> None:
    step.log(
        ApprovalRequested(
            run=step.run.id,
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
    if parent := step.run.parent:
        step.send(parent.session, ChildAsks(parent.call, wait))


def _log_verdict(
    step: Step, ask: Ask, verdict: ApprovalOutcome, said: Decision | ChildSettled | None = None
) -> None:
    wait = ask.wait
    by, arguments, reason = (said.by, said.arguments, said.reason) if said else ("", None, "")
    step.log(
        ApprovalDecided(
            run=step.run.id,
            call=wait.id,
            tool=wait.tool,
            decision=verdict,
            by=by,
            arguments=arguments,
            reason=reason,
        )
    )
    if parent := step.run.parent:
        step.send(parent.session, ChildSettled(wait.id, wait.kind, verdict, by, arguments, reason))


def _block(step: Step, ask: Ask, reason: str) -> None:
    step.log(
        ToolBlocked(run=step.run.id, call=ask.wait.id, tool=ask.wait.tool, hook="approval", reason=reason)
    )
