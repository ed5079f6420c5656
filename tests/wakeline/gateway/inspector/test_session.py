"""A session's page: its queue, its address, going back in it, and its end."""

import re
from datetime import UTC, datetime, timedelta

from playwright.async_api import expect

from tests.support.models import HeldEcho, calling, echo
from tests.support.waiting import logged, outcome
from tests.wakeline.gateway.inspector.page_helpers import button, region, say
from tests.workers.rewinds.shop import Shop, boss
from wakeline import Agent
from wakeline.testing import call


async def test_prompts_that_wait_come_from_the_server_and_say_why(serve, client, visit, page):
    model = HeldEcho()
    await client.send("a", "hold on", session="s")
    await client.send("a", "tomorrow", session="s", at=86_400)
    await visit("#/session/s")
    chat, waiting = region(page, "Chat"), page.get_by_role("article", name="Waiting prompt")

    await expect(waiting).to_contain_text(
        [re.compile("hold on.*no worker"), re.compile("tomorrow.*Delayed until")]
    )
    await expect(chat).to_contain_text("No worker listens for the agent 'a'")
    await serve(Agent("a", model=model))
    await model.reached.wait()
    await say(page, "behind it")
    await expect(waiting.first).to_contain_text("behind it")
    await page.reload()
    await expect(waiting).to_contain_text([re.compile("behind it.*behind run 1"), "tomorrow"])
    await expect(chat).not_to_contain_text("No worker")
    await button(waiting.last, "Cancel").click()
    await expect(waiting).to_have_count(1)
    assert await client.delayed("s") == []
    model.release.set()
    await expect(chat).to_contain_text("Run 2 succeeded")
    await expect(waiting).to_have_count(0)


async def test_a_fork_is_answered_by_its_own_agent(serve, client, visit, page):
    await serve(Agent("a", model=echo()), Agent("echo", model=echo()))
    await outcome(client, "echo", "first", session="s")
    await visit("#/session/s")

    await button(page, "Fork").click()
    await expect(region(page, "Chat")).to_contain_text("Forked at event")
    await say(page, "who?")

    await expect(region(page, "Chat")).to_contain_text("Run 1 succeeded")
    assert [each.agent for each in await client.sessions()] == ["echo", "echo"]


async def test_an_edit_and_a_regenerate_show_what_stands_first_and_pay_once(serve, client, visit, page):
    shop = Shop()
    await serve(shop.agent())
    await client.create(
        "s", history=[{"role": "user", "content": "Hi."}, {"role": "assistant", "content": "Yes?"}]
    )
    await outcome(client, "shop", "pay", session="s")
    await visit("#/session/s")
    chat, dialog = region(page, "Chat"), page.get_by_role("dialog")
    said = page.get_by_role("article", name="User").locator(".bubble")

    await button(chat, "Regenerate").click()
    await expect(dialog).to_contain_text(re.compile(r"Run 1 in s.*stands\s*pay\(order: 1\)"))
    assert await logged(client, "s", "session_rewound") == []
    await button(dialog, "Answer again").click()
    await expect(chat).to_contain_text(re.compile("recorded, not run again.*Run 2 succeeded"))
    for place, text, shown, run in (
        (1, "pay now", ["Hi.", "pay now"], 3),
        (0, "pay first", ["pay first"], 4),
    ):
        await button(chat, "Edit the prompt").nth(place).click()
        await expect(dialog.get_by_role("listitem")).to_contain_text(["pay(order: 1)"])
        await dialog.get_by_label("New text").fill(text)
        await button(dialog, "Send it").click()
        await expect(chat).to_contain_text(f"Run {run} succeeded")
        await expect(said).to_have_text(shown)

    assert shop.paid == [1]


async def test_back_leads_to_the_same_run_and_tab_and_old_times_have_dates(serve, client, visit, page):
    await serve(*boss("boss", ["look"], Agent("helper", model=echo())))
    await outcome(client, "boss", "first", session="s")
    await page.clock.set_fixed_time(datetime.now(UTC) + timedelta(days=3))
    await page.set_viewport_size({"width": 375, "height": 700})
    await visit("#/session/s")
    await expect(page.locator(".user footer")).to_contain_text(re.compile(r", 20\d\d, \d\d:\d\d"))
    await button(page, "Timeline").click()

    await region(page, "Timeline").get_by_role("link", name="helper").click()
    await expect(page.get_by_role("heading", level=1)).not_to_have_text("s")
    await outcome(client, "boss", "second", session="s")
    await page.go_back()

    await expect(region(page, "Timeline").get_by_text("of 2")).to_be_visible()
    await expect(page.get_by_label("Run number")).to_have_value("1")


async def test_a_session_that_is_deleted_elsewhere_says_so_and_is_not_made_anew(serve, client, visit, page):
    await serve(Agent("a", model=echo()))
    await outcome(client, "a", "Hello there", session="doomed")
    await visit("#/session/doomed")
    await button(page, "Delete").click()
    await expect(page.get_by_role("dialog")).to_contain_text("doomed")
    await page.keyboard.press("Escape")

    await client.delete("doomed")

    await expect(region(page, "Chat")).to_contain_text("This session has been deleted.")
    await expect(region(page, "Chat")).not_to_contain_text("Hello there")
    await expect(button(page, "Fork")).to_be_hidden()
    await say(page, "Anyone?")
    await expect(page.locator(".composer")).to_contain_text("Nothing was sent")
    await expect(page.get_by_label("Message", exact=True)).to_have_value("Anyone?")
    assert await client.sessions() == []


async def test_a_denial_in_a_fork_is_a_denial(serve, client, visit, page):
    await serve(Agent("a", model=calling(call("pay", order=1)), tools=[Shop(approval=True).pay]))
    run = await client.send("a", "pay", session="s")
    [asked] = (await run.result(30)).waiting_for
    await client.deny("s", asked.call)
    await run.result(30)
    await visit(f"#/session/{await client.fork('s')}")

    await expect(page.locator("details.call .badge")).to_have_text("denied")
