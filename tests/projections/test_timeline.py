"""The timeline's rows, against the log that they are folded from."""

import pickle
from collections import Counter

from tests.kernel.chaos import Chaos
from tests.kernel.driver import Session
from tests.support.run_rows import runs_in
from wakeline.kernel.log import events as ev
from wakeline.kernel.log.rewinds import standing
from wakeline.kernel.types.messages import Usage
from wakeline.projections.branches import fold_branches
from wakeline.projections.timeline import BranchRow, RunRow, Timeline
from wakeline.projections.timeline_steps import StepRow


def rows_of(log, kind):
    timeline = Timeline()
    rows = {row.key: row for event in log if event.type != "commit" for row in timeline.see(event)}
    return [row for row in rows.values() if type(row) is kind]


def test_random_histories_leave_no_row_open_and_every_figure_is_the_logs():
    for seed in range(60):
        chaos = Chaos(seed)
        chaos.live(60)
        chaos.calm_down()
        log, branches = chaos.session.log, {}
        timed = [
            each
            for each in log
            if isinstance(each, ev.AssistantMessage | ev.ReasoningFailed)
            and each.run
            and not each.adopted_from
        ]
        for event in timed:
            event.duration_ms = 1_000_000 + event.seq
        for event in log:
            fold_branches(branches, event)
        steps = rows_of(log, StepRow)

        assert [each for each in steps if not each.ended] == [], seed
        assert Counter((each.duration_ms, each.usage) for each in timed) == Counter(
            (each.duration_ms, each.usage)
            for each in steps
            if each.kind == "model" and each.duration_ms > 1_000_000
        ), seed
        assert [(each.id, each.status, each.usage) for each in rows_of(log, RunRow)] == [
            (each.run, each.status, each.usage) for each in runs_in(log)
        ], seed
        assert [(each.id, each.status, each.duration_ms, each.usage) for each in rows_of(log, BranchRow)] == [
            (each.id, each.status, each.duration_ms, each.usage) for each in branches.values()
        ], seed


def test_a_call_that_is_cut_short_has_the_time_until_then():
    session = Session()
    session.send()
    fast, _ = session.call("look", "pay")
    session.wait(5)
    session.report(fast, duration_ms=0)
    session.wait(115_000)
    session.cancel()

    assert [(each.label, each.status, each.duration_ms) for each in rows_of(session.log, StepRow)[1:]] == [
        ("look", "ok", 0),
        ("pay", "unknown", 115_005),
    ]


def test_it_holds_nothing_of_what_has_ended():
    session, timeline, sizes = Session(), Timeline(), set()
    for number in range(10, 20):
        seen = len(session.log)
        session.send(f"r{number}")
        session.report(*session.call("look"), run=f"r{number}")
        session.reply("Done.", usage=Usage(1, 1))
        for event in session.log[seen:]:
            timeline.see(event)
        sizes.add(len(pickle.dumps(timeline)))

    assert len(sizes) == 1


def test_a_rewind_names_all_that_is_left_also_after_a_return_to_a_part_that_was():
    targets = {10: 4, 20: 15, 30: 7, 40: 30, 50: 0}
    log = [
        ev.SessionRewound(seq=seq, to=targets[seq]) if seq in targets else ev.Event(seq=seq)
        for seq in range(1, 51)
    ]

    for row in rows_of(log, StepRow):
        left = {seq for first, last in row.left for seq in range(first, last + 1)}
        assert left == set(range(1, row.seq + 1)) - {each.seq for each in standing(log[: row.seq])}
    assert row.left == ((1, 49),)
