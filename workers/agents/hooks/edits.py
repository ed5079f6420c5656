"""Checks the values that hooks return, and makes them safe to store."""

from collections.abc import Sequence
from typing import Any, TypeVar

import msgspec

from wakeline.kernel.types.definition import ToolSpec
from wakeline.kernel.types.json_values import storable, storable_text
from wakeline.kernel.types.messages import Block, Message, Reply, Text, ToolResult
from wakeline.kernel.types.request import ModelRequest

T = TypeVar("T")


class InvalidHookResult(Exception):
    """A hook returned an invalid value. The message does not quote the value, so it is safe to store."""


def copy_as(value: Any, kind: type[T]) -> T:
    """A validated deep copy that the log can read back. msgspec does not check a struct on construction."""
    try:
        return msgspec.json.decode(msgspec.json.encode(storable(msgspec.to_builtins(value))), type=kind)
    except (TypeError, ValueError, RecursionError, msgspec.MsgspecError) as error:
        where = str(error).partition(" - at ")[2]
        raise InvalidHookResult(f"returned a malformed {kind.__name__} {where}".strip()) from None


def own_message(message: Message) -> Message:
    """A copy of a message that holds a dict or a list. The worker caches the original across turns."""
    if all(type(each) is ToolResult or (type(each) is Text and not each.native) for each in message.blocks):
        return message
    return msgspec.json.decode(msgspec.json.encode(message), type=Message)


def edited_request(before: ModelRequest, answer: Any, models: Sequence[str]) -> ModelRequest:
    _expect(answer, ModelRequest, "a ModelRequest")
    if not isinstance(answer.messages, list | tuple) or not answer.messages:
        raise InvalidHookResult("returned a request whose messages are not a list of at least one")
    if not isinstance(answer.tools, list | tuple):
        raise InvalidHookResult("returned a request whose tools are not a list")
    if answer.model not in ("", before.model, *models):
        raise InvalidHookResult(
            f"named a model that is not the agent's own or in its `allowed_models` ({', '.join(models)})"
        )
    known = set(map(id, (*before.messages, *before.tools)))
    # An unchanged copy stands for its original, which needs no check.
    messages = [
        old if new == old else new for new, old in zip(answer.messages, before.messages, strict=False)
    ]
    messages += answer.messages[len(messages) :]
    return copy_as(
        answer.replace(messages=(), tools=(), model=answer.model or before.model), ModelRequest
    ).replace(
        messages=[each if id(each) in known else copy_as(each, Message) for each in messages],
        tools=tuple(each if id(each) in known else copy_as(each, ToolSpec) for each in answer.tools),
    )


def edited_reply(before: Reply, answer: Any) -> Reply:
    if isinstance(answer, str):
        return before if answer == before.text else _with_text(before, storable_text(answer))
    _expect(answer, Reply, "a Reply or a string")
    reply = copy_as(answer, Reply)
    if any(isinstance(block, ToolResult) for block in reply.blocks):
        raise InvalidHookResult("put a tool result in a reply")
    return reply


def edited_result(before: ToolResult, answer: Any) -> ToolResult:
    if id(answer) == id(before):  # It is frozen, and may be large.
        return before
    if isinstance(answer, str):
        text = storable_text(str.__str__(answer))
        return before if text == before.text else before.replace(content=(Text(text),))
    _expect(answer, ToolResult, "a ToolResult or a string")
    result = copy_as(answer, ToolResult)
    content = result.content
    if content != before.content:
        content = tuple(Text(each.text) if type(each) is Text else each for each in content) or (Text(""),)
    return before.replace(content=content, outcome=result.outcome)


def changed_fields(before: msgspec.Struct, after: msgspec.Struct) -> str:
    """The names of the changed fields. The values are left out, since the hook may be redacting them."""
    return ", ".join(
        name for name in before.__struct_fields__ if getattr(before, name) != getattr(after, name)
    )


def _expect(answer: Any, kind: type, wanted: str) -> None:
    if not isinstance(answer, kind):
        raise InvalidHookResult(f"returned a {type(answer).__name__}; it must return {wanted}, or None")


def _with_text(reply: Reply, text: str) -> Reply:
    blocks: list[Block] = [block for block in reply.blocks if not isinstance(block, Text)]
    first = next((at for at, block in enumerate(reply.blocks) if isinstance(block, Text)), len(blocks))
    blocks.insert(first, Text(text))
    return reply.replace(blocks=tuple(blocks))
