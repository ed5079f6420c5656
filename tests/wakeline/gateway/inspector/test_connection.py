"""The token, and a gateway that goes away."""

import asyncio
import re

from playwright.async_api import expect

from tests.support.models import echo
from tests.support.servers import free_port
from tests.support.waiting import logged, outcome
from tests.wakeline.gateway.http_helpers import TOKEN, limited
from tests.wakeline.gateway.inspector.page_helpers import button, region, say
from wakeline import Agent
from wakeline.gateway.server import Server
from wakeline.gateway.settings import Settings
from wakeline.gateway.state import GatewayState
from wakeline.testing import FunctionModel


async def test_the_page_asks_for_the_full_token_and_puts_it_in_no_url(serve, client, http, page):
    await serve(Agent("a", model=echo()))
    await outcome(client, "a", "Hello there", session="s")
    for_a_reader, requested = (await limited(http, "read"))["Authorization"].split()[1], []
    page.on("request", lambda request: requested.append(request.url))
    await page.goto(f"{http.base_url}/#/session/s")
    field, dialog = page.get_by_label("Token", exact=True), page.get_by_role("dialog")

    for wrong, problem in (("wrong", "not the token"), (for_a_reader, "limited"), ("ü😀", "not the token")):
        await field.fill(wrong)
        await field.press("Enter")
        await expect(dialog).to_contain_text(problem)
    await field.fill(TOKEN)
    await field.press("Enter")
    await expect(region(page, "Chat")).to_contain_text("Hello there")
    await page.reload()
    await expect(region(page, "Chat")).to_contain_text("Hello there")

    assert [url for url in (*requested, page.url) if TOKEN in url] == []
    await button(page, "Forget the token").click()
    await expect(field).to_be_focused()


async def test_a_reply_goes_on_after_an_outage_and_no_prompt_is_lost_or_doubled(
    url, namespace, serve, client, page
):
    is_away = asyncio.Event()

    async def reply(request):
        yield "one "
        await is_away.wait()
        yield "two"

    async def lose_the_answer(route):
        await route.fetch()
        await route.abort()

    await serve(Agent("a", model=FunctionModel(reply)))
    await client.send("a", "go", session="s")
    settings, replies = Settings("127.0.0.1", free_port(), (), 0, None), page.locator(".reply > .markdown")
    async with Server(GatewayState(settings, url, namespace)).serving():
        await page.goto(f"http://127.0.0.1:{settings.port}/#/session/s")
        await expect(replies).to_have_text(["one"])
        await page.route("**/prompts", lose_the_answer, times=1)
        await say(page, "again")
        await expect(page.locator(".composer")).to_contain_text("does not answer")

    is_away.set()
    await expect(page.locator(".outage")).to_contain_text("does not answer")

    async with Server(GatewayState(settings, url, namespace)).serving():
        await expect(replies).to_have_text(["one two", "one two"])
        await expect(page.locator(".outage")).to_be_empty()
        await expect(page.get_by_label("Message", exact=True)).to_have_value("again")
        await page.get_by_label("Message", exact=True).press("Enter")
        await say(page, "last")
        await expect(region(page, "Chat")).to_contain_text(re.compile(r"last.*Run \d succeeded", re.S))
    assert [each.blocks[0].text for each in await logged(client, "s", "user_message")] == [
        "go",
        "again",
        "last",
    ]
