"""A request's messages and tools, as the Messages API wants them."""

import base64
import re
from collections.abc import Sequence
from itertools import groupby

from wakeline.kernel.types import files
from wakeline.kernel.types.definition import ToolSpec
from wakeline.kernel.types.messages import (
    Block,
    File,
    Image,
    JsonObject,
    Media,
    Message,
    Native,
    Text,
    Thinking,
    ToolResult,
    ToolUse,
)
from wakeline.workers.models.anthropic.server_tools import without_broken_pairs
from wakeline.workers.models.wire.files import with_files_fitted
from wakeline.workers.models.wire.history import NO_OUTPUT, for_provider, user_at_both_ends
from wakeline.workers.models.wire.prefix import encode_history
from wakeline.workers.models.wire.tool_names import legal_name
from wakeline.workers.models.wire.tool_schemas import accepted_schema

LEGAL_ID = re.compile(r"[A-Za-z0-9_-]+")
LEGAL_PARAMETER = re.compile(r"[A-Za-z0-9_.-]{1,64}")
DATA_URL = re.compile(r"data:([^;,]+);base64,(.*)", re.DOTALL)


def encode_tool(tool: ToolSpec) -> JsonObject:
    schema = accepted_schema(tool.parameters)
    # An illegal parameter name fails the request. As a pattern property, it keeps its name and schema.
    for name in [name for name in schema["properties"] if not LEGAL_PARAMETER.fullmatch(name)]:
        pattern = "^" + re.sub(r"[\\^$.*+?()\[\]{}|]", r"\\\g<0>", name) + "$"
        schema.setdefault("patternProperties", {})[pattern] = schema["properties"].pop(name)
    described = {"description": tool.description} if tool.description else {}
    return {"name": legal_name(tool.name), **described, "input_schema": schema}


def placeholder_tools(messages: Sequence[JsonObject]) -> list[JsonObject]:
    blocks = [block for message in messages for block in message["content"]]
    names = dict.fromkeys(block["name"] for block in blocks if block.get("type") == "tool_use")
    return [encode_tool(ToolSpec(name, "No longer available.", {})) for name in names]


def encode_messages(messages: Sequence[Message], provider: str) -> list[JsonObject]:
    return encode_history(messages, _encode_turns, provider)


def _encode_turns(messages: Sequence[Message], ids: set[str], provider: str) -> list[JsonObject]:
    # A complete reply from this provider is the last message only if the provider paused it.
    paused = bool(messages) and messages[-1].provider == provider and not messages[-1].incomplete
    messages = with_files_fitted(messages, _has_form, "PDFs, and text in UTF-8 as `data`")
    history = without_broken_pairs(for_provider(provider, LEGAL_ID, messages, ids), paused=paused)
    encoded: list[JsonObject] = []
    turns = user_at_both_ends([_trim_thinking(message) for message in history], paused=paused)
    for is_assistant, group in groupby(turns, lambda message: message.role == "assistant"):
        blocks = [block for message in group for block in message.blocks]
        content = [_block(block) for block in _with_error_images_after_results(blocks)]
        encoded.append({"role": "assistant" if is_assistant else "user", "content": content})
    last = encoded[-1]["content"][-1]
    if encoded[-1]["role"] == "assistant" and last.get("type") == "text":
        # A last assistant turn may not end in white space.
        last["text"] = last["text"].rstrip()
    return encoded


def _has_form(file: File) -> bool:
    return file.media_type == files.PDF or bool(file.data and files.is_text(file.media_type))


def _trim_thinking(message: Message) -> Message:
    """Drop trailing thinking, which a cut-off reply may have and the API refuses."""
    blocks = message.blocks
    while blocks and isinstance(blocks[-1], Thinking):
        blocks = blocks[:-1]
    return Message(message.role, blocks)


def _with_error_images_after_results(blocks: Sequence[Block]) -> list[Block]:
    """An error result may hold only text, and results must come first in their turn."""
    results: list[Block] = []
    rest: list[Block] = []
    for block in blocks:
        if not isinstance(block, ToolResult):
            rest.append(block)
            continue
        images = [part for part in block.content if isinstance(part, Media)]
        if images and block.outcome == "error":
            stream = tuple(part for part in block.content if isinstance(part, Text))
            block = block.replace(content=stream or (NO_OUTPUT,))
            rest += [Text(f"From the result of call {block.call}:"), *images]
        results.append(block)
    return results + rest


def _block(block: Block) -> JsonObject:
    match block:
        case Text():
            return {**(block.native or {}), "type": "text", "text": block.text}
        case Image():
            return {"type": "image", "source": _source(block)}
        case File():
            title = {"title": block.name} if block.name else {}
            return {"type": "document", "source": _source(block), **title}
        case Thinking():
            native = block.native or {}
            if native.get("type") == "redacted_thinking":
                return dict(native)
            return {"type": "thinking", "thinking": block.text, **native}
        case ToolUse():
            call = {"type": "tool_use", "id": block.call, "name": block.tool, "input": block.arguments}
            return (block.native or {}) | call
        case ToolResult():
            content = [_block(part) for part in block.content]
            # An unknown outcome is not marked as a failure, which would invite the model to try again.
            failed = {"is_error": True} if block.outcome == "error" else {}
            return {"type": "tool_result", "tool_use_id": block.call, "content": content, **failed}
    assert isinstance(block, Native), "`for_provider` has turned artifacts into text"
    return dict(block.native)


def _source(media: Media) -> JsonObject:
    if type(media) is File and media.data and media.media_type != files.PDF:
        return {"type": "text", "media_type": "text/plain", "data": media.data.decode()}
    if media.data:
        return {
            "type": "base64",
            "media_type": media.media_type,
            "data": base64.b64encode(media.data).decode(),
        }
    if inline := DATA_URL.fullmatch(media.url or ""):
        return {"type": "base64", "media_type": inline[1], "data": inline[2]}
    return {"type": "url", "url": media.url}
