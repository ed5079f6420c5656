"""The promises, as checks of a `Record`. Each yields what is wrong. They know nothing of the faults."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator

from ops.chaos.record import EARLY_SIGNAL, SIGNAL, SLEEP, TIMEOUT, WORKFLOW, Record, Sent

# Redis keeps its time in whole milliseconds.
_ROUNDING_SECONDS = 0.002
# A wait's end is worked out from the worker's reading of Redis's clock, which may be this far behind.
_CLOCK_LAG_SECONDS = 0.1


def _answers(record: Record) -> Iterator[tuple[Sent, dict]]:
    for sent in record.sent:
        for outcome in sent.told:
            if outcome.status == "succeeded":
                yield sent, json.loads(outcome.text)


def lost(record: Record) -> Iterator[str]:
    for sent in record.sent:
        if not sent.told or (sent.entry and sent.entry not in record.answered_entries):
            yield f"The sender of {sent.text} got no result."
        elif not sent.logged:
            yield f"The log has no outcome for {sent.text}."


def two_outcomes(record: Record) -> Iterator[str]:
    for sent in record.sent:
        if len(sent.logged) > 1 or len(sent.told | set(sent.logged)) > 1:
            yield f"{sent.text} is logged as {sent.logged}, and its sender was told {sorted(sent.told)}."


def failed(record: Record) -> Iterator[str]:
    for sent in record.sent:
        if bad := [outcome for outcome in sent.told if outcome.status != "succeeded"]:
            yield f"{sent.text} ended as {bad[0]}."


def repeated_effects(record: Record) -> Iterator[str]:
    for (prompt, tool), count in Counter((each["prompt"], each["tool"]) for each in record.effects).items():
        if count > 1:
            yield f"{tool} ran {count} times for {prompt}."


def missing_effects(record: Record) -> Iterator[str]:
    ran = {(each["prompt"], each["tool"]) for each in record.effects}
    for sent, answer in _answers(record):
        for tool in answer["done"]:
            if (sent.text, tool) not in ran:
                yield f"The model was told that {tool} was done for {sent.text}, and it never ran."


def denied_effects(record: Record) -> Iterator[str]:
    """A retry may make the effect that its first run had not."""
    ran = {(each["prompt"], each["tool"]) for each in record.effects}
    for sent, answer in _answers(record):
        for tool in answer["not_run"]:
            if (sent.text, tool) in ran and not sent.retry:
                yield f"{tool} was reported as not run for {sent.text}, and it ran."


def out_of_order(record: Record) -> Iterator[str]:
    accepted = defaultdict(list)
    for sent in record.sent:
        accepted[sent.session].append(sent.text)
    places = {}
    for sent, answer in _answers(record):
        place = accepted[sent.session].index(sent.text)
        if sent.kind != WORKFLOW and answer["heard"] != accepted[sent.session][: place + 1]:
            yield f"For {sent.text} the model heard {answer['heard']}."
        # A call that was given up as `unknown` may take effect at any later time, when its worker wakes.
        for step, tool in enumerate(answer["done"]):
            places[sent.text, tool] = sent.session, (place, step)
    reached = defaultdict(tuple)
    for effect in record.effects:
        if found := places.get((effect["prompt"], effect["tool"])):
            session, place = found
            if place < reached[session]:
                yield f"{effect['tool']} ran for {effect['prompt']} after a later call."
            reached[session] = place


def needless_unknowns(record: Record) -> Iterator[str]:
    """Only for trials whose one fault is a kill. A call with no effect may have been killed before it."""
    made_by = {(each["prompt"], each["tool"]): each["pid"] for each in record.effects}
    for prompt, tool, was_taken_over in record.unknown:
        if not was_taken_over or made_by.get((prompt, tool)) not in (None, *record.killed):
            yield f"{tool} is `unknown` for {prompt}, and its worker was not killed."


def altered_results(record: Record) -> Iterator[str]:
    for sent, answer in _answers(record):
        for prompt in answer["altered"]:
            yield f"For {sent.text} the model got another result of {prompt} than the tool gave."


def early_timers(record: Record) -> Iterator[str]:
    times = defaultdict(dict)
    for effect in record.effects:
        times[effect["prompt"]].setdefault(effect["tool"], effect["at"])
    for sent, answer in _answers(record):
        made = times[sent.text]
        # A payment that was given up as `unknown` may have been made after the wait began.
        paid = made.get("pay", 0) if "pay" in answer["done"] and sent.wait_seconds else 0
        woken = max(sent.due, sent.signalled, sent.wakes, paid + sent.wait_seconds - _CLOCK_LAG_SECONDS)
        for tool, at in made.items():
            if (early := (sent.due if tool == "pay" else woken) - at) > _ROUNDING_SECONDS:
                yield f"{tool} ran {early * 1000:.0f} ms early for {sent.text}."


def repeated_timers(record: Record) -> Iterator[str]:
    """The ledger shows a second firing only if a second effect follows, so this reads the logs."""
    yield from (f"{what} is logged {count} times." for what, count in record.firings.items() if count > 1)


def wrong_wakings(record: Record) -> Iterator[str]:
    for sent, answer in _answers(record):
        if sent.kind in (SIGNAL, EARLY_SIGNAL):
            is_right = answer["waited"] == ["ok", sent.text]
        elif sent.kind in (SLEEP, TIMEOUT):
            is_right = answer["waited"][0] == ("ok" if sent.kind == SLEEP else "error")
        else:
            continue
        if not is_right:
            yield f"The wait of {sent.text} ended with {answer['waited']}."


def failed_retries(record: Record) -> Iterator[str]:
    """A retry must get every result that stands. `repeated_effects` finds a call that ran again."""
    for sent, answer in _answers(record):
        if sent.retry is None:
            continue
        if sent.retry.status != "succeeded":
            yield f"The retry of {sent.text} is {sent.retry}."
        elif (again := json.loads(sent.retry.text))["altered"] or {*answer["done"]} - {*again["done"]}:
            yield f"{sent.text} had done {answer['done']}, and its retry answered {again}."


def exercised(record: Record) -> dict[str, int]:
    """How many runs of each kind succeeded."""
    succeeded = [sent for sent, _ in _answers(record)]
    kinds = Counter(sent.kind for sent in succeeded)
    return {
        "Sleeps": kinds[SLEEP],
        "Waits that timed out": kinds[TIMEOUT],
        "Signals to a parked run": kinds[SIGNAL],
        "Signals sent ahead": kinds[EARLY_SIGNAL],
        "Delayed prompts": sum(bool(sent.due) for sent in succeeded),
        "Workflows": kinds[WORKFLOW],
        "Retries": sum(bool(sent.retry) for sent in succeeded),
    }


def unused_kinds(record: Record) -> Iterator[str]:
    yield from (f"{name}: there were none." for name, count in exercised(record).items() if not count)


def unused_archive(record: Record) -> Iterator[str]:
    """A short trial may have no file, since large content stays in the log while the store is away."""
    counts = {"archivings": record.archivings, "returns": record.returns}
    yield from (f"There were no {name}." for name, count in counts.items() if not count)


def unsound_logs(record: Record) -> Iterator[str]:
    yield from record.findings


def surprises(record: Record) -> Iterator[str]:
    yield from record.surprises


_COMMON_CHECKERS = {
    "Prompts lost": lost,
    "Prompts with two outcomes": two_outcomes,
    "Runs that failed": failed,
    "Effects made twice": repeated_effects,
    "Effects claimed and not made": missing_effects,
    "Effects denied and made": denied_effects,
    "Out of order": out_of_order,
    "Findings of verify": unsound_logs,
    "Unplanned exits and errors": surprises,
}


CHECKERS = _COMMON_CHECKERS | {
    "Results altered": altered_results,
    "Timers early": early_timers,
    "Timers fired twice": repeated_timers,
    "Waits ended wrongly": wrong_wakings,
    "Retries that failed": failed_retries,
    "Kinds of run not tried": unused_kinds,
    "Archive not tried": unused_archive,
}
NEIGHBOUR_CHECKERS = _COMMON_CHECKERS | {"Unknown with no kill": needless_unknowns}


def check(record: Record, checkers: dict = CHECKERS) -> dict[str, list[str]]:
    return {title: list(checker(record)) for title, checker in checkers.items()}
