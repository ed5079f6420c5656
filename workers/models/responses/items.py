"""A response's output items as blocks, and back.

Each item becomes one block, whose `native` holds the rest of the item:

    content, summary  their parts, each with its text replaced by [start, end] in the block's text
    siblings          how many items the response had
"""

from collections.abc import Iterator

from wakeline.kernel.types.json_values import storable, storable_text
from wakeline.kernel.types.messages import Block, JsonObject, Native, Text, Thinking, ToolUse
from wakeline.workers.models.wire.assembly import tool_use
from wakeline.workers.models.wire.history import expand_span
from wakeline.workers.models.wire.lenient_json import argument_text, as_objects, as_text, encode_json

PARTS = ("summary", "content")
THOUGHT_SEPARATOR = "\n\n"


def text_in(item: JsonObject) -> str:
    separator = THOUGHT_SEPARATOR if item.get("type") == "reasoning" else ""
    return separator.join(filter(None, (as_text(part.get("text")) for part in _parts(item))))


def refusal_in(item: JsonObject) -> str:
    return "".join(as_text(part.get("refusal")) for part in _parts(item))


def block_of(item: JsonObject, text: str, siblings: int) -> Block | None:
    kind, native = item.get("type"), item | {"siblings": siblings}
    if kind == "function_call":
        name, call_id = as_text(native.pop("name", "")), as_text(native.pop("call_id", ""))
        arguments = argument_text(native.pop("arguments", ""))
        return tool_use(name, call_id, arguments, native) if name.strip() else None
    if kind not in ("message", "reasoning"):
        return Native(storable(native))
    start = 0
    for field in filter(native.get, PARTS):
        native[field] = parts = [dict(part) for part in as_objects(native[field])]
        for part in parts:
            part.pop("logprobs", None)
            words = storable_text(as_text(part.get("text")))
            if words and (found := text.find(words, start, start + len(words) + len(THOUGHT_SEPARATOR))) >= 0:
                part["text"] = [found, start := found + len(words)]
    if kind == "reasoning":
        return Thinking(text, storable(native))
    # Requests drop empty text, but the reasoning before this item needs it back, so keep it as thinking.
    return Text(text, storable(native)) if text else Thinking("", storable(native))


def item_of(block: Text | Thinking | ToolUse | Native) -> JsonObject:
    item = {field: value for field, value in (block.native or {}).items() if field != "siblings"}
    if isinstance(block, ToolUse):
        return item | call_item(block)
    if isinstance(block, Native):
        return item
    for field in filter(item.get, PARTS):
        item[field] = [expand_span(part, "text", block.text) for part in as_objects(item[field])]
    if item.get("type") == "reasoning":
        # OpenAI refuses a reasoning item that has a status.
        return {"summary": []} | {
            field: value for field, value in item.items() if field != "status" and value
        }
    # A hook may have edited the text.
    parts = item.get("content", ()) if block.text and text_in(item) == block.text else [{"text": block.text}]
    content = [{"type": "output_text", "annotations": []} | part for part in parts]
    return {"role": "assistant", "status": "completed"} | item | {"content": content}


def call_item(use: ToolUse) -> JsonObject:
    arguments = encode_json(use.arguments).decode()
    return {"type": "function_call", "call_id": use.call, "name": use.tool, "arguments": arguments}


def _parts(item: JsonObject) -> Iterator[JsonObject]:
    return (part for field in PARTS for part in as_objects(item.get(field)))
