"""Each safeguard of rewinds is broken in turn. A checker must notice."""

import pytest

from tests.simulation.checkers.core_checkers import check
from tests.simulation.planted.planting import edit, likeliest_first, shown_by, wrap
from tests.simulation.world import simulate
from wakeline.client import rewind_plans, rewind_records
from wakeline.kernel.run import records
from wakeline.kernel.state.records import Records
from wakeline.projections import effects
from wakeline.store.sessions import rewinding


@shown_by(800)
def records_are_not_looked_at(monkeypatch):
    monkeypatch.setattr(records, "applies", lambda *_: False)


@shown_by(806)
def a_delegates_calls_are_forgotten(monkeypatch):
    @wrap(monkeypatch, rewind_records, "_with_child")
    async def _(real, store, effect, reads):
        return [] if effect.child else await real(store, effect, reads)


@shown_by(811)
def an_idempotent_call_that_raised_counts_as_failed(monkeypatch):
    monkeypatch.setattr(effects, "leaves_doubt", lambda _: False)


@shown_by(803)
def a_record_serves_for_good(monkeypatch):
    monkeypatch.setattr(Records, "claimed", lambda self, *_: self)


@shown_by(800)
def the_model_is_not_told(monkeypatch):
    monkeypatch.setattr(rewind_plans, "_note", lambda _: "")


@shown_by(800)
def a_retry_sends_no_prompt(monkeypatch):
    edit(monkeypatch, rewinding._REWIND, b"accept(unpack(ARGV, 10, 20))", b"{'accepted'}")


@pytest.mark.timeout(300)
@pytest.mark.parametrize(
    ("plant", "checker"),
    [
        (records_are_not_looked_at, "going_back_repeats_no_effect"),
        (a_delegates_calls_are_forgotten, "going_back_repeats_no_effect"),
        (an_idempotent_call_that_raised_counts_as_failed, "going_back_repeats_no_effect"),
        (a_record_serves_for_good, "records_are_true_and_serve_once"),
        (the_model_is_not_told, "conversations_follow_rewinds"),
        (a_retry_sends_no_prompt, "a_retry_loses_no_prompt"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_planted_fault_is_caught(backend, monkeypatch, plant, checker):
    plant(monkeypatch)
    seeds = likeliest_first(range(800, 1000), plant)
    assert any(checker in dict(check(simulate(backend, seed))) for seed in seeds)
