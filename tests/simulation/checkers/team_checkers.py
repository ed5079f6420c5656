"""The promises about children, handoffs and versions. Instructions name their agent and edition."""

import json
import math
import re
from collections import defaultdict

from wakeline.kernel.types.messages import text_of

_ENDS = ("run_succeeded", "run_failed", "run_cancelled")


def events_of(record, *types):
    return [event for log in record.logs.values() for event in log if event.type in types]


def end_of(record, child):
    return next((event for event in record.logs.get(child, ()) if event.type in _ENDS), None)


def starts(record):
    """A variant's are logged again when it is committed."""
    return [event for event in events_of(record, "child_started") if not event.adopted_from]


def children_start_once(record):
    wanted, found = defaultdict(list), defaultdict(list)
    for event in starts(record):
        wanted[event.session, event.call].append((event.child, event.agent))
    for event in events_of(record, "run_started"):
        if event.parent:
            found[event.parent.session, event.parent.call].append((event.session, event.agent))
    for session, call in sorted(wanted.keys() | found.keys()):
        if len(wanted[session, call]) != 1 or wanted[session, call] != found[session, call]:
            yield f"{call} of {session} starts {wanted[session, call]}, and {found[session, call]} ran."
    for child, parent in record.children.items():
        if parent.ephemeral != (child in record.removed):
            yield f"{child} is {'still there' if parent.ephemeral else 'gone'}."


def results_reach_parents(record):
    heard = {event.call: event for event in events_of(record, "child_ended")}
    results = {event.call: event for event in events_of(record, "tool_executed") if event.run}
    succeeded = {event.run for event in events_of(record, "run_succeeded")}
    # The oracle checks what a workflow is told.
    steps = {event.call for event in events_of(record, "step_scheduled")}
    for start in events_of(record, "child_started"):
        end, news = end_of(record, start.child), heard.get(start.call)
        if end is None:
            yield f"{start.child} has no outcome."
        elif news and f"run_{news.status}" != end.type:
            yield f"{start.child} has {end.type}, and its parent heard {news.status}."
        elif start.run in succeeded and not start.branch and start.call not in steps:
            result, is_good = results[start.call], end.type == "run_succeeded"
            said = (end.text or "The delegate gave an empty answer.") if is_good else "The delegate"
            is_told = text_of(result.content).startswith(said)
            if not (news and is_told and result.outcome == ("ok" if is_good else "error")):
                yield f"{start.child} has {end.type} with {end.text!r}, and its parent has {result}."


def abandoned(record):
    """The children whose parent, or its branch, ended before them."""
    heard = {event.child for event in events_of(record, "child_ended")}
    return [event.child for event in starts(record) if event.child not in heard]


def cancels_reach_descendants(record):
    """A child may still end by itself, but not after a claim that finds the cancel."""
    for child in abandoned(record):
        end = end_of(record, child)
        if end is None or end.type == "run_cancelled" or getattr(end, "kind", "") == "crash_loop":
            continue
        posted = [each for each in record.signals if each.session == child]
        cancels = [each.number for each in posted if json.loads(each.text)["type"] == "cancel"]
        writes = [write for write in record.writes if write.session == child]
        ended = next(write.number for write in writes if write.seq > end.seq)
        if not cancels and child not in record.removed:
            yield f"{child} has {end.type}, and got no cancel when its parent ended."
        elif cancels and any(write.act == "claims" and cancels[0] < write.number < ended for write in writes):
            yield f"{child} has {end.type}, though it had a cancel."


def plans(log):
    """For each event, the version that its run has by then."""
    version = None
    for event in log:
        if event.type in ("run_started", "run_resolved", "handed_off"):
            version = getattr(event, "plan", None) and event.plan.version
        yield version


def runs_keep_their_version(record):
    if not record.versions:
        return
    planned = {session: list(plans(log)) for session, log in record.logs.items()}
    for session, log in record.logs.items():
        agent = None
        for event, before, version in zip(log, [None, *planned[session]], planned[session], strict=False):
            if event.type in ("run_started", "handed_off"):
                agent = event.agent
            if event.type == "run_resolved" and before:
                yield f"Run {event.run} gets a second plan at {event.seq}, with no handoff."
            if event.type != "reasoning_started":
                continue
            if (event.version, agent) != (version, record.versions[version][0]):
                yield f"Run {event.run} of {agent} has the version {version}, and asks as {event.version}."
    commits = {event.id for event in events_of(record, "commit")}
    for session, request, intent in record.model_calls:
        if intent and intent.commit in commits:
            wanted = record.versions[planned[session][intent.seq - 1]]
            for found in set(re.findall(r"<(\w+) (\w+)>", request.instructions)) - {wanted}:
                yield f"Run {intent.run} is of {wanted}, and got the instructions of {found}."


def new_runs_get_the_newest(record):
    """That is, not a deploy that a later one had wholly replaced when the prompt was sent."""
    sent = {each.text: each for each in record.sent}
    prompts = {event.run: event for event in events_of(record, "user_message")[::-1]}
    for start in events_of(record, "run_started") if record.versions else ():
        prompt = sent.get(text_of(prompts[start.run].blocks))
        if prompt is None or start.version is None:
            continue
        agent, edition = record.versions[start.version]
        deploys = [each for each in record.deploys if agent in each.agents]
        lasting = [each.began for each in deploys if each.ended < prompt.at and not each.is_gone()]
        current = {each.edition for each in deploys if each.ended > max(lasting, default=-math.inf)}
        if start.version != prompt.version if prompt.version else edition not in current:
            yield f"{prompt.text} ran on edition {edition}, and not on {prompt.version or sorted(current)}."


CHECKERS = [
    *(children_start_once, results_reach_parents, cancels_reach_descendants),
    *(runs_keep_their_version, new_runs_get_the_newest),
]
