"""The promises about branches. A word `wN` was said by model call N, so each can be traced to its branch."""

import json
import re
from collections import Counter, defaultdict

_FINAL = ("committed", "discarded", "failed", "cancelled")
_MOVES = {f"branch_{status}": status for status in ("scheduled", "completed", *_FINAL)}


def speakers(value):
    return {int(number) for number in re.findall(r"\bw(\d+)\b", repr(value).replace("\\n", " "))}


def moves(log):
    """For each branch, the events that set its status, each with that status."""
    found = defaultdict(list)
    for event in log:
        if event.type in _MOVES:
            found[event.branch].append((_MOVES[event.type], event))
    return found


def logged_calls(record):
    """The model calls by number, but for those whose intent a failover has undone."""
    commits = {event.id for log in record.logs.values() for event in log if event.type == "commit"}
    return {
        number: call
        for number, call in enumerate(record.model_calls)
        if call.intent and call.intent.commit in commits
    }


def _ends(record):
    return {
        (session, branch): steps[-1]
        for session, log in record.logs.items()
        for branch, steps in moves(log).items()
    }


def _own_since(record):
    """For each call that is the run's own or has become so, the seq from which it is."""
    ends, found = _ends(record), {}
    for number, call in logged_calls(record).items():
        status, end = ends.get((call.session, call.intent.branch), (None, None))
        if call.intent.branch is None or status == "committed":
            found[number] = end.seq if end else 0
    return found


def losers_are_not_heard(record):
    calls, own_since = logged_calls(record), _own_since(record)
    # A router's words and a plan's are not the answer, even when they are committed.
    answers = {number for number in own_since if calls[number].intent.purpose in (None, "draft", "variant")}
    said = answers | {number for number in own_since if calls[number].intent.purpose == "plan"}
    # Committed notes are in the instructions, which are logged where a hook has edited them.
    notes = {number for number in own_since if calls[number].intent.purpose == "thought"}
    places = [(f"The transcript of {session}", each, said) for session, each in record.transcripts.items()]
    places += [(f"The result for {each['prompt']}", each["text"], answers) for each in record.results]
    places += [(f"The live stream of {each.session}", each.text, answers) for each in record.tokens]
    for sent in record.sent:
        items, viewer = sent.items or [], f"The stream of {sent.text}"
        places.append((f"The result of {sent.text}", [sent.result, sent.waits], answers))
        places.append((viewer, [item.text for item in items if item.type == "delta"], answers))
        events = [item.event for item in items if hasattr(item, "event")]
        places.append((viewer, [event for event in events if not event.branch], said | notes))
        # The provider's id of a reply is no text.
        shown = [re.sub("response_id='.*?'", "", repr(event)) for event in events if event.branch]
        places.append((f"{viewer}, in a branch's events,", shown, set()))
    for place, value, allowed in places:
        for number in sorted(speakers(value) - allowed):
            yield f"{place} has a word of {_named(record, number)}."
    for asker, call in calls.items():
        for number in sorted(speakers([call.request.instructions, call.request.messages])):
            other = calls.get(number)
            is_adopted = number in own_since and (
                other.session != call.session or own_since[number] < call.intent.seq
            )
            is_its_own = other and (other.session, other.intent.branch) == (call.session, call.intent.branch)
            if not (is_adopted or is_its_own):
                yield f"The request of {_named(record, asker)} has a word of {_named(record, number)}."


def branches_only_read(record):
    own_since = _own_since(record)
    for effect in (each for each in record.effects if not each.is_step):
        [number] = speakers(effect.word)
        intent = record.model_calls[number].intent
        if intent is None or intent.branch is None:
            continue
        was_committed = intent.branch in effect.committed and (number in own_since or effect.effect == "read")
        if not was_committed and (intent.purpose, effect.effect) != ("variant", "read"):
            yield f"The {effect.effect} tool {effect.tool} ran for {_named(record, number)}, with no commit."


