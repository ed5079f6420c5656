"""Approvals, questions and front-end tools, through the real client."""

from tests.support.models import calling
from tests.support.waiting import logged
from tests.wakeline.gateway.agui.pages import resolved
from tests.wakeline.gateway.http_helpers import limited
from wakeline import Agent, Hook, ask_user, tool
from wakeline.testing import ScriptedModel, call

SUCCESS = {"type": "success"}
PICK = {"name": "pick", "description": "Pick a file.", "parameters": {"type": "object"}}
YES = {"approved": True}


@tool(approval=True)
async def refund(cents: int):
    return f"paid {cents}"


def interrupts_of(final):
    return final["outcome"]["interrupts"]


async def test_each_kind_of_answer_counts_once_however_often_it_is_sent(serve, client, page, new_page):
    calls = [*(call("refund", cents=each) for each in (1, 2, 3)), call("ask_user", question="Why?")]
    await serve(Agent("a", model=ScriptedModel([calls, "Done."]), tools=[refund, ask_user]))

    edited, denied, dropped, asked = interrupts = interrupts_of(await page.run("go"))

    assert [each["toolCallId"] for each in interrupts] == [
        each["id"] for each in page.messages[1]["toolCalls"]
    ]
    assert (edited["reason"], asked["reason"], asked["message"]) == ("tool_call", "input_required", "Why?")
    assert interrupts_of(await new_page().run()) == interrupts
    resume = [
        resolved(edited, YES | {"editedArgs": {"cents": 9}}),
        resolved(denied, {"approved": False, "reason": "Too much."}),
        {"interruptId": dropped["id"], "status": "cancelled"},
        resolved(asked, "Because."),
    ]
    for _ in range(2):
        assert (await page.run(resume=resume))["outcome"] == SUCCESS
        assert page.said[1].startswith('assistant: refund{"cents":9} refund{"cents":2}')
        blocked = "tool: This call was blocked by approval and did not run: denied"
        assert sorted(page.said[2:-1]) == ["tool: Because.", blocked, f"{blocked}: Too much.", "tool: paid 9"]
        resume[1] = resolved(denied, YES)
    assert len(await logged(client, "s", "approval_decided")) == 4
    assert len(await logged(client, "s", "run_started")) == 1


async def test_a_resent_approval_is_not_taken_for_the_answer_to_the_same_call(serve, page, new_page):
    class Asks(Hook):
        async def before_tool(self, ctx, call):
            return self.ask_approval("May it ask?")

    await serve(
        Agent("a", model=calling(call("ask_user", question="Why?")), tools=[ask_user], hooks=[Asks()])
    )
    [approval] = interrupts_of(await page.run("go"))
    assert approval["message"] == "May it ask?"

    for each in (page, new_page()):
        [question] = interrupts_of(await each.run(resume=[resolved(approval, YES)]))
        assert question["message"] == "Why?"


async def test_a_front_end_tool_is_answered_by_a_tool_message(serve, page):
    await serve(Agent("a", model=calling(call("pick"), call("pick"))))

    one, two = (await page.run("go", tools=[PICK]))["outcome"]["pendingToolCallIds"]
    results = [
        {"id": "t1", "role": "tool", "toolCallId": one, "content": "a.pdf"},
        {"id": "t2", "role": "tool", "toolCallId": two, "content": "", "error": "No file."},
    ]

    assert (await page.run(*results, tools=[PICK]))["outcome"] == SUCCESS
    blocked = "This call was blocked by approval and did not run: denied: No file."
    assert page.said[2:] == ["tool: a.pdf", f"tool: {blocked}", f"assistant: a.pdf\n{blocked}"]
    assert page.messages[2] == results[0]


async def test_a_new_message_passes_a_front_end_call_but_waits_behind_an_approval(serve, page, new_page):
    model = ScriptedModel([[call("pick"), call("refund", cents=1)], "Done."])
    await serve(Agent("a", model=model, tools=[refund]))
    [approval] = interrupts_of(await page.run("go", tools=[PICK]))
    forged = {"id": "t", "role": "tool", "toolCallId": approval["toolCallId"], "content": "paid"}
    reloaded = new_page()

    assert interrupts_of(await reloaded.run(*page.messages, forged, "well?", tools=[PICK])) == [approval]

    assert (await reloaded.run(resume=[resolved(approval, YES)], tools=[PICK]))["outcome"] == SUCCESS
    assert reloaded.said[2].endswith("The user went on without a result.")
    assert reloaded.said[3:] == ["tool: paid 1", "user: well?", "assistant: Done."]


async def test_a_childs_approval_and_question_surface(serve, page):
    model = ScriptedModel([call("refund", cents=1), call("ask_user", question="More?"), "All paid."])
    clerk = Agent("clerk", model=model, tools=[refund, ask_user])
    await serve(Agent("a", model=calling(call("clerk", task="pay")), delegates=[clerk]), clerk)

    [approval] = interrupts_of(await page.run("go"))
    assert (approval["reason"], approval["metadata"]["arguments"]) == ("confirmation", {"cents": 1})
    assert "toolCallId" not in approval
    [question] = interrupts_of(await page.run(resume=[resolved(approval, YES)]))
    await page.run(resume=[resolved(question, "No.")])

    assert page.said[1:] == ['assistant: clerk{"task":"pay"}', "tool: All paid.", "assistant: All paid."]


async def test_a_page_that_may_not_decide_goes_on_once_another_has(serve, client, http, new_page):
    await serve(Agent("a", model=calling(call("refund", cents=1)), tools=[refund]))
    page = new_page(headers=await limited(http, "read", "send", agent="a"))
    [approval] = interrupts_of(await page.run("go"))

    await client.approve("s", approval["toolCallId"])

    await page.run(resume=[{"interruptId": approval["id"], "status": "cancelled"}])
    assert page.said[-1] == "assistant: paid 1"
