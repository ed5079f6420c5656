"""Which agent, at which version, a session needs next, and when."""

from wakeline.kernel.log.commands import Prompt
from wakeline.kernel.state.state import State
from wakeline.kernel.step import Rules
from wakeline.kernel.types.messages import Value
from wakeline.kernel.types.plans import RunOptions

_LONGEST_REST_MS = 24 * 3600 * 1000


class Need(Value, frozen=True):
    """`version` is empty if any will do, and None while the agent's newest is not known.

    `is_pinned`: it is this version or none, whatever is deployed later.
    """

    agent: str
    version: str | None
    run: str
    is_pinned: bool = False


class Due(Value, frozen=True):
    """When a session next needs a worker, and one that serves which agent."""

    agent: str
    at_ms: int


def need_of(state: State, rules: Rules) -> Need | None:
    run = state.run
    if run and run.version:
        return Need(run.agent, run.version, run.id, is_pinned=True)
    if run:
        return _unresolved(state, rules, run.agent, run.id, RunOptions() if run.handoffs else run.wishes)
    if state.abandoned:
        return Need(state.abandoned.agent, "", state.abandoned.run)
    if state.queue:
        return _unresolved(state, rules, state.queue[0].agent, state.queue[0].run, state.queue[0].wishes)
    return None


def is_met(need: Need, rules: Rules) -> bool:
    is_version = need.version == rules.version or (need.version == "" and rules.is_published)
    return is_version and need.agent == rules.definition.name


def next_timer(state: State, now_ms: int) -> int | None:
    """When a retry, a look at the line, an expiry or the deadline next comes, after the step at `now_ms`."""
    run = state.run
    if run is None:
        return None
    if not (
        run.retry_ms or run.expires_ms or run.deadline_ms or run.deferred_on or run.asks or state.branches
    ):
        return None
    times = [run.retry_ms, run.expires_ms, run.deadline_ms or 0]
    times += [branch.run.retry_ms for branch in state.branches.values()]
    states = [state, *(branch.state for branch in state.branches.values())]
    times += [each.check_ms or 0 for each in states if each.run and each.run.deferred_on]
    times += [ask.expires_ms for ask in run.asks.values()]
    return min((at_ms for at_ms in times if at_ms > now_ms), default=None)


def next_to_start(state: State) -> Prompt | None:
    """The prompt at the front, if all that the session needs is a turn for it."""
    if state.run or state.abandoned or not state.queue:
        return None
    return None if state.queue[0].cancelled or state.queue[0].damage else state.queue[0]


def next_due(state: State, rules: Rules, now_ms: int) -> Due | None:
    """With no effect in flight."""
    need, run = need_of(state, rules), state.run
    if need is None:
        return None
    if run is None:
        return Due(need.agent, now_ms if state.abandoned else state.queue[0].accepted_ms)
    has_work = not is_met(need, rules) or (state.draining and run.retry_ms <= now_ms)
    # A run that only waits for a child stays due too, so that it keeps its place with its own agent.
    return Due(need.agent, now_ms if has_work else next_timer(state, now_ms) or now_ms + _LONGEST_REST_MS)


def _unresolved(state: State, rules: Rules, agent: str, run: str, wishes: RunOptions) -> Need:
    if rules.asks_resolver(wishes):
        return Need(agent, "", run)
    return Need(agent, wishes.version or state.newest.get(agent), run, is_pinned=bool(wishes.version))
