import pytest

from tests.kernel.driver import NOW_MS, Session, hooked, prompt
from wakeline.kernel.effects import CallModel, RunTool
from wakeline.kernel.inputs import CallChecked, Draining, LogDamaged, NobodyServes, Streamed
from wakeline.kernel.log.commands import Cancel
from wakeline.kernel.log.events import AssistantMessage, RunEnded, RunStarted, ToolExecuted
from wakeline.kernel.run.lifecycle import CRASH_LOOP_CRASHES
from wakeline.kernel.step import Due
from wakeline.kernel.types.messages import Text, Thinking

NEW_RUN = ["user_message", "run_started", "reasoning_started"]


def test_queued_prompts_run_in_order_each_with_its_context(session):
    assert session.send("r2", "Two", context={"n": 2}) == []
    session.send("r3", "Three")
    assert session.reply("One.") == ["assistant_message", "run_succeeded", *NEW_RUN]
    assert (len(session.step.queued_ms), session.state.context) == (1, {"n": 2})
    session.reply("Two.")
    assert session.texts == ["Hello", "One.", "Two", "Two.", "Three"]
    assert session.state.context == {}


def test_another_agents_prompt_is_left_to_its_workers(session):
    session.send("r2", agent="billing", on_busy="steer", accepted_ms=5)
    assert session.reply("Done.") == ["assistant_message", "run_succeeded"]
    assert session.due == Due("billing", 5)


def test_steering_joins_after_the_results_and_shares_the_outcome(session):
    [call] = session.call("look")
    assert session.send("r2", "Also", on_busy="steer") == []
    assert session.report(call) == ["tool_executed", "user_message", "reasoning_started"]
    assert session.texts[-2:] == ["done", "Also"]
    session.crash()
    session.reply("Both.")
    assert (session.outcome.run, session.outcome.joined) == ("r1", ("r2",))


def test_steering_during_the_last_reply_makes_the_run_go_on(session):
    session.send("r2", "Also", on_busy="steer")
    assert session.reply("One.") == ["assistant_message", "user_message", "reasoning_started"]
    assert session.cancel("r2") == ["run_cancelled"]
    assert session.audit.ended == {"r1", "r2"}


def test_steering_does_not_pass_a_queued_prompt(session):
    session.send("r2")
    session.send("r3", on_busy="steer")
    session.reply("One.")
    assert session.outcome.joined == ()
    assert (session.state.run.id, session.state.run.joined) == ("r2", ("r3",))


def test_steering_waits_for_a_paused_turn(session):
    session.send("r2", on_busy="steer")
    assert session.reply("Wait", stop="pause") == ["assistant_message", "reasoning_started"]


@pytest.mark.parametrize(("max_steps", "deadline_ms"), [(1, None), (50, NOW_MS + 5)])
def test_steering_does_not_join_a_run_that_cannot_go_on(max_steps, deadline_ms):
    session = Session(max_steps=max_steps)
    session.send(deadline_ms=deadline_ms)
    session.send("r2", on_busy="steer")
    session.now_ms += 5
    assert session.reply("One.") == ["assistant_message", "run_succeeded", *NEW_RUN]


def test_a_resume_has_no_message_to_steer_with(session):
    session.resume(on_busy="steer")
    assert session.reply("One.") == ["assistant_message", "run_succeeded", "run_started", "run_succeeded"]


def test_an_interrupt_ends_the_run_and_starts_the_next(session):
    types = session.feed(Cancel("r1", "interrupt"), session.queued(prompt("r2", "No", on_busy="interrupt")))
    assert types == ["run_cancelled", *NEW_RUN]
    assert session.outcome.reason == "interrupt"
    assert list(session.in_flight) == ["r2"]


def test_a_queued_run_is_cancelled_without_a_model_call():
    session = Session()
    types = session.cancel("r1", session.queued(prompt("r1", "Hello")))
    assert types == ["user_message", "run_started", "run_cancelled"]
    assert session.asked == []


def test_a_cancel_of_an_ended_run_spares_the_next(session):
    session.send("r2")
    assert session.cancel("r1", session.replied("One.")) == ["assistant_message", "run_succeeded", *NEW_RUN]
    assert session.cancel("r1") == []


def test_text_shown_before_a_cancel_is_kept_and_marked(session):
    late = session.replied("Once upon a time")
    assert session.cancel("r1", Streamed("r1", "Once", "Hm.")) == ["assistant_message", "run_cancelled"]
    assert session.last(AssistantMessage).blocks == (Thinking("Hm."), Text("Once"))
    assert session.outcome.text == "Once"
    assert session.feed(late) == []
    session.send("r2")
    assert session.request.messages[1].incomplete


def test_a_failed_attempts_text_is_not_kept(session):
    session.fail()
    assert session.cancel("r1", Streamed("r1", "Void", "")) == ["run_cancelled"]
    assert session.outcome.text == ""


def test_a_cancel_answers_every_open_call_and_keeps_a_result_in_hand(session):
    in_hand, *_ = session.call("pay", "pay", "look", "migrate")
    session.cancel("r1", session.reported(in_hand))
    assert [event.outcome for event in session.all(ToolExecuted)] == ["ok", "unknown", "error", "error"]
    assert not session.in_flight
    session.send("r2")
    assert "may or may not have taken effect" in session.texts[2]


