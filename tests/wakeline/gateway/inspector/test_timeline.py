"""The timeline and its branches, on the page and on the command line."""

import asyncio
import re
from datetime import UTC, datetime, timedelta

import pytest
from playwright.async_api import expect

from tests.support.mock_provider import HttpError, MockProvider
from tests.support.models import calling, echo
from tests.support.waiting import logged, outcome, until, until_logged
from tests.wakeline.cli.running import cli as cli
from tests.wakeline.gateway.http_helpers import error_of
from tests.wakeline.gateway.inspector.page_helpers import button, region
from wakeline import (
    Agent,
    Price,
    Refused,
    Reply,
    Speculation,
    State,
    Text,
    ToolError,
    Transition,
    Usage,
    tool,
)
from wakeline.cli.output.render import time_text
from wakeline.kernel.run import tool_retries
from wakeline.testing import FunctionModel, call

STATES = [State("front", transitions=[Transition("back", when="never")]), State("back")]
TOO_WIDE = (
    "(all) => all.filter((node) => node.scrollWidth > node.clientWidth + 1).map((node) => node.className)"
)


def fact(within, name):
    return within.locator(f"dt:text-is('{name}') + dd")


async def width_of(bar):
    return await bar.evaluate("(node) => node.getBoundingClientRect().width")


async def test_times_and_tokens_are_the_logs_here_and_on_the_command_line(serve, client, cli, visit, page):
    may_route, may_finish = asyncio.Event(), asyncio.Event()

    @tool(effect="read")
    async def look():
        await asyncio.sleep(0.05)

    async def route(_):
        await may_route.wait()
        return "none"

    async def answer(request):
        last = request.messages[-1]
        await asyncio.sleep(0.03)
        if last.text == "stream":
            yield "It begins"
            may_route.set()
            await may_finish.wait()
        yield call("look") if last.text in ("early", "vary") else " and ends."

    model, router = FunctionModel(answer), FunctionModel(route, name="router")
    routed = Agent("a", model=model, router=router, tools=[look], states=STATES, speculation=Speculation())
    await serve(routed, Agent("b", model=model, tools=[look]))
    # A draft that has finished before its commit, one that is committed while it streams, and a variant.
    run = await client.send("a", "early", session="s")
    await until_logged(client, "s", "branch_completed")
    may_route.set()
    await run.result(30)
    may_route.clear()
    run = await client.send("a", "stream", session="s")
    await until_logged(client, "s", "branch_committed", 2)
    await visit("#/session/s")
    timeline = region(page, "Timeline")
    await expect(timeline.locator(".step:has(.open)")).to_have_text(
        [re.compile("draft"), re.compile("from b4")]
    )
    may_finish.set()
    await run.result(30)
    await (await client.try_variants("b", "vary", variants=[{}, {"temperature": 1}], session="s")).result(30)
    await (await client.commit_branch("s", "b6")).result(30)
    log, branches = await logged(client, "s"), await client.branches("s")
    drawn = (await cli("branches", "s")).out

    for number, info in enumerate(reversed(await client.runs(session="s")), 1):
        own = [each for each in branches if each.run == info.run]
        kept = [None, *(each.id for each in own if each.status == "committed")]
        calls = [
            each for each in log if each.run == info.run and each.branch in kept and not each.adopted_from
        ]
        times = [each.duration_ms for each in calls if each.type in ("assistant_message", "tool_executed")]
        assert min(times) >= 25
        await page.get_by_label("Run number").fill(str(number))
        await page.get_by_label("Run number").press("Enter")
        await expect(timeline.locator(".step:not([data-symbol=branch]) .took")).to_have_text(
            [*map(time_text, times)]
        )
        await expect(fact(timeline, "Time")).to_have_text([time_text(each.duration_ms) for each in own])
        await expect(fact(timeline, "Tokens")).to_contain_text([f"{each.usage.total_tokens}" for each in own])
        await expect(fact(timeline, "Used")).to_contain_text(f"{info.usage.total_tokens} tokens")

        title, *lines = (await cli("timeline", "s", "--run", info.run)).out.splitlines()
        assert (
            f"{await fact(timeline, 'Took').inner_text()}, {await fact(timeline, 'Used').inner_text()}"
            in title
        )
        shown = [re.split(" {2,}", line.strip()) for line in lines]
        shown = [cells for cells in shown if cells[1][0] != "[" or cells[1][1:3] in kept]
        assert [cells[3] for cells in shown] == await timeline.locator(".took").all_inner_texts()
        for each in own:
            assert re.search(
                rf"{each.id} .* {time_text(each.duration_ms)} +~?{each.usage.total_tokens} tokens", drawn
            )
    rows = (await cli("timeline", "s", "--json")).rows
    assert [each["number"] for each in rows if each["type"] == "run"] == [1, 2, 3]
    assert (await cli("timeline", "s", "--run", "other")).code == (await cli("timeline", "other")).code == 1

    texts = {
        0: "0 ms",
        999: "999 ms",
        1050: "1.1 s",
        1250: "1.3 s",
        59_949: "59.9 s",
        59_950: "1 min",
        115_000: "1 min 55 s",
        3_599_500: "1 h",
        3_725_000: "1 h 2 min",
        90_061_000: "1 d 1 h",
    }
    many = [*texts, *range(950, 62_000, 50), *range(1, 10**9, 999_983)]
    script = "async (all) => { const { duration } = await import('./inspector/lib/format.js'); "
    assert await page.evaluate(script + "return all.map((ms) => duration(ms)); }", many) == [
        *map(time_text, many)
    ]
    assert {ms: time_text(ms) for ms in texts} == texts


