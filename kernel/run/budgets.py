"""Keeps a run within its budget.

A model call first reserves its input and the longest reply that it may give, and its reply is capped at
that. A child gets a share. Both are logged, and the real usage replaces them when they end. A call that does
not fit waits for those in flight, so a call is capped short or refused only when no other is running.
"""

import math
from typing import NamedTuple

from wakeline.kernel.rules import ReplyCaps
from wakeline.kernel.run import billing
from wakeline.kernel.state.run_state import RunState
from wakeline.kernel.state.state import State
from wakeline.kernel.step import BranchStep, Step
from wakeline.kernel.types.budget import Budget, dollars
from wakeline.kernel.types.failures import Failure
from wakeline.kernel.types.messages import Usage
from wakeline.kernel.types.request import ModelRequest
from wakeline.kernel.types.steps import SLEEP

USUAL_CAP = 8192
"""A call with no `max_output_tokens` needs room for a reply this long, and gets more if more is free."""
RAISED_CAP = "raised_cap"
"""The name of a cap above `USUAL_CAP`, as a setting that a provider may refuse: its limit is not known."""
_USUAL_CAPS = ReplyCaps(USUAL_CAP)
# The most that any model writes in one reply.
LONGEST_REPLY = 128_000
SHORTEST_REPLY = 16
_MAX_EXPECTED_REPLY = 1024


class Reservation(NamedTuple):
    """What a call reserves. `cap` limits its reply, if set. `is_short`: the budget has lowered that cap."""

    usage: Usage
    cap: int | None
    is_short: bool


def has_room(step: Step, request: ModelRequest, slot: str) -> bool:
    """Whether the budget covers this call in full, and as much for each other that is about to be made."""
    whole = _priced(step, slot, billing.expected_input(step.state, request), _usual_cap(step, request, slot))
    rivals = sum(
        bool(each.pending and each.run and not each.run.call.is_running) for each in _run_states(step)
    )
    # A shadow leaves room for the answer.
    calls = 1 + rivals + (step.run.branch.purpose == "shadow")
    tokens, usd = _free(step)
    return whole.total_tokens * calls <= tokens and (whole.usd or 0) * calls <= usd


def may_get_refund(step: Step) -> bool:
    """Whether something in flight may yet give a part of the budget back."""
    return any(each.pending or _held(each).total_tokens or _held(each).usd for each in _run_states(step))


def reserve(step: Step, request: ModelRequest, slot: str, *, may_raise_cap: bool) -> Reservation | Failure:
    budget, (tokens, usd) = step.run.plan.budget, _free(step)
    if usd < math.inf and step.rules.unpriced:
        return Failure("invalid_prompt", unpriced(step.rules.unpriced[0]))
    expected, usual = billing.expected_input(step.state, request), _usual_cap(step, request, slot)
    caps = step.rules.reply_caps.get(slot, _USUAL_CAPS)
    own_cap = (request.max_output_tokens or caps.own) if may_raise_cap else usual
    longest = own_cap or LONGEST_REPLY
    # Beyond the usual cap, a call takes only its share, so that the others can start beside it.
    sharers = sum(not (each.run and each.run.call.is_running) for each in _run_states(step))
    cap = max(
        _affordable(step, slot, expected, usual, tokens, usd),
        _affordable(step, slot, expected, longest, tokens / sharers, usd / sharers),
    )
    if caps.highest and cap < longest:
        cap = min(cap, max(usual, caps.highest))
    # A reply that is sure to be cut off is not worth its input.
    last = min(step.state.token_count.output_tokens, _MAX_EXPECTED_REPLY)
    if cap >= min(longest, max(SHORTEST_REPLY, last)):
        is_short = cap < longest
        return Reservation(_priced(step, slot, expected, cap), cap if is_short else own_cap, is_short)
    spent = _spent(step)
    cost = f" and {dollars(spent.usd or 0)}" if usd < math.inf else ""
    return Failure(
        "budget",
        f"The run has used {spent.total_tokens:,} tokens{cost}, and its next model call, of about "
        f"{expected:,} input tokens, does not fit in its budget of {budget}. Resume it with a larger one.",
    )


def has_raised_cap(run: RunState) -> bool:
    """Whether the last call had a cap that neither the agent nor its model chose."""
    reserved = run.call.reserved
    return run.call.is_capped and reserved is not None and reserved.output_tokens > USUAL_CAP


