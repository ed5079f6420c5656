"""What a person does on the page."""

import re
import signal
from pathlib import Path

from playwright.async_api import expect

from tests.support.models import HeldEcho, calling
from tests.support.waiting import logged, outcome
from tests.wakeline.cli.launching import launched
from tests.wakeline.gateway.inspector.page_helpers import button, reach, region, say
from tests.workers.rewinds.shop import Shop
from wakeline import Agent, ask_user, tool
from wakeline.testing import FunctionModel, call

EXAMPLE = Path(__file__).parents[4] / "examples/shop.py"


@tool(approval=True)
async def refund(order: int, cents: int):
    return f"refunded {cents} for {order}"


async def test_dev_on_the_example_chats_discards_a_branch_and_approves_by_keyboard(
    tmp_path, real_url, namespace, page
):
    options = ("--url", real_url, "--namespace", namespace, "--port", 0)
    async with launched(tmp_path, "dev", EXAMPLE, *options) as command:
        [address] = await command.says(r"Open the inspector: (\S+)")
        await page.goto(address)
        await page.keyboard.type("I want a refund.\n")

        draft = page.get_by_role("article", name="Branch b2")
        await expect(draft).to_contain_text(re.compile("draft.*(discarded|cancelled)"))
        await reach(page, button(page, "Approve"), "Shift+Tab")
        await page.keyboard.press("Enter")
        await expect(region(page, "Chat")).to_contain_text("Run 1 succeeded")
        await expect(region(page, "Chat")).to_contain_text("I have refunded 24.00")
        await expect(region(page, "Chat")).not_to_contain_text("front desk")

        await reach(page, button(draft, "Request"))
        await page.keyboard.press("Enter")
        await expect(page.get_by_role("dialog")).to_contain_text("You help the customers of a tea shop.")
        await page.keyboard.press("Escape")
        await expect(button(draft, "Request")).to_be_focused()

        command.signal(signal.SIGINT)
        assert await command.end() == 0
    assert not re.search("Traceback|ERROR", command.output)


async def test_the_inbox_edits_denies_and_answers(serve, client, visit, page):
    past_a_double = 2**53 + 1
    await serve(
        Agent("pays", model=calling(call("refund", order=past_a_double, cents=900)), tools=[refund]),
        Agent("asks", model=calling(call("ask_user", question="Which colour?")), tools=[ask_user]),
    )
    runs = [
        await client.send(agent, "go", session=f"s{at}") for at, agent in enumerate(("pays", "pays", "asks"))
    ]
    await visit("#/approvals")
    edited, denied, asked = (page.get_by_role("article").filter(has_text=run.session) for run in runs)
    await expect(page.get_by_role("article")).to_have_count(3)

    await button(edited, "Edit").click()
    written = await edited.get_by_label("Arguments").input_value()
    for text, problem in (("{", "not JSON"), ('{"order": 1, "cents": "all"}', "cents")):
        await edited.get_by_label("Arguments").fill(text)
        await button(edited, "Approve with these").click()
        await expect(edited.get_by_role("alert")).to_contain_text(problem)
    await edited.get_by_label("Arguments").fill(written.replace(": 900\n", ": 5\n"))
    await button(edited, "Approve with these").click()
    await expect(edited).to_contain_text(re.compile(r'"cents": 5\s.*Approved', re.S))
    await button(denied, "Deny").click()
    await page.keyboard.type("Paid already.\n")
    await expect(denied).to_contain_text("Denied")
    await expect(asked).to_contain_text("Which colour?")
    await button(asked, "Answer").click()
    await page.keyboard.type("Blue.\n")

    await expect(page.get_by_text("Nothing waits")).to_be_visible()
    first, second, third = [(await run.result(30)).text for run in runs]
    assert (first, third) == (f"refunded 5 for {past_a_double}", "Blue.")
    assert "denied by inspector: Paid already." in second


