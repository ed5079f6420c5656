"""Writes blocks and tools' values as the parts of a UI message."""

import base64
import contextlib
import re
from collections.abc import Sequence
from typing import Any

import msgspec

from wakeline.kernel.types.messages import Artifact, Block, Content, File, Image, JsonObject, Text, text_of

_REFUSED_KEYS = re.compile(rb'"(?:__proto__|prototype)":')


def content_parts(blocks: Sequence[Content]) -> list[JsonObject]:
    return [{"type": "text", "text": each.text} if isinstance(each, Text) else _file(each) for each in blocks]


def file_parts(blocks: Sequence[Block]) -> list[JsonObject]:
    """The images and files in a reply."""
    return [
        _file(each)
        for each in blocks
        if isinstance(each, Image | File | Artifact) and (each.data or each.url)
    ]


def output_of(content: Sequence[Content]) -> Any:
    """A tool's result: its text, the object or list that this spells, or with files a list of parts."""
    if not all(type(each) is Text for each in content):
        return content_parts(content)
    text = text_of(content)
    if text.startswith(("{", "[")):
        with contextlib.suppress(msgspec.DecodeError, RecursionError):
            return readable(msgspec.json.decode(text))
    return text


def readable(value: Any) -> Any:
    """The client ends the stream at a key that could change a prototype. Such a value goes as JSON text."""
    written = msgspec.json.encode(value)
    return written.decode() if _REFUSED_KEYS.search(written) else value


def _file(block: Image | File | Artifact) -> JsonObject:
    kind = block.media_type or ("image/*" if isinstance(block, Image) else "application/octet-stream")
    url = f"data:{kind};base64,{base64.b64encode(block.data).decode()}" if block.data else block.url
    name = getattr(block, "name", "")
    return {"type": "file", "mediaType": kind, "url": url} | ({"filename": name} if name else {})
