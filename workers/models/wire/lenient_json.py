"""Lenient JSON parsing for untrusted responses: a field of the wrong type reads as absent."""

import json
import math
from typing import Any

import msgspec

from wakeline.kernel.types.json_values import nests_deeper, storable, storable_text
from wakeline.kernel.types.messages import JsonObject

MAX_ARGUMENT_NESTING = 100
# Room for arguments that arrive as an object inside an event, well short of Python's recursion limit.
MAX_EVENT_NESTING = 200
MAX_COUNT = 2**40


def finite_float(written: str) -> float:
    if not math.isfinite(number := float(written)):
        raise ValueError(f"{written[:40]} is not a number that JSON can hold")
    return number


# Not msgspec: it refuses half a surrogate pair, which is what a chunk that ends inside an emoji holds.
_EVENTS = json.JSONDecoder(strict=False)
_ARGUMENTS = json.JSONDecoder(strict=False, parse_float=finite_float, parse_constant=finite_float)


def _decode(decoder: json.JSONDecoder, text: str, max_nesting: int) -> Any:
    try:
        value = decoder.decode(text)
    except (ValueError, RecursionError):
        return None
    if text.count("{") + text.count("[") > max_nesting and nests_deeper(value, max_nesting):
        return None
    return value


def decode_json(text: str) -> Any:
    """The value, or None if the text is not JSON or nests too deep."""
    return _decode(_EVENTS, text, MAX_EVENT_NESTING)


def decode_arguments(text: str) -> JsonObject | None:
    """A call's arguments, or None if they are not a JSON object."""
    # Some servers write null for a tool that takes nothing.
    if text.strip() in ("", "null"):
        return {}
    value = _decode(_ARGUMENTS, storable_text(text), MAX_ARGUMENT_NESTING)
    return as_object(storable(value)) if isinstance(value, dict) else None


def argument_text(value: Any) -> str:
    """Arguments as text, though some servers send them already parsed."""
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value)


def encode_json(value: Any) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        return msgspec.json.encode(storable(value))


def as_object(value: Any) -> JsonObject:
    return value if isinstance(value, dict) else {}


def as_objects(value: Any) -> list[JsonObject]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else ""


def as_index(value: Any) -> int | None:
    return value if type(value) is int else None


def as_count(value: Any) -> int:
    return int(value) if type(value) in (int, float) and 0 <= value <= MAX_COUNT else 0
