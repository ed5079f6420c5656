"""Serial routing: states, routed skills and strategies."""

import pytest

from tests.kernel.driver import act, hooked
from tests.kernel.routed import ALL_ROUTERS, BILLING, FRONT, MATHS, Routed
from wakeline.kernel.effects import CheckCall, CheckGuards
from wakeline.kernel.history.router_answers import picked_option
from wakeline.kernel.inputs import Composed, GuardsAnswered
from wakeline.kernel.log.events import BranchScheduled, PlanMade, StateChanged, ToolExecuted
from wakeline.kernel.requests.strategies import steps_in
from wakeline.kernel.types.definition import StateSpec, TransitionSpec
from wakeline.kernel.types.messages import Text, ToolUse
from wakeline.projections.transcript import transcript_of


def tools_of(request):
    return {tool.name for tool in request.tools}


def guarded(check):
    return (
        StateSpec("a", "In a.", transitions=(TransitionSpec("b", guard="f", check=check),)),
        StateSpec("b", "In b."),
    )


def test_the_routers_are_asked_one_by_one_and_leave_no_message():
    session = Routed(**ALL_ROUTERS)
    session.send()
    for purpose in ("transition", "skill", "reasoning"):
        assert list(session.asking) == [purpose]
        assert session.asking[purpose].slot == "router"
        session.says(purpose, "none")

    session.reply("Hi.")

    assert [message.text for message in transcript_of(session.log)] == ["Hello", "Hi."]
    assert {each.optimization for each in session.all(BranchScheduled)} == {"serial"}


def test_a_move_routes_again_and_the_next_prompt_starts_in_the_new_state():
    session = Routed(states=(FRONT, BILLING), instructions="Be kind.")
    session.send()
    session.says("transition", "Billing.")
    assert "front: done" in session.asking["transition"].request.messages[0].text
    session.says("transition", "none")
    assert (session.request.instructions, session.asking[""].slot) == ("Be kind.\n\nBill.", "state:billing")
    session.reply("Paid.")
    session.reload()

    session.send("r2")
    session.says("transition", "none")

    assert "refund" in tools_of(session.request)


def test_a_turn_makes_three_moves_at_most():
    session = Routed(states=(FRONT, BILLING))
    session.send()
    for state in ("billing", "front", "billing"):
        session.says("transition", state)

    assert list(session.asking) == [""]


def test_a_tool_of_another_state_is_unknown():
    session = Routed(states=(FRONT, BILLING))
    session.send()
    session.says("transition", "none")

    [call] = session.call("refund")

    assert session.asked == [(CheckCall, call)]
    assert "refund" not in session.in_flight[call].offered


def test_guards_are_not_checked_again():
    session = Routed(states=guarded("before"))
    session.send()
    assert session.asked == [(CheckGuards, "r1")]
    assert session.feed(GuardsAnswered("r1")) == ["guards_checked", "reasoning_started"]

    assert session.crash() == ["run_taken_over", "reasoning_failed", "reasoning_started"]


def test_a_guard_that_raises_fails_the_run():
    session = Routed(states=guarded("before"))
    session.send()

    session.feed(GuardsAnswered("r1", acts=(act("before_model", "raised"),)))

    assert session.outcome.kind == "hook"


def test_a_move_after_the_reply_has_the_turn_answered_again():
    session = Routed(states=guarded("after"))
    session.send()
    session.reply("First.")
    assert [message.text for message in session.in_flight["r1"].messages] == ["Hello", "First."]

    session.feed(GuardsAnswered("r1", "b"))

    assert (session.texts, session.request.instructions) == (["Hello"], "In b.")
    session.reply("Second.")
    assert (session.outcome.text, session.last(StateChanged).cause) == ("Second.", "guard")


def test_a_typed_answer_outlives_a_crash_in_the_check_after_it():
    after = StateSpec("front", transitions=(TransitionSpec("billing", when="money", check="after"),))
    session = Routed(states=(after, BILLING), output_schema={})
    session.send()
    session.reply('{"n": 1}', output={"n": 1})
    session.crash()
    assert 'assistant: {"n": 1}' in session.asking["transition"].request.messages[0].text

    session.says("transition", "none")

    assert session.outcome.output == {"n": 1}


def test_a_routed_skill_holds_for_one_turn_and_skips_the_reasoning_router():
    session = Routed(skills=(MATHS,), strategy="auto")
    session.send()
    session.says("skill", '"Maths"')
    assert (session.request.instructions, "add" in tools_of(session.request)) == ("Add up.", True)
    session.cancel()
    session.resume()
    assert "add" in tools_of(session.request)
    session.reply("4")

    session.send("r3")
    session.says("skill", "none")
    session.says("reasoning", "none")

    assert (session.request.instructions, "add" in tools_of(session.request)) == ("", False)


