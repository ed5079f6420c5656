"""The promises about workflows. Each run is compared with the same function on plain asyncio."""

import json
from collections import Counter
from typing import NamedTuple

from tests.simulation.checkers.team_checkers import end_of, events_of
from tests.simulation.workflows.plain import ENDS, Ending, run_plainly
from tests.simulation.workflows.programs import first_cause


class Run(NamedTuple):
    """`ending` is the plain function's. It is None if a resume has nothing to go on from."""

    events: list
    ending: Ending | None
    cancels: list
    """Those that are in force, which may be an earlier run's."""

    @property
    def end(self):
        return self.events[-1]

    def of(self, *types):
        return [event for event in self.events if event.type in types]


def _is_planned(events):
    return any(getattr(event, "plan", None) for event in events)


def _runs_of(record, log):
    text, history, may_resume = None, [], False
    for start in (event for event in log if event.type == "run_started" and event.agent == "program"):
        own = [event for event in log[start.seq - 1 :] if event.run == start.run and event.type != "commit"]
        own = own[: next((place for place, event in enumerate(own, 1) if event.type in ENDS), None)]
        if not start.resumed:
            prompt = next(event for event in log if event.type == "user_message" and event.run == start.run)
            text, history, may_resume = prompt.blocks[0].text, [], True
        # After a success, a resume only repeats the answer. No function is left to get its cancel.
        has_answer = any(event.type == "run_succeeded" for event in history)
        if not may_resume or (has_answer and _outcome(own[-1]) == "cancelled"):
            yield Run(own, None, [])
            continue
        history += own
        cancels = [event for event in history if event.type == "workflow_cancelled"]
        if _is_planned(own):
            yield Run(own, run_plainly(record, text, history), cancels)
            may_resume = not getattr(own[-1], "final", False)
        else:  # Its function never ran, and a resume may start it.
            yield Run(own, None, [])
        if cancels and _outcome(own[-1]) == "cancelled":
            may_resume = not any(
                each.type == "step_scheduled" and each.seq > cancels[0].seq for each in history
            )
            history = [event for event in history if event not in cancels]


def runs(record):
    if record.workflow_runs is None:
        record.workflow_runs = [run for log in record.logs.values() for run in _runs_of(record, log)]
    return record.workflow_runs


def _outcome(end):
    """A deadline reaches the function as a cancel."""
    kind = getattr(end, "kind", None)
    return {"deadline": "cancelled", "workflow": "failed"}.get(kind, kind) or end.type.removeprefix("run_")


def _is_cut_short(run):
    """Whether it may have been ended from outside. `one_cancel_lets_it_clean_up` asks if that was right."""
    is_open_to_it = run.cancels or not (run.ending and _is_planned(run.events))
    return _outcome(run.end) == "crash_loop" or (_outcome(run.end) == "cancelled" and is_open_to_it)


def same_as_plain(record):
    for run in runs(record):
        end, plain, where = run.end, run.ending, f"Run {run.end.run} of {run.end.session}"
        if plain is None:
            if run.of("step_scheduled") or not (_outcome(end) == "invalid_prompt" or _is_cut_short(run)):
                yield f"{where} has nothing to go on from, and ends with {end}."
            continue
        yield from (f"{where} {fault}." for fault in plain.faults)
        if _is_cut_short(run):
            continue
        yield from (
            f"{where} cancels {each.call} for no reason." for each in plain.dropped if each.run == end.run
        )
        if plain.status != _outcome(end):
            is_same = False
        elif plain.status == "failed":
            is_same = type(first_cause(plain.value)).__name__.removesuffix("Error") in end.message
        else:
            is_same = json.dumps(plain.value) == json.dumps(getattr(end, "output", None))
        if not is_same:
            yield f"{where} ends with {end}, and the plain function as {plain.status}: {plain.value!r}."


def one_cancel_lets_it_clean_up(record):
    """Only a second cancel ends a run whose function would go on, or would not end as cancelled."""
    for run in runs(record):
        is_stopped = _outcome(run.end) == "cancelled" and run.cancels
        if is_stopped and run.ending.status != "cancelled" and not _had_second_cancel(record, run):
            yield f"Run {run.end.run} had one cancel, and ended while its function was {run.ending.status}."


def never_nondeterministic(record):
    for event in events_of(record, "run_failed"):
        if event.kind == "nondeterministic":
            yield f"Run {event.run} has unchanged code, and failed with: {event.message}"


def steps_write_once(record):
    """Under whatever call, and in whatever run. A step's word has its place in the program before a `=`."""
    writes = Counter(
        each.word.partition("=")[0] for each in record.effects if each.is_step and each.effect == "write"
    )
    yield from (f"The write step {step} ran {count} times." for step, count in writes.items() if count > 1)
    keys = {(each.word.partition("=")[0], each.key) for each in record.effects if each.tool == "book"}
    if len(keys) != len(dict(keys)):
        yield f"An idempotent step has run under two keys: {sorted(keys)}."


def children_end_first(record):
    """Unless the parent is ended from outside. Then they end later, as `results_reach_parents` checks."""
    stored = {(each.session, event.seq): each.number for each in record.commits for event in each.events}
    for run in runs(record):
        for start in run.of("child_started") if _outcome(run.end) != "crash_loop" else ():
            end = end_of(record, start.child)
            is_late = end is None or stored[start.child, end.seq] > stored[start.session, run.end.seq]
            if is_late and not _had_second_cancel(record, run):
                yield f"{start.child} outlives its parent's run {start.run}."


def _had_second_cancel(record, run):
    posted = [json.loads(each.text) for each in record.signals]
    causes = {
        each.get("id", "") for each in posted if (each["type"], each.get("run")) == ("cancel", run.end.run)
    }
    return len(causes | {each.id for each in run.cancels}) > 1


def _tokens(usage):
    return usage.input_tokens + usage.output_tokens if usage else 0


def usage_adds_up(record):
    for run in runs(record):
        spent = sum(_tokens(end_of(record, each.child).usage) for each in run.of("child_ended"))
        if _tokens(run.end.usage) != spent:
            yield f"Run {run.end.run} has used {run.end.usage}, and its children {spent} tokens."


def resumes_are_answered(record):
    ends = {run.end.run: run.end for run in runs(record)}
    for sent in record.resumes:
        end = ends.get(sent.run)
        told = sent.result and (f"run_{sent.result.status}", sent.result.text)
        if not sent.refusal and (end is None or told != (end.type, end.text)):
            yield f"A resume of {sent.text} ends with {end}, and its sender was told {told}."


CHECKERS = [
    *(same_as_plain, one_cancel_lets_it_clean_up, never_nondeterministic, steps_write_once),
    *(children_end_first, usage_adds_up, resumes_are_answered),
]
