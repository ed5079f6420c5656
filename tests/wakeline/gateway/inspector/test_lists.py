"""The lists of approvals, sessions, runs, schedules and delayed prompts."""

import asyncio
import re
from datetime import UTC, datetime, timedelta

from playwright.async_api import expect

from tests.support.models import calling, echo
from tests.support.waiting import WAIT_SECONDS, logged, outcome, until
from tests.wakeline.gateway.inspector.page_helpers import button, fits_a_phone, region, say
from wakeline import Agent, Schedule, ask_user, tool
from wakeline.admin import latest_sessions
from wakeline.client import listings
from wakeline.testing import FunctionModel, call

LONG = "long" * 40


async def test_the_lists_of_approvals_and_sessions_are_true_at_any_size(
    serve, client, visit, page, monkeypatch
):
    monkeypatch.setattr(latest_sessions, "_FEW", 10)
    monkeypatch.setattr(latest_sessions, "_SEARCHED_AT_ONCE", 20)
    worker = await serve(Agent("a", model=calling(call("ask_user", question="Which?")), tools=[ask_user]))
    await asyncio.gather(*(outcome(client, "a", "go", session=f"b{number:02}") for number in range(50)))
    await visit("#/approvals")
    cards, listed = page.get_by_role("article"), region(page, "Sessions").get_by_role("link")
    await expect(cards).to_have_count(50)
    await expect(page.get_by_role("link", name="Approvals")).to_have_text("Approvals50")
    await expect(button(page, "Show more")).to_be_hidden()

    await outcome(client, "a", "go", session="a" + LONG)
    await button(page, "Show more").click()
    await expect(page.get_by_text("51 calls wait", exact=True)).to_be_visible()
    await expect(cards.last).to_contain_text(LONG)
    await expect(listed.first).to_contain_text(LONG)
    await expect(page.get_by_text("No longer waits")).to_have_count(0)
    await fits_a_phone(page)
    await button(cards.last, "Deny").click()
    await page.keyboard.press("Enter")
    await expect(page.get_by_text("50 calls wait", exact=True)).to_be_visible()
    await expect(page.get_by_text("Nothing waits")).to_be_hidden()

    await until(lambda: client.runs(status="succeeded"))
    await worker.__aexit__()
    await page.get_by_role("link", name="New chat").click()
    await say(page, "Is anyone there?")
    await expect(listed.first).to_contain_text(re.compile("^chat-.*queued"))
    await expect(listed).to_have_count(52)
    await page.get_by_label("Status", exact=True).select_option("waiting")
    await region(page, "Sessions").get_by_role("searchbox").fill("b")
    latest = await client.sessions(prefix="b", order="activity")
    await expect(listed.locator(".id")).to_have_text([each.session for each in latest])
    await expect(button(page, "Next sessions")).to_be_hidden()


async def test_runs_are_filtered_by_the_address_and_retried_one_or_all(
    serve, client, visit, page, monkeypatch
):
    is_down, paid = True, []

    @tool
    async def pay(to: str):
        paid.append(to)

    def reply(request):
        if request.messages[-1].role != "tool":
            return call("pay", to=request.messages[-1].text)
        if is_down:
            raise ValueError("It is down.")
        return "Paid."

    async def is_rebuilding(_):
        return True

    await serve(Agent("pays", model=FunctionModel(reply), tools=[pay]), Agent("a", model=echo()))
    await asyncio.gather(*(outcome(client, "a", "hello", session=f"{LONG}{each}") for each in range(46)))
    failed = {name: await outcome(client, "pays", name, session=name) for name in ("ann", "bob", "cy", "di")}
    await outcome(client, "a", "moved on", session="di")
    is_down = False
    await visit("#/runs")
    rows, dialog = region(page, "Matching runs").locator("tbody tr"), page.get_by_role("dialog")
    await expect(rows).to_have_count(50)
    await fits_a_phone(page)
    await page.get_by_role("link", name="Older").click()
    await expect(rows).to_have_count(1)
    await expect(page.get_by_role("link", name="Older")).to_have_count(0)

    filters = page.get_by_role("search", name="Filters")
    await filters.get_by_label("Since").fill("yesterday")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("alert").filter(has_text="Give how long ago")).to_be_visible()
    await filters.get_by_label("Since").fill("2020-01-31")
    await filters.get_by_label("Status").select_option("failed")
    monkeypatch.setattr(listings, "may_lack_runs", is_rebuilding)
    await page.reload()
    await expect(rows.get_by_role("link")).to_have_text(["di", "cy", "bob", "ann"])
    await expect(page.get_by_text("Runs may be missing")).to_be_visible()
    await expect(rows.last.get_by_role("link")).to_have_attribute(
        "href", f"#/session/ann?run={failed['ann'].run}"
    )

    await rows.last.get_by_role("button", name="Retry").click()
    await expect(dialog).to_contain_text('pay(to: "ann")')
    await button(dialog, "Answer again").click()
    await until(lambda: client.runs(session="ann", status="succeeded"))
    await button(page, "Retry all…").click()
    await expect(dialog).to_contain_text("Of 4 matching runs, 2 can be retried.")
    await expect(dialog).to_contain_text("2 whose session has moved on")
    await dialog.get_by_label("Retries a second").fill("0.1")
    async with page.expect_request("**/runs/retry"):
        await button(dialog, "Retry 2 runs").click()
    await button(dialog, "Stop").click()
    await expect(dialog).to_contain_text("Stopped. Retried 1 of 2 runs.")
    assert [len(await logged(client, each, "session_rewound")) for each in ("bob", "cy")] == [1, 0]
    await button(dialog, "Go on with 1 run").click()
    await expect(dialog).to_contain_text("Done. Retried 2 of 2 runs.")
    await until(lambda: client.runs(session="cy", status="succeeded"))
    assert paid == ["ann", "bob", "cy", "di"]


async def test_schedules_are_paused_and_fired_and_a_delayed_prompt_is_cancelled(serve, client, visit, page):
    await serve(Agent("a", model=echo()))
    await client.schedule(Schedule("digest", cron="0 0 29 2 *", agent="a", text="Sum it up."))
    soon = datetime.now(UTC) + timedelta(days=3)
    await client.send("a", "Later still", session="a", at=soon + timedelta(days=1))
    dropped = await client.send("a", "Any news?", session=LONG, at=soon)
    await visit()
    await page.get_by_role("link", name="Schedules").click()
    schedules, delayed = region(page, "Schedules"), region(page, "Delayed prompts")
    await expect(schedules).to_contain_text(re.compile("Feb 2[89]|Mar 1"))
    await expect(delayed.locator("tbody tr")).to_contain_text(
        [f"{soon.astimezone():%b} {soon.astimezone().day}", "Later"]
    )
    await fits_a_phone(page)

    await button(page, "Pause digest").click()
    await expect(schedules).to_contain_text("paused")
    await button(page, "Fire digest now").click()
    await button(page.get_by_role("dialog", name="digest"), "Fire it").click()
    await expect(schedules.get_by_role("link")).to_have_count(1)
    await button(page, "Resume digest").click()
    await delayed.get_by_role("button", name=dropped.id).click()
    await button(page.get_by_role("dialog").filter(has_text="Any news?"), "Cancel the prompt").click()

    await expect(delayed).not_to_contain_text("Any news?")
    assert (await dropped.result(WAIT_SECONDS)).status == "cancelled"
    assert [(each.status, each.fired) for each in await client.schedules()] == [("active", 1)]
