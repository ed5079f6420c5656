"""Large blocks are in the archive, and everything above the store sees them whole."""

import asyncio
import re

import pytest

from tests.support.archive import archived, files_in, picture
from tests.support.models import calling
from tests.support.s3 import read_object
from tests.support.waiting import WAIT_SECONDS, logged, outcome, until
from wakeline import (
    Agent,
    Delegate,
    File,
    Flow,
    Hook,
    Image,
    Limits,
    Message,
    NotFound,
    Text,
    ToolUse,
    tool,
    workflow,
)
from wakeline.projections.requests import request_at
from wakeline.store.archive import files
from wakeline.store.sessions import checkpoints
from wakeline.testing import FunctionModel
from wakeline.workers.sessions import session_log

LONG = "".join(f"line {number}: naïve café\n" for number in range(20_000))
SMALL = Limits(max_tool_result_bytes=10_000)


def images_of(messages):
    parts = [
        part for each in messages for block in each.blocks for part in getattr(block, "content", [block])
    ]
    return [each for each in parts if type(each) is Image]


def watching():
    seen = []
    return seen, FunctionModel(lambda request: seen.append(images_of(request.messages)) or "seen")


def reading_on(first_call):
    """Calls a tool, reads all that was cut from its result, and answers with the whole."""

    def reply(request):
        results = [each.text for each in request.messages if each.role == "tool"]
        if not results:
            assert "read_long_result" not in [each.name for each in request.tools]
            return [first_call]
        start, name, offset = re.match(
            r'(.*)\n\[The.*name="(\w+)" and offset=(\d+)', results[0], re.S
        ).groups()
        parts = [re.fullmatch(r"(.*)\n\[That.* to (\d+), of (\d+) .*", each, re.S) for each in results[1:]]
        if parts and parts[-1][2] == parts[-1][3]:
            return start + "".join(each[1] for each in parts)
        return [ToolUse("read_long_result", {"name": name, "offset": int(parts[-1][2] if parts else offset)})]

    return FunctionModel(reply)


@tool(effect="read")
def fetch() -> str:
    return LONG[:60_000]


async def redis_bytes(raw, namespace):
    return sum(
        [await raw.memory_usage(key, samples=0) or 0 async for key in raw.scan_iter(f"{namespace}:*", 5000)]
    )


async def test_images_leave_redis_and_come_back_whole(serve, client, store, raw, namespace, archive_url):
    seen, model = watching()
    await serve(Agent("eye", model=model), archive=archive_url, limits=Limits(max_cache_bytes=1))
    sent = [picture(1, 1_000_000), picture(2), picture(1, 1_000_000), picture(3, 100)]
    for image in sent:
        await outcome(client, "eye", ["look", image], session="s")

    assert seen[-1] == sent == images_of(await client.transcript("s"))
    assert sorted(read_object(archive_url, each) for each in files_in(archive_url)) == sorted(
        each.data for each in sent[:2]
    )
    assert await redis_bytes(raw, namespace) < 100_000
    await archived(store, "s")
    await outcome(client, "eye", "again", session="s")
    assert seen[-1] == sent == images_of(await client.transcript("s"))


async def test_what_a_hook_adds_to_a_request_leaves_redis_too(serve, client, raw, namespace, folder_url):
    class Attach(Hook):
        def before_model(self, ctx, request):
            return request.replace(messages=[Message("user", (picture(size=500_000),)), *request.messages])

    agent = Agent("eye", model=watching()[1], hooks=[Attach()])
    await serve(agent, archive=folder_url)
    await outcome(client, agent, "look", session="s")

    [started] = await logged(client, "s", "reasoning_started")
    request = request_at(await client.events("s"), started.seq, agent._definition)
    assert images_of(request.messages) == [picture(size=500_000)]
    assert await redis_bytes(raw, namespace) < 100_000


