"""Converts messages to Pydantic AI's, and its response parts to blocks.

A block's `native` holds its part's other fields, such as a signature, as that library writes them in JSON.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_ai import messages as ai
from pydantic_ai.models import Model

from wakeline.kernel.types import files
from wakeline.kernel.types.json_values import storable
from wakeline.kernel.types.messages import (
    Block,
    Content,
    File,
    Image,
    JsonObject,
    Media,
    Native,
    Text,
    Thinking,
    ToolResult,
    ToolUse,
)
from wakeline.kernel.types.request import ModelRequest
from wakeline.workers.models.wire.assembly import tool_use
from wakeline.workers.models.wire.files import with_files_fitted
from wakeline.workers.models.wire.history import for_provider, user_at_both_ends
from wakeline.workers.models.wire.lenient_json import argument_text

# Bedrock is the strictest.
_LEGAL_ID = re.compile(r"[A-Za-z0-9_-]{1,64}")
_PART: TypeAdapter[ai.ModelResponsePart] = TypeAdapter(ai.ModelResponsePart)
_IN_THE_BLOCK = {"content", "tool_name", "args", "tool_call_id"}


def block_of(part: ai.ModelResponsePart, text: str) -> Block | None:
    """`text` is the streamed content of a text part or a thinking part."""
    fields = _PART.dump_python(part, mode="json", exclude_none=True)
    if not isinstance(part, ai.TextPart | ai.ThinkingPart | ai.ToolCallPart):
        return Native(storable(fields))
    native: JsonObject = storable(
        {name: value for name, value in fields.items() if name not in _IN_THE_BLOCK}
    )
    is_bare = native.keys() <= {"part_kind"}
    if isinstance(part, ai.ToolCallPart):
        use = tool_use(part.tool_name, part.tool_call_id, argument_text(part.args), {} if is_bare else native)
        return use if part.tool_name.strip() else None
    if is_bare and not text:
        return None
    # Gemini may sign an empty text. Keep it as thinking, since empty text is dropped from requests.
    is_text = isinstance(part, ai.TextPart) and text
    return Text(text, None if is_bare else native) if is_text else Thinking(text, native)


def encode_messages(request: ModelRequest, provider: str, model: Model) -> list[ai.ModelMessage]:
    last = request.messages[-1]
    # A complete reply from this provider is the last message only if the provider paused it.
    paused = last.provider == provider and not last.incomplete
    encoded: list[ai.ModelMessage] = []
    tools: dict[str, str] = {}
    fitted = with_files_fitted(request.messages, _has_form, "text only in UTF-8")
    turns = user_at_both_ends(for_provider(provider, _LEGAL_ID, fitted, set()), paused=paused)
    # Neighbours of one side are joined, because many providers insist that sides alternate.
    for is_reply, group in groupby(turns, lambda turn: turn.role == "assistant"):
        blocks = tuple(block for turn in group for block in turn.blocks)
        if is_reply:
            tools |= {block.call: block.tool for block in blocks if isinstance(block, ToolUse)}
            parts = [part for block in blocks for part in _reply_part(block)]
            encoded.append(ai.ModelResponse(parts, model_name=model.model_name, provider_name=model.system))
        else:
            results = [_result(block, tools[block.call]) for block in blocks if isinstance(block, ToolResult)]
            said = _content(blocks)
            encoded.append(ai.ModelRequest([*results, *([ai.UserPromptPart(said)] if said else [])]))
    newest = next(each for each in reversed(encoded) if isinstance(each, ai.ModelRequest))
    newest.instructions = request.instructions if request.instructions.strip() else None
    return encoded


def _reply_part(block: Block) -> Iterator[ai.ModelResponsePart]:
    own: JsonObject = {}
    if isinstance(block, Text | Thinking):
        own = {"part_kind": "text" if isinstance(block, Text) else "thinking", "content": block.text}
    elif isinstance(block, ToolUse):
        own = {
            "part_kind": "tool-call",
            "tool_name": block.tool,
            "args": block.arguments,
            "tool_call_id": block.call,
        }
    # Another release of the library may have written fields that this one refuses.
    for fields in (own | (getattr(block, "native", None) or {}), own):
        with suppress(ValidationError):
            yield _PART.validate_python(fields)
            return


def _result(block: ToolResult, tool: str) -> ai.ToolReturnPart:
    # An unknown outcome is not marked as a failure, which would invite the model to try again.
    outcome: Any = "failed" if block.outcome == "error" else "success"
    return ai.ToolReturnPart(tool, _content(block.content), block.call, outcome=outcome)


def _content(blocks: tuple[Block, ...]) -> Any:
    if not any(isinstance(block, Media) for block in blocks):
        return "\n\n".join(block.text for block in blocks if isinstance(block, Text))
    return [
        each.text if isinstance(each, Text) else _file(each) if isinstance(each, File) else _image(each)
        for each in blocks
        if isinstance(each, Content)
    ]


def _has_form(file: File) -> bool:
    """The library refuses what its provider cannot take. Not every provider has a form for a text file."""
    return not (file.data and files.is_text(file.media_type))


def _file(file: File) -> ai.BinaryContent | ai.DocumentUrl:
    if file.data:
        return ai.BinaryContent(file.data, media_type=file.media_type, identifier=file.name or None)
    return ai.DocumentUrl(file.url or "", media_type=file.media_type, identifier=file.name or None)


def _image(image: Image) -> ai.BinaryContent | ai.ImageUrl:
    if image.data:
        return ai.BinaryContent(image.data, media_type=image.media_type or "")
    url = image.url or ""
    return (
        ai.BinaryContent.from_data_uri(url)
        if url.startswith("data:")
        else ai.ImageUrl(url, media_type=image.media_type)
    )
