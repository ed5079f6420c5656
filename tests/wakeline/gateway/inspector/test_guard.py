"""Clicks and keys that a person did not mean."""

import re

from playwright.async_api import expect

from tests.support.models import HeldEcho, calling
from tests.support.waiting import logged
from tests.wakeline.gateway.inspector.page_helpers import button, reach, region
from wakeline import Agent, tool
from wakeline.testing import call

# A control stays "just there" for as long as the test needs, however slow the machine is.
HOLD_THE_GUARD = """() => {
    const real = setTimeout, held = [];
    window.setTimeout = (work, ms) => (ms === 500 ? void held.push(work) : real(work, ms));
    window.release = () => { window.setTimeout = real; held.forEach((work) => work()); };
}"""


@tool(approval=True)
async def pay(to: str):
    return f"paid {to}"


def payer(*payees):
    return Agent("a", model=calling(*(call("pay", to=each) for each in payees)), tools=[pay])


async def middle(control):
    await expect(control).to_be_enabled()
    box = await control.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


async def second_click(page, place):
    await page.mouse.move(*place)
    await page.mouse.down(click_count=2)
    await page.mouse.up(click_count=2)


async def waiting(client):
    return [(each.session, each.arguments["to"]) for each in await client.approvals()]


async def test_no_card_of_the_inbox_moves_and_only_a_meant_click_decides(serve, client, visit, page):
    await serve(payer("ann"))
    for session in "bcd":
        await client.send("a", "go", session=session)
    await visit("#/approvals")
    cards = page.get_by_role("article")
    await expect(cards).to_have_count(3)
    places = [await each.bounding_box() for each in await cards.all()]
    first, second, third = [await each.get_by_role("link").inner_text() for each in await cards.all()]

    await page.mouse.dblclick(*await middle(button(cards.first, "Approve")))
    await expect(cards.first).to_contain_text("Approved")
    await second_click(page, await middle(button(cards.nth(1), "Approve")))
    await expect(page.get_by_text("A double click counts once")).to_be_visible()
    [elsewhere] = await client.approvals(second)
    await client.deny(second, elsewhere.call)
    await expect(cards.nth(1)).to_contain_text("No longer waits")
    await expect(button(page, "Clear the decided")).to_be_enabled()
    await page.evaluate(HOLD_THE_GUARD)
    await client.send("a", "go", session="a")
    await expect(cards).to_have_count(4)
    assert [await each.bounding_box() for each in (await cards.all())[:3]] == places

    newest = button(cards.last, "Approve")
    await newest.click(force=True)
    await expect(page.get_by_text("only just moved or changed")).to_be_visible()
    await newest.press("Enter")
    await button(page, "Clear the decided").click()
    await expect(cards).to_have_count(2)
    await expect(button(cards.first, "Approve")).to_be_disabled()
    await button(cards.first, "Approve").click(force=True)
    await page.evaluate("release()")
    await reach(page, button(cards.first, "Deny"))
    for _ in range(3):
        await page.keyboard.down("Enter")
    await page.keyboard.up("Enter")
    await expect(cards.first.get_by_label("Reason")).to_be_focused()

    await newest.click()
    await expect(cards.last).to_contain_text("Approved")
    assert await waiting(client) == [(third, "ann")]
    assert len(await logged(client, first, "approval_decided")) == 1


async def test_a_decided_call_keeps_its_place_in_the_chat(serve, client, visit, page):
    worker = await serve(payer("ann", "bob", "eve"))
    await client.send("a", "go", session="s")
    await page.set_viewport_size({"width": 1280, "height": 640})
    await visit("#/session/s")
    approve = button(region(page, "Chat"), "Approve")
    await expect(approve).to_have_count(3)
    await expect(region(page, "Chat")).to_contain_text("The run is parked")
    last = await middle(approve.last)

    await page.mouse.dblclick(*await middle(approve.nth(1)))
    await expect(approve).to_have_count(2)
    await client.deny("s", (await client.approvals("s"))[0].call, by="Di", reason="Too late.")
    await expect(approve).to_have_count(1)
    await expect(region(page, "Chat")).to_contain_text(re.compile(r"waits for\s*your approval of pay\."))

    assert await middle(approve) == last
    assert await waiting(client) == [("s", "eve")]
    await expect(page.locator(".recap:visible")).to_have_text(
        [
            re.compile(r'"ann".*Deniedby Di · Too late\.', re.S),
            re.compile('"bob".*Approvedby inspector', re.S),
        ]
    )

    await worker.__aexit__()
    await client.deny("s", (await client.approvals("s"))[0].call)
    await expect(page.locator(".decision")).to_contain_text("No longer waits")


async def test_a_double_click_acts_once_and_a_dialog_closes_on_navigation(serve, client, visit, page):
    model = HeldEcho()
    await serve(Agent("a", model=model))
    await client.send("a", "hold on", session="s")
    await visit("#/session/s")
    posted = []
    page.on("request", lambda request: request.method != "GET" and posted.append(request.url.split("/")[-1]))

    for name, then in (("Cancel run 1", "Resume"), ("Resume", "Cancel run 2")):
        await button(page, name).click()
        await second_click(page, await middle(button(page, then)))
    await button(page, "Fork").click()
    await expect(page).not_to_have_url(re.compile(r"/session/s(\?|$)"))
    await second_click(page, await middle(button(page, "Fork")))
    await button(page, "Delete").click()
    await second_click(page, await middle(button(page, "Delete for good")))
    await page.go_back()

    await expect(page.get_by_role("dialog")).to_have_count(0)
    assert posted == ["cancel", "resume", "fork"]
    model.release.set()
