"""Routers beside a draft, and shadows."""

import pytest

from tests.kernel.driver import NOW_MS
from tests.kernel.routed import ALL_ROUTERS, MATHS, Routed
from wakeline.kernel.effects import RunTool, ShowTokens
from wakeline.kernel.inputs import Draining, Streamed
from wakeline.kernel.log.events import (
    BranchCancelled,
    BranchCommitted,
    BranchDiscarded,
    BranchEnded,
    BranchScheduled,
)
from wakeline.kernel.model_calls.shadows import MAX_AT_ONCE
from wakeline.kernel.types.branch_kinds import FINAL, may_move
from wakeline.kernel.types.definition import Variant
from wakeline.kernel.types.messages import ToolUse, Usage
from wakeline.projections.transcript import transcript_of

ROUTERS = ("transition", "skill", "reasoning")


@pytest.fixture
def session():
    session = Routed(**ALL_ROUTERS, max_calls=4)
    session.send()
    return session


def miss(session, *purposes):
    return [kind for purpose in purposes or ROUTERS for kind in session.says(purpose, "none")]


def texts(session):
    return [message.text for message in transcript_of(session.log)]


def test_all_four_start_in_one_commit_with_their_labels(session):
    assert len(session.commits) == 1
    assert [(e.purpose, e.optimization, e.priority, e.commits_as) for e in session.all(BranchScheduled)] == [
        ("transition", "parallel_state_transition", "critical", "transition_decision"),
        ("skill", "speculative_skill_routing", "high", "skill_selection"),
        ("reasoning", "speculative_reasoning_auto", "normal", "reasoning_decision"),
        ("draft", "parallel_state_transition", "low", "final_response"),
    ]
    assert len(session.in_flight) == 4


def test_a_finished_draft_waits_for_every_miss_and_counts_once(session):
    session.now_ms += 1000
    session.says("draft", "Hi.", usage=Usage(10, 2))
    miss(session, "reasoning", "skill")
    assert texts(session) == ["Hello"]

    miss(session, "transition")

    routers = sum((each.usage for each in session.all(BranchDiscarded)), Usage())
    assert (texts(session), session.outcome.usage) == (["Hello", "Hi."], routers + Usage(10, 2))
    assert session.fates == [*((purpose, "discarded") for purpose in ROUTERS), ("draft", "committed")]
    assert session.last(BranchCommitted).optimization == "buffered_streaming_routing"
    assert sum(each.saved_ms for each in session.all(BranchEnded)) == 3000


def test_a_draft_in_flight_goes_on_as_the_run(session):
    draft = session.asking["draft"].key

    miss(session)

    assert session.asked == [(ShowTokens, draft)]
    session.cancel("r1", Streamed(draft, "So far", ""))
    assert texts(session) == ["Hello", "So far"]


def test_a_drafts_calls_wait_for_its_commit(session):
    session.says("draft", ToolUse("look"), ToolUse("pay"))
    miss(session, "transition", "skill")
    assert list(session.asking) == ["reasoning"]

    miss(session, "reasoning")

    assert [kind for kind, _ in session.asked] == [RunTool, RunTool]


def test_priority_decides_and_not_speed(session):
    session.says("reasoning", "react")
    assert list(session.asking) == ["transition", "skill"]
    session.says("skill", "maths")

    session.says("transition", "billing")

    lost = [("skill", "discarded"), ("reasoning", "discarded"), ("draft", "cancelled")]
    assert session.fates[:4] == [("transition", "committed"), *lost]
    assert len(session.in_flight) == 4


def test_a_cancelled_drafts_tokens_are_estimated_and_leave_no_message(session):
    session.feed(
        session.replied("maths", key=session.asking["skill"].key),
        Streamed(session.asking["draft"].key, "x" * 400, ""),
    )

    usage = session.last(BranchCancelled).usage
    assert (usage.output_tokens, usage.estimated, usage.input_tokens > 0) == (100, True, True)
    session.cancel()
    assert (texts(session), session.outcome.usage.estimated) == (["Hello"], True)


@pytest.mark.parametrize(("pick", "status"), [("none", "run_failed"), ("maths", "run_succeeded")])
def test_a_failed_draft_matters_only_if_it_would_have_won(pick, status):
    session = Routed(skills=(MATHS,), max_calls=4)
    session.send()
    session.breaks("draft")
    session.crash()

    session.says("skill", pick)
    if session.in_flight:
        session.reply("4")

    assert session.outcome.type == status


def test_what_does_not_fit_runs_serially():
    session = Routed(**ALL_ROUTERS, max_calls=2)
    session.send()
    assert list(session.asking) == ["transition", "skill"]

    miss(session, "transition", "skill")

    assert list(session.asking) == ["reasoning"]
    miss(session, "reasoning")
    assert list(session.asking) == [""]


def test_the_notes_of_a_fixed_strategy_take_the_drafts_place():
    session = Routed(skills=(MATHS,), strategy="cot", max_calls=4)
    session.send()
    session.says("thought", "Hm.")

    miss(session, "skill")

    assert session.request.instructions.endswith("Hm.")


def test_a_takeover_keeps_what_had_completed(session):
    session.says("draft", "Hi.")
    miss(session, "skill", "reasoning")

    session.crash()

    assert list(session.asking) == ["transition"]
    miss(session, "transition")
    assert session.outcome.text == "Hi."


def test_a_router_that_waits_to_retry_holds_no_worker(session):
    session.says("draft", "Hi.")
    miss(session, "skill", "reasoning")

    session.fail(key=session.asking["transition"].key, retry_after_ms=9000)

    assert (session.in_flight, session.due.at_ms) == ({}, NOW_MS + 9000)
    session.wait(9000)
    assert list(session.asking) == ["transition"]


def test_a_draining_worker_hands_finished_branches_on_at_once(session):
    session.feed(Draining())
    session.says("draft", "Hi.")
    miss(session)

    assert session.due.at_ms == NOW_MS
    assert session.reload()[-1] == "run_succeeded"


def test_a_shadow_delays_nothing_and_runs_no_tool():
    session = Routed(shadow=Variant("test:trial", "Be brief."))
    session.send()
    shadow = session.asking["shadow"]
    assert (shadow.slot, shadow.request.instructions) == ("shadow", "Be brief.")
    assert session.reply("Hi.")[-1] == "run_succeeded"
    session.send("r2")

    types = session.reply(ToolUse("look"), key=shadow.key)

    assert types == ["assistant_message", "branch_completed", "branch_discarded"]
    assert texts(session) == ["Hello", "Hi.", "Hello"]


def test_shadows_are_bounded_and_never_tried_twice():
    session = Routed(shadow=Variant(temperature=1.0))
    for number in range(9):
        session.send(f"r{number}")
        session.reply("Hi.")
    assert len(session.in_flight) == MAX_AT_ONCE

    session.breaks("shadow", "provider")
    session.crash()

    assert (session.in_flight, session.state.branches, session.due) == ({}, {}, None)


@pytest.mark.parametrize("status", ["scheduled", "completed", *sorted(FINAL)])
def test_a_final_status_may_only_be_repeated(status):
    allowed = {to for to in ("scheduled", "completed", *FINAL) if may_move(status, to)}

    assert allowed == ({status} if status in FINAL else {status, "completed", *FINAL})
