"""Each safeguard of approvals, children and versions is broken in turn. A checker must notice."""

import pytest

from tests.simulation.checkers.core_checkers import check
from tests.simulation.planted.planting import edit, likeliest_first, shown_by, wrap
from tests.simulation.world import simulate
from wakeline.kernel import decide
from wakeline.kernel.log.commands import ChildSettled, Prompt
from wakeline.kernel.run import approvals, delegation
from wakeline.kernel.types.messages import Text
from wakeline.store.sessions import commit, inbox, lineage, log
from wakeline.workers.background import session_messages
from wakeline.workers.versions.pinning import Binder


@shown_by(5)
def an_edit_of_the_arguments_is_dropped(monkeypatch):
    @wrap(monkeypatch, approvals, "_log_outcome")
    def _(real, step, ask, verdict, said=None):
        real(step, ask, verdict, said and said.replace(arguments=None))


@shown_by(9)
def a_denial_counts_as_approval(monkeypatch):
    @wrap(monkeypatch, inbox, "settle")
    def _(real, store, session, decision, *rest):
        is_denial = decision.decision == "deny"
        return real(store, session, decision.replace(decision="approve") if is_denial else decision, *rest)


@shown_by(5)
def a_parent_forgets_who_decided(monkeypatch):
    real = decide._HANDLERS[ChildSettled]
    monkeypatch.setitem(decide._HANDLERS, ChildSettled, lambda step, news: real(step, news.replace(by="")))


@shown_by(1)
def every_decision_is_told_that_it_won(monkeypatch):
    edit(monkeypatch, inbox._SIGNAL, b"  return {'late'}", b"  return {'accepted'}")


@shown_by(3)
def a_parked_run_keeps_its_lease(monkeypatch):
    kept = b"if release_seen ~= posted or (appends and redis.call('HEXISTS', head, 'wait') == 1) then"
    edit(monkeypatch, commit._COMMIT, b"if release_seen ~= posted then", kept)


@shown_by(3)
def a_session_stays_listed_as_asking(monkeypatch):
    edit(monkeypatch, commit._COMMIT, b"redis.call('ZREM', asking, session)", b"")


@shown_by(5)
def a_decided_call_is_still_listed(monkeypatch):
    async def all_of_them(store, keys, calls):
        return calls

    monkeypatch.setattr(log, "undecided", all_of_them)


@shown_by(5)
def a_resent_message_starts_a_second_child(monkeypatch):
    @wrap(monkeypatch, session_messages, "deliver")
    async def _(real, services, sender, message):
        await real(services, sender, message)
        if type(message.command) is Prompt:
            await real(services, sender, message.replace(to=message.to + "again"))


@shown_by(5)
def a_childs_answer_is_dropped(monkeypatch):
    @wrap(monkeypatch, session_messages, "cut_for_inbox")
    def _(real, parts, limit):
        return (Text("Nothing."),)


@shown_by(21)
def children_get_no_cancel(monkeypatch):
    async def is_ending(*_):
        return False

    # A child also looks at its parent when it is claimed.
    monkeypatch.setattr(lineage, "is_ending", is_ending)
    monkeypatch.setitem(decide.WAIT_KINDS, "child", delegation.WAITS["child"]._replace(cancel=None))


@shown_by(1)
def a_deploy_changes_a_runs_instructions(monkeypatch):
    @wrap(monkeypatch, Binder, "bind")
    def _(real, self, pinned):
        return real(self, pinned.replace(instructions=self._own.instructions))


@shown_by(71)
def a_version_that_is_asked_for_is_ignored(monkeypatch):
    @wrap(monkeypatch, inbox, "accept")
    def _(real, store, session, prompt, *rest):
        return real(store, session, prompt.replace(wishes=prompt.wishes.replace(version=None)), *rest)


WITH_TEAMS = range(1, 600, 2)


@pytest.mark.timeout(300)
@pytest.mark.parametrize(
    ("plant", "checker"),
    [
        (an_edit_of_the_arguments_is_dropped, "only_approved_calls_run"),
        (a_denial_counts_as_approval, "first_decision_wins"),
        (a_parent_forgets_who_decided, "parents_tell_the_truth"),
        (every_decision_is_told_that_it_won, "first_decision_wins"),
        (a_parked_run_keeps_its_lease, "parked_runs_hold_no_lease"),
        (a_session_stays_listed_as_asking, "true_approvals_view"),
        (a_decided_call_is_still_listed, "true_approval_listings"),
        (a_resent_message_starts_a_second_child, "children_start_once"),
        (a_childs_answer_is_dropped, "results_reach_parents"),
        (children_get_no_cancel, "cancels_reach_descendants"),
        (a_deploy_changes_a_runs_instructions, "runs_keep_their_version"),
        (a_version_that_is_asked_for_is_ignored, "new_runs_get_the_newest"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_planted_fault_is_caught(backend, monkeypatch, plant, checker):
    plant(monkeypatch)

    assert any(checker in dict(check(simulate(backend, seed))) for seed in likeliest_first(WITH_TEAMS, plant))
