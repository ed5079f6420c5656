"""The promises about long tools: their checkpoints and their progress."""

import re


def reruns_go_on_from_the_checkpoint(record):
    """That is, from the furthest that was stored when the worker took the session, or from a later one."""
    for job in record.jobs:
        saved = [each.value for each in record.checkpoints if each.number <= job.seen]
        furthest = max((each["step"] for each in saved if each["job"] == job.call), default=-1)
        if (job.found["step"] if job.found else -1) < furthest:
            yield f"{job.call} had stored step {furthest}, and ran again from {job.found}."
        if job.found and not any(job.found in each.saved for each in record.jobs if each.call == job.call):
            yield f"{job.call} found {job.found}, which it never saved."


def progress_is_only_shown(record):
    for session, log in record.logs.items() if record.jobs else ():
        if found := re.search(r"<progress .*?>|'job': ", repr(log)):
            yield f"The log of {session} has {found[0]}."
    for sent in record.sent:
        ended = set()
        for item in sent.items or ():
            if item.type == "tool_executed":
                ended.add(item.event.call)
            elif item.type == "progress" and (item.call in ended or item.call not in item.value):
                yield f"The viewer of {sent.text} got {item.value} for {item.call}, with {ended} ended."


CHECKERS = [reruns_go_on_from_the_checkpoint, progress_is_only_shown]
