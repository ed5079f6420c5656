"""The promises about delayed prompts. Times are those at which Redis stored a commit."""

from collections import defaultdict
from itertools import permutations


def stored(record, *types):
    """The events of these types, each with the time of its commit."""
    return [(event, each.at) for each in record.commits for event in each.events if event.type in types]


def starts(record):
    """For each prompt's text, its messages with their times."""
    found = defaultdict(list)
    for event, at in stored(record, "user_message"):
        if event.run and not (event.correction or event.step):
            found[event.blocks[0].text].append((event, at))
    return found


def _delayed(record):
    return [each for each in record.sent if each.due is not None]


def _told(record, sent):
    """The status and the kind of failure that its sender got, in any way."""
    results = [each for each in record.results if each["prompt"] in (*sent.entries, sent.run)]
    told = {(each["status"], each.get("failure_kind")) for each in results if each["status"] != "waiting"}
    if sent.result:
        told.add((sent.result.status, sent.result.failure and sent.result.failure.kind))
    return told


def delayed_prompts_are_not_early(record):
    started = starts(record)
    for sent in _delayed(record):
        for _, at in started[sent.text]:
            if at < sent.due:
                yield f"{sent.text} was for {sent.due:.3f}, and started at {at:.3f}."
        if sent.was_listed is False:
            yield f"{sent.text} was not listed while it was delayed."


def delayed_prompts_start_once(record):
    """Or never, if its sender is told why."""
    started = starts(record)
    for sent in _delayed(record):
        excuses = [{("cancelled", None)}] * sent.is_taken_back + [{("failed", "busy")}] * (
            sent.on_busy == "reject"
        )
        count, told = len(started[sent.text]), _told(record, sent)
        if count > 1 or (count == 0 and told not in excuses):
            yield f"{sent.text} started {count} times, and its sender was told {told}."


def cancelled_prompts_never_start(record):
    started = starts(record)
    for sent in _delayed(record):
        if sent.cancelled_at < sent.due and started[sent.text]:
            yield f"{sent.text} was cancelled at {sent.cancelled_at:.3f}, before its time, and started."


def order_counts_from_the_time(record):
    """So a delayed prompt holds up none that is sent before its time, and is overtaken by none after."""
    started = starts(record)
    for first, second in permutations([each for each in record.sent if started[each.text]], 2):
        if first.session != second.session or (first.due is None and second.due is None):
            continue
        has_place_by = first.accepted_at if first.due is None else max(first.accepted_at, first.due)
        is_before = has_place_by < (second.at if second.due is None else second.due)
        if is_before and started[first.text][0][0].seq > started[second.text][0][0].seq:
            yield f"{second.text} overtook {first.text}, which had its place by {has_place_by:.3f}."


CHECKERS = [
    *(delayed_prompts_are_not_early, delayed_prompts_start_once),
    *(cancelled_prompts_never_start, order_counts_from_the_time),
]
