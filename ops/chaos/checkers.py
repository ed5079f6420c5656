"""The promises, as checks of a `Record`. Each yields what is wrong. They know nothing of the faults."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator

from ops.chaos.record import Record, Sent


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


def out_of_order(record: Record) -> Iterator[str]:
    accepted = defaultdict(list)
    for sent in record.sent:
        accepted[sent.session].append(sent.text)
    places = {}
    for sent, answer in _answers(record):
        place = accepted[sent.session].index(sent.text)
        if answer["heard"] != accepted[sent.session][: place + 1]:
            yield f"For {sent.text} the model heard {answer['heard']}."
        # A call that was given up as `unknown` may take effect at any later time, when its worker wakes.
        places |= {(sent.text, tool): (sent.session, place) for tool in answer["done"]}
    reached = Counter()
    for effect in record.effects:
        if found := places.get((effect["prompt"], effect["tool"])):
            session, place = found
            if place < reached[session]:
                yield f"{effect['tool']} ran for {effect['prompt']} after a later prompt's call."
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
    "Out of order": out_of_order,
    "Findings of verify": unsound_logs,
    "Unplanned exits and errors": surprises,
}


CHECKERS = _COMMON_CHECKERS | {"Results altered": altered_results, "Archive not tried": unused_archive}
NEIGHBOUR_CHECKERS = _COMMON_CHECKERS | {"Unknown with no kill": needless_unknowns}


def check(record: Record, checkers: dict = CHECKERS) -> dict[str, list[str]]:
    return {title: list(checker(record)) for title, checker in checkers.items()}
