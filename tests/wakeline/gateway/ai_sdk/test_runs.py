"""Runs that go well and badly, as `useChat` sees them through a gateway."""

import asyncio

import msgspec
import pytest

from tests.support.models import calling
from tests.support.waiting import logged, until_logged
from tests.wakeline.gateway.ai_sdk.pages import user
from tests.wakeline.gateway.streaming import Streaming
from wakeline import Agent, File, Image, Text, ToolContext, ToolError, tool
from wakeline.gateway.state import GatewayState
from wakeline.kernel.types.messages import Thinking
from wakeline.testing import FunctionModel, call
from wakeline.workers.models.base import ModelFailure


@pytest.mark.parametrize("sdk", [6, 7])
async def test_reasoning_text_calls_and_progress_stream_and_a_reload_shows_the_same(serve, new_page, sdk):
    go_on, was_seen = asyncio.Event(), asyncio.Event()

    @tool(effect="read")
    async def find(ctx: ToolContext, number: int):
        if number == 8:
            raise ToolError("No such order.")
        if number == 9:
            return {"__proto__": 1}
        ctx.progress({"done": 1})
        await was_seen.wait()
        return {"order": number}

    first = [
        Thinking("hm"),
        Text("Let me "),
        go_on,
        Text("look."),
        *(call("find", number=n) for n in (7, 8, 9)),
    ]
    await serve(Agent("a", model=Streaming(first, [Text("Here.")], [Text("Bye.")]), tools=[find]))
    page = new_page(sdk=sdk, id="ann/1")

    page.start("sendMessage", text="Order 7?")
    await page.up_to("assistant: Let me ")
    assert page.parts(type="reasoning")[0]["state"] == ("done" if sdk == 7 else "streaming")
    go_on.set()
    await page.up_to('tool-find: output-available {"done": 1}')
    assert page.parts(preliminary=True)[0]["input"] == {"number": 7}
    was_seen.set()
    await page.end()

    assert await page.send("Thanks.") == [
        *("user: Order 7?", "reasoning: hm", "assistant: Let me look."),
        *('tool-find: output-available {"order": 7}', "tool-find: output-error No such order."),
        *(
            'tool-find: output-available {"__proto__":1}',
            "assistant: Here.",
            "user: Thanks.",
            "assistant: Bye.",
        ),
    ]
    assert (page.calls, page.finishes, len(page.parts(type="step-start"))) == ([], ["stop", "stop"], 3)
    await page.do("validate")
    reloaded = await page.reloaded()
    assert await reloaded.do("resumeStream") == page.said
    assert [each["id"] for each in reloaded.messages] == [each["id"] for each in page.messages]
    assert reloaded.finishes == []


@pytest.mark.parametrize("sdk", [6, 7])
async def test_a_failed_attempt_is_taken_back_and_a_failed_run_is_an_error(serve, client, new_page, sdk):
    was_seen = asyncio.Event()
    broken = [Thinking("void"), Text("void"), was_seen, ModelFailure("provider_stream", "It broke.")]
    refused = [ModelFailure("provider_permanent", "No credit.")]
    await serve(Agent("a", model=Streaming(broken, [Text("Right.")], refused, [Text("Paid.")])))
    page = new_page(sdk=sdk)

    page.start("sendMessage", text="go")
    await page.up_to("assistant: void")
    was_seen.set()

    await page.end()
    void = page.parts(providerMetadata={"wakeline": {"void": True}})
    assert page.said == [
        "user: go",
        *["reasoning: void", "assistant: void"] * (sdk == 6),
        "assistant: Right.",
    ]
    assert len(void) == (2 if sdk == 6 else 0)
    assert await page.do("sendMessage") == page.said
    await page.send("more", error="provider_permanent: No credit.")
    assert (await page.do("regenerate"))[-3:] == ["assistant: Right.", "user: more", "assistant: Paid."]


async def test_stop_cancels_nothing_and_a_page_gets_the_rest_in_each_of_three_ways(serve, client, page, http):
    go_on = asyncio.Event()
    script = [Thinking("hm"), Text("one "), go_on, Text("two")], [Text("So far"), asyncio.Event()]
    await serve(Agent("a", model=Streaming(*script)))
    page.start("sendMessage", text="go")
    await page.up_to("assistant: one ")
    await page.stop()
    reloaded, late = await page.reloaded(), await page.reloaded()
    assert reloaded.said == ["user: go"]

    for each, method in ((page, "sendMessage"), (reloaded, "resumeStream")):
        each.start(method)
    await reloaded.up_to("assistant: one ")
    go_on.set()

    whole = ["user: go", "reasoning: hm", "assistant: one two"]
    assert await page.end() == await reloaded.end() == await late.do("sendMessage") == whole
    assert len(await logged(client, "s", "run_started", "run_cancelled")) == 1

    page.start("sendMessage", text="again")
    await page.up_to("assistant: So far")
    await http.post("/v1/sessions/s/cancel")
    assert await page.end() == (await page.reloaded()).said == [*whole, "user: again", "assistant: So far"]


