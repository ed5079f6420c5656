"""Regenerate and edit, and requests that come twice."""

import asyncio

import pytest

from tests.support.models import HeldEcho
from tests.support.waiting import logged
from tests.wakeline.gateway.ai_sdk.pages import PATH, user
from tests.wakeline.gateway.http_helpers import error_of, limited
from tests.wakeline.gateway.payer import payer
from wakeline import Agent, tool
from wakeline.testing import FunctionModel, call


@pytest.mark.parametrize("is_limited", [False, True])
async def test_neither_repeats_an_effect_and_their_resends_do_nothing(
    serve, client, http, new_page, is_limited
):
    agent, paid = payer()
    await serve(agent)
    headers = await limited(http, "read", "send", agent="a", context={"of": "ann"}) if is_limited else None
    page = new_page(headers=headers)
    await page.send("hi")
    await page.send("pay")
    start, result = ["user: hi", "assistant: hi 1"], "tool-pay: output-available paid"

    assert await page.do("regenerate") == [*start, "user: pay", result, "assistant: paid 3"]
    assert (await page.do("regenerate", messageId=page.messages[-1]["id"]))[-1] == "assistant: paid 4"
    id = page.messages[2]["id"]
    assert await page.send("do pay", messageId=id) == [*start, "user: do pay", result, "assistant: paid 5"]
    await page.send("bye")

    first, _, _, named, edit, last = page.posts
    for body in (first, edit, last):
        assert (await http.post(PATH, json=body, headers=headers)).status_code == 200
    reloaded = await page.reloaded()
    assert (reloaded.said, reloaded.messages[2]["id"]) == (page.said, id)
    assert paid == [{"of": "ann"} if is_limited else {}]

    assert await reloaded.send("hi", messageId=page.messages[0]["id"]) == ["user: hi", "assistant: hi 7"]
    for body in (last, named):
        assert error_of(await http.post(PATH, json=body, headers=headers))[:2] == (409, "key_conflict")
    await page.do("sendMessage", error="no longer in the chat")
    assert len(await logged(client, "s", "session_rewound")) == 4


async def test_a_regenerate_cancels_the_open_run_and_its_twin_joins_it(serve, client, http):
    model = HeldEcho()
    await serve(Agent("a", model=model))
    body = {"id": "s", "messages": [user("hold")]}
    again = body | {"trigger": "regenerate-message"}

    async with http.stream("POST", PATH, json=body) as first:
        await model.reached.wait()
        requests = (http.send(http.build_request("POST", PATH, json=again), stream=True) for _ in range(3))
        twins = await asyncio.gather(*requests)
        assert b'"abort"' in await first.aread()
    model.release.set()

    for each in twins:
        assert b'"delta":"hold"' in await each.aread()
    assert len(await logged(client, "s", "session_rewound")) == 1
    # Once it has been answered, only a key or the id of the old reply tells a resend from a wish for another.
    named = again | {"messageId": (await http.get(f"{PATH}/s/messages")).json()[-1]["id"]}
    for sent, headers, count in ((named, {}, 2), (again, {"Idempotency-Key": "k"}, 3)):
        for _ in range(2):
            assert '"delta":"hold"' in (await http.post(PATH, json=sent, headers=headers)).text
        assert len(await logged(client, "s", "session_rewound")) == count


async def test_an_edit_withdraws_an_approval_but_drops_no_queued_prompt(serve, client, page):
    @tool(approval=True)
    async def pay():
        return "paid"

    model = FunctionModel(lambda request: call("pay") if request.messages[-1].text == "pay" else "Fine.")
    await serve(Agent("a", model=model, tools=[pay]))
    await page.send("pay")
    id = page.messages[0]["id"]
    assert await page.send("don't", messageId=id) == ["user: don't", "assistant: Fine."]

    await page.send("pay", messageId=id)
    await client.send("a", "queued", session="s")
    await page.send("don't", messageId=id, error="queued prompts")
    assert len(await client.approvals("s")) == 1
