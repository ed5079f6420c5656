"""A thread follows its session's rewinds, and a marker asks for one."""

import pytest

from tests.support.models import echo, trickling
from tests.support.waiting import WAIT_SECONDS, logged
from tests.wakeline.gateway.agui.pages import user
from tests.wakeline.gateway.agui.test_requests import BODY, PATH, final_of, post
from tests.wakeline.gateway.http_helpers import error_of, limited
from tests.wakeline.gateway.payer import payer
from wakeline import Agent, Worker


def marked(**marker):
    return {"forwardedProps": {"wakeline": marker}}


async def test_the_page_loses_the_messages_that_were_left_and_can_get_them_back(serve, client, page):
    await serve(Agent("a", model=echo()))
    for text in ("one", "two"):
        await page.run(text)
    first, second = await logged(client, "s", "run_succeeded")
    await client.rewind("s", at=first.seq)
    await page.run("three")
    assert page.said == ["user: one", "assistant: one", "user: three", "assistant: three"]
    await client.rewind("s", at=second.seq)
    await (await client.retry("s")).result(WAIT_SECONDS)
    await page.run()
    assert page.said == ["user: one", "assistant: one", "user: two", "assistant: two"]
    assert len(await logged(client, "s", "run_started")) == 4


@pytest.mark.parametrize("is_limited", [False, True])
async def test_edit_and_regenerate_repeat_no_effect_and_count_once(serve, client, http, new_page, is_limited):
    agent, paid = payer()
    await serve(agent)
    headers = await limited(http, "read", "send", agent="a", context={"of": "ann"}) if is_limited else None
    page, start = new_page(headers=headers), ["user: hi", "assistant: hi 1"]
    middle = ["assistant: pay{}", "tool: paid"]
    await page.run("hi")
    await page.run(user("pay", "m"))
    await page.run(user("do pay", "m"), keep=2)
    assert page.said[2:] == ["user: pay", *middle, "assistant: paid 2"]

    steps = [
        ([], marked(regenerate=page.messages[-1]["id"]), ["user: pay", *middle, "assistant: paid 3"]),
        ([], marked(regenerate="m") | {"runId": "r"}, ["user: pay", *middle, "assistant: paid 4"]),
        ([user("do pay", "m")], marked(edit="m"), ["user: do pay", *middle, "assistant: paid 5"]),
        ([user("bye", "n")], marked(edit="m"), ["user: bye", "assistant: bye 6"]),
    ]
    for added, marker, said in steps:
        for _ in range(2):
            await page.run(*added, keep=2 if added else None, **marker)
            assert page.said == start + said
            assert page.messages[2]["id"] == (added[0]["id"] if added else "m")
    for added, marker, _ in steps:
        await page.run(*added, keep=2, **marker)
        assert page.said == [*start, "user: bye", "assistant: bye 6"]

    assert paid == [{"of": "ann"} if is_limited else {}]
    assert len(await logged(client, "s", "session_rewound")) == 4


async def test_an_edit_cancels_the_open_run_and_a_bad_one_does_not(serve, client, http, page, new_page):
    await serve(Agent("a", model=trickling("So far")))
    page.start(user("go", "m1"))
    await page.up_to("TEXT_MESSAGE_CONTENT")

    for fields, status, cause in [
        (marked(edit=""), 400, "must be"),
        (marked(edit="m1", regenerate="m1"), 400, "must be"),
        (marked(edit="m1", rewind="m1"), 400, "rewind"),
        (marked(edit="m2"), 404, "'m2'"),
        (marked(regenerate="assistant-0"), 404, "'assistant-0'"),
        (marked(edit="m1") | {"messages": []}, 400, "lack the edit"),
        (marked(edit="m1") | {"messages": [user(" ", "m1")]}, 400, "empty"),
        (marked(edit="m1") | {"tools": [{"name": "a b", "description": ""}]}, 400, "tool 1"),
    ]:
        found = error_of(await post(http, **fields))
        assert found[0] == status and cause in found[2], found
    assert await logged(client, "s", "run_cancelled") == []

    editor = new_page()
    editor.start(user("stay", "m1"), **marked(edit="m1"))
    await editor.up_to("TEXT_MESSAGE_CONTENT")
    await client.cancel("s")

    assert (await page.end())["outcome"] == (await editor.end())["outcome"] == {"type": "cancelled"}
    assert editor.said == ["user: stay", "assistant: So far"]


async def test_a_stale_resend_of_an_edit_undoes_no_later_one(serve, client, http):
    await serve(Agent("a", model=echo()))
    await post(http)

    for run, text in (("r1", "two"), ("r2", "three"), ("r1", "two")):
        final_of(await post(http, runId=run, messages=[user(text, "m1")], **marked(edit="m1")))

    assert [each.text for each in await client.transcript("s")] == ["three", "three"]


async def test_an_edit_is_refused_while_another_text_waits_for_a_worker(url, namespace, serve, client, http):
    agent = Agent("a", model=echo())
    async with Worker([agent], url, namespace=namespace, drain=0):
        await post(http)
        final_of(await post(http, messages=[user("two", "m1")], **marked(edit="m1")))
    edit = BODY | {"messages": [user("three", "m1")]} | marked(edit="m1")

    async with http.stream("POST", PATH, json=edit) as first, http.stream("POST", PATH, json=edit) as twin:
        refused = await post(http, messages=[user("four", "m1")], **marked(edit="m1"))
        async with http.stream("POST", PATH, json=edit | {"messages": [user("two", "m1")]}) as stale:
            assert [each.status_code for each in (first, twin, stale)] == [200] * 3
        await serve(agent)
        await first.aread()

    assert error_of(refused)[:2] == (409, "busy")
    assert [each.text for each in await client.transcript("s")] == ["three", "three"]


async def test_other_values_under_the_markers_name_reach_the_context(serve, http):
    agent, paid = payer()
    await serve(agent)

    await post(http, messages=[user("pay")], **marked(plan="gold"))

    assert paid == [{"ag_ui": marked(plan="gold")}]
