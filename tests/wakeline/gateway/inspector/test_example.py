"""The shop, whose refund a person may edit or deny."""

import runpy
from pathlib import Path

from playwright.async_api import expect

from tests.wakeline.gateway.inspector.page_helpers import button, region

EXAMPLE = Path(__file__).parents[4] / "examples/shop.py"


async def test_the_shop_says_what_its_tool_has_paid(serve, client, visit, page):
    await serve(runpy.run_path(str(EXAMPLE))["shop"])
    for session in ("edited", "denied"):
        await client.send("shop", "I want a refund.", session=session)

    await visit("#/session/edited")
    await button(page, "Edit").click()
    await page.get_by_label("Arguments").fill('{"number": 7, "cents": 1200}')
    await button(page, "Approve with these").click()
    await expect(region(page, "Chat")).to_contain_text("I have refunded 12.00 for order 7.")

    await visit("#/session/denied")
    await button(page, "Deny").click()
    await page.keyboard.type("Already refunded the teapot\n")
    await expect(region(page, "Chat")).to_contain_text("I may not refund it.")
