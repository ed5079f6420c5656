"""Workflows and tools' retries on the page."""

import asyncio
import re

from playwright.async_api import expect

from tests.support.models import calling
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

    before = [
        STEPS[0],
        "map#1 2 steps",
        *(re.compile(re.escape(each) + r" ~?\d+ tokens") for each in STEPS[1:3]),
    ]
    await expect(rows.locator(".label")).to_have_text([*before, "approval#1 waiting"])
    await expect(chat.locator(".decision")).to_contain_text(re.compile(r'^Ship these\?\[\s+"X"'))
    await expect(chat.locator(".decision button")).to_have_text(["Approve", "Deny"])

    await button(page, "Cancel run 1").click()
    await expect(rows.locator(".label")).to_have_text(
        [*before, "approval#1 cancelled", "cancel of the workflow", "call:refund#1"]
    )
    await expect(chat.locator(".call .badge")).to_have_text(["ok", "ok", "ok", "cancelled", "ok"])
    await rows.nth(2).click()
    await expect(page.locator(".summary")).to_contain_text("A delegate of s")


async def test_a_long_run_is_grouped_and_its_failed_steps_can_be_found(serve, client, visit, page):
    shop = Shop()

    @workflow
    async def a(flow: Flow) -> None:
        tools = [shop.ship if each % 500 == 7 else shop.look for each in range(1000)]
        await flow.map(flow.call, tools, limit=100, return_exceptions=True)
        await flow.call(shop.hold)
        for _ in range(30):
            await flow.call(shop.look)

    await serve(a)
    await client.send("a", "go", session="s")
    await visit("#/session/s")
    timeline = region(page, "Timeline")
    labels, group = timeline.locator(".label"), timeline.locator(".group").first

    await expect(labels).to_have_text(["map#1 1,000 steps", "call:hold#1"])
    await expect(group.locator(".badge")).to_have_text(["2 error", "998 ok"])
    await expect(timeline.get_by_role("img", name="1,001 steps").locator(".failed").first).to_be_visible()
    await group.click()
    await button(timeline, "First").click()
    shop.gate.set()
    await expect(labels.last).to_have_text("call:look 30 steps")
    await expect(timeline.locator(".members .label").first).to_have_text("map#1[0]/call:look#1")
    await expect(timeline.locator(".members .step")).to_have_count(20)

    await button(timeline, "2 error").click()
    await expect(labels).to_have_text(["map#1[7]/call:ship#1 error", "map#1[507]/call:ship#1 error"])
    await expect(timeline.locator(".why")).to_have_text(["Out of stock."] * 2)
    await button(timeline, "2 error").click()
    await timeline.get_by_role("searchbox").fill("[77]")
    await expect(labels).to_have_text(["map#1[77]/call:look#1"])


async def test_a_retried_call_shows_its_failed_attempt(serve, client, visit, page):
    gate = asyncio.Event()
    await serve(Agent("a", model=calling(call("fetch")), tools=[flaky(gate)]))
    await client.send("a", "go", session="s")
    await visit("#/session/s")
    chat, rows = region(page, "Chat"), region(page, "Timeline").locator("[data-symbol=tool]")

    await expect(rows.locator(".label")).to_have_text(["fetch attempt 1 · failed", "fetch"])
    gate.set()
    await expect(chat.locator(".call .badge")).to_have_text("ok")
    await chat.locator(".call summary").first.click()
    await expect(chat).to_contain_text("Attempt 1 failedThe tool failed: it raised ConnectionError.")
