"""Validates, posts and looks up decisions on calls that wait. None of it needs a worker."""

import contextlib
from collections.abc import Mapping
from typing import Any, NamedTuple

from wakeline.kernel.admission.checks import check_count, invalid, quoted
from wakeline.kernel.admission.resolution import Candidate, RunRequest, resolve
from wakeline.kernel.admission.run_options import decision_of
from wakeline.kernel.log.commands import Decision, Prompt
from wakeline.kernel.log.commits import Position
from wakeline.kernel.log.events import ApprovalDecided, ApprovalRequested, HookActed, ToolExecuted
from wakeline.kernel.run.result_size import cut_for_inbox
from wakeline.kernel.types.errors import NotFound, Refused
from wakeline.kernel.types.failures import Failure
from wakeline.kernel.types.limits import Limits
from wakeline.kernel.types.messages import Content, JsonObject
from wakeline.kernel.types.plans import names_custom_resolver
from wakeline.kernel.types.times import ms_of
from wakeline.store.inspection import reads
from wakeline.store.keys import SessionKeys
from wakeline.store.sessions import inbox, log
from wakeline.store.sessions.outbox import Address
from wakeline.store.shared import agents
from wakeline.store.store import Store
from wakeline.workers.background.decisions import check
from wakeline.workers.tools.results.render import Rendered

_FIELDS = {"approve": {"by", "arguments"}, "deny": {"by", "reason"}, "answer": {"by", "result"}}


class FirstDecision(NamedTuple):
    """The decision that won. `result` is an answer's, or None if the log does not have it as it was given."""

    request: ApprovalRequested
    decision: str
    by: str
    arguments: JsonObject | None
    reason: str
    result: tuple[Content, ...] | None


async def accept_with_decisions(
    store: Store, session: str, prompt: Prompt, limits: Limits, reply: Address | None
) -> str:
    """Accepts a prompt, then posts its decisions like any others, so that the first for a call wins."""
    await check(store, store.keys.of(session), prompt.decisions)
    if await log.undecided(store, store.keys.of(session), prompt.wishes.decided):
        await _refuse_a_mismatch(store, store.keys.of(session), prompt)
    run = await inbox.accept(store, session, prompt, limits, reply)
    for decision in prompt.decisions:
        with contextlib.suppress(NotFound):  # It fails the prompt's run, when that is resolved.
            await inbox.settle(store, session, decision)
    return run


async def _refuse_a_mismatch(store: Store, keys: SessionKeys, prompt: Prompt) -> None:
    """A worker resolves the prompt only once the parked run has ended, which is too late for that."""
    version = prompt.wishes.version or await agents.newest_in(
        store, keys.partition, prompt.agent, keys.session
    )
    definition = await agents.readable_definition(store, version)
    pool = [each for each in (await agents.workers(store)).values() if each.runs(version)]
    has_resolver = names_custom_resolver(prompt.wishes) or any(each.replaces_resolver for each in pool)
    if definition is None or definition.name != prompt.agent or has_resolver:
        return
    request = RunRequest(
        agent=prompt.agent,
        target="root",
        options=prompt.wishes,
        has_deadline=prompt.deadline_ms is not None,
        has_history=True,
        continues=not prompt.blocks,
    )
    candidate = Candidate(definition=definition, version=version, target="root", overrides=request.overrides)
    is_embedded = any(each.policy == "embedded" for each in pool)
    refusal = resolve(request, candidate, "embedded" if is_embedded else "persistent")
    if isinstance(refusal, Failure) and refusal.kind == "capability_mismatch":
        raise Refused("capability_mismatch", f"{refusal.message} None of its decisions was applied.")


def answer_of(call: Any, result: Any, limits: Limits, by: Any) -> Decision:
    rendered = Rendered(limits.max_tool_result_bytes).read(result)
    if rendered.problems:
        raise invalid(f"`result` cannot be sent. {next(iter(rendered.problems))} The call still waits.")
    return decision_of(call, "answer", limits, by=by, result=cut_for_inbox(rendered.content, limits))


def decisions_from(decisions: Any, limits: Limits) -> tuple[Decision, ...]:
    if decisions is None:
        return ()
    if not isinstance(decisions, Mapping):
        raise invalid(
            '`decisions` is a dict by call, like {"call_1": "approve", "call_2": {"decision": "deny"}}.'
        )
    check_count("The prompt", len(decisions), "decisions", limits)
    # The answers count towards the prompt's size, so they share it, with room for their escapes.
    share = limits.max_prompt_bytes * 5 // 8 // (len(decisions) or 1)
    limits = limits.replace(max_prompt_bytes=share or 1)
    return tuple(_one(call, each, limits) for call, each in decisions.items())


def _one(call: Any, said: Any, limits: Limits) -> Decision:
    fields = dict(said) if isinstance(said, Mapping) else {"decision": said}
    word = fields.pop("decision", None)
    known = _FIELDS.get(word) if isinstance(word, str) else None
    if known and (unknown := [name for name in fields if name not in known]):
        raise invalid(f"A decision to {word} takes {' and '.join(sorted(known))}, not {quoted(unknown[0])}.")
    if word == "answer" and "result" not in fields:
        raise invalid("A decision to answer needs a `result`.")
    if word == "answer":
        return answer_of(call, fields["result"], limits, fields.get("by"))
    return decision_of(call, word, limits, **(fields if known else {}))


async def first_decision(store: Store, keys: SessionKeys, call: str) -> FirstDecision:
    # The inbox first: a decision leaves it only once it is in the log.
    posted = await reads.posted_decision(store, keys, call)
    head = await reads.existing_head(store, keys)
    events = [
        event
        async for page in log.pages(store, keys, Position(), head.position)
        for event in page
        if getattr(event, "call", None) == call and not event.branch
    ]
    request = next((each for each in reversed(events) if type(each) is ApprovalRequested), None)
    since = [each for each in events if request and each.seq > request.seq]
    first = next((each for each in since if type(each) is ApprovalDecided), None) or posted
    if request is None:
        raise NotFound(f"Call {call!r} waits no more, and its decision is not in the log. Nothing changed.")
    if first is None:
        return await _unlogged(store, request)
    result = posted.result if posted else None
    if not posted and not any(type(each) is HookActed for each in since):
        result = next((each.content for each in since if type(each) is ToolExecuted), None)
    return FirstDecision(request, first.decision, first.by, first.arguments, first.reason, result)


async def _unlogged(store: Store, request: ApprovalRequested) -> FirstDecision:
    """A call whose decision no worker has logged in this session: a child's, or one that lapsed."""
    if request.child:
        with contextlib.suppress(NotFound):  # An ephemeral child may be gone.
            below = await first_decision(store, store.keys.of(request.child), request.call)
            return below._replace(request=request)
    has_expired = request.until and ms_of(request.until) <= store.clock.now_ms()
    return FirstDecision(request, "expired" if has_expired else "withdrawn", "", None, "", None)
