"""The input items of a Responses request, and the turns that they would be in Messages."""

import json
from contextlib import suppress
from itertools import groupby


def items_of(body):
    items = body.get("input", [])
    return [{"role": "user", "content": items}] if isinstance(items, str) else items


def kind_of(item):
    return item.get("type") or ("message" if "role" in item else "item_reference")


def is_reply(item):
    return _role_of(item) == "assistant"


def turns_of(body):
    """The instructions are a first "system" turn. Results are in the user's turn."""
    items = items_of(body)
    if body.get("instructions"):
        items = [{"role": "system", "content": body["instructions"]}, *items]
    return [
        {"role": role, "content": [block for item in group for block in _blocks(item)]}
        for role, group in groupby(items, _role_of)
    ]


def _role_of(item):
    if kind_of(item) == "message":
        return "system" if item["role"] == "developer" else item["role"]
    return "user" if kind_of(item).endswith("_output") else "assistant"


def _blocks(item):
    match kind_of(item):
        case "message":
            return _parts(item["content"])
        case "reasoning":
            words = "\n".join(part["text"] for part in item.get("summary") or ())
            return [{"type": "thinking", "thinking": words}]
        case "function_call":
            arguments = item["arguments"]
            with suppress(TypeError, ValueError):
                arguments = json.loads(arguments)
            return [{"type": "tool_use", "id": item["call_id"], "name": item["name"], "input": arguments}]
        case "function_call_output":
            return [
                {"type": "tool_result", "tool_use_id": item["call_id"], "content": _parts(item["output"])}
            ]
    return [{"type": kind_of(item), **item}]


def _parts(content):
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return [
        {"type": "text", "text": part["text"]} if part["type"] in ("input_text", "output_text") else part
        for part in content or ()
    ]