async def test_variants_stand_side_by_side_and_are_discarded_and_committed(serve, client, visit, page):
    await serve(Agent("a", model=FunctionModel(lambda request: f"As told: {request.instructions}")))
    await client.create("s")
    await visit("#/session/s")
    await page.get_by_label("Message", exact=True).fill("go")
    await button(page, "Variants").click()
    await page.keyboard.type("one\ntwo\nthree")
    await button(page, "Try them").click()
    first, second, third = (page.get_by_role("article", name=f"Branch b{number}") for number in (1, 2, 3))
    await expect(region(page, "Chat")).to_contain_text("wait for your choice")
    await expect(second).to_contain_text("As told: two")
    assert (
        len(await page.locator(".branch").evaluate_all("(all) => [...new Set(all.map((n) => n.offsetTop))]"))
        < 3
    )

    await button(page, "Discard b1").click()
    await expect(first).to_contain_text("discarded")
    await button(page, "Commit b2").click()

    await expect(third).to_contain_text("discarded")
    await expect(page.get_by_role("article", name="Assistant")).to_contain_text(["As told: two"])


async def test_a_run_is_cancelled_and_a_fork_of_its_prompt_is_resumed(serve, client, visit, page):
    model = HeldEcho()
    await serve(Agent("a", model=model))
    await outcome(client, "a", "first", session="ann/1 #?")
    await visit()
    await page.get_by_role("link", name="ann/1 #?").click()
    await expect(region(page, "Chat")).to_contain_text("Run 1 succeeded")
    await say(page, "hold on")
    await model.reached.wait()
    await say(page, "behind it")
    await expect(page.locator(".queued")).to_contain_text("behind itQueued")

    await button(page, "Cancel run 2").click()

    await expect(region(page, "Chat")).to_contain_text(re.compile("Run 2 cancelled.*Run 3 succeeded"))
    await expect(page.locator(".queued")).to_have_count(0)
    model.release.set()
    await button(page, "Fork here").nth(1).click()
    await expect(region(page, "Chat")).to_contain_text(re.compile("Tools run afresh.*Forked at event"))
    await button(page, "Resume").click()
    await expect(page.get_by_role("article", name="Assistant")).to_contain_text(["first", "hold on"])
    fork = await page.get_by_role("heading", level=1).inner_text()
    assert [each.source for each in await logged(client, fork, "session_forked")] == ["ann/1 #?"]


async def test_the_chat_follows_a_retry_and_a_rewind(visit, page, client, serve):
    await serve(Shop().agent())
    first = await outcome(client, "shop", "pay", session="s")
    await outcome(client, "shop", "once more", session="s")
    end = len(await client.events("s"))
    await visit("#/session/s")
    await expect(page.get_by_role("article", name="User")).to_have_count(2)

    await client.retry("s", first.run)

    await expect(region(page, "Chat")).to_contain_text(
        re.compile("This stands: pay.*not run again.*succeeded", re.S)
    )
    await expect(page.get_by_role("article", name="User")).to_have_count(1)
    await client.rewind("s", at=end)
    await expect(page.get_by_role("article", name="User")).to_contain_text(["pay", "once more"])
    await expect(button(page, "Resume")).to_have_count(0)
    await client.rewind("s", at=1)
    await button(page, "Resume").click()
    await expect(region(page, "Chat")).to_contain_text("Run 4 succeeded")


async def test_a_session_is_deleted_once_that_is_confirmed(visit, page, client):
    for session in ("doomed", "kept"):
        await client.create(session, history=[{"role": "user", "content": f"Hello, {session}."}])
    await visit("#/session/doomed")

    await button(page, "Delete").click()
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("dialog")).to_have_count(0)
    assert len(await client.sessions()) == 2
    await button(page, "Delete").click()
    await button(page, "Delete for good").click()

    await expect(page.locator("body")).not_to_contain_text("doomed")
    assert [each.session for each in await client.sessions()] == ["kept"]


async def test_no_text_reorders_or_hides_what_a_person_decides_on(serve, client, visit, page):
    @tool(approval=True)
    async def pay(note: str, account: str):
        return account

    model = calling(
        call("pay", note="an\u200dn\U000e0041 \u2764\ufe0f", account="\u202e0042"),
        call("pay", note="padding " * 2000, account="Mallory's"),
        call("ask_user", question="Is it \u202e0042?"),
    )
    await serve(Agent("a", model=model, tools=[pay, ask_user]))
    await client.send("a", "go", session="s")
    await visit("#/session/s")

    await expect(page.locator(".decision")).to_contain_text(
        [r'"account": "\u202e0042"', "Mallory's", r"Is it \u202e0042?"]
    )
    # An emoji keeps its selector.
    assert r"an\u200dn\udb40\udc41" + ' \u2764\ufe0f"' in await page.locator(".decision").first.inner_text()
    assert "\u202e" not in await page.locator("main").text_content()
