"""A result reaches the model once, whichever way its server repeats it as structured content."""

import asyncio
import base64
import json
import random
import threading
from types import SimpleNamespace

import pytest
from mcp import types

from tests.support.waiting import WAIT_SECONDS, until
from wakeline import Image, Text, ToolError
from wakeline.workers.tools.mcp.content import blocks_of
from wakeline.workers.tools.mcp.redaction import Redactor
from wakeline.workers.tools.mcp.server import Server

BYTES = random.Random(0).randbytes(3000)
DATA = base64.b64encode(BYTES).decode()
IMAGE = {"type": "image", "data": DATA, "mimeType": "image/png"}
AUDIO = {"type": "audio", "data": "AAAA", "mimeType": "audio/wav"}
BLOB = {"type": "resource", "resource": {"uri": "file:///a", "blob": "AAAA"}}
PAGE = {"type": "resource", "resource": {"uri": "file:///a", "text": "inside"}}
LINK = {"type": "resource_link", "uri": "file:///b", "name": "b"}
ROWS = [{"id": 1, "name": "é"}, {"id": 2, "name": "b"}]
LONG = "Some words. " * 30
NOTE = "[Binary data is left out: it cannot be shown.]"


def shown(content, structured=None, **fields):
    blocks = [{"type": "text", "text": each} if isinstance(each, str) else each for each in content]
    result = {"content": blocks, "structuredContent": structured, **fields}
    return blocks_of(types.CallToolResult.model_validate(result), Redactor([]))


@pytest.mark.parametrize(
    ("content", "structured"),
    [
        (["one\n"], {"content": "one\n"}),
        (["one"], {"result": "one\n"}),
        (["one"], "one"),
        ([""], {"content": ""}),
        (["3"], {"result": 3.0}),
        (['{"n": 1}'], {"content": '{"n": 1}'}),
        (['{\n  "b": 2,\n  "a": 1\n}'], {"a": 1, "b": 2, "c": None}),
        ([json.dumps(ROWS, indent=2)], ROWS),
        ([json.dumps(ROWS, indent=2)], {"result": {"entities": ROWS}}),
        ([f"Found 2:\n```json\n{json.dumps(ROWS)}\n```"], {"rows": ROWS}),
        (["Found 2.", *map(json.dumps, ROWS)], {"result": ROWS}),
        (["a", "1", "1"], {"result": ["a", "1", "1"]}),
        (["one", "two"], {"content": "one\ntwo"}),
        (["one", IMAGE], {"content": [{"type": "text", "text": "one", "annotations": None}, IMAGE]}),
        (["A picture.", IMAGE], {"result": IMAGE}),
        ([AUDIO, BLOB, PAGE, LINK], {"content": [AUDIO, BLOB, PAGE, LINK]}),
        ([PAGE], {"text": "inside"}),
    ],
)
def test_a_repeat_is_left_out(content, structured):
    assert shown(content, structured) == shown(content)


@pytest.mark.parametrize(
    ("content", "structured"),
    [
        ([], {"n": 1}),
        ([], {"result": []}),
        (["Found one."], {"n": 1}),
        (["Found 2."], {"result": ROWS}),
        (["1"], {"result": [1, 1]}),
        (["7"], {"id": 7, "count": 7}),
        (["hi"], {"type": "text", "text": "hi", "author": "Ann"}),
        pytest.param(["[" * 100_000], {"n": 1}, id="deep"),
        (
            [],
            {"nextPageToken": DATA, "genes": "ACGT" * 500, "hex": BYTES.hex(), "paths": "src/File1\n" * 200},
        ),
    ],
)
def test_what_adds_something_is_kept(content, structured):
    *before, added = shown(content, structured)
    assert (before, json.loads(added.text)) == (shown(content) or [], structured)


@pytest.mark.parametrize(
    ("content", "repeated"),
    [([LONG], LONG), ([f"# Title\n{LONG}"], LONG), ([json.dumps(ROWS)], ROWS), ([IMAGE], DATA)],
    ids=["text", "excerpt", "json", "image"],
)
def test_a_field_that_repeats_is_not_shown_again(content, repeated):
    added = Text('{"file":{"body":"[as above]","size":5}}')
    assert shown(content, {"file": {"body": repeated, "size": 5}}) == [*shown(content), added]


@pytest.mark.parametrize(
    "data",
    [
        DATA,
        base64.encodebytes(BYTES).decode(),
        base64.urlsafe_b64encode(BYTES).decode(),
        "data:a/b;base64,AA",
    ],
    ids=["plain", "lines", "url-safe", "url"],
)
def test_base64_in_structured_content_is_never_text(data):
    structured = {"files": [{"name": 'a "b"', "data": data}]}
    for content in ([], [json.dumps(structured, indent=2)], [json.dumps(structured).replace("/", r"\/")]):
        (block,) = shown(content, structured)
        assert json.loads(block.text) == {"files": [{"name": 'a "b"', "data": NOTE}]}


def test_a_block_that_is_only_in_structured_content_loses_its_data():
    assert "AAAA" not in shown([], {"content": [AUDIO, BLOB]})[0].text


def test_an_image_with_its_data_in_the_json_arrives_as_an_image():
    structured = {"png": DATA, "width": 5}
    assert shown([json.dumps(structured), IMAGE], structured) == [
        Text(json.dumps({"png": NOTE, "width": 5})),
        Image(data=BYTES, media_type="image/png"),
    ]


def test_a_text_file_that_holds_base64_is_not_changed():
    file = json.dumps({"key": DATA})
    assert shown([file], {"content": file}) == [Text(file)]


def test_an_error_is_said_once():
    with pytest.raises(ToolError, match=r"^No such order\.$"):
        shown(["No such order."], {"error": "No such order."}, isError=True)


@pytest.mark.parametrize("wrap", [str, lambda text: {"content": text}, lambda text: {"result": [text]}])
def test_text_that_is_repeated_as_a_string_is_not_parsed(monkeypatch, wrap):
    monkeypatch.delattr("wakeline.workers.tools.mcp.structured._json_in")
    assert shown([text := json.dumps(ROWS)], wrap(text)) == [Text(text)]


@pytest.mark.parametrize("rows", [ROWS, ROWS * 5000], ids=["small", "large"])
async def test_a_large_result_is_compared_off_the_loop_and_a_write_keeps_it(rows):
    threads, release = [], threading.Event()

    def content(text):
        threads.append(threading.current_thread())
        return text if rows is ROWS or release.wait(WAIT_SECONDS) else ""

    server = SimpleNamespace(_address=SimpleNamespace(redactor=SimpleNamespace(content=content)))
    block = types.TextContent(type="text", text=json.dumps(rows))
    result = types.CallToolResult(content=[block], structured_content={"rows": rows})
    task = asyncio.create_task(Server._blocks(server, result, writes=True))
    await until(lambda: threads)
    task.cancel()
    release.set()
    assert await task == [Text(block.text)]
    assert (threads == [threading.current_thread()]) == (rows is ROWS)
