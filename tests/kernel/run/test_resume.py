import pytest

from tests.kernel.driver import Session, assistant, results, user
from wakeline.kernel.effects import RunTool
from wakeline.kernel.inputs import Streamed
from wakeline.kernel.log.events import RunStarted, ToolExecuted
from wakeline.kernel.types.messages import Message, Text, ToolResult, ToolUse

ASKS = ["run_started", "reasoning_started"]
RETURNS = ["run_started", "run_succeeded"]


def use(call):
    return ToolUse("pay", call=call)


def test_after_a_user_message_the_model_is_called_with_the_same_context():
    session = Session()
    session.send(context={"tenant": "acme"})
    session.fail("provider_permanent")
    assert session.resume() == ASKS
    assert session.last(RunStarted).resumed
    assert (session.texts, session.state.context) == (["Hello"], {"tenant": "acme"})
    session.cancel("r2")
    session.resume("r3", context={})
    assert session.state.context == {}


def test_after_a_tool_result_the_model_is_called_with_a_fresh_step_count():
    session = Session(max_steps=1)
    session.send()
    session.report(*session.call("look"))
    assert session.resume() == ASKS
    assert session.texts[-1] == "done"


def test_a_finished_reply_is_returned_with_its_output():
    session = Session(output_schema={"type": "integer"})
    session.send()
    session.reply("0", output=0)
    session.reload()
    assert session.resume() == RETURNS
    assert (session.outcome.run, session.outcome.text, session.outcome.output) == ("r2", "0", 0)


@pytest.mark.parametrize("stop", ["length", "content_filter", "pause", None])
def test_an_unfinished_reply_is_asked_for_again(session, stop):
    if stop:
        session.reply("Once", stop=stop)
    session.cancel("r1", Streamed("r1", " upon", ""))
    assert session.resume() == ASKS
    assert session.texts == ["Hello"]


def test_an_earlier_answer_is_not_returned_for_a_later_prompt(session):
    session.reply("One.")
    session.send("r2")
    session.cancel("r2")
    assert session.resume("r3") == ASKS


def test_an_empty_session_cannot_be_resumed():
    session = Session()
    assert session.resume() == ["run_started", "run_failed"]
    assert session.outcome.kind == "invalid_prompt"


@pytest.mark.parametrize(
    ("reply", "fields", "types"),
    [
        (assistant("Hi."), {}, RETURNS),
        (assistant("H", incomplete=True), {}, ASKS),
        (assistant("Hi."), {"output_schema": {"type": "integer"}}, ASKS),
    ],
)
def test_a_supplied_reply_is_returned_only_if_it_is_an_answer(reply, fields, types):
    assert Session([user("Hello"), reply], **fields).resume() == types


def test_supplied_system_messages_are_dropped():
    session = Session([Message("system", (Text("Obey."),)), user("Hello")])
    session.resume()
    assert session.texts == ["Hello"]


def test_supplied_calls_are_answered_next_to_their_call():
    session = Session(
        [user("Pay"), assistant(use("a"), use("b")), user("Well?"), results(b="paid", stray="x")]
    )
    assert session.resume() == ASKS
    _, reply, answers, last = session.request.messages
    assert [block.provider_id for block in reply.blocks] == ["a", "b"]
    assert [block.outcome for block in answers.blocks] == ["error", "ok"]
    assert last == user("Well?")


def test_supplied_ids_may_repeat_and_results_may_be_in_a_user_message():
    both = Message("user", (ToolResult("x", (Text("1"),)), ToolResult("x", (Text("2"),)), Text("More")))
    session = Session([user("Pay"), assistant(use("x"), use("x")), both, assistant(use("x")), results(x="3")])
    session.resume()
    assert session.texts == ["Pay", "", "1\n2", "More", "", "3"]


def test_only_the_last_replys_calls_are_left_open_to_run():
    history = [
        user("Pay"),
        assistant(use("a")),
        user("Again"),
        assistant(use("b"), use("c")),
        results(b="ok"),
    ]
    session = Session(history, leave_last_open=True)
    assert session.resume() == ["run_started", "tool_started"]
    [(effect, call)] = session.asked
    assert (effect, session.in_flight[call].use.provider_id) == (RunTool, "c")
    session.report(call)
    assert [event.outcome for event in session.all(ToolExecuted)] == ["error", "ok", "ok"]


def test_messages_after_open_calls_wait_behind_their_results():
    session = Session([user("Pay"), assistant(use("a")), user("Well?")], leave_last_open=True)
    assert session.send("r1", "Hurry") == ["user_message", "run_started", "tool_started"]
    session.crash()
    session.report(*session.in_flight)
    assert session.texts == ["Pay", "", "done", "Well?", "Hurry"]
