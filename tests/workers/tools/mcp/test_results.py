import base64

import pytest
from mcp import types

from tests.workers.tools.mcp.helpers import connected
from wakeline import MCP, File, Image, Text, ToolError
from wakeline.workers.tools.mcp.server import NoResultFromServer

DATA = base64.b64encode(b"pixels").decode()
PICTURE = Image(data=b"pixels", media_type="image/png")


def text(words):
    return {"type": "text", "text": words}


def resource(**fields):
    return {"type": "resource", "resource": {"uri": "file:///a", **fields}}


@pytest.fixture
async def tools(shop):
    async with connected(MCP(shop.url)) as tools:
        yield tools


async def test_each_kind_of_content_reaches_the_model_or_is_said_to_be_left_out(tools):
    content = [
        text("words"),
        {"type": "image", "data": DATA, "mimeType": "image/png"},
        {"type": "image", "data": "x", "mimeType": "image/png"},
        {"type": "image", "data": DATA, "mimeType": "image/svg+xml"},
        {"type": "audio", "data": DATA, "mimeType": "audio/wav"},
        resource(text="inside"),
        resource(blob=DATA, mimeType="image/png"),
        resource(blob=DATA),
        {"type": "resource_link", "uri": "file:///b", "name": "b", "description": "More."},
    ]
    assert await tools.call("reply", content=content) == [
        Text("words"),
        PICTURE,
        Text("[An image is left out: its data is damaged.]"),
        Text("[Data of type image/svg+xml is left out: it cannot be shown.]"),
        Text("[Data of type audio/wav is left out: it cannot be shown.]"),
        Text("[Resource file:///a]\ninside"),
        PICTURE,
        Text("[Resource file:///a of type unknown is left out: it cannot be shown.]"),
        Text("[Link to the resource b: file:///b] More."),
    ]
    assert await tools.call("reply", content=[text("")]) is None


async def test_a_result_of_megabytes_arrives(either_shop):
    async with connected(MCP(either_shop.url)) as tools:
        assert len(await tools.text("reply", content=[text("x" * 2_000_000)])) == 2_000_000


async def test_an_error_result_is_a_definite_failure(tools):
    with pytest.raises(ToolError, match=r"^No such order\.\nTry again\.$"):
        await tools.call("reply", content=[text("No such order."), text("Try again.")], isError=True)
    with pytest.raises(ToolError, match="did not say why"):
        await tools.call("reply", content=[], isError=True)


async def test_a_protocol_error_is_definite_only_if_it_turns_the_call_down(either_shop):
    async with connected(MCP(either_shop.url)) as tools:
        with pytest.raises(ToolError, match=r"Not run.*Give a number"):
            await tools.call("refuse", code=types.INVALID_PARAMS, message="Give a number")
        with pytest.raises(NoResultFromServer, match="Halfway"):
            await tools.call("refuse", code=types.INTERNAL_ERROR, message="Halfway")
    assert either_shop.calls == ["refuse", "refuse"]


async def test_a_document_becomes_a_file_and_a_text_blob_becomes_text(tools):
    content = [resource(blob=DATA, mimeType=kind) for kind in ("application/pdf", "text/csv")]
    assert await tools.call("reply", content=content) == [
        File(b"pixels", "application/pdf", "a"),
        Text("[Resource file:///a]\npixels"),
    ]
