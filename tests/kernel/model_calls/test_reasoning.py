import pytest

from tests.kernel.driver import NOW_MS, TOOLS, Session
from wakeline.kernel.effects import CallModel, RunTool
from wakeline.kernel.log.events import AssistantMessage, ReasoningFailed, ReasoningStarted, UserMessage
from wakeline.kernel.model_calls.reasoning import MAX_CORRECTIONS, MAX_PAUSES
from wakeline.kernel.model_calls.retries import LONGEST_RETRY_AFTER_MS
from wakeline.kernel.step import Due
from wakeline.kernel.types.failures import RETRIED, backoff_ms
from wakeline.kernel.types.messages import Image, Native, Thinking, ToolResult, ToolUse, Usage

PICTURE = Image(b"pixels", "image/png")


def test_a_run_takes_one_commit_a_step():
    session = Session(instructions="Be brief.", temperature=0.5)
    assert session.send(context={"tenant": "acme"}) == ["user_message", "run_started", "reasoning_started"]
    assert session.asked == [(CallModel, "r1")]
    assert session.step.effects[0].context == {"tenant": "acme"}
    assert (session.request.instructions, session.request.tools) == ("Be brief.", TOOLS)

    assert session.reply(ToolUse("look"), usage=Usage(10, 1)) == ["assistant_message", "tool_started"]
    assert session.report(*session.in_flight, "found") == ["tool_executed", "reasoning_started"]
    assert session.texts == ["Hello", "", "found"]

    assert session.reply("Here.", usage=Usage(20, 2)) == ["assistant_message", "run_succeeded"]
    assert (session.outcome.text, session.outcome.usage) == ("Here.", Usage(30, 3))
    assert session.due is None


def test_what_the_provider_needs_back_survives_a_crash(session):
    blocks = (Thinking("Hm.", {"signature": "s"}), Native({"type": "search"}))
    session.reply(*blocks, ToolUse("look", provider_id="p1", native={"extra": 1}))
    session.crash()
    session.report(*session.in_flight)
    reply = session.request.messages[1]
    assert (reply.provider, reply.blocks[:2]) == ("test", blocks)
    assert (reply.blocks[2].provider_id, reply.blocks[2].native) == ("p1", {"extra": 1})


def test_max_steps_ends_the_run_after_its_last_calls():
    session = Session(max_steps=2)
    session.send()
    session.report(*session.call("look"))
    assert session.report(*session.call("pay")) == ["tool_executed", "run_failed"]
    assert session.outcome.kind == "max_steps"


def test_the_last_step_may_be_the_answer():
    session = Session(max_steps=1)
    session.send()
    assert session.reply("Done.") == ["assistant_message", "run_succeeded"]


@pytest.mark.parametrize("kind", sorted(RETRIED))
def test_a_transient_failure_is_retried_after_a_wait_that_holds_no_worker(session, kind):
    assert session.fail(kind) == ["reasoning_failed"]
    assert not session.in_flight
    assert session.due == Due("support", NOW_MS + 200)
    assert session.wait(199) == []
    assert session.wait(1) == ["reasoning_started"]
    assert session.last(ReasoningStarted).attempt == 2


@pytest.mark.parametrize("kind", ["provider_permanent", "hook"])
def test_other_failures_end_the_run(session, kind):
    assert session.fail(kind) == ["reasoning_failed", "run_failed"]
    assert (session.outcome.kind, session.outcome.message) == (kind, "It broke.")


def test_the_count_and_the_wait_survive_crashes(session):
    for wait_ms in (200, 400, 800, 1600):
        session.fail(usage=Usage(1))
        assert session.crash() == ["run_taken_over"]
        assert session.due.at_ms == session.now_ms + wait_ms
        session.wait(wait_ms)
    assert session.fail() == ["reasoning_failed", "run_failed"]
    assert (session.outcome.kind, session.outcome.usage) == ("provider", Usage(4))


def test_a_stored_reply_resets_the_count():
    session = Session(max_attempts=2)
    session.send()
    session.fail()
    session.wait(200)
    session.report(*session.call("look"))
    assert session.fail() == ["reasoning_failed"]


@pytest.mark.parametrize(("asked_ms", "wait_ms"), [(9000, 9000), (0, 200), (10**15, LONGEST_RETRY_AFTER_MS)])
def test_retry_after_is_honoured_within_bounds(session, asked_ms, wait_ms):
    session.fail("provider_rate_limited", retry_after_ms=asked_ms)
    assert session.due.at_ms == NOW_MS + wait_ms


def test_backoff_goes_from_200_ms_to_30_s_and_keeps_its_jitter():
    assert (backoff_ms(1, 0), backoff_ms(1, 1)) == (200, 300)
    assert (backoff_ms(1000, 0), backoff_ms(1000, 1)) == (20_000, 30_000)


def test_a_call_lost_with_its_worker_is_voided_and_costs_no_attempt(session):
    assert session.crash() == ["run_taken_over", "reasoning_failed", "reasoning_started"]
    assert session.last(ReasoningFailed).kind == "worker_lost"
    assert session.last(ReasoningStarted).attempt == 1


@pytest.mark.parametrize(("stop", "kind"), [("length", "truncated"), ("content_filter", "content_filter")])
def test_calls_of_a_cut_off_reply_never_run(session, stop, kind):
    assert session.reply("I will", ToolUse("pay"), stop=stop) == ["assistant_message", "run_failed"]
    assert (session.outcome.kind, session.outcome.text) == (kind, "I will")
    assert session.state.conversation.history.last.incomplete
    assert session.send("r2") == ["user_message", "run_started", "reasoning_started"]


def test_complete_calls_run_though_the_reply_says_stop(session):
    session.reply(ToolUse("look"), stop="stop")
    assert session.last(AssistantMessage).stop_reason == "tool_calls"
    assert [kind for kind, _ in session.asked] == [RunTool]


@pytest.mark.parametrize("block", [ToolUse(""), ToolResult("c1", ())])
def test_a_call_with_no_name_and_a_result_with_no_call_are_dropped(session, block):
    assert session.reply("Hi.", block, stop="tool_calls") == ["assistant_message", "run_succeeded"]
    assert len(session.last(AssistantMessage).blocks) == 1


def test_a_paused_turn_is_continued_across_failures_and_its_text_is_joined(session):
    assert session.reply("Searching. ", stop="pause") == ["assistant_message", "reasoning_started"]
    session.fail()
    session.now_ms += 200
    session.crash()
    assert session.texts == ["Hello", "Searching. "]
    session.reply("Found.")
    assert session.outcome.text == "Searching. Found."


def test_pauses_are_bounded(session):
    for _ in range(MAX_PAUSES + 1):
        session.reply(".", stop="pause")
    assert session.outcome.kind == "limit"


def test_a_wrong_answer_is_corrected_and_the_right_one_is_the_output():
    session = Session(output_schema={"type": "integer"})
    session.send()
    assert '{"type":"integer"}' in session.request.instructions
    session.reply("seven", output_fault="Expected `int`")
    assert session.last(UserMessage).correction
    assert "Expected `int`" in session.texts[-1]
    session.reply("7", output=7)
    assert (session.outcome.type, session.outcome.output) == ("run_succeeded", 7)


def test_corrections_are_bounded_across_crashes():
    session = Session(output_schema={"type": "integer"})
    session.send()
    for _ in range(MAX_CORRECTIONS + 1):
        session.crash()
        session.reply("seven", output_fault="Expected `int`")
    assert session.outcome.kind == "invalid_output"
