"""Progress, sleeps and signals on the page."""

import asyncio
import re

from playwright.async_api import expect

from tests.support.models import calling
from tests.wakeline.gateway.inspector.page_helpers import button, region
from wakeline import Agent, ToolContext, tool
from wakeline.testing import call

MARKUP = '<img src="/planted"><script>throw 1</script>'


async def test_a_call_shows_its_latest_progress_and_then_what_it_waits_for(serve, client, visit, page):
    release = asyncio.Event()

    @tool
    async def charge(ctx: ToolContext):
        ctx.progress({"rows": 1})
        ctx.progress(MARKUP)
        await release.wait()
        return ctx.wait_for("paid:7")

    await serve(Agent("a", model=calling(call("charge")), tools=[charge]))
    await client.send("a", "Charge order 7.", session="s")
    await visit("#/session/s")
    chat, status = region(page, "Chat"), page.locator("header.bar .badge")

    await expect(chat.locator(".aside")).to_have_text(MARKUP)
    await client.signal("s", "early")
    await expect(chat).to_contain_text("early")
    await page.reload()
    await expect(chat.locator(".aside")).to_have_text(MARKUP)
    release.set()
    await expect(chat.locator(".aside")).to_contain_text("Waits for the signal paid:7 until ")
    await client.signal("s", "shipped", MARKUP)
    await expect(chat).to_contain_text(f"shipped · {MARKUP}")
    await expect(status).to_have_text("waiting")
    for name in ("Approve", "Answer", "Deny"):
        await expect(button(page, name)).to_have_count(0)

    await expect(chat.locator(".parked")).to_contain_text("It waits for the signal paid:7.")
    await button(chat, "Send the signal").click()
    dialog = page.get_by_role("dialog")
    await dialog.get_by_role("textbox").fill("paid")
    await button(dialog, "Send the signal").click()
    await expect(dialog).to_contain_text(re.compile("paid:7 in s.*not JSON", re.S))
    await dialog.get_by_role("textbox").fill('{"cents": 2400}')
    await button(dialog, "Send the signal").click()
    await expect(status).to_have_text("succeeded")
    await expect(page.get_by_role("article", name="Assistant").last).to_contain_text("2400")
    await expect(chat.locator(".aside, .parked:visible")).to_have_count(0)
    await expect(region(page, "Timeline")).to_contain_text("signal paid:7")
    await chat.locator("summary").first.click()
    await expect(chat).to_contain_text("The signal came.")


async def test_a_delegates_sleep_shows_in_its_parent_until_a_cancel(serve, client, visit, page):
    @tool(effect="read")
    def follow_up(ctx: ToolContext):
        return ctx.sleep(3600)

    helper = Agent("helper", model=calling(call("follow_up")), tools=[follow_up])
    await serve(Agent("a", model=calling(call("helper", task="x")), delegates=[helper]), helper)
    await client.send("a", "Follow up.", session="s")
    await visit("#/session/s")
    chat = region(page, "Chat")

    await expect(chat.locator(".aside")).to_contain_text("Sleeps until ")
    await expect(chat.locator(".aside").get_by_role("link")).to_have_text("a delegate")
    await client.cancel("s")
    await expect(chat.locator(".call .badge").last).to_have_text("cancelled")
    await expect(chat.locator(".aside")).to_have_count(0)
