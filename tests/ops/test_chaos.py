import json

import pytest

from ops.chaos import __main__ as command
from ops.chaos.checkers import CHECKERS, NEIGHBOUR_CHECKERS, check, needless_unknowns
from ops.chaos.neighbour import hostile, trial
from ops.chaos.record import Outcome, Record, Sent


def answer(*heard, done=("pay",), altered=()):
    return Outcome(
        f"run of {heard[-1]}", "succeeded", json.dumps({"heard": heard, "done": done, "altered": altered})
    )


def sound_record():
    first, second = answer("a"), answer("a", "b")
    return Record(
        sent=[Sent("s", "a", None, {first}, [first]), Sent("s", "b", "1-0", {second}, [second])],
        answered_entries={"1-0"},
        archivings=1,
        returns=1,
        effects=[{"prompt": "a", "tool": "pay"}, {"prompt": "b", "tool": "pay"}],
    )


def end_as(sent, outcome):
    sent.told, sent.logged = {outcome}, [outcome]


def broken_by(record):
    return [title for title, found in check(record).items() if found]


SPOILS = [
    ("Prompts lost", lambda record: record.sent[0].told.clear()),
    ("Prompts lost", lambda record: record.sent[0].logged.clear()),
    ("Prompts lost", lambda record: record.answered_entries.clear()),
    ("Prompts with two outcomes", lambda record: record.sent[0].logged.append(answer("a"))),
    ("Prompts with two outcomes", lambda record: record.sent[0].told.add(answer("a", done=()))),
    ("Runs that failed", lambda record: end_as(record.sent[0], Outcome("r", "failed", ""))),
    ("Effects made twice", lambda record: record.effects.append(record.effects[-1])),
    ("Effects claimed and not made", lambda record: record.effects.pop()),
    ("Out of order", lambda record: record.effects.reverse()),
    ("Out of order", lambda record: end_as(record.sent[1], answer("b"))),
    ("Results altered", lambda record: end_as(record.sent[0], answer("a", altered=["a"]))),
    ("Archive not tried", lambda record: setattr(record, "archivings", 0)),
    ("Archive not tried", lambda record: setattr(record, "returns", 0)),
    ("Findings of verify", lambda record: record.findings.append("A broken chain.")),
    ("Unplanned exits and errors", lambda record: record.surprises.append("A worker exited.")),
]


@pytest.mark.parametrize(("title", "spoil"), SPOILS, ids=[title for title, _ in SPOILS])
def test_each_violation_is_caught_by_its_own_checker(title, spoil):
    spoil(record := sound_record())

    assert broken_by(record) == [title]
    assert {title for title, _ in SPOILS} == set(CHECKERS)


def test_a_call_given_up_as_unknown_may_take_effect_late():
    record = sound_record()
    end_as(record.sent[0], answer("a", done=()))
    record.effects.reverse()

    assert broken_by(record) == []


async def test_a_violation_is_named_and_fails_the_command(monkeypatch, capsys):
    async def trial(plan, show):
        record = sound_record()
        record.effects.append(record.effects[-1])
        return record

    monkeypatch.setattr(command, "run_trial", trial)

    assert await command.main([]) == 1
    assert "pay ran 2 times for b." in capsys.readouterr().out


async def test_a_small_trial_has_every_fault_and_keeps_the_promises(capsys):
    # This seed's faults are short.
    status = await command.main(["--runs", "30", "--faults", "3", "--seed", "38"])

    table = " ".join(capsys.readouterr().out.split())
    assert status == 0, table
    assert "Prompts accepted 30 " in table
    assert "Workers killed 1 Workers frozen 1 Redis restarts 1 " in table
    assert "Object store frozen 1 Object store cut off 1 " in table
    assert "Returns from the archive 3 " in table


@pytest.mark.parametrize(
    ("pid", "was_taken_over", "is_needless"), [(1, True, False), (2, True, True), (1, False, True)]
)
def test_an_unknown_call_needs_a_killed_worker(pid, was_taken_over, is_needless):
    effects = [{"prompt": "a", "tool": "pay", "pid": pid}]
    record = Record(effects=effects, killed={1}, unknown=[("a", "pay", was_taken_over)])

    assert any(needless_unknowns(record)) == is_needless


async def test_a_quiet_tenants_runs_all_succeed_beside_a_hostile_one():
    record, figures = await trial.run_trial(trial.HOSTILE, 100)

    assert {title: found for title, found in check(record, NEIGHBOUR_CHECKERS).items() if found} == {}
    assert (len(record.sent), len(record.killed)) == (100, 1)
    assert all(figures[kind] for kind in (hostile.FLOOD, hostile.LOOP, hostile.HOG, hostile.FILL))
