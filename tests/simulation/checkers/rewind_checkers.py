"""P11, and what else a rewind promises. They use none of the product's code for rewinds."""

from collections import Counter, defaultdict


def _path(log, seq):
    """The seqs that the conversation has gone through, up to this one."""
    found = set()
    while seq:
        found.add(seq)
        seq = log[seq - 1].to if log[seq - 1].type == "session_rewound" else seq - 1
    return found


def _calls_up_from(record, session, call):
    """The session at the top, and the call with those of the delegates above it."""
    calls = [call]
    while parent := record.children.get(session):
        session = parent.session
        calls.append(parent.call)
    return session, calls


def _seq_of(log, call, kind):
    return max((each.seq for each in log if each.type == kind and each.call == call), default=0)


def _is_left(log, call, seq):
    """Whether a rewind before `seq` has taken the call's result out of the conversation."""
    result = _seq_of(log, call, "tool_executed")
    return 0 < result < seq and result not in _path(log, seq)


def going_back_repeats_no_effect(record):
    events = [each for log in record.logs.values() for each in log]
    approved = {
        each.call for each in events if each.type == "approval_decided" and each.decision == "approve"
    }
    earlier, served = {}, defaultdict(list)
    for event in (each for each in events if each.type == "tool_executed" and each.record):
        served[event.record].append((event.session, event.call))
    for effect in (each for each in record.effects if each.effect != "read"):
        root, calls = _calls_up_from(record, effect.session, effect.call)
        log, same = record.logs[root], earlier.setdefault((root, effect.tool, effect.word), {})
        began = _seq_of(log, calls[-1], "tool_started")
        for call, above in same.items():
            # Its result may be back in the conversation, as the recorded one of a later call.
            tops = [
                above[-1],
                *(_calls_up_from(record, *each)[1][-1] for name in above for each in served[name]),
            ]
            is_left = all(
                _is_left(log, top, began) for top in tops if _seq_of(log, top, "tool_executed") < began
            )
            is_first = _is_left(log, above[-1], began) and _is_first_turn(log, began)
            if is_left and is_first and approved.isdisjoint(calls):
                yield f"{effect.tool} {effect.word!r} ran as {call}, and after a rewind as {effect.call}."
        same[effect.call] = calls


def _is_first_turn(log, seq):
    """Records last until the second prompt after the rewind."""
    path = sorted(_path(log, seq))
    last = max(each for each in path if log[each - 1].type == "session_rewound")
    return sum(log[each - 1].type == "user_message" for each in path if each > last) <= 1


def records_are_true_and_serve_once(record):
    results, words, served = {}, {}, Counter()
    for event in (each for log in record.logs.values() for each in log):
        if event.type in ("tool_executed", "tool_reported_late") and event.outcome == "ok":
            results[event.call] = event
        for use in getattr(event, "blocks", ()) if event.type != "step_scheduled" else [event]:
            if hasattr(use, "arguments"):
                words[use.call] = use.tool, use.arguments
    for event in (each for each in results.values() if getattr(each, "record", "")):
        first = results.get(event.record)
        if not first or (first.content, words[first.call]) != (event.content, words[event.call]):
            yield f"{event.call} has got a result that is not that of the same call."
        root, calls = _calls_up_from(record, event.session, event.call)
        served[results.get(calls[-1], event).run, root, event.record] += 1
    for (run, _, name), count in served.items():
        if count > 1:
            yield f"The record {name} has served {count} times in {run}."


def conversations_follow_rewinds(record):
    for session in record.transcripts.keys() - record.children.keys():
        log, path = record.logs[session], _path(record.logs[session], len(record.logs[session]))
        wanted = [each.blocks for each in log if each.type == "user_message" and each.seq in path]
        if [each.blocks for each in record.transcripts[session] if each.role == "user"] != wanted:
            yield f"The transcript of {session} does not follow its rewinds."
    for call in record.model_calls:
        log, intent = record.logs.get(call.session, []), call.intent
        is_kept = any(each.type == "commit" and each.id == intent.commit for each in log)
        if not is_kept or intent.branch or call.session in record.children:
            continue
        path = [log[seq - 1] for seq in sorted(_path(log, intent.seq))]
        if any(each.type == "context_compacted" for each in path):
            continue
        said = [each.text for each in call.request.messages if each.role == "user"]
        prompts = [each.blocks[0].text for each in path if each.type == "user_message"]
        if [each for each in said if not each.startswith("[")] != prompts:
            yield f"The request at {intent.seq} of {call.session} has the prompts {said}, and not {prompts}."
        rewinds = [each for each in path if each.type == "session_rewound"]
        effects = [each for rewind in rewinds[-1:] for each in rewind.records if each.outcome != "error"]
        if any(next(iter(each.arguments.values())) not in "".join(said) for each in effects):
            yield f"The request at {intent.seq} of {call.session} does not tell of all effects."


def a_retry_loses_no_prompt(record):
    for log in record.logs.values():
        for event in (each for each in log if each.type == "session_rewound" and each.retried):
            later = (each.type for each in log[event.seq :])
            if (
                next((each for each in later if each in ("user_message", "session_rewound")), None)
                != "user_message"
            ):
                yield f"The retry at {event.seq} of {event.session} has sent no prompt."


CHECKERS = [
    going_back_repeats_no_effect,
    records_are_true_and_serve_once,
    conversations_follow_rewinds,
    a_retry_loses_no_prompt,
]
