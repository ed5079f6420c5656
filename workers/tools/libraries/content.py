"""Turns the content blocks in a library's result into `Text`, `Image` and `File`."""

import base64
from collections.abc import Callable
from typing import Any

from wakeline.kernel.types import files
from wakeline.kernel.types.messages import Content, Image, Text

FILE_LEFT_OUT = Text("[A file was left out: only text, images and documents can be shown.]")
_SCALARS = {str, int, float, bool, type(None)}


def converted(result: Any, block: Callable[[Any], Content | None]) -> Any:
    """`block` returns None for an ordinary value. Deeper down, only a library's own objects count."""

    def convert(item: Any) -> Content | None:
        try:
            return block(item)
        except ValueError:  # The tool has run, so a damaged image must not fail the call.
            return FILE_LEFT_OUT

    def within(item: Any) -> Any:
        if type(item) is dict:
            return {key: each if type(each) in _SCALARS else within(each) for key, each in item.items()}
        if type(item) in (list, tuple):
            return [each if type(each) in _SCALARS else within(each) for each in item]
        new = None if isinstance(item, dict) else convert(item)
        return new.text if isinstance(new, Text) else new or item

    items = result if isinstance(result, list | tuple) else [result]
    pairs = [(convert(each), each) for each in items]
    try:
        return [new or within(old) for new, old in pairs] if any(new for new, _ in pairs) else within(result)
    except RecursionError:  # The result's converter reports a value that holds itself.
        return result


def image_at(url: str) -> Image:
    if not url.startswith("data:"):
        return Image(url=url)
    header, data = url.removeprefix("data:").split(";base64,")
    return Image(base64.b64decode(data), header.partition(";")[0])


def file_at(url: str, media_type: str | None, name: Any) -> Content:
    """Other binary content stays out of the log, since no protocol has a form for it."""
    block = files.media_at(url, media_type, name if isinstance(name, str) else "")
    is_readable = files.is_document(block.media_type) or block.media_type in files.IMAGE_TYPES
    return block if is_readable else FILE_LEFT_OUT
