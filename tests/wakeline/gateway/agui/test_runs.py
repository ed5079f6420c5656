"""Runs that go well and badly, as the real client sees them through a gateway."""

import asyncio
import json

import msgspec
import pytest

from tests.support.models import calling, echo, trickling
from tests.support.newer import append_newer
from tests.support.waiting import logged, until
from tests.wakeline.gateway.agui.pages import user
from tests.wakeline.gateway.streaming import Streaming
from wakeline import Agent, File, Image, Text, ToolContext, ask_user, tool
from wakeline.gateway.state import GatewayState
from wakeline.kernel.types.messages import Thinking
from wakeline.store.keys import Keys
from wakeline.testing import FunctionModel, ScriptedModel, call
from wakeline.workers.models.base import ModelFailure

SUCCESS = {"type": "success"}


@tool(effect="read")
async def find(number: int):
    return f"order {number}"


async def test_reasoning_text_and_calls_stream_and_the_next_turn_doubles_nothing(
    serve, client, page, new_page
):
    go_on = asyncio.Event()
    first = [Thinking("hm"), Text("Let me "), go_on, Text("look."), call("find", number=7)]
    await serve(Agent("a", model=Streaming(first, [Text("Here.")], [Text("Bye.")]), tools=[find]))

    page.start("Order 7?", runId="r1")
    await page.up_to("TEXT_MESSAGE_CONTENT")
    go_on.set()

    assert await page.end() == {"type": "RUN_FINISHED", "threadId": "s", "runId": "r1", "outcome": SUCCESS}
    assert "MESSAGES_SNAPSHOT" not in page.kinds
    await page.run("Thanks.")
    assert page.kinds[1:-1] == ["TEXT_MESSAGE_START", "TEXT_MESSAGE_CONTENT", "TEXT_MESSAGE_END"]
    assert page.said == [
        *("user: Order 7?", "reasoning: hm", 'assistant: Let me look. find{"number":7}', "tool: order 7"),
        *("assistant: Here.", "user: Thanks.", "assistant: Bye."),
    ]
    assert len(await client.transcript("s")) == 6
    reloaded = new_page()
    await reloaded.run()
    assert reloaded.messages == page.messages


async def test_a_retry_takes_back_the_voided_text_and_reasoning(serve, page):
    was_seen = asyncio.Event()
    failing = [Thinking("void"), Text("void"), was_seen, ModelFailure("provider_stream", "It broke.")]
    await serve(Agent("a", model=Streaming(failing, [Text("Right.")])))

    page.start("go")
    await page.up_to("TEXT_MESSAGE_CONTENT")
    was_seen.set()

    assert (await page.end())["outcome"] == SUCCESS
    assert page.said == ["user: go", "assistant: Right."]


async def test_a_failure_closes_the_text_and_a_resend_reports_it_again(serve, client, page, new_page):
    was_seen = asyncio.Event()
    failing = [Text("void"), was_seen, ModelFailure("provider_permanent", "No credit.")]
    await serve(Agent("a", model=Streaming(failing, [Text("Paid.")])))
    page.start("go")
    await page.up_to("TEXT_MESSAGE_CONTENT")
    was_seen.set()

    error = {"type": "RUN_ERROR", "code": "provider_permanent", "message": "No credit."}
    assert await page.end() == await page.run() == error
    assert page.said == ["user: go"]
    assert (await new_page().run())["outcome"] == SUCCESS

    await client.resume("s")
    assert (await page.run())["outcome"] == SUCCESS
    assert page.said == ["user: go", "assistant: Paid."]


@pytest.mark.parametrize("open_at", ["TEXT_MESSAGE_CONTENT", "TOOL_CALL_END"])
async def test_a_cancel_keeps_what_was_shown_and_answers_open_calls(serve, client, page, open_at):
    @tool(effect="read")
    async def hang():
        await asyncio.Event().wait()

    is_text = open_at == "TEXT_MESSAGE_CONTENT"
    await serve(Agent("a", model=trickling("So far") if is_text else calling(call("hang")), tools=[hang]))
    page.start("go")
    await page.up_to(open_at)

    await client.cancel("s")

    assert (await page.end())["outcome"] == {"type": "cancelled"}
    last = (await client.transcript("s"))[-1].text
    assert page.said[1:] == (["assistant: So far"] if is_text else ["assistant: hang{}", f"tool: {last}"])


async def test_a_handoff_names_the_new_agent_and_typed_output_is_the_result(serve, page):
    class Bill(msgspec.Struct):
        cents: int

    billing = Agent("billing", model=FunctionModel(lambda request: '{"cents": 5}'), output=Bill)
    model = ScriptedModel([["One moment.", call("transfer_to_billing")]])
    await serve(Agent("a", model=model, handoffs=[billing]), billing)

    assert (await page.run("go"))["result"] == {"cents": 5}
    assert [each.get("name") for each in page.messages] == [None, "a", None, "billing"]


async def test_a_page_that_drops_cancels_nothing_and_its_next_message_follows(serve, client, page):
    go_on = asyncio.Event()
    await serve(Agent("a", model=Streaming([Text("one "), go_on, Text("two")], [Text("three")])))
    page.start("go")
    await page.up_to("TEXT_MESSAGE_CONTENT")
    await page.abort()

    page.start("and on")
    await page.up_to("TEXT_MESSAGE_CONTENT")
    go_on.set()

    assert (await page.end())["outcome"] == SUCCESS
    assert page.said == ["user: go", "assistant: one two", "user: and on", "assistant: three"]
    assert await logged(client, "s", "run_cancelled") == []