async def test_a_page_resumes_after_a_drain_and_behind_a_queue(serve, client, page, new_page, monkeypatch):
    go_on, states, waiting = asyncio.Event(), set(), GatewayState.waiting
    monkeypatch.setattr(GatewayState, "waiting", lambda state, at: states.add(state) or waiting(state, at))
    agent = Agent("a", model=Streaming([Text("one "), go_on, Text("two")], [Text("three")]))
    await (await serve(agent)).__aexit__(None, None, None)
    await client.send("a", "go", session="s")

    page.start("resumeStream")
    await serve(agent)
    await page.up_to("assistant: one ")
    state = states.pop()
    state.drain()
    await page.end("unavailable: The gateway is draining")
    state.is_draining = False

    page.start("resumeStream")
    await page.up_to("assistant: one ")
    other = new_page()
    other.start("sendMessage", text="and on")
    go_on.set()
    assert (await page.end())[0] == "assistant: one two"
    assert await other.end() == ["user: and on", "assistant: three"]


async def test_files_go_both_ways_and_the_extras_reach_tools(serve, client, new_page):
    class Bill(msgspec.Struct):
        cents: int

    @tool(effect="read")
    async def look(ctx: ToolContext):
        return [Text(repr(ctx.context)), Image(b"out", "image/png")]

    def reply(request):
        return '{"cents": 5}' if request.messages[-1].role == "tool" else call("look")

    await serve(Agent("a", model=FunctionModel(reply), tools=[look], output=Bill))
    link = "https://example.com/a"
    files = [
        {"type": "file", "mediaType": "image/png", "url": "data:image/png;base64,aW4="},
        {"type": "file", "mediaType": "image/*", "url": link},
        {"type": "file", "mediaType": "text/csv", "url": "data:text/csv;base64,aW4=", "filename": "a.csv"},
    ]
    page = new_page(body={"tenant": 1})

    await page.send("Read these.", files=files)

    sent = Image(b"in", "image/png"), Image(url=link), File(b"in", "text/csv", "a.csv"), Text("Read these.")
    assert (await client.transcript("s"))[0].blocks == sent
    assert page.parts(type="tool-look")[0]["output"] == [
        {"type": "text", "text": "{'ai_sdk': {'tenant': 1}}"},
        {"type": "file", "mediaType": "image/png", "url": "data:image/png;base64,b3V0"},
    ]
    assert await page.do("sendMessage") == (await page.reloaded()).said
    assert page.said[-2:] == ['assistant: {"cents": 5}', 'data-output: {"cents": 5}']
    assert (await page.reloaded()).messages[0] == page.messages[0]


async def test_a_new_chat_starts_from_its_history_whose_messages_can_be_edited(serve, client, new_page):
    await serve(Agent("a", model=FunctionModel(lambda request: "|".join(m.text for m in request.messages))))
    used = {
        "type": "tool-find",
        "toolCallId": "c",
        "state": "output-available",
        "input": {},
        "output": {"n": 7},
    }
    parts = [used, {"type": "step-start"}, {"type": "text", "text": "Seven."}]
    history = [
        user("Obey.", "0") | {"role": "system"},
        user("old"),
        {"id": "2", "role": "assistant", "parts": parts},
    ]
    page = new_page(messages=history)

    assert (await page.send("new"))[-1] == 'assistant: old||{"n":7}|Seven.|new'
    assert (await page.send("older", messageId="m1"))[-1].endswith("older")
    assert [each.text for each in await client.transcript("s")][:-1] == ["older"]


async def test_a_wait_for_a_signal_ends_the_stream_and_the_page_catches_up_later(serve, client, page):
    @tool(effect="read")
    async def charge(ctx: ToolContext):
        return ctx.wait_for("paid")

    await serve(Agent("a", model=calling(call("charge")), tools=[charge]))

    await page.send("go")

    [waiting] = page.parts(type="data-waiting")[0]["data"]
    assert (waiting["kind"], waiting["name"], page.finishes) == ("signal", "paid", ["other"])
    assert (await page.reloaded()).said == page.said
    await client.signal("s", "paid", "yes")
    await until_logged(client, "s", "run_succeeded")
    assert (await page.do("sendMessage"))[1:] == [
        *("tool-charge: output-available yes", "data-waiting: []", "assistant: yes")
    ]


async def test_a_resumed_run_goes_on_in_its_turns_message(serve, client, page):
    go_on = asyncio.Event()
    script = [Text("Look."), call("none")], [ModelFailure("provider_permanent", "No.")], [Text("a"), go_on]
    agent = Agent("a", model=Streaming(*script))
    worker = await serve(agent)
    await page.send("go", error="No.")
    before = page.said
    await worker.__aexit__(None, None, None)
    await client.resume("s")

    page.start("resumeStream")
    await serve(agent)
    await page.up_to("assistant: a")
    go_on.set()

    assert await page.end() == [*before, "assistant: a"]
