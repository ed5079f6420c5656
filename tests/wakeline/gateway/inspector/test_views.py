"""What the page shows."""

import asyncio
import re
import socket

from playwright.async_api import expect

from tests.support.mock_provider import HttpError, MockProvider
from tests.support.models import calling, echo
from tests.support.newer import append_newer
from tests.support.waiting import entries, outcome
from tests.wakeline.gateway.inspector.page_helpers import button, region
from wakeline import Agent, File, Image, RateLimits, tool
from wakeline.testing import FunctionModel, call

MARKUP = '<img src="/planted"><script>throw 1</script>'


async def test_sessions_are_found_by_prefix_and_status_at_a_narrow_width(serve, client, visit, page):
    await serve(Agent("a", model=echo()))
    await asyncio.gather(*(client.create(f"ann/{number:03}") for number in range(510)))
    for session in ("ann/last", "bob/" + "long" * 40):
        await outcome(client, "a", "word" * 100, session=session)
    await page.set_viewport_size({"width": 360, "height": 700})
    await visit()
    found = region(page, "Sessions").locator(".id")

    for key in ("Escape", "/"):
        await page.keyboard.press(key)
    await expect(found).to_have_count(100)
    await button(page, "Next sessions").click()
    await expect(found.first).to_have_text("ann/098")
    await page.get_by_label("Status").select_option("succeeded")
    await expect(found).to_have_text([re.compile("^bob/"), "ann/last"])
    await page.get_by_role("searchbox").fill("b")
    await expect(found).to_have_count(1)
    for key in ("ArrowDown", "Enter"):
        await page.keyboard.press(key)

    for tab, text in (("Chat", "wordword"), ("Timeline", "test:function"), ("Events", "run_succeeded")):
        await button(page, tab).click()
        await expect(region(page, tab)).to_contain_text(text)
        too_wide = "(all) => all.filter((node) => node.scrollWidth > node.clientWidth).length"
        assert await page.locator("html, .scroller").evaluate_all(too_wide) == 0


async def test_a_wait_for_a_rate_limit_is_shown(serve, client, visit, page):
    await serve(Agent("a", model=FunctionModel(lambda _: "Hi.", limits=RateLimits(requests_per_minute=1))))
    await outcome(client, "a", "first")
    await client.send("a", "second", session="s")
    await visit("#/session/s")

    await expect(region(page, "Chat")).to_contain_text("joined the queue for test:function")
    await expect(region(page, "Timeline")).to_contain_text("in queue")


async def test_a_run_in_an_outage_says_why_it_waits_and_until_when(serve, client, visit, page):
    script = [HttpError(400, "No temperature."), HttpError(529, "Overloaded", {"retry-after": "300"})]
    with MockProvider(script) as provider:
        await serve(Agent("a", model=provider.model(), temperature=0))
        await client.send("a", "Go", session="s")
        await visit("#/session/s")

        await expect(region(page, "Chat")).to_contain_text("sent again without `temperature`")
        waiting = r"Overloaded.*tried again at [\d:]+; the run keeps trying until [\d:]+"
        await expect(region(page, "Chat")).to_contain_text(re.compile(waiting))


async def test_the_timeline_has_retries_a_lost_worker_and_children(serve, client, visit, page):
    is_held, tries = asyncio.Event(), []

    async def reply(request):
        tries.append(request)
        if len(tries) == 1:
            yield "void"
            raise ConnectionError
        if len(tries) == 2:
            is_held.set()
            await asyncio.Event().wait()
        yield "done" if request.messages[-1].role == "tool" else call("helper", task="look")

    helper = Agent("helper", model=echo())
    agent = Agent("a", model=FunctionModel(reply), delegates=[helper])
    first = await serve(agent, helper)
    await client.send("a", "go", session="s")
    await visit("#/session/s")
    await is_held.wait()
    await first.__aexit__()
    await serve(agent, helper)

    await expect(region(page, "Chat")).to_contain_text("Run 1 succeeded")
    await expect(region(page, "Chat")).not_to_contain_text("void")
    await expect(page.locator(".step")).to_contain_text(["provider", "attempt 2 · worker lost", "helper"])
    await page.locator(".step", has_text="helper").click()
    await expect(region(page, "Timeline")).to_contain_text("A delegate of s")


async def test_an_event_of_a_newer_release_shows_by_its_name(client, raw, store, visit, page):
    await client.create("s", history=[{"role": "user", "content": "Hi."}])
    await append_newer(raw, store.keys.of("s"), {"type": "from_the_future", "kept": "this"})
    await visit("#/session/s")

    await region(page, "Chat").get_by_text("from_the_future").click()
    await expect(region(page, "Chat")).to_contain_text('"kept": "this"')


async def test_all_text_stays_text_and_no_url_in_it_is_fetched(namespace, raw, serve, client, visit, page):
    @tool(effect="read")
    async def look(text: str):
        return text

    agent = Agent("a", model=calling(call("look", text=MARKUP)), instructions=MARKUP, tools=[look])
    await serve(agent)
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    await visit()
    file = File(MARKUP.encode(), "text/html", name='<img src="/planted">')
    await outcome(client, "a", [MARKUP, Image(url=f"{page.url}planted"), file], session=MARKUP)
    await raw.xadd(f"{namespace}:prompts", {"agent": "a", "text": "go", MARKUP: MARKUP})
    await entries(raw, f"{namespace}:dead", 1)

    async def shows_as_text(within, times):
        await expect(within.get_by_text("<script>throw 1</script>")).to_have_count(times)
        await expect(page.locator("body :is(script, img:not(.brand img))")).to_have_count(0)

    await page.get_by_role("link", name="<img").click()
    await page.locator(".call summary").click()
    await shows_as_text(region(page, "Chat"), 5)
    await expect(region(page, "Chat")).to_contain_text("An image, not loaded")
    await expect(region(page, "Chat")).to_contain_text(re.compile(r"A file.*planted.*text/html.*44 bytes"))
    await button(page, "Request").click()
    await shows_as_text(page.get_by_role("dialog"), 5)
    await page.keyboard.press("Escape")
    await page.get_by_role("link", name="Pool").click()
    await region(page, "Dead entries").locator("summary").click()
    await shows_as_text(region(page, "Dead entries").locator("pre").locator(".."), 1)
    await expect(region(page, "Workers")).to_contain_text(socket.gethostname())
    await expect(region(page, "Agents")).to_contain_text("served")

    own = re.compile(re.escape(page.url.partition("#")[0]) + "($|inspector/|v1/)")
    assert [url for url in requested if not own.match(url)] == []


async def test_a_session_of_10_000_events_keeps_the_page_small(serve, client, visit, page):
    @tool(effect="read")
    async def look(number: int):
        return number

    def reply(request):
        done = len(request.messages) // 2
        return "The end." if done == 100 else [call("look", number=done * 50 + each) for each in range(50)]

    await serve(Agent("a", model=FunctionModel(reply), tools=[look], max_steps=101))
    await (await client.send("a", "The start.", session="s")).result(90)
    assert (await client.sessions())[0].events > 10_000
    await visit("#/session/s")
    chat = region(page, "Chat")

    await expect(chat.get_by_text("The end.")).to_be_in_viewport()
    await button(page, "Events").click()
    await expect(region(page, "Events").get_by_text("run_succeeded")).to_be_in_viewport()
    await button(chat, "First").click()
    await expect(chat.get_by_text("The start.")).to_be_in_viewport()
    await chat.get_by_role("button", name="later").click()
    await expect(chat.get_by_text("number: 120", exact=True)).to_be_attached()
    assert await page.locator("*").count() < 4000