def test_a_deadline_stops_the_model_and_keeps_its_text():
    session = Session()
    session.send(deadline_ms=NOW_MS + 1000)
    assert session.wait(999) == []
    session.now_ms += 1
    session.feed(Streamed("r1", "So far", ""))
    assert (session.outcome.kind, session.outcome.text) == ("deadline", "So far")
    assert not session.in_flight


def test_a_deadline_cuts_a_wait_short_and_survives_a_crash():
    session = Session()
    session.send(deadline_ms=NOW_MS + 100)
    session.fail()
    session.crash()
    assert session.due.at_ms == NOW_MS + 100
    assert session.wait(100) == ["run_failed"]


def test_no_tool_starts_after_the_deadline():
    session = Session(hooks=hooked("before_tool"))
    session.send(deadline_ms=NOW_MS + 100)
    [call] = session.call("pay")
    session.now_ms += 100
    assert session.feed(CallChecked(call)) == ["tool_executed", "run_failed"]


@pytest.mark.parametrize(
    ("deadline_ms", "last"),
    [(NOW_MS, "run_failed"), (-(10**15), "run_failed"), (10**15, "reasoning_started")],
)
def test_a_deadline_may_be_any_time(deadline_ms, last):
    assert Session().send(deadline_ms=deadline_ms) == ["user_message", "run_started", last]


def test_a_crash_loop_fails_the_run_and_spares_the_next_prompt(session):
    session.call("pay")
    session.send("r2")
    assert session.crash(crashes=CRASH_LOOP_CRASHES - 1) == ["run_taken_over"]
    types = session.crash(crashes=CRASH_LOOP_CRASHES)
    assert types == ["run_taken_over", "tool_executed", "run_failed", *NEW_RUN]
    assert (session.outcome.kind, session.last(ToolExecuted).outcome) == ("crash_loop", "unknown")


def test_a_prompt_that_kills_workers_before_it_starts_is_a_crash_loop_too():
    session = Session()
    session.queued(prompt("r1", "Hello"))
    assert session.crash(crashes=CRASH_LOOP_CRASHES) == ["user_message", "run_started", "run_failed"]


def test_prompts_for_an_unknown_agent_fail_once_each_has_waited():
    session = Session()
    for number in (1, 2, 3):
        session.send(f"r{number}", agent="typo", accepted_ms=number)
    session.feed(NobodyServes("typo", ("billing", "support"), accepted_before_ms=2))
    assert [event.kind for event in session.all(RunEnded)] == ["unknown_agent"] * 2
    assert "billing, support" in session.outcome.message
    assert session.last(RunStarted).version is None
    assert session.due == Due("typo", 3)


def test_a_damaged_log_gives_every_prompt_an_outcome_and_starts_nothing(session):
    session.call("look")
    session.send("r2")
    session.reload(LogDamaged("Commit 3 is damaged."))
    assert [(event.run, event.kind) for event in session.all(RunEnded)] == [
        ("r1", "storage"),
        ("r2", "storage"),
    ]
    assert session.asked == []


def test_a_draining_worker_stores_what_is_in_flight_and_starts_nothing(session):
    session.feed(Draining())
    [call] = session.call("pay")
    assert (session.asked, session.due) == ([], Due("support", NOW_MS))
    session.reload()
    assert session.asked == [(RunTool, call)]
    assert session.feed(Draining(), session.reported(call)) == ["tool_executed"]
    session.reload()
    assert session.asked == [(CallModel, "r1")]
    session.send("r2")
    assert session.feed(Draining(), session.replied("Done.")) == ["assistant_message", "run_succeeded"]
    assert session.reload() == NEW_RUN


def test_a_draining_worker_starts_no_checked_call():
    session = Session(hooks=hooked("before_model", "before_tool"))
    session.send()
    session.feed(Draining())
    assert session.compose() == []
    session.reload()
    session.compose()
    [call] = session.call("pay")
    assert session.feed(Draining(), CallChecked(call)) == []
    assert not session.in_flight


@pytest.mark.parametrize(
    ("fields", "joins"),
    [
        ({}, True),
        ({"context": {"user": "alice"}}, True),
        ({"deadline_ms": NOW_MS + 900}, True),
        ({"context": {"user": "bob"}}, False),
        ({"deadline_ms": NOW_MS + 300}, False),
    ],
)
def test_a_steering_prompt_joins_only_a_run_that_honours_its_settings(fields, joins):
    session = Session()
    session.send("r1", context={"user": "alice"}, deadline_ms=NOW_MS + 600)
    session.send("r2", "More", on_busy="steer", **fields)

    session.reply("One")

    assert session.state.run.id == ("r1" if joins else "r2")


def test_a_cancel_waits_with_a_prompt_that_is_behind_another():
    session = Session()
    session.send("r1")
    session.send("r2")

    assert session.cancel("r2") == []
    assert session.reply("One")[-3:] == ["user_message", "run_started", "run_cancelled"]
