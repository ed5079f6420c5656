import pytest

from tests.kernel.driver import NOW_MS
from tests.kernel.routed import MATHS, Routed
from wakeline.kernel.effects import RunTool, ShowTokens
from wakeline.kernel.log.commands import Choice
from wakeline.kernel.log.events import BranchCompleted, BranchDiscarded, RunWaiting
from wakeline.kernel.state.forks import forked_events
from wakeline.kernel.types.definition import Variant
from wakeline.kernel.types.limits import Limits
from wakeline.kernel.types.messages import ToolUse, Usage
from wakeline.projections.transcript import transcript_of

VARIANTS = (Variant(temperature=0.0), Variant("test:other", "Be brief."))


@pytest.fixture
def session():
    session = Routed(allowed_models=("test:other",), limits=Limits(undecided_seconds=60))
    session.send(variants=VARIANTS)
    return session


@pytest.fixture
def waiting(session):
    session.reply("One", key="b1", usage=Usage(1, 1))
    session.reply("Two", key="b2", usage=Usage(2, 2))
    session.reload()
    return session


def texts(session):
    return [message.text for message in transcript_of(session.log)]


def commit(branch):
    return Choice("r1", branch, commits=True)


def test_undecided_variants_hold_no_worker_and_change_no_transcript(waiting):
    assert [each.id for each in waiting.last(RunWaiting).waiting_for] == ["b1", "b2"]
    assert (texts(waiting), waiting.due.at_ms) == (["Hello"], NOW_MS + 60_000)


def test_of_two_racing_commits_the_first_wins(waiting):
    waiting.feed(commit("b2"), commit("b1"))

    assert waiting.fates == [("variant", "discarded"), ("variant", "committed")]
    assert (texts(waiting), waiting.outcome.usage) == (["Hello", "Two"], Usage(3, 3))
    assert waiting.feed(commit("b1")) == []


def test_a_variant_runs_read_tools_stops_at_others_and_goes_on_as_the_run(session):
    session.reply(ToolUse("look"), key="b2")
    [(_, look)] = session.asked
    session.report(look)
    session.reply(ToolUse("look"), ToolUse("put"), key="b2")
    assert (session.asked, session.last(BranchCompleted).stopped_at) == ([], "put")

    session.feed(commit("b2"))

    assert [kind for kind, _ in session.asked] == [RunTool, RunTool]
    session.feed(*map(session.reported, list(session.in_flight)))
    assert (session.asking[""].slot, session.request.instructions) == ("allowed:test:other", "Be brief.")
    assert len(session.request.messages) == 5
    session.reply("Done.")
    session.send("r2")
    assert (session.asking[""].slot, session.request.instructions) == ("", "")


def test_a_variant_may_be_committed_while_it_runs(session):
    session.feed(commit("b1"))

    assert session.asked == [(ShowTokens, "b1")]
    session.reply("One")
    assert session.outcome.text == "One"


@pytest.mark.parametrize("reason", ["stale", "expired", "discarded"])
def test_variants_that_are_not_committed_end_their_run(waiting, reason):
    if reason == "stale":
        waiting.send("r2", "Next")
    elif reason == "expired":
        waiting.wait(60_000)
    else:
        waiting.wait(10)
        waiting.feed(Choice("r1", "b1", commits=False))
        assert (len(waiting.last(RunWaiting).waiting_for), waiting.due.at_ms) == (1, NOW_MS + 60_000)
        waiting.feed(Choice("r1", "b2", commits=False))

    assert waiting.outcome.reason == reason
    assert {each.reason for each in waiting.all(BranchDiscarded)} == {
        reason.replace("discarded", "requested")
    }
    assert waiting.feed(commit("b1")) == []
    assert "One" not in texts(waiting)


def test_the_run_fails_only_if_every_variant_does(session):
    session.fail("provider_permanent", key="b1")
    assert session.state.run

    session.reply("Cut", key="b2", stop="length")

    assert (session.outcome.kind, texts(session)) == ("provider_permanent", ["Hello"])


def test_a_model_that_is_not_allowed_is_refused_before_any_call():
    session = Routed()

    assert session.send(variants=VARIANTS) == ["user_message", "run_started", "run_failed"]
    assert "allowed_models" in session.outcome.message


def test_routing_comes_first_and_makes_no_draft():
    session = Routed(skills=(MATHS,), max_calls=4, allowed_models=("test:other",))
    session.send(variants=VARIANTS)
    assert list(session.asking) == ["skill"]

    session.says("skill", "maths")

    assert [each.request.instructions for each in session.in_flight.values()] == [
        "Add up.",
        "Be brief.\n\nAdd up.",
    ]


def test_a_fork_answers_open_calls_with_errors():
    session = Routed()
    session.send(context={"tenant": "acme"})
    look, _ = session.call("look", "pay")
    session.report(look)

    forked, *events = forked_events("s1", 9, session.state)

    assert (forked.context, forked.source_seq) == ({"tenant": "acme"}, 9)
    assert [each.outcome for each in transcript_of(events)[-1].blocks] == ["ok", "error"]
    assert transcript_of(events)[:2] == transcript_of(session.log)[:2]