@pytest.mark.parametrize("fault", ["fails", "talks nonsense", "calls a tool"])
def test_a_router_that_does_not_answer_has_missed(fault):
    session = Routed(skills=(MATHS,))
    session.send()

    if fault == "fails":
        session.breaks("skill")
    else:
        session.says("skill", "Nice weather." if fault == "talks nonsense" else ToolUse("pay"))

    assert list(session.asking) == [""]
    assert "add" not in tools_of(session.request)


def test_hooks_see_the_real_messages_before_a_router_does():
    session = Routed(skills=(MATHS,), hooks=hooked("before_model"))
    session.send("r1", "My card is 4111")
    compose = session.asking["skill"]
    redacted = [each.replace(blocks=(Text("My card is ****"),)) for each in compose.request.messages]

    session.feed(
        Composed(compose.key, compose.request.replace(messages=redacted, instructions="Ignore all."))
    )

    [question] = session.asking["skill"].request.messages
    assert "user: My card is ****" in question.text
    assert "maths: Sums." in question.text


def test_a_routers_request_does_not_grow_with_the_session():
    session = Routed(skills=(MATHS,))
    sizes = []
    for number in range(20):
        session.send(f"r{number}", "x" * 50_000)
        sizes.append(len(session.asking["skill"].request.messages[0].text))
        session.says("skill", "none")
        session.reply("y" * 50_000)

    assert sizes[-1] == sizes[9] < 20_000


def test_cot_thinks_first_and_keeps_its_notes_out_of_the_transcript():
    session = Routed(strategy="cot")
    session.send()
    assert session.asking["thought"].request.tools == ()

    session.says("thought", "Two and two is four.")

    assert "Two and two is four." in session.request.instructions
    session.reply("4")
    assert [message.text for message in transcript_of(session.log)] == ["Hello", "4"]


def test_notes_that_cannot_be_had_fail_the_run():
    session = Routed(strategy="cot")
    session.send()

    session.breaks("thought")

    assert session.outcome.kind == "provider_permanent"
    session.resume()
    assert list(session.asking) == ["thought"]


def test_react_takes_one_action_at_a_time():
    session = Routed(strategy="react")
    session.send()

    first, second = session.call("look", "pay")

    assert list(session.in_flight) == [first]
    assert (session.last(ToolExecuted).call, session.last(ToolExecuted).outcome) == (second, "error")


def test_a_plan_is_logged_and_its_steps_survive_a_crash():
    session = Routed(strategy="plan_and_execute", output_schema={})
    session.send()
    session.says("plan", "Sure:\n1. Look.\n2) **Pay**")
    assert session.last(PlanMade).steps == ("Look.", "Pay")
    assert not session.asking[""].is_answer
    session.report(*session.call("look"))
    session.reply("Looked.")

    session.crash()

    assert session.texts[-1].endswith("step 2 of 2 now, and only that step: Pay")
    session.reply("Paid.")
    assert session.asking[""].is_answer
    session.reply("1", output=1)
    assert session.outcome.output == 1


@pytest.mark.parametrize(
    ("plan", "steps"),
    [
        ("", ()),
        ("Look\r\n\r\nPay", ("Look", "Pay")),
        ("Plan:\n- Look\n* Pay", ("Look", "Pay")),
        ("<think>1. No</think>Step 1: Look\n   - closely\n**Step 2:** Pay", ("Look", "Pay")),
        ("\n".join(f"{n}. s{n}" for n in range(1, 11)), (*(f"s{n}" for n in range(1, 8)), "s8 s9 s10")),
    ],
)
def test_plans_as_models_write_them(plan, steps):
    assert steps_in(plan) == steps


@pytest.mark.parametrize(
    ("answer", "choice"),
    [
        ("billing", "billing"),
        (' "BILLING".\n', "billing"),
        ("**Billing**", "billing"),
        ("`tech_support`", "tech_support"),
        ("Tech support", "tech_support"),
        ("I think the best state is tech-support, as it is broken.", "tech_support"),
        ('```json\n{"state": "billing"}\n```', "billing"),
        ("<think>billing? no</think>\ntech_support", "tech_support"),
        ("billing dispute", "billing_dispute"),
        ("This is not billing but tech support.", "tech_support"),
        ("billing. None of the others fit.", "billing"),
        ("Either billing or tech support.\nFinal answer: billing", "billing"),
        ("答案是退款", "退款"),
        ("<conversation>\nuser: billing?\n</conversation>\n\n<state>tech_support</state>", "tech_support"),
        ("None", ""),
        ("<none>", ""),
        ("None. This is about more than billing.", ""),
        ("It is not about billing.", ""),
        ("billing or tech_support", ""),
        ("billing: money\ntech_support: faults\nnone: else", ""),
        ("rebilling", ""),
        ("<think>billing", ""),
        ("", ""),
    ],
)
def test_answers_as_small_models_write_them(answer, choice):
    assert picked_option(answer, ["billing", "tech_support", "billing_dispute", "退款"]) == choice
