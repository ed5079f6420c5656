"""A request's messages and tools, as the Responses API wants them."""

import re
from collections.abc import Sequence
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
from wakeline.workers.models.responses.items import call_item, item_of
from wakeline.workers.models.wire.files import filename, with_files_fitted
from wakeline.workers.models.wire.history import for_provider, url_of, user_at_both_ends
from wakeline.workers.models.wire.lenient_json import as_text
from wakeline.workers.models.wire.prefix import encode_history
from wakeline.workers.models.wire.tool_names import legal_name
from wakeline.workers.models.wire.tool_schemas import accepted_schema

LEGAL_ID = re.compile(r"[!-~]{1,64}")


def encode_tool(tool: ToolSpec) -> JsonObject:
    described = {"description": tool.description} if tool.description else {}
    # `strict` is on by default, which would make every optional argument required.
    return {
        "type": "function",
        "name": legal_name(tool.name),
        **described,
        "parameters": accepted_schema(tool.parameters),
        "strict": False,
    }


def encode_input(request: ModelRequest, provider: str) -> list[JsonObject]:
    # Newer models put the field `instructions` after the input, where the prompt cache does not reach.
    system = [{"role": "system", "content": request.instructions}] if request.instructions.strip() else []
    return [*system, *encode_history(request.messages, _encode_turns, provider)]


def _encode_turns(messages: Sequence[Message], sent_ids: set[str], provider: str) -> list[JsonObject]:
    fitted = with_files_fitted(messages, _has_form, "PDFs, office documents and text in UTF-8")
    history = user_at_both_ends(for_provider(provider, LEGAL_ID, fitted, sent_ids))
    items: list[JsonObject] = []
    for role, turns in groupby(history, lambda message: message.role):
        if role == "assistant":
            items += [item for turn in turns for item in _reply(turn.blocks, sent_ids)]
            continue
        blocks = [block for turn in turns for block in turn.blocks]
        if role == "user":
            items.append({"role": "user", "content": _content(blocks, "\n\n")})
        else:
            items += [_result(block) for block in blocks if isinstance(block, ToolResult)]
    return items


def _reply(blocks: Sequence[Block], sent_ids: set[str]) -> list[JsonObject]:
    """Reasoning and the items that follow it go back together, by their ids, or not at all.

    So a reply that has lost an item, to a hook or a length limit, goes back as plain text and calls.
    """
    own = [each for each in blocks if isinstance(each, Text | Thinking | ToolUse | Native) and each.native]
    if own and all((each.native or {}).get("siblings") == len(own) == len(blocks) for each in own):
        items = [item_of(each) for each in own]
        while items and items[-1].get("type") == "reasoning":
            items.pop()
        # The space keeps these apart from the ids of calls.
        ids = {f"item {id}" for item in items if (id := as_text(item.get("id")))}
        if sent_ids.isdisjoint(ids) and all(map(_is_self_contained, items)):
            sent_ids |= ids
            return items
    return [_plain(block) for block in blocks if isinstance(block, Text | ToolUse)]


def _is_self_contained(item: JsonObject) -> bool:
    """Whether the item can be sent back. The provider stores nothing, so reasoning needs its content."""
    return item.get("type") != "reasoning" or bool(item.get("encrypted_content") or item.get("content"))


def _plain(block: Text | ToolUse) -> JsonObject:
    if isinstance(block, ToolUse):
        return call_item(block)
    phase = (block.native or {}).get("phase")
    return {
        "type": "message",
        "role": "assistant",
        "content": block.text,
        **({"phase": phase} if phase else {}),
    }


def _result(block: ToolResult) -> JsonObject:
    # The protocol has no flag for a failed call.
    output = _content(block.content, "\n")
    if block.outcome == "error":
        is_text = isinstance(output, str)
        output = f"Error: {output}" if is_text else _content((Text("Error:"), *block.content), "")
    return {"type": "function_call_output", "call_id": block.call, "output": output}


def _content(blocks: Sequence[Block], separator: str) -> str | list[JsonObject]:
    if not any(isinstance(block, Media) for block in blocks):
        return separator.join([block.text for block in blocks if isinstance(block, Text)])
    return [_part(block) for block in blocks if isinstance(block, Content)]


def _part(block: Content) -> JsonObject:
    if isinstance(block, Text):
        return {"type": "input_text", "text": block.text}
    if isinstance(block, Image):
        return {"type": "input_image", "image_url": url_of(block), "detail": "auto"}
    if block.url:
        return {"type": "input_file", "file_url": block.url}
    return {"type": "input_file", "filename": filename(block), "file_data": url_of(block)}


def _has_form(file: File) -> bool:
    """Text goes as text, since the provider reads only the first 1,000 rows of a table in a file."""
    return files.is_document(file.media_type) if file.url else file.media_type in files.DOCUMENT_EXTENSIONS
