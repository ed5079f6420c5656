"""The promises about tools that sleep or wait for a signal. A signal is known in the log by its data."""

import json
from collections import Counter, defaultdict

from tests.simulation.checkers.delay_checkers import stored
from wakeline.kernel.types.messages import text_of

_CLOCK_LAG_SECONDS = 0.1
"""A worker takes Redis's time from an answer that may be this old."""


def _waits(record):
    """For each (session, call), its starts and its ends. A variant's count once it is committed."""
    found = defaultdict(lambda: ([], []))
    for event, at in stored(record, "wait_started", "wait_ended"):
        if not event.branch:
            found[event.session, event.call][event.type == "wait_ended"].append((event, at))
    return found


def _own_waits(record):
    """(start, end, when the end was stored), in the sessions whose calls they are."""
    return [
        (starts[0][0], *ends[0])
        for starts, ends in _waits(record).values()
        if ends and not starts[0][0].child
    ]


def _events(record, *types):
    return [event for event, _ in stored(record, *types)]


def waits_end_once(record):
    own = {start.call: end for start, end, _ in _own_waits(record)}
    for (session, call), (starts, ends) in _waits(record).items():
        if (len(starts), len(ends)) != (1, 1):
            yield f"In {session}, the wait of {call} starts {len(starts)} times and ends {len(ends)} times."
        for end, _ in ends:
            truth = own.get(call)
            if (
                end.reason != "withdrawn"
                and truth
                and (end.reason, end.signal) != (truth.reason, truth.signal)
            ):
                yield f"{session} logs {end}, and the call's own session {truth}."


def timers_are_not_early(record):
    for start, end, at in _own_waits(record):
        until = record.time_of(start.until)
        asked = min(each.until for each in record.asked if each.call == start.call)
        if end.reason in ("elapsed", "timeout") and (at < until or at < asked - _CLOCK_LAG_SECONDS):
            yield f"{start.call} was to wait until {asked:.3f} (logged: {until:.3f}), and woke at {at:.3f}."


def waiting_tools_run_once(record):
    for effect in record.effects:
        if effect.was_waiting:
            yield f"{effect.tool} {effect.call} ran again, after its wait was logged."


def waits_have_honest_results(record):
    """A `write` that has had no answer is `unknown`. A run that ends may cut any call short."""
    results = {event.call: event for event in _events(record, "tool_executed") if event.run}
    data = {event.id: event.data for event in _events(record, "signal_received")}
    succeeded = {event.run for event in _events(record, "run_succeeded")}
    for start, end, _ in _own_waits(record):
        failed, result = "unknown" if start.tool == "charge" else "error", results.get(start.call)
        allowed = {failed} if end.reason in ("timeout", "withdrawn") else {"ok"}
        allowed |= set() if start.run in succeeded else {failed}
        if result is None or result.outcome not in allowed:
            yield f"The wait of {start.tool} {start.call} ends as {end.reason}, and its result is {result}."
        elif result.outcome == "ok":
            told = {"signal": data.get(end.signal), "elapsed": "Slept", "steered": "new message"}[end.reason]
            if told is None or told not in text_of(result.content):
                yield f"The wait of {start.call} ends as {end.reason}, and the model reads {result.content}."


def no_signal_is_lost(record):
    """Each that was acknowledged is used, or still kept. An ephemeral child's go with it."""
    refused = {
        each["prompt"] for each in record.dead + record.results if each.get("status", "failed") == "failed"
    }
    ends = _events(record, "wait_ended")
    for signal in record.named_signals:
        counted, unread = record.kept_signals[signal.session]
        log = record.logs.get(signal.session, ())
        ids = [each.id for each in log if each.type == "signal_received" and each.data == signal.data]
        ids += [id for id, data in unread.items() if data == signal.data]
        if (
            not ids
            and (signal.told or set(signal.entries) - refused)
            and signal.session not in record.removed
        ):
            yield f"{signal} was acknowledged, and its session does not have it."
        for id in ids if signal.session not in record.removed else ():
            is_used = any(each.signal == id for each in ends if each.session == signal.session)
            if is_used == (id in counted):
                yield f"{signal} is {'both used and' if is_used else 'neither used nor'} kept."


def no_signal_is_used_twice(record):
    received = {event.id: event for event in _events(record, "signal_received")}
    uses = Counter()
    for start, end, _ in _own_waits(record):
        if end.reason == "signal":
            uses[received[end.signal].data] += 1
            if received[end.signal].name != start.name:
                yield f"{start.call} waited for {start.name}, and got {received[end.signal]}."
    yield from (f"The signal {data} has ended {count} waits." for data, count in uses.items() if count > 1)
    copies = Counter((event.session, event.data) for event in _events(record, "signal_received"))
    yield from (
        f"{session} has {data} {count} times." for (session, data), count in copies.items() if count > 1
    )
    for signal in record.named_signals:
        if signal.told.count(True) > 1:
            yield f"{signal} was called new twice."


def signals_in_time_are_heard(record):
    """A wait times out only if each signal that its session had by then has gone to another call."""
    takers = _events(record, "wait_ended", "wait_forwarded")
    for start, end, _ in _own_waits(record):
        if end.reason != "timeout":
            continue
        taken = {each.signal for each in takers if each.session == start.session and each.seq < end.seq}
        for posted in record.signals:
            signal = json.loads(posted.text)
            is_for_it = posted.session == start.session and signal.get("name") == start.name
            if is_for_it and posted.at < record.time_of(start.until) and signal["id"] not in taken:
                yield f"{start.call} timed out, though {signal['data']} had come at {posted.at:.3f}."


CHECKERS = [
    *(waits_end_once, timers_are_not_early, waiting_tools_run_once, waits_have_honest_results),
    *(no_signal_is_lost, no_signal_is_used_twice, signals_in_time_are_heard),
]
