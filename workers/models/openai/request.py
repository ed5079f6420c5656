"""A request's messages and tools, as Chat Completions wants them."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from wakeline.kernel.types import files
from wakeline.kernel.types.definition import ToolSpec
from wakeline.kernel.types.messages import (
    Block,
    Content,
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
from wakeline.kernel.types.request import ModelRequest
from wakeline.workers.models.openai.quirks import Quirks
from wakeline.workers.models.openai.reasoning import with_reasoning
from wakeline.workers.models.wire.files import filename, with_files_fitted
from wakeline.workers.models.wire.history import for_provider, url_of, user_at_both_ends
from wakeline.workers.models.wire.lenient_json import encode_json
from wakeline.workers.models.wire.prefix import encode_history
from wakeline.workers.models.wire.tool_names import legal_name
from wakeline.workers.models.wire.tool_schemas import accepted_schema

AFTER_RESULTS = {"role": "assistant", "content": "(I have the results.)"}
FOLLOWS = {Image: "(an image, shown in the next user message)", File: "(a file, in the next user message)"}
UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}


def encode_tool(tool: ToolSpec) -> JsonObject:
    described = {"description": tool.description} if tool.description else {}
    function = {"name": legal_name(tool.name), **described, "parameters": accepted_schema(tool.parameters)}
    return {"type": "function", "function": function}


def encode_messages(request: ModelRequest, provider: str, quirks: Quirks) -> list[JsonObject]:
    system = [{"role": "system", "content": request.instructions}] if request.instructions.strip() else []
    return [*system, *encode_history(request.messages, _encode_turns, provider, quirks)]


def _encode_turns(
    messages: Sequence[Message], ids: set[str], provider: str, quirks: Quirks
) -> list[JsonObject]:
    fitted = with_files_fitted(messages, _has_form, "PDFs and text in UTF-8, as `data` and not by URL")
    history = user_at_both_ends(list(_sendable(for_provider(provider, quirks.legal_id, fitted, ids))))
    encoded: list[JsonObject] = []
    # Neighbours of one role are joined, because many chat templates insist that roles alternate.
    for role, group in groupby(history, lambda message: message.role):
        turns = list(group)
        blocks = [block for message in turns for block in message.blocks]
        if role == "assistant":
            encoded.append(_assistant(turns, blocks, quirks))
        elif role == "tool":
            encoded += [_result(block) for block in blocks if isinstance(block, ToolResult)]
        else:
            if encoded and encoded[-1]["role"] == "tool" and not quirks.user_may_follow_tool:
                encoded.append(AFTER_RESULTS)
            encoded.append({"role": "user", "content": _user_content(blocks)})
    return encoded


def _has_form(file: File) -> bool:
    return file.media_type == files.PDF and not file.url


def _sendable(messages: Sequence[Message]) -> Iterator[Message]:
    for message in messages:
        # This protocol's only native block holds a refusal's text, which is stored for people to read.
        yield Message(message.role, tuple([block for block in message.blocks if type(block) is not Native]))
        # A tool message holds only text, so its images and files follow in a user message.
        for result in message.blocks:
            if isinstance(result, ToolResult):
                images = [part for part in result.content if isinstance(part, Media)]
                if images:
                    yield Message("user", (Text(f"From the result of call {result.call}:"), *images))


def _user_content(blocks: Sequence[Block]) -> str | list[JsonObject]:
    # A plain string where it will do: text-only servers refuse a list of parts.
    if not any(isinstance(block, Media) for block in blocks):
        return "\n\n".join([block.text for block in blocks if isinstance(block, Text)])
    return [_part(block) for block in blocks if isinstance(block, Content)]


def _part(block: Content) -> JsonObject:
    if isinstance(block, Text):
        return {"type": "text", "text": block.text}
    if isinstance(block, File):
        return {"type": "file", "file": {"filename": filename(block), "file_data": url_of(block)}}
    return {"type": "image_url", "image_url": {"url": url_of(block)}}


def _assistant(turns: Sequence[Message], blocks: Sequence[Block], quirks: Quirks) -> JsonObject:
    text = "\n\n".join(filter(None, [turn.text for turn in turns]))
    encoded: JsonObject = {"role": "assistant", "content": text or None}
    if calls := [_call(block) for block in blocks if isinstance(block, ToolUse)]:
        encoded["tool_calls"] = calls
        if quirks.calls_need_reasoning:
            encoded["reasoning_content"] = ""
        if quirks.calls_need_signature:
            calls[0].setdefault("extra_content", UNSIGNED)
    # A message has room for the reasoning of one reply.
    thoughts = [block for block in blocks if isinstance(block, Thinking)]
    return with_reasoning(encoded, thoughts[-1]) if thoughts else encoded


def _call(block: ToolUse) -> JsonObject:
    function = {"name": block.tool, "arguments": encode_json(block.arguments).decode()}
    return {**(block.native or {}), "id": block.call, "type": "function", "function": function}


def _result(block: ToolResult) -> JsonObject:
    text = "\n".join([part.text if isinstance(part, Text) else FOLLOWS[type(part)] for part in block.content])
    # The protocol has no flag for a failed call.
    content = f"Error: {text}" if block.outcome == "error" else text
    return {"role": "tool", "tool_call_id": block.call, "content": content}
