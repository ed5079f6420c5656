"""Each safeguard of branches, forks and views is broken in turn, to show that the checkers would notice."""

import pytest

from tests.simulation.checkers.core_checkers import check
from tests.simulation.planted.planting import edit, likeliest_first, shown_by, wrap
from tests.simulation.world import simulate
from wakeline.client import forks, variants, viewer
from wakeline.kernel import decide, inputs
from wakeline.kernel.branches import progress
from wakeline.kernel.effects import CallModel
from wakeline.kernel.log.commands import Choice
from wakeline.kernel.run import branch_status, tool_calls
from wakeline.kernel.state import fold_branches
from wakeline.projections import custom_views, projector
from wakeline.store.shared import views
from wakeline.workers.sessions.effects import Effects


@shown_by(0)
def a_drafts_tokens_are_not_held(monkeypatch):
    @wrap(monkeypatch, Effects, "after_commit")
    def _(real, self, step, last_seq, is_held):
        real(self, step, last_seq, is_held=is_held)
        for effect in step.effects:
            if type(effect) is CallModel and effect.purpose == "draft":
                self._show_tokens(effect.key, last_seq)


@shown_by(4)
def viewers_get_a_branchs_text(monkeypatch):
    monkeypatch.setattr(viewer, "redacted", lambda event: event)


@shown_by(14)
def a_loser_stays_in_the_conversation(monkeypatch):
    @wrap(monkeypatch, fold_branches, "_ended")
    def _(real, state, branch, event):
        if (branch.purpose, event.status) == ("draft", "discarded"):
            state = state.replace(conversation=branch.state.conversation)
        return real(state, branch, event)


@shown_by(28)
def a_variant_runs_write_tools(monkeypatch):
    monkeypatch.setattr(progress, "_first_with_effects", lambda lane: None)


@shown_by(26)
def a_draft_reads_before_its_commit(monkeypatch):
    def complete(step):
        looks = [call for call in step.state.conversation.calls if call.use.tool == "look"]
        if step.branch.purpose != "draft" or not looks or looks[0].result:
            progress._complete(step)
        elif not step.state.pending:
            tool_calls._advance_call(step, looks[0], step.rules.spec_of(step.state, looks[0].use))

    rows = [(test, complete if action is progress._complete else action) for test, action in progress._BRANCH]
    monkeypatch.setattr(progress, "_BRANCH", rows)


@shown_by(10)
def the_loser_of_a_race_is_told_that_it_won(monkeypatch):
    @wrap(monkeypatch, variants, "_find")
    async def _(real, *arguments):
        found = await real(*arguments)
        return found.replace(status="committed") if found.reason == "outranked" else found


@shown_by(10)
def choices_are_dropped(monkeypatch):
    monkeypatch.setitem(decide._HANDLERS, Choice, lambda step, choice: None)


@shown_by(6)
def a_shadow_is_never_discarded(monkeypatch):
    @wrap(monkeypatch, branch_status, "discard")
    def _(real, step, branch, *rest):
        if branch.purpose != "shadow":
            real(step, branch, *rest)


@shown_by(38)
def a_takeover_starts_routing_afresh(monkeypatch):
    real = decide._HANDLERS[inputs.TakenOver]

    def forgetful(step, taken):
        real(step, taken)
        for branch in branch_status.open_among(step, decide.ROUTING):
            branch_status.drop(step, branch, "outranked")

    monkeypatch.setitem(decide._HANDLERS, inputs.TakenOver, forgetful)


@shown_by(8)
def a_fork_takes_the_whole_log(monkeypatch):
    @wrap(monkeypatch, forks, "start_of")
    def _(real, store, source, head, at):
        return real(store, source, head, None)


def settled_branches_are_forgotten(monkeypatch):
    @wrap(monkeypatch, projector, "fold")
    def _(real, row, events, settled, *rest):
        return real(row, events, [], *rest)


@shown_by(8)
def a_users_view_is_never_stored(monkeypatch):
    async def pretend(*_):
        return True

    monkeypatch.setattr(custom_views.CustomView, "_save", pretend)


def a_runs_row_is_written_only_once(monkeypatch):
    skip = b"if redis.call('HEXISTS', runs, ARGV[at]) == 1 then break end "
    edit(monkeypatch, views._WRITE, b"local previous = remove_run", skip + b"local previous = remove_run")


@pytest.mark.timeout(300)
@pytest.mark.parametrize(
    ("plant", "checker"),
    [
        (a_drafts_tokens_are_not_held, "losers_are_not_heard"),
        (viewers_get_a_branchs_text, "losers_are_not_heard"),
        (a_loser_stays_in_the_conversation, "losers_are_not_heard"),
        (a_variant_runs_write_tools, "branches_only_read"),
        (a_draft_reads_before_its_commit, "branches_only_read"),
        (the_loser_of_a_race_is_told_that_it_won, "one_winner"),
        (choices_are_dropped, "choices_hold"),
        (a_shadow_is_never_discarded, "one_final_status"),
        (a_takeover_starts_routing_afresh, "replies_are_kept"),
        (a_fork_takes_the_whole_log, "true_forks"),
        (settled_branches_are_forgotten, "true_listings"),
        (a_users_view_is_never_stored, "true_stored_views"),
        (a_runs_row_is_written_only_once, "true_runs"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_planted_fault_is_caught(backend, monkeypatch, plant, checker):
    plant(monkeypatch)

    assert any(
        checker in dict(check(simulate(backend, seed))) for seed in likeliest_first(range(0, 400, 2), plant)
    )
