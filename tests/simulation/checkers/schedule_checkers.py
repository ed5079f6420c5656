"""The promises about the one schedule. Its ticks are worked out here, and its records read as plain JSON."""

from collections import Counter
from itertools import pairwise

from tests.simulation.checkers.delay_checkers import starts, stored
from tests.simulation.load.planners import TICK_DEADLINE_SECONDS
from tests.simulation.machine.loop import EPOCH_MS

_COUNTS = ("fired", "skipped", "missed", "refused")


def _runs(record):
    """(the tick's time, the run, when it started), by tick."""
    deadlines = {event.run: event.deadline for event, _ in stored(record, "run_started")}
    return sorted(
        (record.time_of(deadlines[event.run]) - TICK_DEADLINE_SECONDS, event.run, at)
        for event, at in starts(record)["tick beat"]
    )


def _time(ms):
    return (ms - EPOCH_MS) / 1000


def _changes(record):
    """(when, the record before, the record after), while the schedule exists."""
    return [
        (after.at, before.value, after.value)
        for before, after in pairwise(record.schedule_states)
        if before.value and after.value
    ]


def _added(before, after, count):
    return after.get(count, 0) - before.get(count, 0)


def _period(state):
    return 2 if state["spec"]["cron"].startswith("*/2") else 1


def ticks_are_not_early(record):
    for tick, run, at in _runs(record):
        if at < tick:
            yield f"Run {run} is of the tick at {tick}, and started at {at:.3f}."


def ticks_fire_once(record):
    """A tick that was under way when its schedule was removed may have fired."""
    ran = Counter(tick for tick, _, _ in _runs(record))
    states = [each.value for each in record.schedule_states if each.value]
    decided = {_time(each["pending"]["at_ms"]) for each in states if each.get("pending")}
    fired = [_time(new["last"]["at_ms"]) for _, old, new in _changes(record) if _added(old, new, "fired")]
    for tick in sorted({*ran, *fired}):
        if ran[tick] != 1 or fired.count(tick) > 1 or tick not in decided:
            yield f"The tick at {tick} has {ran[tick]} runs, and counts as fired {fired.count(tick)} times."


def ticks_are_accounted_for(record):
    """Each is fired, skipped, missed or refused, but for those of a pause."""
    for at, before, after in _changes(record):
        passed = (
            0 if before.get("is_paused") else (after["next_ms"] - before["next_ms"]) / 1000 / _period(after)
        )
        added = {count: _added(before, after, count) for count in _COUNTS}
        pending = bool(after.get("pending")) - bool(before.get("pending"))
        if sum(added.values()) + pending != passed:
            yield f"At {at:.3f}, {passed} ticks passed, and {added} were added with {pending} pending."
        if added["refused"] and "out of memory" not in after["refusal"]:
            yield f"A tick was refused: {after['refusal']}"
        latest = _time(after["next_ms"]) - _period(after)
        if passed and latest > at:
            yield f"The tick at {latest} was decided at {at:.3f}."
        if added["missed"] and added["missed"] == passed and after["spec"]["catch_up_ms"]:
            yield f"The tick at {latest} was the latest, within `catch_up`, and is missed."


def only_overlaps_are_skipped(record):
    ends = {event.run: at for event, at in stored(record, "run_succeeded", "run_failed", "run_cancelled")}
    for at, before, after in _changes(record):
        last_ended = ends.get(before["last"]["run"], at) if before.get("last") else -1
        may_skip, tick = after["spec"]["overlap"] == "skip", _time(after["next_ms"]) - _period(after)
        if _added(before, after, "skipped") and not (may_skip and last_ended > _time(before["next_ms"])):
            yield f"The tick at {tick} is skipped, and the last run had ended at {last_ended:.3f}."
        if may_skip and after.get("pending") and not before.get("pending") and last_ended > at:
            yield f"The tick at {tick} fired while the last run was open."


CHECKERS = [ticks_are_not_early, ticks_fire_once, ticks_are_accounted_for, only_overlaps_are_skipped]
