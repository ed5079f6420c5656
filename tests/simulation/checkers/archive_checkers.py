"""The promises of the archive."""

from tests.simulation.load.dice import READ_ON
from wakeline.kernel.types.messages import text_of


def nothing_is_let_go_too_soon(record):
    yield from record.gaps
    for log in record.logs.values():
        for event in log:
            if event.type == "run_failed" and event.kind == "storage":
                yield f"Run {event.run} failed: {event.message}"


def readers_see_no_change(record):
    for session, log in record.logs.items():
        stored = [event for commit in record.commits if commit.session == session for event in commit.events]
        if record.archivings and log != stored:
            yield f"The log of {session} is not read as it was written."
    for each in record.readings:
        # A read does not wait for the replica.
        in_the_end = record.logs.get(each.session, [])[each.after : each.after + len(each.events)]
        if each.events != in_the_end and each.began > record.rewound_at:
            yield f"At {each.began:.3f}, a reader of {each.session} got other events than it has in the end."
    for sent, result in record.resends:
        if result != sent.result:
            yield f"A resend of {sent.text} has the result {result}, not {sent.result}."


def long_results_can_be_read(record):
    for log in record.logs.values():
        answered = {
            each.call for each in log if each.type == "approval_decided" and each.decision == "answer"
        }
        for event in log:
            if event.type == "tool_executed" and event.tool == READ_ON and event.call not in answered:
                text = text_of(event.content)
                if "No result has" in text or (event.outcome == "ok" and "and so on" not in text):
                    yield f"{event.call} of {event.session} reads {text!r}."


def nothing_strays(record):
    yield from (f"{path} is left in the archive." for path in record.strays)


CHECKERS = [nothing_is_let_go_too_soon, readers_see_no_change, long_results_can_be_read, nothing_strays]
