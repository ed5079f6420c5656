"""Workflows and tools' retries on the page."""

import asyncio
import re

from playwright.async_api import expect

from tests.support.models import calling
from tests.support.waiting import outcome
from tests.wakeline.gateway.inspector.page_helpers import button, region
from tests.wakeline.orders import STEPS, Orders, flaky, parked
from tests.workers.workflows.helpers import Shop
from wakeline import Agent, Flow, workflow
from wakeline.testing import call


async def test_each_step_is_one_row_with_its_outcome_and_an_approval_has_no_edit(serve, client, visit, page):
    await serve(*Orders().agents)
    await parked(client)
    await visit("#/session/s")
    chat, rows = region(page, "Chat"), region(page, "Timeline").locator(".step")

    await expect(rows.locator(".label")).to_have_text([*STEPS[:3], "approval#1 waiting"])
    await expect(chat.locator(".decision")).to_contain_text(re.compile(r'^Ship these\?\[\s+"X"'))
    await expect(chat.locator(".decision button")).to_have_text(["Approve", "Deny"])

    await button(page, "Cancel run").click()
    await expect(rows.locator(".label")).to_have_text(
        [*STEPS[:3], "approval#1 cancelled", "cancel of the workflow", "call:refund#1"]
    )
    await expect(chat.locator(".call .badge")).to_have_text(["ok", "ok", "ok", "cancelled", "ok"])
    await rows.nth(1).click()
    await expect(page.locator(".summary")).to_contain_text("A delegate of s")


async def test_a_long_run_is_paged_and_its_failed_step_can_be_found(serve, client, visit, page):
    shop = Shop()

    @workflow
    async def a(flow: Flow) -> None:
        tools = [shop.ship if each == 7 else shop.look for each in range(120)]
        await flow.map(flow.call, tools, limit=60, return_exceptions=True)

    await serve(a)
    await outcome(client, "a", "go", session="s")
    await visit("#/session/s")
    timeline = region(page, "Timeline")

    await expect(timeline.locator(".step")).to_have_count(100)
    await button(timeline, "First").click()
    assert (
        await timeline.locator(".step").first.evaluate("(row) => row.style.getPropertyValue('--from')") == "0"
    )
    await timeline.get_by_role("searchbox").fill("error")
    await expect(timeline.locator(".label")).to_have_text(["map#1[7]/call:ship#1 error"])


async def test_a_retried_call_shows_its_failed_attempt(serve, client, visit, page):
    gate = asyncio.Event()
    await serve(Agent("a", model=calling(call("fetch")), tools=[flaky(gate)]))
    await client.send("a", "go", session="s")
    await visit("#/session/s")
    chat, rows = region(page, "Chat"), region(page, "Timeline").locator("[data-symbol=tool]")

    await expect(rows.locator(".label")).to_have_text(["fetch attempt 1", "fetch"])
    gate.set()
    await expect(chat.locator(".call .badge")).to_have_text("ok")
    await chat.locator("summary").first.click()
    await expect(chat).to_contain_text("Attempt 1 failedThe tool failed: it raised ConnectionError.")