async def test_what_is_open_grows_by_the_servers_clock_and_a_retry_has_its_time(
    serve, client, cli, visit, page, monkeypatch
):
    @tool(effect="read")
    async def stuck(number: int):
        await asyncio.Event().wait()

    @tool(effect="read", retries=1)
    async def flaky():
        raise ConnectionError

    monkeypatch.setattr(tool_retries, "backoff_ms", lambda *_: 300_000)
    model = calling(call("stuck", number=1), call("flaky"), call("missing"), call("stuck", number="many"))
    await page.clock.set_system_time(datetime.now(UTC) + timedelta(days=3))
    with MockProvider([HttpError(529, "Overloaded", {"retry-after": "300"})]) as provider:
        await serve(Agent("a", model=model, tools=[stuck, flaky]), Agent("b", model=provider.model()))
        await client.send("a", "go", session="s")
        await client.send("b", "go", session="t")
        await until_logged(client, "t", "reasoning_failed")
    timeline = region(page, "Timeline")
    # The browser is three days ahead, so each time has its date.
    next_try = re.compile(r"^Next try at \w+ \d+, \d{4}, [\d:]{8}, in [345] min")

    await visit("#/session/t")
    await expect(timeline.locator(".until")).to_have_text(next_try)
    await expect(timeline.locator(".why")).to_contain_text("Overloaded")
    await expect(fact(timeline, "Started")).to_have_text(re.compile(r"\d{4}, [\d:]{8}$"))

    await visit("#/session/s")
    running = timeline.locator(".step[data-status=running]", has_text="stuck")
    await expect(timeline.locator(".line", has_text="flaky").locator(".until")).to_have_text(next_try)
    await expect(timeline.locator(".line[data-status=error]", has_text="missing")).to_contain_text("no tool")
    await expect(timeline.locator(".line[data-status=error]", has_text="Invalid")).to_contain_text("number")
    await expect(running.locator(".took")).to_have_text(re.compile(r"^[\d.]+ m?s$"))
    took, width = await running.locator(".took").inner_text(), await width_of(running.locator(".span"))
    await expect(running.locator(".took")).not_to_have_text(took)

    async def has_grown():
        return await width_of(running.locator(".span")) > width

    await until(has_grown)
    said = (await cli("timeline", "s")).out
    assert re.search(r"stuck +running +[\d.]+ m?s so far", said)
    assert re.search(r"flaky +retrying .* next try at \d{4}-", said)


async def test_variants_can_be_compared_and_the_first_choice_holds_with_no_worker(
    serve, client, cli, http, visit, page
):
    @tool(effect="read", name="look_" + "far" * 18)
    async def look():
        raise ToolError("The shelf is empty.")

    def answer(request):
        if request.instructions == "Break":
            raise ValueError("It broke.")
        if request.instructions == "Look" and request.messages[-1].role == "user":
            return call(request.tools[0].name)
        return Reply((Text(request.instructions * 30),), usage=Usage(1000, 200))

    agent = Agent(
        "a", model=FunctionModel(answer, name="long" * 20, price=Price(input=10, output=50)), tools=[look]
    )
    worker = await serve(agent)
    variants = [{"instructions": each} for each in ("Say", "Look", "Break", "More")]
    await (await client.try_variants("a", "go", variants=variants, session="s")).result(30)
    await worker.__aexit__()
    await page.set_viewport_size({"width": 375, "height": 700})
    await visit("#/session/s?tab=Timeline")
    first, second, broken, _ = (page.get_by_label(f"Branch b{each}") for each in range(1, 5))

    await expect(first.locator("dd")).to_have_text([re.compile("s$"), "1,200", "$0.02"])
    await expect(second).to_contain_text(re.compile("1 failed step.*The shelf is empty."))
    await expect(broken.locator(".why").first).to_contain_text("ValueError")
    assert await page.locator("html, .scroller, .branch, .step").evaluate_all(TOO_WIDE) == []

    assert (await cli("branch", "discard", "s", "b4", "--timeout", "0.01")).code == 124
    await button(page, "Commit b1").click()
    await expect(first).to_contain_text("commit pending")
    await page.reload()
    await expect(page.locator(".pending .badge")).to_have_text(["commit pending", "discard pending"])
    await expect(button(page, "Commit b2")).to_be_disabled()

    for choose, branch in ((client.commit_branch, "b2"), (client.discard_branch, "b1")):
        with pytest.raises(Refused, match=r"committed first\. That choice of b1 is pending") as refused:
            await choose("s", branch)
        assert refused.value.kind == "settled_branch"
    assert error_of(await http.post("/v1/sessions/s/branches/b2/commit"))[:2] == (409, "settled_branch")
    second_commit = await cli("branch", "commit", "s", "b2")
    assert (second_commit.code, "b1 is pending" in second_commit.err) == (1, True)
    assert (await cli("branch", "commit", "s", "b1", "--timeout", "0.01")).code == 124
    rows = (await cli("timeline", "s", "--json")).rows
    assert [each["pending"] for each in rows if each["type"] == "branch"] == ["commit", None, None, "discard"]
    for command in ("branches", "timeline"):
        assert re.search("b1 .* commit pending", (await cli(command, "s")).out)

    await serve(agent)
    await expect(page.locator(".branch header .badge")).to_have_text(
        ["committed", "discarded", "failed", "discarded"]
    )
    await expect(page.locator(".pending")).to_have_count(0)


