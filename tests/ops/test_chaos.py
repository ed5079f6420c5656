import json
from collections import Counter

import pytest

from ops.chaos import __main__ as command
from ops.chaos.checkers import CHECKERS, NEIGHBOUR_CHECKERS, check, needless_unknowns
from ops.chaos.neighbour import hostile, trial
from ops.chaos.record import EARLY_SIGNAL, SIGNAL, SLEEP, TIMEOUT, WORKFLOW, Outcome, Record, Sent

BOTH = "pay", "ship"


def answer(*heard, done=("pay",), not_run=(), altered=(), waited=None):
    said = {"heard": heard, "done": done, "not_run": not_run, "altered": altered, "waited": waited}
    return Outcome(f"run of {heard[-1]}", "succeeded", json.dumps(said))


def effect(prompt, tool, at=0):
    return {"prompt": prompt, "tool": tool, "at": at}


def sound_record():
    """One session of two plain prompts, and one of each other kind, which pays at 10 and ships at 20."""
    first, second = answer("a"), answer("a", "b")
    record = Record(
        sent=[Sent("s", "a", None, {first}, [first]), Sent("s", "b", "1-0", {second}, [second])],
        answered_entries={"1-0"},
        archivings=1,
        returns=1,
        firings=Counter(["The wait"]),
    )
    for name, waited, settings in (
        (SLEEP, ["ok", "Slept."], {"kind": SLEEP, "wait_seconds": 10}),
        (TIMEOUT, ["error", "None came."], {"kind": TIMEOUT, "wait_seconds": 10}),
        (SIGNAL, ["ok", SIGNAL], {"kind": SIGNAL, "signalled": 20}),
        (EARLY_SIGNAL, ["ok", EARLY_SIGNAL], {"kind": EARLY_SIGNAL, "signalled": 5}),
        (WORKFLOW, None, {"kind": WORKFLOW, "wait_seconds": 10}),
        ("delayed", None, {"due": 10}),
        ("retried", None, {"retry": answer("retried", done=BOTH)}),
    ):
        record.sent.append(sent := Sent(name, name, **settings))
        end_as(sent, answer(name, done=BOTH, waited=waited))
        record.effects += [effect(name, "pay", 10), effect(name, "ship", 20)]
    record.effects += [effect("a", "pay"), effect("b", "pay")]
    return record


def the(record, text):
    return next(sent for sent in record.sent if sent.text == text)


def with_changed(text, **fields):
    return lambda record: vars(the(record, text)).update(fields)


def with_answer(text, **fields):
    return lambda record: end_as(the(record, text), answer(text, **{"done": BOTH} | fields))


def without(text):
    return lambda record: record.sent.remove(the(record, text))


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
    ("Effects denied and made", with_answer(WORKFLOW, done=["pay"], not_run=["ship"])),
    ("Out of order", lambda record: record.effects.append(record.effects.pop(-2))),
    ("Out of order", with_answer(WORKFLOW, done=("ship", "pay"))),
    ("Out of order", lambda record: end_as(record.sent[1], answer("b"))),
    ("Results altered", lambda record: end_as(record.sent[0], answer("a", altered=["a"]))),
    *[("Timers early", with_changed(kind, wakes=20.01)) for kind in (SLEEP, TIMEOUT, WORKFLOW)],
    *[("Timers early", with_changed(kind, wait_seconds=10.11)) for kind in (SLEEP, TIMEOUT, WORKFLOW)],
    ("Timers early", with_changed("delayed", due=10.01)),
    ("Timers early", with_changed(SIGNAL, signalled=20.01)),
    ("Timers fired twice", lambda record: record.firings.update(["The wait"])),
    ("Waits ended wrongly", with_answer(SIGNAL, waited=["ok", "Another's data"])),
    ("Waits ended wrongly", with_answer(EARLY_SIGNAL, waited=["error", "None came."])),
    ("Waits ended wrongly", with_answer(SLEEP, waited=["error", ""])),
    ("Waits ended wrongly", with_answer(TIMEOUT, waited=["ok", ""])),
    ("Retries that failed", with_changed("retried", retry=Outcome("r", "open", ""))),
    ("Retries that failed", with_changed("retried", retry=answer("retried", done=["ship"]))),
    ("Retries that failed", with_changed("retried", retry=answer("retried", done=BOTH, altered=["retried"]))),
    *[
        ("Kinds of run not tried", without(kind))
        for kind in (SLEEP, TIMEOUT, SIGNAL, EARLY_SIGNAL, WORKFLOW, "delayed", "retried")
    ],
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
    record.effects.append(record.effects.pop(-2))
    end_as(the(record, SLEEP), answer(SLEEP, done=["ship"], waited=["ok", ""]))
    record.effects[0]["at"] = 30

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
    assert "Returns from the archive 4 " in table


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
