"""Regenerate and edit, and requests that come twice."""

import asyncio

import pytest

from tests.support.models import HeldEcho, echo
from tests.support.waiting import logged, outcome
from tests.wakeline.gateway.ai_sdk.pages import PATH, user
from tests.wakeline.gateway.http_helpers import error_of, limited
from tests.wakeline.gateway.payer import payer
from wakeline import Agent, Worker, tool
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

    first, _, plain, named, edit, last = page.posts
    for body in (first, edit, last):
        assert (await http.post(PATH, json=body, headers=headers)).status_code == 200
    # These would undo the edit.
    for body in (plain, named):
        assert error_of(await http.post(PATH, json=body, headers=headers))[:2] == (409, "key_conflict")
    reloaded = await page.reloaded()
    assert (reloaded.said, reloaded.messages[2]["id"]) == (page.said, id)
    assert paid == [{"of": "ann"} if is_limited else {}]

    assert await reloaded.do("regenerate", messageId=page.messages[0]["id"]) == [
        "user: hi",
        "assistant: hi 7",
    ]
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
    id, behind = page.messages[0]["id"], await page.reloaded()
    assert await page.send("don't", messageId=id) == ["user: don't", "assistant: Fine."]

    await page.send("pay", messageId=id)
    # This approves the withdrawn call, and not the new one.
    await behind.approve(*behind.parts(state="approval-requested"), error="no longer in the chat")
    await client.send("a", "queued", session="s")
    await page.send("don't", messageId=id, error="queued prompts")
    assert len(await client.approvals("s")) == 1


async def test_a_tab_that_is_behind_takes_back_nothing_that_it_has_not_seen(serve, client, page, new_page):
    await serve(Agent("a", model=(model := HeldEcho())))
    await page.send("one")
    behind, cut_off = await page.reloaded(), new_page(messages=page.messages[:1])
    await page.send("two")

    await behind.do("regenerate", error="has gone on")
    await cut_off.do("sendMessage", error="has gone on")
    assert await logged(client, "s", "session_rewound") == []

    await behind.do("regenerate", messageId=behind.messages[0]["id"])
    await client.send("a", "hold", session="s")
    await model.reached.wait()
    await page.send("three", messageId=page.messages[2]["id"], error="no longer in the chat")


async def test_an_edit_is_stored_or_refused_but_never_dropped(url, namespace, serve, client, http):
    async def edit(text, **fields):
        body = {"id": "s", "messages": [user(text)], "messageId": "m1"} | fields
        async with http.stream("POST", PATH, json=body) as response:
            return response.status_code

    agent, regenerate = Agent("a", model=echo()), {"trigger": "regenerate-message", "messageId": None}
    async with Worker([agent], url, namespace=namespace, drain=0):
        await http.post(PATH, json={"id": "s", "messages": [user("one")]})

    # With no worker, the edit that wins stays queued, and so does a new message.
    texts = ["two", "three", "four"]
    statuses = await asyncio.gather(*map(edit, texts))
    assert sorted(statuses) == [200, 409, 409]
    assert [await edit(each) for each in texts] == statuses
    assert [await edit(each, **regenerate) for each in texts] == statuses
    assert [await edit(each, id="t", **regenerate) for each in ("one", "one", "two")] == [200, 200, 409]

    await serve(agent)
    await outcome(client, "a", "end", session="s")
    assert [each.text for each in await client.transcript("s")][::2] == [texts[statuses.index(200)], "end"]


async def test_an_edit_and_the_context_that_it_keeps_are_within_the_limit_together(serve, client, http):
    await serve(Agent("a", model=echo()))
    await http.post(PATH, json={"id": "s", "messages": [user("one")], "notes": "x" * (1 << 20)})

    edit = {"id": "s", "messages": [user("x" * (7 << 20))], "messageId": "m1"}

    assert error_of(await http.post(PATH, json=edit))[:2] == (413, "limit")
    assert await logged(client, "s", "session_rewound") == []