def share(step: Step) -> Budget | None:
    """The budget of a new child: what is free, split evenly among the delegate calls that may start one."""
    if step.run.plan.budget is None:
        return None
    parts = _unstarted_children(step)
    if isinstance(step, BranchStep):
        branches = step.root.state.branches.values()
        parts *= sum(each.purpose == "variant" and each.is_running for each in branches)
    tokens, usd = (round(max(each, 0) / max(parts, 1), 12) for each in _free(step))
    return Budget(
        total_tokens=int(tokens) if tokens < math.inf else None, usd=usd if usd < math.inf else None
    )


def must_wait_for_refund(step: Step) -> bool:
    """Whether a workflow's next child would get under half of an even share, since others hold the rest."""
    calls = step.state.conversation.calls
    running = sum(bool(each.child and not each.is_answered) for each in calls) if step.run.plan.budget else 0
    if not running:
        return False
    held, parts = step.state.conversation.shares, max(_unstarted_children(step), 1)
    return any(
        lent and free / parts < (free + lent) / (running + parts) / 2
        for free, lent in zip(_free(step), (held.total_tokens, held.usd), strict=True)
    )


def _unstarted_children(step: Step) -> int:
    """A workflow's other steps may each lead to a child. A sleep is left out, as it is often a time-out."""
    names = [each.use.tool for each in step.state.conversation.calls if not (each.child or each.result)]
    if step.rules.is_workflow:
        return len(names) - names.count(SLEEP)
    tools = step.rules.call_config(step.state).tools
    return sum(name in tools and tools[name].kind == "delegate" for name in names)


def unpriced(model: str) -> str:
    return (
        f"A budget in `usd` needs the price of {model}, which is not known. Give the model a `price`, "
        "install Wakeline's `prices` extra for those of the large providers, or budget `total_tokens`."
    )


def _usual_cap(step: Step, request: ModelRequest, slot: str) -> int:
    own = step.rules.reply_caps.get(slot, _USUAL_CAPS).own
    return request.max_output_tokens or min(own or USUAL_CAP, USUAL_CAP)


def _affordable(step: Step, slot: str, input_tokens: int, longest: int, tokens: float, usd: float) -> int:
    """How many of `longest` output tokens these amounts pay for."""
    cap = min(longest, tokens - input_tokens)
    if usd < math.inf:
        before, after = (_priced(step, slot, input_tokens, output).usd or 0 for output in (0, longest))
        if after > usd:
            cap = min(cap, longest * (usd - before) / (after - before) if before < usd else 0)
    return int(cap)


def _priced(step: Step, slot: str, input_tokens: int, output_tokens: int) -> Usage:
    usage = Usage(input_tokens, output_tokens, estimated=True)
    if (cost := step.rules.costs.get(slot)) is None:
        return usage
    # Input that is written to a cache costs the most.
    usd = max(cost(usage), cost(usage.replace(cache_write_tokens=input_tokens)))
    return usage.replace(usd=round(usd, 12))


def _run_states(step: Step) -> list[State]:
    """The states of the run and of its open branches."""
    root = (step.root if isinstance(step, BranchStep) else step).state
    states = [root, *(each.state for each in root.branches.values())]
    return [each for each in states if each.run and each.run.id == step.run.id]


def _held(state: State) -> Usage:
    assert state.run is not None
    reserved = state.run.call.reserved if state.run.call.is_running else None
    return state.conversation.shares + (reserved or Usage())


def _spent(step: Step) -> Usage:
    runs = [each.run for each in _run_states(step) if each.run]
    return sum((run.spending.usage + run.spending.forfeited for run in runs), Usage())


def _free(step: Step) -> tuple[float, float]:
    """The tokens and dollars that are neither spent nor reserved. A shadow whose run has ended has none."""
    budget, spenders = step.run.plan.budget, _run_states(step)
    assert budget is not None
    if all(each.run and each.run.branch.purpose for each in spenders):
        return 0, 0
    taken = sum(map(_held, spenders), _spent(step))
    return (
        math.inf if budget.total_tokens is None else budget.total_tokens - taken.total_tokens,
        math.inf if budget.usd is None else budget.usd - (taken.usd or 0),
    )
