"""How long a run goes on trying, and which model of a `Fallback` it asks."""

from functools import reduce

import pytest

from tests.kernel.driver import NOW_MS, Session, act
from wakeline.kernel.log.events import BranchFailed, BranchScheduled, ReasoningFailed, ReasoningStarted
from wakeline.kernel.model_calls.retries import OUTAGE_MS
from wakeline.kernel.state.fold import apply
from wakeline.kernel.types.messages import Thinking, ToolUse
from wakeline.kernel.types.times import ms_of

CHAIN = {"fallbacks": {"": ("test:second", "test:third")}}


def started(**definition):
    session = Session(**{"max_attempts": None, **definition})
    session.send()
    return session


def fail_until_the_end(session, **failure):
    while session.state.run:
        session.fail(**failure)
        if session.state.run and not session.in_flight:
            session.wait(session.due.at_ms - session.now_ms)
    return session.all(ReasoningFailed)


def asked(session):
    return [each.model.removeprefix("test:") for each in session.all(ReasoningStarted)]


def test_by_default_a_run_tries_for_ten_minutes_of_an_outage_and_holds_no_worker():
    session = started()
    failures = fail_until_the_end(session, is_outage=True)

    assert OUTAGE_MS <= session.now_ms - NOW_MS <= OUTAGE_MS + 30_000
    assert {ms_of(each.retry_until) for each in failures[:-1]} == {NOW_MS + OUTAGE_MS}
    assert session.outcome.kind == "provider"


def test_the_ten_minutes_survive_a_crash_and_start_anew_after_a_reply():
    session = started()
    session.fail(is_outage=True)
    session.now_ms += 60_000
    session.crash()
    session.fail(is_outage=True)
    session.wait(60_000)
    session.report(*session.call("look"))
    session.fail(is_outage=True)

    untils = [ms_of(each.retry_until) - NOW_MS - OUTAGE_MS for each in session.all(ReasoningFailed)]
    assert untils == [0, 0, 120_000]


@pytest.mark.parametrize(
    ("most", "is_outage", "attempts"), [(2, True, 2), (5, True, 5), (9, False, 9), (None, False, 5)]
)
def test_an_explicit_limit_holds_and_what_is_no_outage_gets_five_attempts(most, is_outage, attempts):
    assert len(fail_until_the_end(started(max_attempts=most), is_outage=is_outage)) == attempts


def test_a_fault_late_in_an_outage_does_not_end_the_run():
    session = started()
    for is_outage in [True] * 8 + [False]:
        session.fail(is_outage=is_outage)
        session.wait(30_000)
    assert session.in_flight


def test_a_fallback_asks_the_next_model_at_once_and_waits_only_when_all_have_failed():
    session = started(**CHAIN)
    assert session.fail("provider_rate_limited", retry_after_ms=900_000) == [
        "reasoning_failed",
        "reasoning_started",
    ]
    session.crash()
    session.fail()
    assert session.fail(retry_after_ms=900_000) == ["reasoning_failed"]
    session.wait(30_000)

    assert asked(session) == ["model", "second", "second", "third", "model"]
    assert [each.fallback for each in session.all(ReasoningFailed)] == [
        "test:second",
        None,
        "test:third",
        None,
    ]


def test_an_attempt_of_a_fallback_asks_each_of_its_models():
    session = started(max_attempts=2, **CHAIN)
    fail_until_the_end(session)
    assert asked(session) == ["model", "second", "third"] * 2


def test_one_model_in_an_outage_is_waited_for_though_the_others_never_answer():
    session = started(**CHAIN)
    for _ in range(8):
        for is_outage in (True, False, False):
            session.fail(is_outage=is_outage)
        session.wait(30_000)
    assert session.in_flight


def test_a_model_that_is_down_is_asked_last_and_a_wrong_key_fails_at_once():
    session = Session(**CHAIN)
    session.rules.is_down = lambda slot, tenant: (slot, tenant) == ("", "acme")
    session.send(tenant="acme")
    session.fail()
    session.fail()
    session.reply("Fine.")
    session.send("r2")
    session.fail("provider_permanent")

    assert (asked(session), session.outcome.kind) == (
        ["second", "third", "model", "model"],
        "provider_permanent",
    )


@pytest.mark.parametrize("blocks", [(), (" \n",), (Thinking("Hm."),), (ToolUse(""),)])
def test_an_empty_reply_is_asked_for_again_and_then_fails_by_name(blocks):
    session = started()
    for _ in range(2):
        assert session.reply(*blocks) == ["reasoning_failed", "reasoning_started"]
    session.reply(*blocks)
    assert (session.outcome.kind, len(session.state.conversation.history)) == ("empty_reply", 1)


def test_a_reply_that_stays_empty_after_a_result_is_a_success():
    session = started()
    session.report(*session.call("look"))
    for _ in range(3):
        session.reply()
    assert (session.outcome.type, session.outcome.text) == ("run_succeeded", "")


def test_a_reply_that_a_hook_has_blanked_is_not_asked_for_again():
    session = started()
    session.reply("", acts=(act("after_model", "edited"),))
    assert session.outcome.type == "run_succeeded"


def test_a_broken_backup_rules_out_only_itself():
    session = started(**CHAIN)
    for _ in range(7):
        session.fail(is_outage=True)
        session.fail("provider_permanent")
        session.fail("provider_permanent")
        session.wait(30_000)
    assert asked(session) == ["model", "second", "third"] * 7 + ["model"]


def test_notes_that_format_1_logged_as_too_long_fail_no_run():
    session = started(strategy="cot")
    scheduled = session.last(BranchScheduled)
    labels = {
        name: getattr(scheduled, name)
        for name in ("run", "branch", "purpose", "optimization", "priority", "commits_as")
    }
    failure = {"kind": "provider_permanent", "message": "Too long."}
    events = [
        ReasoningFailed(run="r1", branch="b1", too_long=True, **failure),
        BranchFailed(**labels, **failure),
    ]

    assert reduce(apply, events, session.state).turn.failure is None
