import pytest

from tests.kernel.driver import Session
from wakeline.kernel.effects import CheckCall, Reconcile, RunTool
from wakeline.kernel.log.events import AssistantMessage, ToolExecuted, ToolReportedLate
from wakeline.kernel.types.definition import ToolSpec
from wakeline.kernel.types.limits import Limits
from wakeline.kernel.types.messages import ToolUse


def test_calls_run_side_by_side_and_the_model_sees_results_in_call_order(session):
    first, second = session.call("look", "pay")
    assert session.asked == [(RunTool, first), (RunTool, second)]
    assert session.report(second, "b") == ["tool_executed"]
    assert session.report(first, "a", "error") == ["tool_executed", "reasoning_started"]
    assert [(r.text, r.outcome) for r in session.request.messages[-1].blocks] == [("a", "error"), ("b", "ok")]


def test_calls_get_their_own_ids_whatever_the_provider_sends(session):
    session.reply(*(ToolUse("look", provider_id=given) for given in ("x", "x", "")))
    assert len(session.in_flight) == 3
    assert [use.provider_id for use in session.last(AssistantMessage).blocks] == ["x", "x", ""]


def test_a_sequential_tool_runs_alone_in_call_order(session):
    a, b, alone, next_alone, c, d = session.call("look", "put", "migrate", "migrate", "look", "pay")
    assert list(session.in_flight) == [a, b]
    for finished, running in [(b, [a]), (a, [alone]), (alone, [next_alone]), (next_alone, [c, d])]:
        session.report(finished)
        assert list(session.in_flight) == running


@pytest.mark.parametrize("use", [ToolUse("missing"), ToolUse("pay", unparsed="{oops")])
def test_a_call_that_cannot_run_never_starts_and_the_run_goes_on(session, use):
    assert session.reply(use) == ["assistant_message"]
    [(effect, call)] = session.asked
    assert effect is CheckCall
    assert session.report(call, "No.", "error") == ["tool_executed", "reasoning_started"]


def test_a_batch_past_the_limit_runs_none():
    session = Session(limits=Limits(max_calls_per_reply=2))
    session.send()
    types = session.reply(*[ToolUse("pay")] * 3)
    assert types == ["assistant_message", *["tool_executed"] * 3, "reasoning_started"]
    assert {event.outcome for event in session.all(ToolExecuted)} == {"error"}
    assert "the limit is 2" in session.texts[-1]
    assert session.call("pay", "pay") == list(session.in_flight)


def test_at_takeover_results_are_kept_and_only_safe_calls_run_again(session):
    done, read, idempotent, write = session.call("pay", "look", "put", "pay")
    session.report(done)
    assert session.crash() == ["run_taken_over", "tool_started", "tool_started"]
    assert session.asked == [(RunTool, read), (RunTool, idempotent), (Reconcile, write)]


def test_at_takeover_a_call_that_had_not_started_runs_in_its_turn(session):
    started, waiting = session.call("migrate", "pay")
    session.crash()
    session.crash()
    assert session.asked == [(Reconcile, started)]
    session.report(started, reconciled=True)
    assert session.last(ToolExecuted).reconciled
    assert session.asked == [(RunTool, waiting)]


@pytest.mark.parametrize(
    ("tool", "deployed", "effect"),
    [
        ("pay", [ToolSpec("pay", "", {}, "read")], Reconcile),
        ("look", [ToolSpec("look", "", {}, "write")], Reconcile),
        ("pay", [], Reconcile),
        ("look", [], CheckCall),
    ],
)
def test_a_deploy_cannot_make_a_started_call_unsafe(session, tool, deployed, effect):
    [call] = session.call(tool)
    session.deploy(tools=tuple(deployed))
    session.crash()
    assert session.asked == [(effect, call)]


def test_a_lost_workers_result_answers_a_call_that_is_still_open(session):
    [call] = session.call("pay")
    session.crash()
    assert session.report(call, "paid") == ["tool_executed", "reasoning_started"]
    assert session.report(call, "?", "unknown") == []


def test_a_late_result_is_logged_once_and_the_history_keeps_the_unknown(session):
    [call] = session.call("pay")
    session.report(call, "?", "unknown")
    assert session.report(call, "?", "unknown") == []
    assert session.report(call, "paid") == ["tool_reported_late"]
    session.crash()
    assert session.report(call, "paid") == []
    assert session.request.messages[-1].blocks[0].outcome == "unknown"


@pytest.mark.parametrize("busy", [False, True])
def test_a_late_result_belongs_to_the_run_that_made_the_call(session, busy):
    [call] = session.call("pay")
    session.cancel()
    if busy:
        session.send("r2")
    assert session.report(call, "paid") == ["tool_reported_late"]
    assert session.last(ToolReportedLate).run == "r1"


def test_reports_that_tell_nothing_new_are_dropped(session):
    [call] = session.call("look")
    assert session.report("call_nobody_made") == []
    session.cancel()
    assert session.report(call) == []
