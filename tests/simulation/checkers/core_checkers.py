"""The promises, as checks of a `Record`. Each yields what is wrong. They know nothing of the faults."""

from collections import Counter, defaultdict

from tests.simulation.checkers import (
    approval_checkers,
    archive_checkers,
    branch_checkers,
    callback_checkers,
    delay_checkers,
    job_checkers,
    rewind_checkers,
    schedule_checkers,
    spending_checkers,
    team_checkers,
    view_checkers,
    wait_checkers,
    workflow_checkers,
)
from tests.simulation.load.dice import READ_ON, TOO_LONG
from wakeline.kernel.log.visibility import redacted

_EXPECTED_FAILURES = {
    "provider",
    "provider_stream",
    "provider_rate_limited",
    "deadline",
    "max_steps",
    "crash_loop",
    "invalid_output",
    "empty_reply",
    "budget",
    "compaction",
}


def _events(record, *types):
    """A fork's copy of its source's messages belongs to no run, and is left out."""
    return [event for log in record.logs.values() for event in log if event.type in types and event.run]


def _prompts(record):
    return [event for event in _events(record, "user_message") if not (event.correction or event.step)]


def _outcomes(record):
    """For each prompt's text, the last events of the runs that took it in."""
    ends = defaultdict(list)
    for event in _events(record, "run_succeeded", "run_failed", "run_cancelled"):
        ends[event.run].append(event)
    found = defaultdict(list)
    for event in _prompts(record):
        found[event.blocks[0].text] += ends[event.run] or [None]
    return found


def _answers(record, sent):
    return [each for each in record.results if each["prompt"] in sent.entries and each["status"] != "waiting"]


def progress(record):
    for sent in record.sent:
        if not (sent.refusal or sent.result or sent.entries):
            yield f"The sender of {sent.text} still waits."
        for entry in set(sent.entries) - {result["prompt"] for result in _answers(record, sent)}:
            yield f"Entry {entry} of {sent.text} has no result."
        for entry in set(sent.entries if sent.is_bad else ()) - {each["prompt"] for each in record.dead}:
            yield f"The bad entry {entry} is not in the dead stream."
    for key in record.leftovers:
        yield f"{key} is left over."


def one_outcome(record):
    outcomes, waitings = _outcomes(record), _events(record, "run_waiting")
    for sent in record.sent:
        told = {
            (each["run"], each["status"], each["text"]) for each in _answers(record, sent) if "run" in each
        }
        told |= {(sent.result.run, sent.result.status, sent.result.text)} if sent.result else set()
        logged = [end and (end.run, end.type.removeprefix("run_"), end.text) for end in outcomes[sent.text]]
        if sent.due is not None and not logged:
            continue  # See `delay_checkers`.
        if len(logged) > 1 or (told and list(told) != logged):
            yield f"{sent.text} has the outcomes {logged}, and its sender was told {sorted(told)}."
        if logged and sent.is_bad:
            yield f"The bad entry {sent.text} ran."
        for result in _answers(record, sent):
            if "run" not in result and result["failure_kind"] != (
                "invalid_prompt" if sent.is_bad else "busy"
            ):
                yield f"{sent.text} was refused: {result['failure_message']}"
        waits = [each.waiting_for for each in waitings if sent.run in (each.run, *each.joined)]
        if any(result.waiting_for not in waits for result in sent.waits):
            yield f"The sender of {sent.text} was told of a wait that is not logged."
    of_workflows = {run.end.run for run in workflow_checkers.runs(record)}
    for event in _events(record, "run_failed", "branch_failed"):
        is_too_long = event.type == "branch_failed" and event.message == TOO_LONG.message
        if event.kind not in _EXPECTED_FAILURES and not is_too_long and event.run not in of_workflows:
            yield f"{event.branch or event.run} failed as {event.kind}: {event.message}"


def order(record):
    places = {event.blocks[0].text: event.seq for event in _prompts(record)}
    last = {}
    for sent in record.sent:
        # A rejected prompt is not accepted, but a late copy of it may be.
        was_rejected = sent.refusal or any("run" not in result for result in _answers(record, sent))
        if sent.text in places and sent.due is None and not was_rejected:
            if places[sent.text] < last.get((sent.sender, sent.session), 0):
                yield f"{sent.text} overtook an earlier prompt to {sent.session}."
            last[sent.sender, sent.session] = places[sent.text]


def sound_logs(record):
    for finding in record.findings:
        yield f"{finding.session}: {finding.message}"
    for listed in record.listing:
        if listed.session in record.logs and listed.events != len(record.logs[listed.session]):
            yield f"The listing has {listed.events} events for {listed.session}."


def intent_before_effect(record):
    for effect in record.effects:
        if not effect.was_announced:
            yield f"{effect.tool} {effect.call} ran before its intent was stored."
    for call in record.model_calls:
        if not call.intent:
            yield f"A model call of {call.session} began before its intent was stored."
    for intent, count in Counter(call.intent for call in record.model_calls if call.intent).items():
        if count > 1:
            yield f"The intent at {intent.seq} of run {intent.run} led to {count} model calls."


def _rewinds_in(record, session):
    own = (each.events for each in record.commits if each.session == session and record.has_rewinds)
    return {events[-1].seq for events in own if events[0].type == "session_rewound"}