async def test_a_fork_and_a_supplied_history_have_their_own_files(serve, client, archive_url):
    seen, model = watching()
    await serve(Agent("eye", model=model), archive=archive_url)
    await client.create("s", history=[Message("user", (Text("look"), picture()))])
    await client.fork("s", to="fork")
    assert len(files_in(archive_url)) == 2

    await client.delete("s")
    await outcome(client, "eye", "and now?", session="fork")
    assert seen == [[picture()]]
    assert len(files_in(archive_url)) == 1


async def test_a_history_for_a_taken_id_leaves_no_file(serve, client, parrot, folder_url):
    await serve(parrot, archive=folder_url)
    await client.create("s", history=[Message("user", (picture(1),))])
    before = files_in(folder_url)
    with pytest.raises(Exception, match="exists already"):
        await client.create("s", history=[Message("user", (picture(2),))])
    await until(lambda: files_in(folder_url) == before)


async def test_the_model_reads_the_rest_of_a_long_result(serve, client, archive_url):
    agent = Agent("reader", model=reading_on(ToolUse("fetch")), tools=[fetch])
    await serve(agent, archive=archive_url, limits=SMALL)
    assert (await outcome(client, agent, "go", session="s")).text == LONG[:60_000]

    first, *parts = await logged(client, "s", "tool_executed")
    shown = first.content[0].text
    assert shown.startswith(LONG[:100]) and shown.endswith(LONG[59_900:60_000])
    assert all(len(each.content[0].text.encode()) <= 10_000 for each in (first, *parts))
    assert not any(each.kept for each in parts)
    assert await client.file("s", first.kept[0].name) == LONG[:60_000].encode()


async def test_a_fork_can_read_a_long_result_after_its_source_is_deleted(serve, client, folder_url):
    agent = Agent("reader", model=reading_on(ToolUse("fetch")), tools=[fetch])
    await serve(agent, archive=folder_url, limits=SMALL)
    await outcome(client, agent, "go", session="s")
    first, *_ = await logged(client, "s", "tool_executed")
    await client.fork("s", at=first.seq, to="fork")
    await client.delete("s")
    assert (await (await client.resume("fork")).result(WAIT_SECONDS)).text == LONG[:60_000]


@pytest.mark.parametrize("persistence", ["persistent", "ephemeral"])
async def test_a_delegates_long_answer_is_kept_too(serve, client, folder_url, persistence):
    helper = Agent("helper", model=FunctionModel(lambda request: LONG[:30_000]))
    call = ToolUse("helper", {"task": LONG[:70_000]})
    agent = Agent("boss", model=reading_on(call), delegates=[Delegate(helper, persistence=persistence)])
    await serve(agent, helper, archive=folder_url, limits=SMALL)
    assert (await outcome(client, agent, "go", session="s")).text == LONG[:30_000]
    # The child's own file is its task.
    await until(lambda: len(files_in(folder_url)) == (2 if persistence == "persistent" else 1))


async def test_only_what_the_hooks_leave_is_kept(serve, client, folder_url):
    class Redact(Hook):
        def after_tool(self, ctx, call, result):
            return result.text.replace("café", "****")

    agent = Agent("reader", model=calling(ToolUse("fetch")), tools=[fetch], hooks=[Redact()])
    await serve(agent, archive=folder_url, limits=SMALL)
    await outcome(client, agent, "go", session="s")
    [path] = files_in(folder_url)
    assert read_object(folder_url, path).decode() == LONG[:60_000].replace("café", "****")


async def test_an_image_past_the_limit_is_shown_or_else_kept(serve, client, folder_url):
    @tool(effect="read")
    def shoot() -> list[Image]:
        return [picture(1, 80_000), picture(2, 80_000)]

    agent = Agent("eye", model=calling(ToolUse("shoot")), tools=[shoot])
    await serve(agent, archive=folder_url, limits=SMALL.replace(max_prompt_bytes=100_000))
    result = await outcome(client, agent, "go", session="s")

    [executed] = await logged(client, "s", "tool_executed")
    assert images_of(await client.transcript("s")) == [picture(1, 80_000)]
    assert (
        f'80,000 bytes) is too large to show. It is kept under the name "{executed.kept[0].name}"'
        in result.text
    )
    assert await client.file("s", executed.kept[0].name) == picture(2, 80_000).data


