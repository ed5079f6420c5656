"""The pure rules: the times of a cron line, and what becomes of each tick."""

from datetime import datetime, timedelta

import pytest

from wakeline import Limits, Schedule, SetupError
from wakeline.kernel.types.times import ms_of
from wakeline.workers.schedules import ticks
from wakeline.workers.schedules.cron import Cron
from wakeline.workers.schedules.schedule import checked_schedules, spec_of

DAY_MS = 86_400_000


def at(text):
    return ms_of(datetime.fromisoformat(f"2030-{text}Z"))


def spec(cron, **options):
    return spec_of(Schedule("s", cron=cron, agent="a", text="go", **options), Limits())


def between(cron, start_ms, end_ms):
    found = []
    while (start_ms := cron.after(start_ms)) <= end_ms:
        found.append(start_ms)
    return found


# Oslo skips 02:00 to 03:00 at 01:00 UTC on 31 March, and repeats that hour at 01:00 UTC on 27 October.
@pytest.mark.parametrize(
    ("line", "zone", "start", "expected"),
    [
        ("30 2 * * *", "Europe/Oslo", "03-30T00:00", "03-30T01:30 03-31T01:00 04-01T00:30"),
        ("30 2 * * *", "Europe/Oslo", "10-26T00:00", "10-26T00:30 10-27T00:30 10-28T01:30"),
        ("30 2 * * *", "Europe/Oslo", "10-27T01:10", "10-28T01:30"),
        ("15 30 2 * * *", "Europe/Oslo", "03-31T00:00", "03-31T01:00 04-01T00:30:15"),
        ("15 30 2 * * *", "Europe/Oslo", "10-27T00:00", "10-27T00:30:15 10-28T01:30:15"),
        ("0,30 2,3 * * *", "Europe/Oslo", "03-31T00:00", "03-31T01:00 03-31T01:30 04-01T00:00"),
        ("*/15 * * * *", "Europe/Oslo", "03-31T00:30", "03-31T00:45 03-31T01:00 03-31T01:15"),
        ("*/15 * * * *", "Europe/Oslo", "10-27T00:30", "10-27T00:45 10-27T01:00 10-27T01:15"),
        ("0 * * * *", "Europe/Oslo", "10-26T23:30", "10-27T00:00 10-27T01:00 10-27T02:00"),
        ("0 9 * * 1-5", "America/New_York", "03-08T00:00", "03-08T14:00 03-11T13:00"),
        ("0 0 * * *", "America/Santiago", "09-07T00:00", "09-07T04:00 09-08T04:00 09-09T03:00"),
        ("15 2 * * *", "Australia/Lord_Howe", "10-05T00:00", "10-05T15:30 10-06T15:15"),
        ("0 9 L 2 *", "Asia/Kathmandu", "01-01T00:00", "02-28T03:15"),
    ],
)
def test_ticks_in_zones_and_across_both_changes(line, zone, start, expected):
    times = [at(each) for each in expected.split()]
    assert between(Cron(line, zone), at(start), times[-1]) == times


@pytest.mark.parametrize("line", ["*/7 * * * *", "0,45 1-3 * * *", "10,50 */20 0-4 * * *", "5 2 * * 0"])
@pytest.mark.parametrize(
    ("zone", "day"),
    [
        *(("Europe/Oslo", "03-30"), ("Europe/Oslo", "10-26"), ("America/Santiago", "09-07")),
        *(("Australia/Lord_Howe", "04-05"), ("Australia/Lord_Howe", "10-04")),
    ],
)
def test_a_span_counts_what_stepping_finds(line, zone, day):
    cron, start = Cron(line, zone), at(f"{day}T00:00")
    times = between(cron, start, start + 3 * DAY_MS)
    for index in {*range(0, len(times), 13), len(times) - 1}:
        assert cron.span(times[0], times[index] + 999) == (index + 1, times[index])


def test_a_month_of_seconds_is_counted_exactly_and_by_the_hour(monkeypatch):
    cron, steps, start = Cron("* * * * * *", "UTC"), [], at("01-01T00:00:07")
    monkeypatch.setattr(cron, "after", lambda ms: steps.append(ms) or Cron.after(cron, ms))
    assert cron.span(start, start + 30 * DAY_MS) == (30 * 86400 + 1, start + 30 * DAY_MS)
    assert len(steps) < 750