def one_writer(record):
    holders = {}
    for write in record.writes:
        if write.act == "claims":
            holders[write.session] = write.process
        elif write.session not in holders and any(fork.session == write.session for fork in record.forks):
            holders[write.session] = None  # A fork's first commit makes the session, which has no holder yet.
        elif write.seq in _rewinds_in(record, write.session):
            holders[write.session] = None  # Whoever held it before must claim it again.
        elif holders.get(write.session) != write.process:
            yield f"{write.process} appended to {write.session}, which {holders.get(write.session)} held."


def no_silent_repeat(record):
    writes = Counter(effect.call for effect in record.effects if effect.effect == "write")
    for call, count in writes.items():
        if count > 1:
            yield f"The write call {call} ran {count} times."
    keys = {(effect.call, effect.key) for effect in record.effects}
    if not len(keys) == len(dict(keys)) == len({key for _, key in keys}):
        yield "Idempotency keys and calls do not match one to one."
    started = {event.call for event in _events(record, "tool_started")}
    for effect in record.effects:
        if effect.effect != "read" and effect.call not in started:
            yield f"{effect.tool} {effect.call} ran, and the log does not know it."


def _is_result(event):
    return event.type == "child_ended" or event.decision == "answer"


def honest_outcomes(record):
    ran = {effect.call: effect for effect in record.effects}
    given = {event.call for event in _events(record, "child_ended", "approval_decided") if _is_result(event)}
    for event in _events(record, "tool_executed", "tool_reported_late", "tool_blocked"):
        outcome = getattr(event, "outcome", "blocked")
        needs_no_body = (
            event.call in given
            or getattr(event, "record", "")
            or event.tool.startswith(("transfer_to_", "flow.", READ_ON))
        )
        if outcome == "ok" and event.call not in ran and not needs_no_body:
            yield f"{event.call} is logged as done, and never ran."
        if outcome in ("error", "blocked") and event.call in ran and ran[event.call].effect == "write":
            yield f"The write call {event.call} ran, and is logged as {outcome}."


def acceptable_requests(record):
    for call in record.model_calls:
        asked = []
        for message in call.request.messages:
            if [block.call for block in message.blocks if message.role == "tool"] != asked:
                yield f"A request of {call.session} does not pair the calls {asked} with their results."
            asked = [block.call for block in message.blocks if hasattr(block, "arguments")]
        if call.request.messages[-1].role == "assistant":
            yield f"A request of {call.session} ends with the assistant."


def whole_streams(record):
    for sent in record.sent:
        shown, seen = "", []
        for item in sent.items or ():
            if item.type == "delta":
                shown += item.text
            elif item.type == "reset":
                shown = ""
            elif item.type == "progress":
                continue
            elif item.event.branch:
                seen.append(item.event)
            else:
                seen.append(item.event)
                said = "".join(getattr(block, "text", "") for block in getattr(item.event, "blocks", ()))
                if item.type == "assistant_message" and shown != said:
                    yield f"The viewer of {sent.text} saw {shown!r}, and the reply is {said!r}."
                shown = "" if item.type == "assistant_message" else shown
        # The outcome of a delayed prompt that is dropped is in no log.
        if seen and (seen[0].seq or sent.due is None):
            log = record.logs.get(sent.session, [])[seen[0].seq - 1 : seen[-1].seq]
            own = [event for event in log if event.run == seen[0].run and event.type != "commit"]
            if seen != [redacted(event) if event.branch else event for event in own]:
                yield f"The viewer of {sent.text} did not see its run's events."
            if sent.result and seen[-1].type != f"run_{sent.result.status}":
                yield f"The stream of {sent.text} ends with {seen[-1].type}."


def within_rate_limits(record):
    """Among calls that began after the faults: a frozen worker's outlive their share, and start late."""
    limits, spans = record.rate_limits, [each for each in record.spans if not each.was_rough]
    for span in spans if limits else ():
        at_once = sum(each.began <= span.began < each.ended for each in spans)
        if at_once > (limits.concurrent_calls or at_once):
            yield f"{at_once} model calls were in flight at {span.began:.3f}."
        in_a_second = sum(span.began <= each.began < span.began + 1 for each in spans)
        if limits.requests_per_minute and in_a_second * 60 > limits.requests_per_minute:
            yield f"{in_a_second} model calls began in the second from {span.began:.3f}."


def no_surprises(record):
    yield from record.errors


CHECKERS = [
    *(progress, one_outcome, order, sound_logs, intent_before_effect, one_writer, no_silent_repeat),
    *(honest_outcomes, acceptable_requests, whole_streams, within_rate_limits, no_surprises),
    *branch_checkers.CHECKERS,
    *approval_checkers.CHECKERS,
    *team_checkers.CHECKERS,
    *view_checkers.CHECKERS,
    *spending_checkers.CHECKERS,
    *delay_checkers.CHECKERS,
    *schedule_checkers.CHECKERS,
    *wait_checkers.CHECKERS,
    *job_checkers.CHECKERS,
    *callback_checkers.CHECKERS,
    *workflow_checkers.CHECKERS,
    *archive_checkers.CHECKERS,
]
# The others know a prompt or a reply by its words, which a retry says again.
_WITH_REWINDS = [
    *(progress, sound_logs, intent_before_effect, one_writer, no_silent_repeat, honest_outcomes),
    *(acceptable_requests, no_surprises),
    *view_checkers.CHECKERS,
    *archive_checkers.CHECKERS,
    *rewind_checkers.CHECKERS,
]


def check(record):
    """(checker, fault) for all that is wrong."""
    checkers = _WITH_REWINDS if record.has_rewinds else CHECKERS
    return [(checker.__name__, fault) for checker in checkers for fault in checker(record)]