async def test_a_workflow_gets_a_long_value_whole_also_in_a_replay(serve, client, folder_url):
    @tool(effect="read")
    def load() -> str:
        return LONG

    @workflow
    async def measure(flow: Flow, text: str) -> bool:
        loaded = await flow.call(load)
        await flow.wait_for("go")
        return loaded == LONG

    await serve(measure, archive=folder_url, limits=SMALL.replace(max_cache_bytes=1))
    run = await client.send(measure, "go", session="s")
    assert (await run.result(WAIT_SECONDS)).status == "waiting"
    await client.signal("s", "go")
    assert (await run.result(WAIT_SECONDS)).output is True
    assert len(files_in(folder_url)) == 1


async def test_no_name_reaches_another_sessions_file(serve, client, folder_url):
    agent = Agent("reader", model=calling(ToolUse("fetch")), tools=[fetch])
    await serve(agent, archive=folder_url, limits=SMALL)
    await asyncio.gather(
        outcome(client, agent, "go", session="s"),
        client.create("other", history=[Message("user", (picture(),))]),
    )
    [executed] = await logged(client, "s", "tool_executed")
    [path] = [each for each in files_in(folder_url) if each.endswith(executed.kept[0].name)]
    for name in (executed.kept[0].name, "../../" + path.split("/", 2)[2], "../../namespace.json", "", None):
        with pytest.raises(NotFound):
            await client.file("other", name)


async def test_without_an_archive_a_long_result_is_only_cut(serve, client):
    agent = Agent("reader", model=calling(ToolUse("fetch")), tools=[fetch])
    await serve(agent, limits=SMALL)
    assert "bytes are missing.]" in (await outcome(client, agent, "go", session="s")).text
    assert [each.kept for each in await logged(client, "s", "tool_executed")] == [()]


async def test_a_checkpoint_refers_to_files_too(
    serve, client, store, raw, namespace, folder_url, monkeypatch
):
    monkeypatch.setattr(session_log, "_CHECKPOINT_BYTES_PER_EVENT", 10**9)
    monkeypatch.setattr(session_log, "_CHECKPOINT_EVENTS", 1)
    seen, model = watching()
    await serve(Agent("eye", model=model), archive=folder_url, limits=Limits(max_cache_bytes=1))
    await outcome(client, "eye", ["look", picture(size=900_000)], session="s")
    saved = await until(lambda: checkpoints.latest(store, store.keys.of("s")))

    assert images_of(saved.state.conversation.history) == [picture(size=900_000)]
    assert await redis_bytes(raw, namespace) < 100_000
    await outcome(client, "eye", "again", session="s")
    assert seen[-1] == [picture(size=900_000)]


async def test_many_reads_fetch_a_result_once_and_only_text_is_read(serve, client, folder_url, monkeypatch):
    @tool(effect="read")
    def download() -> list[File | str]:
        return [LONG, File(b"\xff" * 30_000, "application/pdf")]

    def reply(request):
        if len(request.messages) != 3:
            return ToolUse("download") if len(request.messages) == 1 else "done"
        text, pdf = re.findall(r'name[= ]"(\w+)"', request.messages[-1].text)
        return [ToolUse("read_long_result", {"name": name, "offset": 1}) for name in [text] * 9 + [pdf]]

    real, read = files.read, []
    monkeypatch.setattr(files, "read", lambda *arguments: read.append(1) or real(*arguments))
    agent = Agent("reader", model=FunctionModel(reply), tools=[download])
    await serve(agent, archive=folder_url, limits=SMALL.replace(max_prompt_bytes=20_000))
    await outcome(client, agent, "go", session="s")
    *_, part, refusal = (await client.transcript("s"))[-2].blocks
    assert (part.text[:5], "is not text" in refusal.text, len(read)) == (LONG[1:6], True, 2)
