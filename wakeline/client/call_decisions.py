"""A person's decisions, checked and posted. None of it needs a worker."""

import contextlib
from collections.abc import Mapping
from typing import Any

from wakeline.kernel.admission.checks import invalid, shown
from wakeline.kernel.admission.run_options import decision_of
from wakeline.kernel.log.commands import Decision, Prompt
from wakeline.kernel.types.errors import NotFound
from wakeline.kernel.types.limits import Limits
from wakeline.store.sessions import inbox
from wakeline.store.store import Store
from wakeline.workers.background.decisions import check
from wakeline.workers.tools.results import can_be_shown, render

_FIELDS = {"approve": {"by", "arguments"}, "deny": {"by", "reason"}, "answer": {"by", "result"}}


async def accept_with_decisions(store: Store, session: str, prompt: Prompt, limits: Limits) -> str:
    """They are posted as any others are, so that the first for a call wins whichever way it came."""
    await check(store, store.keys.of(session), prompt.decisions)
    run = await inbox.accept(store, session, prompt, limits)
    for decision in prompt.decisions:
        with contextlib.suppress(NotFound):  # It fails the prompt's run, when that is resolved.
            await inbox.decide(store, session, decision)
    return run


def answer_of(call: Any, result: Any, limits: Limits, by: Any) -> Decision:
    if not can_be_shown(result):
        raise invalid(f"`result` is {shown(result)}, which has no JSON form. The call still waits.")
    return decision_of(call, "answer", limits, by=by, result=render(result, limits.max_tool_result_bytes))


def decisions_from(decisions: Any, limits: Limits) -> tuple[Decision, ...]:
    if decisions is None:
        return ()
    if not isinstance(decisions, Mapping):
        raise invalid(
            '`decisions` is a dict by call, like {"call_1": "approve", "call_2": {"decision": "deny"}}.'
        )
    return tuple(_one(call, each, limits) for call, each in decisions.items())


def _one(call: Any, said: Any, limits: Limits) -> Decision:
    fields = dict(said) if isinstance(said, Mapping) else {"decision": said}
    word = fields.pop("decision", None)
    known = _FIELDS.get(word) if isinstance(word, str) else None
    if known and (unknown := [name for name in fields if name not in known]):
        raise invalid(f"A decision to {word} takes {' and '.join(sorted(known))}, not {shown(unknown[0])}.")
    if word == "answer" and "result" not in fields:
        raise invalid("A decision to answer needs a `result`.")
    if word == "answer":
        return answer_of(call, fields["result"], limits, fields.get("by"))
    return decision_of(call, word, limits, **(fields if known else {}))
