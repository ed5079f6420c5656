"""Each rule of replays, cancels and resumes is broken in turn. A checker must notice."""

import pytest

from tests.simulation.checkers.core_checkers import check
from tests.simulation.planted.planting import likeliest_first, shown_by, wrap
from tests.simulation.world import simulate
from wakeline.kernel.workflows import steps
from wakeline.workers.background import session_messages
from wakeline.workers.workflows.flow import Flow
from wakeline.workers.workflows.journal import Journal


@shown_by(1000)
def a_map_returns_its_values_backwards(monkeypatch):
    @wrap(monkeypatch, Flow, "_map")
    async def _(real, *given):
        return (await real(*given))[::-1]


@shown_by(1002)
def a_replay_hands_the_latest_result_over_first(monkeypatch):
    @wrap(monkeypatch, Journal, "_on_outcome")
    def _(real, self, entry, update):
        real(self, entry, update._replace(place=-update.place))


@shown_by(1000)
def a_resume_repeats_an_interrupted_write(monkeypatch):
    @wrap(monkeypatch, Journal, "_on_outcome")
    def _(real, self, entry, update):
        entry.started = None
        real(self, entry, update)


def a_cancelled_child_is_not_waited_for(monkeypatch):
    wrap(monkeypatch, steps, "_must_finish")(lambda real, step, call: real(step, call) and not call.child)


def a_childs_usage_is_dropped(monkeypatch):
    @wrap(monkeypatch, session_messages, "ChildEnds")
    def _(real, call, status, content, usage, *rest):
        return real(call, status, content, None, *rest)


WITH_WORKFLOWS = range(1000, 1200)


@pytest.mark.timeout(300)
@pytest.mark.parametrize(
    ("plant", "checker"),
    [
        (a_map_returns_its_values_backwards, "same_as_plain"),
        (a_replay_hands_the_latest_result_over_first, "never_nondeterministic"),
        (a_resume_repeats_an_interrupted_write, "steps_write_once"),
        (a_cancelled_child_is_not_waited_for, "children_end_first"),
        (a_childs_usage_is_dropped, "usage_adds_up"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_planted_fault_is_caught(backend, monkeypatch, plant, checker):
    plant(monkeypatch)

    seeds = likeliest_first(WITH_WORKFLOWS, plant)
    assert any(checker in dict(check(simulate(backend, seed))) for seed in seeds)