async def test_another_senders_steering_shows_in_its_place(serve, client, page):
    go_on = asyncio.Event()

    @tool(effect="read")
    async def slow():
        await go_on.wait()

    model = ScriptedModel([[call("slow"), call("ask_user", question="?")], "Done."])
    await serve(Agent("a", model=model, tools=[slow, ask_user]))
    page.start("go")
    await page.up_to("TOOL_CALL_END")
    [asked] = await until(lambda: client.approvals("s"))
    # The run needs the answer, so it cannot pass the prompt that came before.
    await client.send("a", "from elsewhere", session="s", on_busy="steer")
    await client.answer("s", asked.call, "yes")
    go_on.set()

    assert (await page.end())["outcome"] == SUCCESS
    assert page.said[4:] == ["user: from elsewhere", "assistant: Done."]


async def test_after_a_drain_the_page_goes_on_at_another_gateway(serve, client, page, gateway, monkeypatch):
    go_on, states, waiting = asyncio.Event(), set(), GatewayState.waiting
    monkeypatch.setattr(GatewayState, "waiting", lambda state, at: states.add(state) or waiting(state, at))
    await serve(Agent("a", model=Streaming([Thinking("hm"), Text("one "), go_on, Text("two")])))
    page.start("go")
    await page.up_to("TEXT_MESSAGE_CONTENT")

    states.pop().drain()

    assert (await page.end())["code"] == "unavailable"
    page.http = await gateway()
    page.start()
    await page.up_to("TEXT_MESSAGE_CONTENT")
    go_on.set()
    assert (await page.end())["outcome"] == SUCCESS
    assert page.said == ["user: go", "reasoning: hm", "assistant: one two"]
    assert len(await logged(client, "s", "run_started")) == 1


async def test_a_message_that_is_resent_while_no_worker_is_up_runs_once(serve, client, new_page):
    agent = Agent("a", model=echo())
    await (await serve(agent)).__aexit__(None, None, None)
    pages = new_page(), new_page()
    for number, page in enumerate(pages):
        page.start(user("go", "m1"), forwardedProps={"try": number})
        await page.up_to("RUN_STARTED")

    await serve(agent)

    for page in pages:
        await page.end()
        assert page.said == ["user: go", "assistant: go"]
    assert len(await logged(client, "s", "run_started")) == 1


async def test_a_new_thread_starts_from_its_history_and_after_that_the_log_wins(serve, client, new_page):
    await serve(Agent("a", model=FunctionModel(lambda request: "|".join(m.text for m in request.messages))))
    used = {"id": "c1", "type": "function", "function": {"name": "find", "arguments": '{"number":7}'}}
    page, system = new_page(), {"id": "0", "role": "system", "content": "Obey."}
    system["metadata"] = {"deep": json.loads("[" * 300 + "]" * 300)}

    await page.run(
        *(system, "old", {"id": "1", "role": "assistant", "toolCalls": [used]}),
        *({"id": "2", "role": "tool", "toolCallId": "c1", "content": "found"}, "new"),
    )

    assert page.said == [
        *("system: Obey.", "user: old", 'assistant: find{"number":7}', "tool: found", "user: new"),
        "assistant: old||found|new",
    ]
    forger = new_page()
    forged = [each | {"content": "forged"} for each in page.messages[1:]]
    await forger.run(*forged, "forged", {"id": "3", "role": "assistant", "content": "forged"}, "next")
    assert forger.said[:-1] == [*page.said[1:], "user: next"]
    assert "forged" not in repr(await client.events("s"))


async def test_images_go_both_ways_and_the_extras_reach_tools(serve, client, page):
    @tool(effect="read")
    async def look(ctx: ToolContext):
        return [Text(repr(ctx.context)), Image(b"out", "image/png")]

    await serve(Agent("a", model=calling(call("look")), tools=[look]))
    sources = [
        {"type": "data", "value": "aW4=", "mimeType": "image/png"},
        {"type": "url", "value": "data:image/png;base64,aW4="},
        {"type": "url", "value": "https://example.com/a.png"},
    ]

    await page.run(
        user([{"type": "image", "source": each} for each in sources]), forwardedProps={"tenant": 1}
    )

    inline = Image(b"in", "image/png")
    assert (await client.transcript("s"))[0].blocks == (inline, inline, Image(url=sources[2]["value"]))
    assert page.messages[2]["content"] == [
        {"type": "text", "text": "{'ag_ui': {'forwardedProps': {'tenant': 1}}}"},
        {"type": "image", "source": {"type": "data", "value": "b3V0", "mimeType": "image/png"}},
    ]


async def test_an_outcome_of_a_newer_release_ends_the_stream(serve, client, page, raw, namespace):
    await serve(Agent("a", model=Streaming([Text("So"), rest := asyncio.Event()])))
    page.start("go")
    await page.up_to("TEXT_MESSAGE_CONTENT")
    [session] = await client.sessions()

    reply = {"type": "assistant_message", "blocks": [{"type": "hologram"}], "stop_reason": "stop"}
    keys = Keys(namespace, 16).of(session.session)
    await append_newer(raw, keys, reply, {"type": "run_succeeded"}, run=session.run)

    assert "newer release" in (await page.end())["message"]
    rest.set()


async def test_documents_go_both_ways(serve, client, page):
    await serve(Agent("a", model=echo()))
    source = {"type": "data", "value": "aW4=", "mimeType": "application/pdf"}
    inline = {"type": "document", "source": source, "metadata": {"filename": "a.pdf"}}
    link = "https://example.com/a.csv"

    await page.run(user([inline, {"type": "document", "source": {"type": "url", "value": link}}]))

    sent = (File(b"in", "application/pdf", "a.pdf"), File(url=link, media_type="text/csv"))
    assert (await client.transcript("s"))[0].blocks == sent
    assert page.messages[0]["content"][0] == inline
