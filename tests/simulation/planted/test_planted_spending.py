"""The safeguards of budgets and summaries are broken in turn, to show that the checkers would notice."""

import pytest

from tests.simulation.checkers.core_checkers import check
from tests.simulation.planted.planting import likeliest_first, shown_by, wrap
from tests.simulation.world import simulate
from wakeline import Usage
from wakeline.kernel.history.history import History
from wakeline.kernel.run import budgets
from wakeline.kernel.state.conversation import Conversation
from wakeline.workers.sessions import session_log


@shown_by(14)
def a_run_forgets_what_it_has_spent(monkeypatch):
    monkeypatch.setattr(budgets, "_spent", lambda step: Usage())


@shown_by(24)
def a_checkpoint_loses_the_summary(monkeypatch):
    @wrap(monkeypatch, session_log, "encode")
    def _(real, saved, fold, **options):
        last = Conversation(History(saved.state.conversation.history[-1:]))
        return real(saved.replace(state=saved.state.replace(conversation=last)), fold, **options)


@pytest.mark.timeout(300)
@pytest.mark.parametrize(
    ("plant", "checker"),
    [
        (a_run_forgets_what_it_has_spent, "budgets_hold"),
        (a_checkpoint_loses_the_summary, "summaries_are_used"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_planted_fault_is_caught(backend, monkeypatch, plant, checker):
    plant(monkeypatch)

    assert any(
        checker in dict(check(simulate(backend, seed))) for seed in likeliest_first(range(4, 1000, 5), plant)
    )
