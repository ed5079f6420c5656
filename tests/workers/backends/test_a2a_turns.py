"""Prompts, questions and artifacts, against real servers."""

import asyncio

import pytest
from a2a import types as a2a
from a2a.helpers import new_data_part

from tests.support.a2a_server import asking, slow
from tests.support.waiting import until
from wakeline import A2ABackend, File, Image, Message, Text, ToolResult, ToolUse
from wakeline.kernel.types.messages import Artifact

KINDS = {
    "streaming": {},
    "polled": {"streaming": False},
    "rest": {"binding": "HTTP+JSON"},
    "old protocol": {"version": "0.3"},
}
each_kind = pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)


@each_kind
async def test_an_answer_goes_to_its_task_and_the_next_prompt_to_its_context(remote, talk_to, kind):
    server = await remote(asking, **kind)
    talk = await talk_to(A2ABackend(server.url))

    found, ask = (await talk.prompt("Book a room.").reply()).blocks
    booked = await talk.answer("the first").reply()
    await talk.prompt("Another.").reply()

    assert (found, ask.tool, ask.arguments) == (Text("Found two."), "ask_user", {"question": "Which one?"})
    assert booked.blocks == (Text("Booked the first."),)
    first, answer, second = server.heard
    assert [work.text for work in server.heard] == ["Book a room.", "the first", "Another."]
    assert first.task_id == answer.task_id != second.task_id
    assert {work.context_id for work in server.heard} == {"own"}


@each_kind
async def test_text_is_shown_while_the_task_works(remote, talk_to, kind):
    server = await remote(slow, **kind)
    talk = await talk_to(A2ABackend(server.url))

    reply = asyncio.create_task(talk.prompt("Count.").reply())
    await until(lambda: talk.shown)
    assert talk.task == server.heard[0].task_id
    server.gate.set()

    assert ((await reply).text, talk.shown) == ("one two", ["one ", "two"])


async def test_what_the_remote_has_not_seen_is_retold_once(remote, talk_to):
    server = await remote()
    talk = await talk_to(A2ABackend(f"{server.url}/.well-known/agent-card.json"))
    talk.prompt("My teapot broke.", File(b"%PDF", "application/pdf", "a.pdf"), Image(b"png", "image/png"))
    talk.messages.append(Message("assistant", (ToolUse("transfer", {"to": "claims"}),), "openai:x"))
    talk.messages.append(Message("tool", (ToolResult("", (Text("Transferred."),)),)))

    await talk.reply()
    await talk.prompt("Thanks.").reply()
    talk.context = ""
    await talk.prompt("In a fork.").reply()

    handed, next_one, forked = server.heard
    for words in ("user: My teapot broke.", '"to":"claims"', "tool: Transferred."):
        assert words in handed.text
    assert handed.message.parts[-2] == a2a.Part(raw=b"%PDF", media_type="application/pdf", filename="a.pdf")
    assert handed.message.parts[-1] == a2a.Part(raw=b"png", media_type="image/png")
    assert next_one.text == "Thanks."
    assert "assistant: heard Thanks." in forked.text
    assert forked.message.parts[-1].text == "In a fork."


@pytest.mark.parametrize("streaming", [True, False])
async def test_files_and_data_become_blocks(remote, talk_to, streaming):
    async def agent(work):
        await work.begin()
        await work.write("a", "first")
        await work.write("x", "second")
        await work.write("b", "first", append=True, last_chunk=True)
        parts = [
            a2a.Part(raw=b"png", media_type="image/png"),
            a2a.Part(raw=b"%PDF", media_type="application/pdf", filename="bill.pdf"),
            a2a.Part(url="https://files.example/a"),
            new_data_part({"total": 2.5}),
        ]
        await work.add_artifact(parts, name="claim")
        await work.complete(work.words("Done."))

    talk = await talk_to(A2ABackend((await remote(agent, streaming=streaming)).url))

    assert (await talk.prompt("Go.").reply()).blocks == (
        Text("ab\n\nx"),
        Image(b"png", "image/png"),
        Artifact("bill.pdf", "application/pdf", data=b"%PDF"),
        Artifact("claim", url="https://files.example/a"),
        Artifact("claim", "application/json", value={"total": 2.5}),
    )


async def test_rewritten_text_voids_the_attempt_and_the_next_reads_the_result(remote, talk_to):
    async def agent(work):
        await work.begin()
        await work.write("draft")
        await work.write("final")
        await work.complete()

    server = await remote(agent)
    talk = await talk_to(A2ABackend(server.url))

    assert (await talk.prompt("Go.").failure()).kind == "provider_stream"
    assert (await talk.reply(is_repeat=True)).text == "final"
    assert len(server.heard) == 1


@pytest.mark.parametrize("polled", [False, True])
async def test_an_artifact_that_grows_across_questions_is_given_once(remote, talk_to, polled):
    async def agent(work):
        # No change of state comes first, so the task still shows its old question for a while.
        if not work.is_answer:
            await work.begin()
        parts = [a2a.Part(text=work.text), new_data_part({"step": work.text})]
        await work.add_artifact(parts, "log", append=work.is_answer)
        if work.text == "b":
            await work.server.gate.wait()
        await (work.complete() if work.text == "c" else work.requires_auth())

    server = await remote(agent)
    talk = await talk_to(A2ABackend(server.url))

    first = await talk.prompt("a").reply()
    second = asyncio.create_task(talk.answer("b").reply())
    await until(lambda: talk.shown == ["b"])
    if polled:
        before = len(server.requests)
        server.drop_connections()
        await until(lambda: len(server.requests) > before + 1 or second.done())
    assert not second.done()
    server.gate.set()
    replies = [first, await second, await talk.answer("c").reply()]

    assert [(each.text, each.blocks[1].value["step"], len(each.blocks)) for each in replies] == [
        ("a", "a", 3),
        ("b", "b", 3),
        ("c", "c", 2),
    ]
    assert first.blocks[-1].arguments == {"question": "The remote agent needs authorization."}


@pytest.mark.parametrize("streaming", [True, False])
async def test_a_reply_may_be_a_message_or_a_last_status(remote, talk_to, streaming):
    async def agent(work):
        if work.text == "direct":
            hello = a2a.Message(message_id="r", role="ROLE_AGENT", context_id="own", parts=[{"text": "Hi."}])
            return await work.event_queue.enqueue_event(hello)
        await work.begin()
        return await work.complete(work.words("Done."))

    server = await remote(agent, streaming=streaming)
    talk = await talk_to(A2ABackend(server.url))

    assert (await talk.prompt("direct").reply()).text == "Hi."
    assert (await talk.prompt("task").reply()).text == "Done."
    assert server.heard[1].text == "task"


@pytest.mark.parametrize(
    ("end", "words"),
    [("failed", "task failed"), ("reject", "rejected the task"), ("cancel", "cancelled at the remote")],
)
async def test_a_task_that_ends_badly_is_a_permanent_failure(remote, talk_to, end, words):
    async def agent(work):
        await work.begin()
        await getattr(work, end)(work.words("no rooms"))

    failure = await (await talk_to(A2ABackend((await remote(agent)).url))).prompt("Go.").failure()

    assert failure.kind == "provider_permanent"
    assert words in failure.message and "no rooms" in failure.message
