import pytest

from tests.kernel.driver import TOOLS, Session, act, hooked, user
from wakeline.kernel.effects import CheckCall, Compose, RunTool
from wakeline.kernel.inputs import CallChecked
from wakeline.kernel.log.events import HookActed, ReasoningStarted, ToolExecuted
from wakeline.kernel.types.messages import ToolUse, Usage


def started(*points):
    session = Session(instructions="Be brief.", hooks=hooked(*points))
    session.send()
    return session


def test_before_model_edits_this_request_only():
    session = started("before_model")
    assert session.asked == [(Compose, "r1")]
    tools = (TOOLS[0], TOOLS[1].replace(description="New."))
    types = session.compose(
        act("before_model", "edited"), instructions="", tools=tools, messages=[user("Hi")], temperature=0.1
    )
    assert types == ["hook_acted", "reasoning_started"]
    assert (session.texts, session.request.instructions, session.request.tools) == (["Hi"], "", tools)

    session.report(*session.call("look"))
    session.compose()
    assert session.texts[0] == "Hello"
    assert session.request.replace(messages=(), model="") == session.rules.call_config(session.state).request


def test_a_hook_that_changes_nothing_costs_the_log_nothing():
    session = started("before_model")
    session.compose(messages=list(session.request.messages))
    assert session.last(ReasoningStarted).changes is None


def test_an_instructions_function_is_composed_and_its_result_is_logged():
    session = Session(instructions_function="app.greet")
    session.send()
    session.compose(instructions="Greet Ann.")
    assert session.last(ReasoningStarted).changes.instructions.text == "Greet Ann."


@pytest.mark.parametrize(("kept", "roles"), [((0, 1), ["user", "assistant", "tool"]), ((0, 2), ["user"])])
def test_a_hook_cannot_part_a_call_from_its_result(kept, roles):
    session = started("before_model")
    session.compose()
    session.report(*session.call("look"))
    session.compose(messages=[session.request.messages[at] for at in kept])
    assert [message.role for message in session.request.messages] == roles


def test_before_tool_allows_blocks_or_supplies_and_other_calls_go_on():
    session = started("before_tool")
    allowed, blocked, supplied = calls = session.call("look", "pay", "pay")
    assert session.asked == [(CheckCall, call) for call in calls]
    block = act("before_tool", "blocked", "Too much.")
    assert session.feed(CallChecked(blocked, (block,))) == ["hook_acted", "tool_blocked"]
    supply = act("before_tool", "supplied")
    assert session.report(supplied, "cached", acts=(supply,)) == ["hook_acted", "tool_executed"]
    assert session.feed(CallChecked(allowed)) == ["tool_started"]
    session.report(allowed)
    result = session.request.messages[-1].blocks[1]
    assert result.outcome == "error"
    assert "guard" in result.text
    assert "Too much." in result.text


def test_a_logged_check_is_not_made_again():
    session = started("before_tool")
    allowed, blocked, undecided = session.call("look", "pay", "pay")
    session.feed(CallChecked(allowed), CallChecked(blocked, (act("before_tool", "blocked"),)))
    session.crash()
    assert session.asked == [(RunTool, allowed), (CheckCall, undecided)]


def test_a_cancel_beats_a_check_that_comes_with_it():
    session = started("before_tool")
    [call] = session.call("pay")
    assert session.cancel("r1", CallChecked(call)) == ["tool_executed", "run_cancelled"]
    assert session.last(ToolExecuted).outcome == "error"


def test_before_model_raising_fails_the_run_before_any_call():
    session = started("before_model")
    assert session.compose(act("before_model", "raised", "guard raised")) == ["hook_acted", "run_failed"]
    assert (session.outcome.kind, session.outcome.message) == ("hook", "guard raised")


@pytest.mark.parametrize("blocks", [["secret"], ["secret", ToolUse("pay")]])
def test_after_model_raising_fails_the_run_and_stores_no_reply(session, blocks):
    types = session.reply(*blocks, acts=(act("after_model", "raised"),), usage=Usage(3))
    assert types == ["hook_acted", "reasoning_failed", "run_failed"]
    assert (session.outcome.kind, session.outcome.usage) == ("hook", Usage(3))
    assert b"secret" not in session.commits[-1].body


def test_a_raise_lets_running_tools_finish_and_starts_no_more():
    session = started("before_tool")
    running, raising, waiting = session.call("pay", "pay", "pay")
    session.feed(CallChecked(running))
    assert session.feed(CallChecked(raising, (act("before_tool", "raised"),)), CallChecked(waiting)) == [
        "hook_acted"
    ]
    session.report(running)
    assert [event.outcome for event in session.all(ToolExecuted)] == ["ok", "error", "error"]
    assert session.outcome.kind == "hook"


def test_a_raise_survives_a_crash(session):
    first, _ = session.call("look", "look")
    session.report(first, acts=(act("after_tool", "raised"),))
    assert session.crash() == ["run_taken_over", "tool_executed", "run_failed"]
    assert session.outcome.kind == "hook"


def test_a_raise_on_an_earlier_runs_late_result_spares_this_run(session):
    [call] = session.call("pay")
    session.cancel()
    session.send("r2")
    assert session.report(call, acts=(act("after_tool", "raised"),)) == ["hook_acted", "tool_reported_late"]
    assert session.last(HookActed).run == "r1"
    assert session.reply("Fine.") == ["assistant_message", "run_succeeded"]
