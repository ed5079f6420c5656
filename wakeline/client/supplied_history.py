"""Parses the history that is given to `Client.create`."""

import secrets
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

import msgspec

from wakeline.kernel.admission.checks import (
    check_count,
    check_size,
    check_stored,
    check_values,
    invalid,
    quoted,
    too_many_calls,
)
from wakeline.kernel.log.events import Event
from wakeline.kernel.log.supplied_history import supplied_events
from wakeline.kernel.types import files
from wakeline.kernel.types.errors import Refused
from wakeline.kernel.types.json_values import nests_deeper, storable
from wakeline.kernel.types.limits import Limits
from wakeline.kernel.types.messages import (
    Block,
    Content,
    Image,
    JsonObject,
    Message,
    Text,
    ToolResult,
    ToolUse,
)

_DROPPED_ROLES = ("system", "developer")
_PROMPTS_WORTH = 10
"""A history may have the blocks of this many prompts."""
_LISTS = ("blocks", "content", "tool_calls", "toolCalls")


def events_from(history: Any, limits: Limits, *, leave_last_open: bool) -> list[Event]:
    """The events that start the session. They hold more than the messages: each open call gets a result."""
    messages = messages_from(history, limits)
    events = supplied_events(messages, secrets.token_hex(5), leave_last_open=leave_last_open)
    check_stored("The history", events, limits)
    return events


def counted(history: Iterable[Any], limits: Limits) -> list[Any]:
    """The messages, once their blocks are counted. That takes a moment, where parsing them may not."""
    limit, total = _PROMPTS_WORTH * limits.max_prompt_blocks, 0
    items = list(islice(history, int(limit) + 1))
    for number, item in enumerate(items, 1):
        blocks = _lists_in(item)
        count = sum(map(len, blocks))
        if count <= limits.max_prompt_blocks:
            count += sum(len(inner) for each in blocks for block in each for inner in _lists_in(block))
        check_count(f"Message {number} of the history", count, "blocks", limits)
        if (total := total + max(count, 1)) > limit:
            raise Refused(
                "limit", f"The history has over {limit:,} blocks, the limit (ten times max_prompt_blocks)."
            )
    return items


def _lists_in(item: Any) -> list[Any]:
    found = (item.get(name) if isinstance(item, dict) else getattr(item, name, None) for name in _LISTS)
    return [each for each in found if isinstance(each, list | tuple)]


def messages_from(history: Any, limits: Limits) -> list[Message]:
    """Takes Message objects, their JSON form, and Chat Completions messages. System messages are dropped."""
    if isinstance(history, str | Mapping) or not isinstance(history, Iterable):
        raise invalid(f"`history` must be a list of messages, not {quoted(history)}.")
    messages, size = [], 0
    for number, item in enumerate(counted(history, limits), 1):
        try:
            plain = msgspec.to_builtins(item)
            message = _message(storable(plain), limits)
            if message is None:
                continue
            if nests_deeper(msgspec.to_builtins(message), limits.max_json_depth + 3):
                raise RecursionError
        except RecursionError:
            raise Refused(
                "limit", f"Message {number} of the history nests too deep (max_json_depth)."
            ) from None
        except KeyError as error:
            raise invalid(f"Message {number} of the history lacks the field {error}.") from None
        except (TypeError, ValueError, AttributeError, msgspec.ValidationError) as error:
            raise invalid(f"Message {number} of the history cannot be read: {error}.") from None
        if fault := too_many_calls(f"Message {number} of the history", message.blocks, limits):
            raise Refused("limit", fault)
        size += len(msgspec.json.encode(message))
        check_size(f"The history, up to message {number},", size, limits)
        messages.append(message)
    return messages


def _message(item: Any, limits: Limits) -> Message | None:
    if not isinstance(item, dict):
        raise TypeError("it must be a Message, or a dict with `role` and `content`")
    role = str(item["role"]).lower()
    if role in _DROPPED_ROLES:
        return None
    if "blocks" not in item:
        item = msgspec.to_builtins({"role": role, "blocks": list(_chat_blocks(role, item, limits))})
    return msgspec.convert(item, Message)


def _chat_blocks(role: str, item: JsonObject, limits: Limits) -> Iterator[Block]:
    content = (item.get("content") or item.get("refusal")) if role == "assistant" else item["content"]
    parts = tuple(map(_part, content if isinstance(content, list) else [content] if content else []))
    if role == "tool":
        yield ToolResult(item["tool_call_id"], parts)
        return
    yield from parts
    for call in item.get("tool_calls") or ():
        yield _tool_use(call.get("id") or "", call["function"], limits)


def _part(part: Any) -> Content:
    if isinstance(part, str):
        return Text(part)
    if part["type"] in ("text", "refusal"):
        return Text(part[part["type"]])
    if part["type"] == "file":
        data, name = part["file"].get("file_data"), part["file"].get("filename") or ""
        if not data:
            raise ValueError("a `file` part needs `file_data`, since only its provider can read a `file_id`")
        # Chat Completions takes only PDFs, so bare base64 is one.
        return files.media_at(
            data if data.startswith("data:") else f"data:{files.PDF};base64,{data}", name=name
        )
    if part["type"] != "image_url":
        raise ValueError(f"a part of type {quoted(part['type'])} is neither `text`, `image_url` nor `file`")
    block = files.media_at(part["image_url"]["url"])
    return Image(block.data, block.media_type, block.url) if files.may_be_image(block.media_type) else block


def _tool_use(call: str, function: JsonObject, limits: Limits) -> ToolUse:
    name, written = function["name"], function.get("arguments") or {}
    if not isinstance(written, str):
        return ToolUse(name, written, call)
    check_values("A call in the history", written.encode(), limits)
    try:
        return ToolUse(name, msgspec.json.decode(written.strip() or "{}", type=JsonObject), call)
    except msgspec.DecodeError:
        return ToolUse(name, call=call, unparsed=written)