async def test_a_failed_router_and_a_failed_run_say_why(serve, client, cli, visit, page):
    def fail(request):
        raise KeyError if "router" in request.model else ValueError

    await serve(
        Agent("a", model=FunctionModel(fail), router=FunctionModel(fail, name="router"), states=STATES)
    )
    await outcome(client, "a", "go", session="s")
    router, run = await logged(client, "s", "branch_failed", "run_failed")
    await visit("#/session/s")

    await expect(page.get_by_label("Branch b1").locator(".why")).to_have_text(router.message)
    await expect(region(page, "Timeline").locator(".summary .why")).to_have_text(run.message)
    said = (await cli("timeline", "s")).out
    assert (router.message in said, run.message in said) == (True, True)


async def test_a_denial_is_no_error_and_a_rewind_marks_what_it_has_left(serve, client, cli, visit, page):
    @tool
    async def pay():
        return "paid"

    @tool(approval=True)
    async def refund():
        return "refunded"

    helper = Agent("helper", model=echo())
    model = calling(call("pay"), call("refund"), call("helper", task="look"))
    await serve(Agent("a", model=model, tools=[pay, refund], delegates=[helper]), helper)

    async def deny(run):
        [wait] = (await run.result(30)).waiting_for
        await client.deny(run.session, wait.id, reason="Not today.")
        assert (await run.result(30)).status == "succeeded"

    await deny(await client.send("a", "go", session="s"))
    await deny(await client.send("a", "again", session=await client.fork("s", to="fork")))
    timeline = region(page, "Timeline")

    for session in ("fork", "s"):
        await visit(f"#/session/{session}")
        await expect(page.get_by_role("heading", level=1)).to_have_text(session)
        denial = timeline.locator(".line", has_text="refund")
        await expect(denial).to_contain_text(re.compile("denied.*Not today."))
        await expect(timeline.locator("[data-status=error]")).to_have_count(0)
        tones = "(node) => ['--tone', '--amber'].map((name) => getComputedStyle(node).getPropertyValue(name))"
        for shown in (denial.locator(".step"), page.locator(".call .badge", has_text="denied").last):
            assert len(set(await shown.evaluate(tones))) == 1

    await deny(await client.retry("s"))
    await expect(timeline.locator(".step", has_text="pay")).to_contain_text("recorded, not run again")
    await expect(timeline.locator(".rewound")).to_have_count(0)
    await button(timeline, "Previous run").click()
    await expect(timeline.locator(".rewound")).to_contain_text("Left by a rewind")
    said = (await cli("timeline", "s")).out
    assert (said.count("left by a rewind"), "recorded, not run again" in said) == (1, True)
    rows = (await cli("timeline", "s", "--json")).rows
    assert [each["rewound"] for each in rows if each["type"] == "run"] == ["left", None]

    child = (await logged(client, "s", "child_started"))[0].child
    [its_run] = await logged(client, child, "run_started")
    await outcome(client, "helper", "A later run.", session=child)
    await timeline.locator("a.step").click()
    await expect(page).to_have_url(re.compile(f"{child}\\?run={its_run.run}"))
    await expect(page.get_by_label("Run number")).to_have_value("1")
    await timeline.get_by_role("link", name="s", exact=True).click()
    await expect(timeline.locator(".rewound")).to_be_visible()
