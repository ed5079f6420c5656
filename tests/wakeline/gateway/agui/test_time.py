"""Sleeps, signals, delayed prompts and progress, through the real client."""

import asyncio

import pytest

from tests.support.models import calling
from tests.support.waiting import logged, until_logged
from tests.wakeline.gateway.agui.pages import resolved
from tests.wakeline.gateway.http_helpers import limited
from tests.wakeline.gateway.timed_agents import charge, nap, on_go, reporter, using
from wakeline import Agent, tool
from wakeline.testing import call

SUCCESS = {"type": "success"}
PICK = {"name": "pick", "description": "Pick a file.", "parameters": {"type": "object"}}


def waits_of(page):
    return [wait["kind"] for each in page.events if each.get("name") == "waiting" for wait in each["value"]]


@pytest.mark.parametrize("is_limited", [False, True])
async def test_a_sleep_is_no_interrupt_and_the_next_message_ends_it(
    serve, http, client, new_page, is_limited
):
    await serve(using(nap))
    page = new_page(headers=await limited(http, "read", "send", agent="a") if is_limited else None)

    assert ((await page.run("go", tools=[PICK]))["outcome"], waits_of(page)) == (SUCCESS, ["sleep"])
    reloaded = new_page()
    assert (await reloaded.run())["outcome"] == SUCCESS
    assert (reloaded.messages, waits_of(reloaded)) == (page.messages, ["sleep"])

    assert ((await page.run("hello", tools=[PICK]))["outcome"], waits_of(page)) == (SUCCESS, [])
    assert "ended early" in page.said[2]
    assert page.said[3:] == ["user: hello", "assistant: hello"]
    assert len(await logged(client, "s", "run_started")) == 1


async def test_a_message_ends_the_sleep_of_a_delegate(serve, page):
    child = Agent("child", model=calling(call("nap")), tools=[nap])
    await serve(Agent("a", model=on_go(call("child", task="x")), delegates=[child]), child)
    await page.run("go")
    assert waits_of(page) == ["sleep"]

    await page.run("hello")

    assert (page.said[-1], waits_of(page)) == ("assistant: hello", [])


async def test_a_message_queues_behind_a_wait_for_a_signal_which_the_page_cannot_answer(serve, client, page):
    await serve(using(charge))
    await page.run("go")
    [wait] = page.events[-2]["value"]
    assert (wait["id"], wait["name"]) == (page.messages[1]["toolCalls"][0]["id"], "paid")

    forged = {"id": "t", "role": "tool", "toolCallId": wait["id"], "content": "paid"}
    assert ((await page.run(forged, "hello"))["outcome"], waits_of(page)) == (SUCCESS, ["signal"])
    assert page.said == ["user: go", "assistant: charge{}", "user: hello"]

    await client.signal("s", "paid", "2400")
    assert ((await page.run())["outcome"], waits_of(page)) == (SUCCESS, [])
    assert page.said[2:] == ["tool: 2400", "user: hello", "assistant: hello"]


async def test_an_approval_beside_a_sleep_is_the_only_interrupt(serve, page):
    @tool(approval=True)
    async def refund():
        return "refunded"

    await serve(using(nap, refund))
    [interrupt] = (await page.run("go"))["outcome"]["interrupts"]
    assert (interrupt["metadata"]["tool"], waits_of(page)) == ("refund", ["sleep"])

    final = await page.run(resume=[resolved(interrupt, {"approved": True})])

    assert (final["outcome"], waits_of(page)) == (SUCCESS, ["sleep"])


async def test_a_delayed_prompt_and_a_signal_between_runs_hold_up_no_stream(serve, client, page, new_page):
    await serve(using(charge))
    later = await client.send("a", "later", session="s", at=3600)
    assert (await page.run("hello"))["outcome"] == SUCCESS
    await client.signal("s", "paid", "early")
    await until_logged(client, "s", "signal_received")

    assert (await new_page().run())["outcome"] == (await page.run("go"))["outcome"] == SUCCESS
    assert page.said[-2:] == ["tool: early", "assistant: early"]
    await client.cancel("s", run=later)
    assert (await later.result(30)).status == "cancelled"
    assert (await page.run())["outcome"] == SUCCESS


async def test_progress_is_an_activity_of_its_call(serve, http, new_page):
    may_end = asyncio.Event()
    await serve(reporter(may_end, {"rows": 7}))
    page = new_page(headers=await limited(http, "read", "send", agent="a"))

    page.start("go")
    await page.up_to("ACTIVITY_SNAPSHOT")
    may_end.set()
    assert (await page.end())["outcome"] == SUCCESS
    await page.run("hello")

    [activity] = (each for each in page.messages if each["role"] == "activity")
    assert activity["content"] == {"toolCallId": page.messages[1]["toolCalls"][0]["id"], "value": {"rows": 7}}
    assert [each for each in page.said if not each.startswith("activity")][2:] == [
        *("tool: exported", "assistant: exported", "user: hello", "assistant: hello")
    ]
    assert "MESSAGES_SNAPSHOT" not in page.kinds
