"""Uses the page as a person would."""

from playwright.async_api import expect


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


async def say(page, text):
    box = page.get_by_label("Message", exact=True)
    await expect(box).to_be_empty()
    await box.fill(text)
    await box.press("Enter")


async def reach(page, target, key="Tab"):
    """Press the key until the target has the focus."""
    await expect(target).to_be_visible()
    await expect(target).to_be_enabled()
    for _ in range(50):
        if await target.evaluate("(node) => node === document.activeElement"):
            return
        await page.keyboard.press(key)
    raise AssertionError(f"{key} does not reach {target}.")


async def fits_a_phone(page):
    """At 375 px nothing scrolls sideways, and every control is on the screen."""
    usual = page.viewport_size
    await page.set_viewport_size({"width": 375, "height": 700})
    wide = (
        "(all) => all.filter((node) => node.scrollWidth > node.clientWidth + 1).map((node) => node.className)"
    )
    assert await page.locator("html, main .scroller, .table").evaluate_all(wide) == []
    outside = "(all) => all.filter((n) => n.getBoundingClientRect().right > 375).map((n) => n.outerHTML)"
    assert await page.locator("main :is(button, input, select)").evaluate_all(outside) == []
    await page.set_viewport_size(usual)
