"""The promises about `reply_to` and webhooks. What had died has been resent by now."""

from collections import defaultdict

from tests.simulation.checkers.delay_checkers import starts


def _identity(result):
    return tuple(sorted(result.items()))


def results_reach_their_stream(record):
    final = [each for each in record.replies if each["status"] != "waiting"]
    for sent in record.sent:
        told = {(each["status"], each["text"]) for each in final if each.get("key") == sent.text}
        if sent.has_reply_to and sent.result and told != {(sent.result.status, sent.result.text)}:
            yield f"{sent.text} has {sent.result.status}, and its stream has {told}."
        for entry in set(sent.entries if sent.has_reply_to else ()) - {each["prompt"] for each in final}:
            yield f"Entry {entry} of {sent.text} has no result on its stream."
    if any(each.value and each.value["spec"].get("reply_to") for each in record.schedule_states):
        for event, _ in starts(record)["tick beat"]:
            if not any(each.get("run") == event.run for each in final):
                yield f"The tick's run {event.run} has no result on its stream."


def results_reach_the_webhook(record):
    taken = {_identity(each.result) for each in record.hook_posts if each.is_taken}
    for result in record.replies:
        if _identity(result) not in taken:
            yield f"The receiver never took {result}."


def one_id_for_each_result(record):
    ids, results = defaultdict(set), defaultdict(set)
    for post in record.hook_posts:
        ids[_identity(post.result)].add(post.id)
        results[post.id].add(_identity(post.result))
    yield from (f"{dict(result)} came as {sorted(each)}." for result, each in ids.items() if len(each) > 1)
    yield from (f"{id} came with {sorted(each)}." for id, each in results.items() if len(each) > 1)


CHECKERS = [results_reach_their_stream, results_reach_the_webhook, one_id_for_each_result]
