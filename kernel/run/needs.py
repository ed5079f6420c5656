"""Which agent version a session needs next, and when it is due after its lease is released."""

from wakeline.kernel.rules import Rules
from wakeline.kernel.state.state import Need, State
from wakeline.kernel.state.waits import RETRY
from wakeline.kernel.step import Due, Release
from wakeline.kernel.types.plans import NO_OPTIONS, RunOptions

_LONGEST_REST_MS = 24 * 3600 * 1000
_REREAD_MS = 60_000
"""How soon a session that was left to a newer release is looked at again, in case it was repaired."""


def need_of(state: State, rules: Rules) -> Need | None:
    run = state.run
    if run and run.plan.version:
        return Need(run.agent, run.plan.version, run.id, is_pinned=True)
    if run:
        options = NO_OPTIONS if run.handoffs else run.sender.options
        return _unresolved(state, rules, run.agent, run.id, options)
    if task := rules.task_to_cancel(state):
        return Need(task.agent, "", task.run)
    if state.queue:
        return _unresolved(state, rules, state.queue[0].agent, state.queue[0].run, state.queue[0].wishes)
    return None


def is_met(need: Need, rules: Rules) -> bool:
    is_version = need.version == rules.version or (need.version == "" and rules.is_published)
    return is_version and need.agent == rules.definition.name


def is_passed_on(state: State, need: Need | None) -> bool:
    return state.passed_on is not None and state.passed_on.need in (None, need)


def next_timer(state: State, now_ms: int) -> int | None:
    """The earliest time after `now_ms` in the wait tables of the run and its branches."""
    if state.run is None or not (state.run.waits.open or state.branches):
        return None
    runs = (state.run, *(branch.run for branch in state.branches.values()))
    times = (wait.due_ms or 0 for run in runs for wait in run.waits.open.values())
    return min((due_ms for due_ms in times if due_ms > now_ms), default=None)


def release(state: State, rules: Rules, now_ms: int) -> Release:
    """How to release the session, once no effect is in flight."""
    need, run = need_of(state, rules), state.run
    version = state.passed_on.version if state.passed_on and is_passed_on(state, need) else ""
    if state.passed_on and state.passed_on.need is None:
        return Release(Due("", now_ms), version, now_ms + _REREAD_MS)
    if need is None:
        return Release()
    soonest_ms = now_ms + state.rest_ms
    if run:
        timer_ms, retry = next_timer(state, now_ms), run.waits.open.get(RETRY)
        has_work = not is_met(need, rules) or (state.draining and (retry is None or retry.is_due(now_ms)))
        # A run that only waits for a child stays due too, so that it remains in its own agent's due set.
        at_ms = soonest_ms if has_work else max(timer_ms or now_ms + _LONGEST_REST_MS, soonest_ms)
        # A live-only agent has no due set of its own.
        agent = need.agent if run.plan.replayable or is_passed_on(state, need) else ""
        return Release(Due(agent, at_ms), version, timer_ms)
    if rules.task_to_cancel(state) or state.rest_ms:
        return Release(Due(need.agent, soonest_ms), version)
    front = state.queue[0]
    next_prompt = None if front.cancelled or front.damage else front
    return Release(Due(need.agent, front.accepted_ms), version, front.deadline_ms, next_prompt)


def _unresolved(state: State, rules: Rules, agent: str, run: str, options: RunOptions) -> Need:
    if rules.asks_resolver(options):
        return Need(agent, "", run)
    return Need(agent, options.version or state.newest.get(agent), run, is_pinned=bool(options.version))
