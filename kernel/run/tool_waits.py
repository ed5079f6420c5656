"""Calls whose tool has run, and has returned `ctx.sleep` or `ctx.wait_for`.

A child's wait is logged in its parent too, and a signal to either can end it. The parent forwards its own
signal, and uses it up only once the child says that this one has ended the wait.

The wait is the tool's report, so it reaches the next worker as a `write` tool's late result does.
"""

from wakeline.kernel.log.commands import (
    SIGNAL_MS,
    TOOL_WAITS,
    ChildAsks,
    ChildWoken,
    NamedSignal,
    ToolWait,
    Wake,
)
from wakeline.kernel.log.events import (
    SignalReceived,
    Wait,
    WaitEnded,
    WaitForwarded,
    WaitStarted,
    WakeReason,
)
from wakeline.kernel.run import steering
from wakeline.kernel.state.waits import OpenWait
from wakeline.kernel.step import Step, WaitKind
from wakeline.kernel.types.steps import SLEEP
from wakeline.kernel.types.times import ms_of, time_of


def start(step: Step, call: str, tool: str, asked: ToolWait) -> None:
    after_ms = int(step.rules.limits.approval_seconds * 1000) if asked.after_ms is None else asked.after_ms
    until = time_of(step.now_ms + after_ms if asked.at_ms is None else asked.at_ms)
    _log_start(step, Wait(asked.kind, call, tool, until=until, name=asked.name))


def withdraw(step: Step, wait: OpenWait) -> None:
    """A signal that is on its way to a child counts as used, since it may be."""
    if not step.run.branch.purpose:
        _log_end(step, wait, "withdrawn", wait.forwarded or "")


def _on_signal(step: Step, signal: NamedSignal) -> None:
    if signal.number > step.state.signals.last_number:
        _log_signal(step, signal)


def _watch(step: Step, wait: OpenWait) -> None:
    if wait.forwarded is not None or step.run.failure or wait.listed is None or wait.listed.until is None:
        return
    until_ms = ms_of(wait.listed.until)
    if wait.kind == "sleep":
        if step.now_ms < until_ms and _is_steered(step, wait):
            _wake(step, wait, None)
        return
    forwarded = {each.forwarded for each in step.run.waits.open.values()}
    # A signal that came in time is still good, however long the workers have been away.
    oldest_ms = wait.opened_ms - SIGNAL_MS
    if signal := step.state.signals.first(wait.listed.name, oldest_ms, until_ms, forwarded):
        _wake(step, wait, signal)


def _is_steered(step: Step, sleep: OpenWait) -> bool:
    """A prompt that cannot join the run ends one reply's sleeps, and not each later one."""
    if step.state.workflow or sleep.tool == SLEEP:
        return False  # No model would read the prompt.
    return steering.can_steer(step) or _last_steering(step) not in ("", sleep.last_steered_by)


def _last_steering(step: Step) -> str:
    steers = (each for each in reversed(step.state.queue) if each.on_busy == "steer" and not each.cancelled)
    return next((each.run for each in steers), "")


def _wake(step: Step, wait: OpenWait, signal: NamedSignal | None) -> None:
    used = signal.id if signal else ""
    if wait.source:
        step.log(WaitForwarded(call=wait.id, signal=used))
        step.send(wait.source, Wake(wait.id, signal))
    else:
        _log_end(step, wait, "signal" if signal else "steered", used)


def _expire(step: Step, wait: OpenWait) -> None:
    read_ms = step.inbox_read_ms
    if wait.kind == "signal" and read_ms is not None and read_ms < (wait.due_ms or 0) <= step.now_ms:
        step.awaits_inbox = True  # Its time was up before it started, but a signal may have come in time.
        return
    step.late_ms += ((wait.kind, step.now_ms - max(wait.due_ms or 0, wait.opened_ms)),)
    _log_end(step, wait, "elapsed" if wait.kind == "sleep" else "timeout")


def _on_wake(step: Step, wake: Wake) -> None:
    if wait := _open(step, wake.call):
        _watch(step, wait)  # A signal of its own goes first, since the parent's has other uses.
    if (wait := _open(step, wake.call)) and wait.forwarded is None:
        if wake.signal and not wait.source:
            _log_signal(step, wake.signal.replace(number=0))
        _wake(step, wait, wake.signal)


def _on_child_woken(step: Step, woken: ChildWoken) -> None:
    if (wait := _open(step, woken.call)) and wait.source:
        _log_end(step, wait, woken.reason, woken.signal)


def _open(step: Step, call: str) -> OpenWait | None:
    wait = step.run.waits.open.get(call) if step.state.run else None
    return wait if wait and wait.kind in TOOL_WAITS else None


def _log_signal(step: Step, signal: NamedSignal) -> None:
    sent = time_of(signal.sent_ms)
    step.log(
        SignalReceived(id=signal.id, name=signal.name, sent=sent, number=signal.number, data=signal.data)
    )


def _log_start(step: Step, wait: Wait, child: str | None = None) -> None:
    step.log(
        WaitStarted(
            at=time_of(step.now_ms),
            call=wait.id,
            tool=wait.tool,
            kind=wait.kind,
            name=wait.name,
            until=wait.until,
            child=child,
        )
    )
    if parent := step.run.sender.parent:
        step.send(parent.session, ChildAsks(parent.call, wait))


def _log_end(step: Step, wait: OpenWait, reason: WakeReason, signal: str = "") -> None:
    name = wait.listed.name if wait.listed else ""
    prompt = _last_steering(step) if reason == "steered" else ""
    step.log(WaitEnded(call=wait.id, tool=wait.tool, reason=reason, name=name, signal=signal, prompt=prompt))
    if parent := step.run.sender.parent:
        step.send(parent.session, ChildWoken(wait.id, reason, signal))


WAITS = dict.fromkeys(
    TOOL_WAITS,
    WaitKind(
        {NamedSignal: _on_signal, Wake: _on_wake, ChildWoken: _on_child_woken},
        watch=_watch,
        expire=_expire,
        cancel=withdraw,
        mirror=_log_start,
    ),
)
