"""Takes large content out of a commit or a checkpoint, and puts it back.

A large block keeps its place. Its text or data is replaced by the name of a file, which is a hash of the
content, and it gets `"stored": true`. The commit lists these files, so its own hash covers them.

Only what goes to a model is taken out. Replies and outcomes stay, so that results never wait for the archive.

The kernel, hooks, models and clients see only whole blocks, so a worker's state still holds the bytes. A
commit that finds the archive away keeps its blocks.
"""

import base64
import hashlib
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from wakeline.kernel.types.messages import JsonObject

LARGE_BYTES = 64 << 10
_CONTENT = {"text": "text", "image": "data", "file": "data"}
_HOLDS_BLOCKS = (
    "events",
    "blocks",
    "content",
    "changes",
    "messages",
    "state",
    "conversation",
    "history",
    "edited",
    "records",
)
_LISTED_WITHIN_BYTES = 64


class _Listing(msgspec.Struct):
    files: dict[str, int] = {}


def name_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def split(body: bytes) -> tuple[bytes, dict[str, bytes]]:
    """The body without its large content, and that content by name."""
    fields, files = msgspec.json.decode(body), {}
    for block in _blocks(fields):
        field = _CONTENT[block["type"]]
        if len(block.get(field, "")) >= LARGE_BYTES:
            data = block[field].encode() if field == "text" else base64.b64decode(block[field])
            block |= {field: (name := name_of(data)), "stored": True}
            files[name] = data
    sizes = {name: len(data) for name, data in files.items()}
    first = {name: fields[name] for name in ("parent", "at") if name in fields} | {"files": sizes}
    return msgspec.json.encode(first | fields) if files else body, files


def has_files(body: bytes) -> bool:
    return b'"files":' in body[:_LISTED_WITHIN_BYTES]


def listed(body: bytes) -> dict[str, int]:
    return msgspec.json.decode(body, type=_Listing).files


def joined(body: bytes, files: Mapping[str, bytes]) -> bytes:
    fields = msgspec.json.decode(body)
    for block in _blocks(fields):
        if block.pop("stored", False):
            field = _CONTENT[block["type"]]
            block[field] = files[block[field]].decode() if field == "text" else files[block[field]]
    return msgspec.json.encode(fields)


def _blocks(value: Any) -> Iterator[JsonObject]:
    """It never enters JSON of a user's own, such as a call's arguments, which could look like a block."""
    for each in value if type(value) is list else [value]:
        if (
            type(each) is not dict
            or each.get("type") == "assistant_message"
            or each.get("role") == "assistant"
        ):
            continue
        if each.get("type") in _CONTENT:
            yield each
        for field in _HOLDS_BLOCKS:
            yield from _blocks(each.get(field))
