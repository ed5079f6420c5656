"""The promises about budgets and summaries."""

from collections import Counter

from tests.simulation.checkers.branch_checkers import logged_calls
from wakeline.kernel.history.summaries import is_summary
from wakeline.kernel.run.billing import estimated_usage


def budgets_hold(record):
    """By the input of every call that the model answered, whatever the log made of it."""
    starts = {
        event.run: event for log in record.logs.values() for event in log if event.type == "run_started"
    }
    spent = Counter()
    for number, call in logged_calls(record).items():
        started = starts.get(call.intent.run) if number in record.answered else None
        while started:
            spent[started.run] += estimated_usage(call.request, "").input_tokens
            started = started.parent and starts.get(started.parent.run)
    for run, tokens in spent.items():
        budget = starts[run].plan and starts[run].plan.budget
        if budget and tokens > budget.total_tokens:
            yield f"Run {run} used {tokens} tokens of input, with a budget of {budget}."


def summaries_are_used(record):
    """Whichever worker makes a request, it stands on the last summary before it, or on one under trial."""
    for call in logged_calls(record).values():
        log = record.logs[call.session][: call.intent.seq]
        made = [event.summary for event in log if event.type == "context_compacted"]
        # A variant starts from the history as it stands, without the repair that its run is trying.
        if call.intent.purpose != "variant":
            made += _summary_on_trial(
                [each for each in log if each.run == call.intent.run], call.intent.branch
            )
        told = [each.text for each in call.request.messages if is_summary(each)]
        if (
            made
            and call.intent.purpose in (None, "draft", "variant")
            and not (told and told[-1].endswith(made[-1]))
        ):
            yield f"The request at {call.intent.seq} of {call.session} has {told}, and not {made[-1]!r}."


def _summary_on_trial(events, branch):
    """A branch hands a repair with a summary to its run, and keeps any other to itself."""
    written, is_tried = [], False
    for event in events:
        if event.type == "branch_completed" and event.purpose == "summary":
            written = [event.result.strip()]
        elif event.type == "repair_tried" and (event.repair.summary or event.branch in (None, branch)):
            is_tried = bool(event.repair.summary)
        elif event.type == "context_compacted":
            is_tried = False
        elif event.type == "assistant_message" and event.adopted_from:
            is_tried = False  # A draft that is done before its commit ends the trial, and compacts nothing.
    return written if is_tried else []


CHECKERS = [budgets_hold, summaries_are_used]
