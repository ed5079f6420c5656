"""Workflows, through the real client and the plain stream."""

import pytest

from tests.support.waiting import until_logged
from tests.wakeline.gateway.agui.pages import resolved
from tests.wakeline.gateway.http_helpers import frames, limited, up_to
from tests.wakeline.orders import STEPS, Orders, parked

PICK = {"name": "pick", "description": "Pick a file.", "parameters": {"type": "object"}}


def finished(page):
    return {each["stepName"]: each["metadata"]["outcome"] for each in page.events if "metadata" in each}


@pytest.mark.parametrize("is_limited", [False, True])
async def test_steps_are_steps_and_an_approval_is_an_interrupt(serve, http, client, new_page, is_limited):
    await serve(*Orders().agents)
    page = new_page(headers=await limited(http, "read", "send", "decide", agent="a") if is_limited else None)

    [interrupt] = (await page.run("go"))["outcome"]["interrupts"]
    assert finished(page) == dict(zip(STEPS, ["ok", "ok", "ok", "open"], strict=True))
    assert (interrupt["reason"], interrupt["message"]) == ("confirmation", "Ship these?")
    assert "toolCallId" not in interrupt
    assert "editedArgs" not in interrupt["responseSchema"]["properties"]

    await page.run(resume=[resolved(interrupt, {"approved": True})])
    assert finished(page)["approval#1"] == "ok"
    await until_logged(client, "s", "run_succeeded")
    assert (await page.run())["result"] == {"approved": True}
    assert page.said == ["user: go", 'assistant: {"approved":true}']


async def test_a_message_does_not_wait_out_a_workflows_sleep(serve, client, page):
    await serve(*Orders().agents)
    await client.approve("s", await parked(client, "nap"))
    await until_logged(client, "s", "wait_started")

    assert (await page.run("hello"))["outcome"] == {"type": "success"}
    assert (finished(page), page.events[-2]["name"]) == ({"sleep#1": "open"}, "waiting")


async def test_a_workflow_takes_no_front_end_tools(serve, page):
    await serve(*Orders().agents)

    assert (await page.run("go", tools=[PICK]))["code"] == "capability_mismatch"


async def test_a_limited_tokens_stream_has_the_steps_and_the_cancel(serve, client, http):
    await serve(*Orders().agents)
    await parked(client)
    await client.cancel("s")

    async with frames(http, "/v1/sessions/s/stream", headers=await limited(http, "read")) as found:
        seen = [data for _, data in await up_to(found, "run_cancelled")]

    assert [each["step"] for each in seen if each["type"] == "step_scheduled"] == [*STEPS, "call:refund#1"]
    assert [each["reason"] for each in seen if each["type"] == "workflow_cancelled"] == ["cancel"]