def one_winner(record):
    ends, winners = _ends(record), defaultdict(set)
    for choice in record.choices:
        status, end = ends[choice.session, choice.branch]
        if status == ("committed" if choice.commits else "discarded"):
            truth = "done"
        else:
            truth = "stale_branch" if getattr(end, "reason", None) == "stale" else "settled_branch"
        if choice.told == "ruled out":
            # Its rival was pending, and may have come to nothing since.
            if not any(_contradict(choice, rival) for rival in record.choices):
                yield f"{choice} was refused, though no choice contradicts it."
        elif (choice.told, choice.run) != (truth, end.run):
            yield f"{choice} does not agree with the log, where the branch is {status}."
        if choice.commits and choice.told == "done":
            winners[choice.run].add(choice.branch)
    for run, branches in winners.items():
        if len(branches) > 1:
            yield f"In run {run}, each of {sorted(branches)} was told that it won."
    for (session, branch), (status, end) in ends.items():
        if (end.purpose, status) == ("variant", "committed") and branch not in winners[end.run]:
            yield f"Variant {branch} of {session} is committed, and nobody was told that it won."


def _contradict(one, other):
    if one.run != other.run:
        return False
    return one.commits != other.commits if one.branch == other.branch else one.commits and other.commits


def choices_hold(record):
    """A variant may expire or go stale under a choice only if the choice came after its worker's claim."""
    ends = _ends(record)
    for signal in record.signals:
        choice = json.loads(signal.text)
        _, end = ends.get((signal.session, choice.get("branch")), (None, None))
        if getattr(end, "reason", None) not in ("expired", "stale"):
            continue
        writes = [write for write in record.writes if write.session == signal.session]
        ended = next(write.number for write in writes if write.seq > end.seq)
        if any(write.act == "claims" and signal.number < write.number < ended for write in writes):
            yield f"{end.branch} of {signal.session} is {end.reason}, though {choice} was stored."


def one_final_status(record):
    for session, log in record.logs.items():
        for branch, steps in moves(log).items():
            statuses = [status for status, _ in steps]
            if statuses[:-1] not in (["scheduled"], ["scheduled", "completed"]) or statuses[-1] not in _FINAL:
                yield f"Branch {branch} of {session} goes through {statuses}."
    wins = Counter(
        end.run for status, end in _ends(record).values() if (end.purpose, status) == ("variant", "committed")
    )
    yield from (f"Run {run} has {count} committed variants." for run, count in wins.items() if count > 1)


def replies_are_kept(record):
    """Once a branch's reply is logged, only a move to another state may bring its question up again.

    So may a later compaction, whose first part can be no more than the prompt that the earlier one kept.
    """
    calls = logged_calls(record)
    for session, log in record.logs.items():
        for reply in (event for event in log if event.type == "assistant_message" and event.branch):
            first = record.model_calls[int(reply.response_id[1:])]
            ends = {"state_changed", "context_compacted" if first.intent.purpose == "summary" else None}
            until = next((each.seq for each in log if each.seq > reply.seq and each.type in ends), len(log))
            for number, call in calls.items():
                intent = call.intent
                if (call.session, intent.run) != (session, reply.run) or not reply.seq < intent.seq < until:
                    continue
                if (intent.purpose, call.request) == (first.intent.purpose, first.request):
                    yield f"{reply.branch} had its reply, and {_named(record, number)} asks the same again."


def true_forks(record):
    for fork in record.forks:
        forked, *rest = record.logs[fork.session]
        source = record.logs.get(fork.source, [])
        if (forked.source, forked.source_seq) != (fork.source, fork.at or forked.source_seq):
            yield f"{fork} is logged as {forked}."
        if forked.source_seq > len(source):
            yield f"{fork} is from {forked.source_seq}, which its source never reached."
        if any(event.type == "context_compacted" for event in source[: forked.source_seq]):
            continue  # It starts from the summary.
        copied = _said(event for event in rest if event.run is None)
        original = _said(event for event in source[: forked.source_seq] if event.branch is None)
        # A reply that was asked for again is in the source's transcript only.
        remaining = iter(original)
        if not all(each in remaining for each in copied) or any(
            each not in copied for each in original if each[0] == "user_message"
        ):
            yield f"{fork} starts with {copied}, and its source had {original}."


def _said(events):
    """A call's arguments are left out, since a person may have edited them after the reply was logged."""
    return [
        (event.type, [getattr(block, "call", block) for block in event.blocks])
        for event in events
        if hasattr(event, "blocks")
    ]


def _named(record, number):
    call = record.model_calls[number]
    owner = f"{call.intent.purpose} {call.intent.branch}" if call.intent and call.intent.branch else "a run"
    return f"call {number} ({owner} of {call.session})"


CHECKERS = [
    *(losers_are_not_heard, branches_only_read, one_winner, choices_hold, one_final_status),
    *(replies_are_kept, true_forks),
]
