import pytest

from tests.kernel.driver import NOW_MS, Session
from wakeline.kernel.effects import Reconcile, RunTool
from wakeline.kernel.inputs import AttemptFailed
from wakeline.kernel.log.commands import Choice, ToolWait
from wakeline.kernel.log.events import ToolExecuted, ToolRetrying, ToolStarted
from wakeline.kernel.types.definition import ToolSpec, Variant
from wakeline.kernel.types.messages import ToolUse
from wakeline.kernel.types.times import ms_of, time_of
from wakeline.projections.audit import Audit

LOOK = ToolSpec("look", "", {}, "read", retries=3)
NAP = ToolSpec("nap", "", {}, "read")
SLEEP = ToolWait("sleep", after_ms=60_000)


def fail(session, call, jitter=0):
    return session.feed(AttemptFailed(call, "It raised.", jitter))


def paused(**prompt):
    session = Session(tools=(LOOK,))
    session.send(**prompt)
    [call] = session.call("look")
    assert fail(session, call) == ["tool_retrying"]
    return session, call


def test_the_pause_doubles_and_gives_the_session_up_until_it_ends():
    session, call = paused()
    assert session.step.release.due.at_ms == NOW_MS + 200
    assert (session.wait(199), session.wait(1)) == ([], ["tool_started"])
    assert not session.state.run.waits.open

    fail(session, call, jitter=1)

    failed = session.last(ToolRetrying)
    assert (failed.attempt, ms_of(failed.retry_at) - session.now_ms) == (2, 600)


def test_the_count_and_the_pause_survive_a_crash_and_a_lost_attempt_is_not_counted():
    session, call = paused()
    assert session.crash() == ["run_taken_over"]
    session.wait(200)

    assert session.crash() == ["run_taken_over", "tool_started"]
    assert (session.in_flight[call].failed_attempts, session.in_flight[call].is_rerun) == (1, True)


def test_a_clock_that_steps_back_ends_the_pause():
    session, _ = paused()
    assert session.wait(-60_000) == ["tool_started"]


def test_a_cancel_ends_the_pause_and_a_later_failure_is_ignored():
    session, call = paused()
    assert session.cancel() == ["tool_executed", "run_cancelled"]
    assert (fail(session, call), session.wait(200), session.due) == ([], [], None)


def test_a_deadline_ends_the_pause():
    session, _ = paused(deadline_ms=NOW_MS + 100)
    assert session.due.at_ms == NOW_MS + 100
    assert (session.wait(200), session.outcome.kind) == (["tool_executed", "run_failed"], "deadline")


def test_a_paused_call_whose_tool_has_become_a_write_one_is_reconciled():
    session, call = paused()
    session.deploy(tools=(LOOK.replace(effect="write"),))
    session.wait(200)
    assert session.asked == [(Reconcile, call)]

    assert session.report(call, wait=SLEEP) == ["wait_started", "run_waiting"]


def test_a_run_is_not_reported_as_waiting_while_a_call_has_attempts_to_make():
    session = Session(tools=(LOOK, NAP))
    session.send()
    look, nap = session.call("look", "nap")
    session.report(nap, wait=SLEEP)

    assert (fail(session, look), session.wait(200)) == (["tool_retrying"], ["tool_started"])
    assert session.report(look) == ["tool_executed", "run_waiting"]


@pytest.mark.parametrize("is_committed", [False, True])
def test_a_variant_retries_and_its_pause_and_count_pass_to_the_run(is_committed):
    session = Session(tools=(LOOK, NAP))
    session.send(variants=(Variant(temperature=0.0), Variant(temperature=1.0)))
    session.reply("One", key="b1")
    session.reply(ToolUse("look"), ToolUse("nap"), key="b2")
    look, nap = session.in_flight
    session.report(nap, wait=SLEEP)
    assert (fail(session, look), session.step.release.due.at_ms) == (["tool_retrying"], NOW_MS + 200)

    session.reload(*[Choice("r1", "b2", commits=True)] * is_committed)
    assert session.asked == []
    session.wait(200)

    assert (session.asked, session.in_flight[look].failed_attempts) == ([(RunTool, look)], 1)
    assert session.last(ToolStarted).branch == (None if is_committed else "b2")


@pytest.mark.parametrize("before", ["write", "failed", "answered"])
def test_the_audit_finds_a_retry_with_no_attempt_that_may_be_repeated(before):
    session = Session()
    session.send()
    [call] = session.call("pay" if before == "write" else "look")
    ids = {"run": "r1", "call": call, "tool": "look"}
    failed = ToolRetrying(**ids, attempt=1, message="", retry_at=time_of(NOW_MS))
    earlier = {"write": [], "failed": [failed], "answered": [ToolExecuted(**ids, outcome="ok", content=())]}

    session.audit.see([*earlier[before], failed])

    [fault] = session.audit.faults
    assert "is retried" in fault


def test_the_audit_accepts_a_retry_of_an_attempt_that_began_before_its_checkpoint():
    session = Session(tools=(LOOK,))
    session.send()
    [call] = session.call("look")
    audit = Audit(session.state)
    fail(session, call)

    audit.see([session.last(ToolRetrying)])

    assert audit.faults == []
