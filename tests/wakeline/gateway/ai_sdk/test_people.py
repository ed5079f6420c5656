"""Approvals, questions and client tools, with the SDK's own rules for when to send."""

import pytest

from tests.support.models import calling
from tests.support.waiting import logged, until_logged
from tests.wakeline.gateway.http_helpers import limited
from tests.wakeline.orders import STEPS, Orders
from wakeline import Agent, Hook, ToolContext, ask_user, tool
from wakeline.testing import ScriptedModel, call

PICK = {"name": "pick", "description": "Pick a file.", "parameters": {"type": "object"}}
ASKED = {"state": "approval-requested"}


@tool(approval=True)
async def refund(cents: int):
    return f"paid {cents}"


@tool
async def note():
    return "noted"


@pytest.mark.parametrize("sdk", [6, 7])
async def test_approvals_count_once_and_survive_a_reload(serve, client, http, new_page, sdk):
    calls = ["One moment.", call("refund", cents=1), call("refund", cents=2), call("note")]
    await serve(Agent("a", model=ScriptedModel([calls, "Done."]), tools=[refund, note]))
    first = new_page(sdk=sdk, headers=await limited(http, "read", "send", "decide", agent="a", user="ann"))
    await first.send("go")
    page = await first.reloaded()
    assert await page.do("resumeStream") == first.said
    one, two = page.parts(**ASKED)

    await page.approve(one)
    said = await page.approve(two, False, reason="Too much.")

    assert said[:2] + sorted(said[2:-1]) + said[-1:] == [
        *("user: go", "assistant: One moment.", "tool-note: output-available noted"),
        *("tool-refund: output-available paid 1", "tool-refund: output-denied", "assistant: Done."),
    ]
    assert (page.calls, page.finishes, len(page.messages)) == ([], ["tool-calls", "stop"], 2)
    await page.do("validate")
    assert (await page.reloaded()).said == said
    # The page that was left open decides the other way, too late.
    await first.approve(one, False)
    assert await first.approve(two) == said
    decided = await logged(client, "s", "approval_decided")
    assert [(each.decision, each.by, each.reason) for each in decided] == [
        *(("approve", "ann", ""), ("deny", "ann", "Too much."))
    ]


@pytest.mark.parametrize("sdk", [6, 7])
async def test_the_page_runs_its_tool_once_and_answers_a_question_that_needed_approval(serve, new_page, sdk):
    class Asks(Hook):
        async def before_tool(self, ctx, call):
            return self.ask_approval("May it ask?") if call.tool == "ask_user" else None

    model = ScriptedModel(
        [call("pick"), call("ask_user", question="Why?"), call("ask_user", question="?"), "Done."]
    )
    await serve(Agent("a", model=model, tools=[ask_user], hooks=[Asks()]))
    page = new_page(sdk=sdk, body={"tools": [PICK]}, tools={"pick": {"name": "a.pdf"}})

    await page.send("go")
    [asked] = page.parts(**ASKED)
    assert sdk == 6 or asked["approval"]["requestReason"] == "May it ask?"
    await page.approve(asked)
    await page.do("addToolOutput", tool="ask_user", toolCallId=asked["toolCallId"], output="Because.")
    [asked] = page.parts(**ASKED)
    await page.approve(asked)
    said = await page.do(
        "addToolOutput", toolCallId=asked["toolCallId"], state="output-error", errorText="No."
    )

    assert said[1:] == [
        *('tool-pick: output-available {"name": "a.pdf"}', "tool-ask_user: output-available Because."),
        "tool-ask_user: output-error This call was blocked by approval and did not run: denied: No.",
        "assistant: Done.",
    ]
    assert page.calls == ["pick", "ask_user", "ask_user"]


async def test_a_new_message_passes_a_question_but_waits_behind_an_approval(serve, client, http, new_page):
    model = ScriptedModel([call("ask_user", question="Which?"), call("refund", cents=1), "Done."])
    await serve(Agent("a", model=model, tools=[refund, ask_user]))
    page = new_page(headers=await limited(http, "read", "send", agent="a"))
    await page.send("go")
    await page.send("Order 7.")
    [asked] = page.parts(**ASKED)
    assert (await client.transcript("s"))[2].text.endswith("The user went on without a result.")

    await page.send("well?")
    assert (page.said[-1], page.data[-1]["type"]) == ("user: well?", "data-queued")
    await page.send("so?", messageId=page.messages[-1]["id"], error="came first")
    await page.approve(asked, error="came first")
    await page.do("sendMessage", error="lacks the right to decide")

    await client.approve("s", asked["toolCallId"])
    assert (await page.do("sendMessage"))[-3:-1] == [
        "tool-refund: output-available paid 1",
        "assistant: Done.",
    ]
    assert (await page.reloaded()).said[-3:] == [
        *("tool-refund: output-available paid 1", "user: well?", "assistant: Done.")
    ]


async def test_a_childs_approval_and_question_surface_beside_the_running_call(serve, page):
    model = ScriptedModel([call("refund", cents=1), call("ask_user", question="More?"), "All paid."])
    clerk = Agent("clerk", model=model, tools=[refund, ask_user])
    await serve(Agent("a", model=calling(call("clerk", task="pay")), delegates=[clerk]), clerk)

    await page.send("go")
    [asked] = page.parts(**ASKED)
    assert (asked["type"], asked["input"]) == ("tool-refund", {"cents": 1})
    await page.approve(asked)
    [question] = page.parts(type="tool-ask_user")
    said = await page.do("addToolOutput", toolCallId=question["toolCallId"], output="No.")

    assert (
        said
        == (await page.reloaded()).said
        == [
            *("user: go", "tool-clerk: output-available All paid."),
            'tool-refund: output-available {"decision": "approve"}',
            *('tool-ask_user: output-available {"decision": "answer"}', "assistant: All paid."),
        ]
    )


async def test_an_approved_call_that_goes_on_to_wait_is_sent_once(serve, page):
    @tool(approval=True)
    async def charge(ctx: ToolContext):
        return ctx.wait_for("paid")

    await serve(Agent("a", model=calling(call("charge")), tools=[charge]))
    await page.send("go")

    said = await page.approve(*page.parts(**ASKED))

    assert (said[1], len(page.posts), page.finishes[-1]) == ("tool-charge: input-available", 2, "other")


async def test_a_workflows_steps_are_data_and_it_is_not_cancelled_for_an_edit(serve, client, page):
    await serve(*Orders().agents)
    await page.send("go")
    steps = {each["data"]["name"]: each["data"]["outcome"] for each in page.parts(type="data-step")}
    assert steps == dict(zip(STEPS, ["ok", "ok", "ok", "open"], strict=True))
    await (await page.reloaded()).do("regenerate", error="workflow at work")

    await page.approve(*page.parts(**ASKED))
    await until_logged(client, "s", "run_succeeded")

    said = [each for each in await page.do("sendMessage") if each != "data-waiting: []"]
    assert said == (await page.reloaded()).said
    assert said[-2:] == ['assistant: {"approved":true}', 'data-output: {"approved": true}']
    assert {each["data"]["outcome"] for each in page.parts(type="data-step")} == {"ok"}