@pytest.mark.parametrize(
    ("catch_up", "now", "was_up", "fires", "missed"),
    [
        (3600, "01-01T08:59:59", True, None, 0),
        (0, "01-01T09:00:08", True, "01-01T09:00", 0),
        (0, "01-01T09:00:08", False, None, 1),
        (0, "01-01T09:05", True, None, 1),
        (3600, "01-04T09:59", False, "01-04T09:00", 3),
        (3600, "01-04T10:01", False, None, 4),
    ],
)
def test_the_latest_tick_fires_within_catch_up(catch_up, now, was_up, fires, missed):
    state = ticks.declared(None, spec("0 9 * * *", catch_up=catch_up), "", at("01-01T00:00"))
    state = ticks.decided(state, at(now), up_since_ms=0 if was_up else at(now), is_last_open=False)
    assert (state.pending and state.pending.at_ms, state.missed) == (fires and at(fires), missed)
    assert state.next_ms == Cron("0 9 * * *", "UTC").after(at(now))


def test_ticks_during_a_pause_are_neither_fired_nor_missed():
    state = ticks.paused(ticks.declared(None, spec("0 9 * * *"), "", at("01-01T00:00")), True, 0)
    assert ticks.decided(state, at("01-03T09:00"), up_since_ms=0, is_last_open=False) == state
    state = ticks.paused(state, False, at("01-05T09:01"))
    assert (state.next_ms, state.missed) == (at("01-06T09:00"), 0)


def test_a_deploy_keeps_the_place_and_repeats_no_tick_after_a_step_back():
    state = ticks.declared(None, spec("0 9 * * *"), "a", at("01-01T00:00"))
    for same_time in (spec("0 9 * * *", tenant="t"), spec("0 9,17 * * *")):
        assert ticks.declared(state, same_time, "a", at("01-01T09:30")).next_ms == at("01-01T09:00")
    state = ticks.decided(state, at("01-01T09:00"), up_since_ms=0, is_last_open=False)
    state = ticks.settled(state, state.pending, None)
    assert ticks.decided(state, at("01-01T09:00"), up_since_ms=0, is_last_open=False) == state
    assert ticks.declared(state, spec("0 9,17 * * *"), "a", at("01-01T08:00")).next_ms == at("01-01T17:00")


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"cron": "61 * * * *"}, "Bad minute"),
        ({"cron": "@daily"}, "Wrong number of fields"),
        ({"cron": "0 0 30 2 *"}, "Bad day-of-month"),
        ({"cron": "0 0 */31 2 1#5"}, "matches no date"),
        ({"cron": "0 0 * * 1#2/2"}, "`cron` is"),
        ({"cron": None}, "`cron` must be a string"),
        *(
            ({"timezone": each}, "IANA name")
            for each in ("Mars/Base", "Europe", "../x", "zone.tab", "localtime", "\0")
        ),
        ({"overlap": "both"}, '"skip" or "queue"'),
        ({"catch_up": -1}, "`catch_up` is -1"),
        ({"catch_up": "1h"}, "timedelta or seconds"),
        ({"deadline": timedelta(0)}, "`deadline`"),
        ({"deadline": datetime(2030, 1, 1)}, "timedelta or seconds"),
        ({"text": " "}, "empty"),
        ({"text": "x" * 300_000}, "limit is 262,144"),
        ({"on_busy": "wait"}, "`on_busy`"),
        ({"overrides": {"heat": 1}}, "`overrides`"),
        ({"client_tools": [{"name": "t", "parameters": {"type": "list"}}]}, "JSON Schema"),
        ({"reply_to": ""}, "`reply_to`"),
    ],
)
def test_a_bad_schedule_is_refused_with_the_reason(options, reason):
    with pytest.raises(SetupError, match=f"Schedule 's': .*{reason}"):
        Schedule("s", **{"cron": "* * * * *", "agent": "a", "text": "go"} | options)


def test_a_worker_refuses_twins_and_what_is_over_its_limits():
    twins = [Schedule("s", cron="* * * * *", agent="a", text="go", session="s" * 99) for _ in range(2)]
    with pytest.raises(SetupError, match="Two schedules are named 's'"):
        checked_schedules(twins, Limits())
    with pytest.raises(SetupError, match="max_session_id_bytes"):
        checked_schedules(twins[:1], Limits(max_session_id_bytes=64))
