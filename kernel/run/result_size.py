"""Cuts a tool's result to its limit. The start and the end stay, since a log's verdict comes last."""

import bisect
import math
from collections.abc import Callable, Iterable, Sequence

import msgspec

from wakeline.kernel.types.limits import Limits
from wakeline.kernel.types.messages import Content, File, Media, Text, text_of

_BLOCK_BYTES = 32
"""What each block after the first counts for, beyond its content: about what its JSON takes."""
_LONGEST_MEDIA_TYPE = 255
_LONGEST_ESCAPE = 6
_ORDINARY_ESCAPE = 2
"""In JSON a quote or a line break takes two bytes, and another control character six."""
_TEXT_SHARE = 4
"""Images and files leave a quarter of the room to text that needs it."""
_NOTE = "\n[The result was cut here: {} of its {} bytes are missing.{}]\n"
_LEFT_OUT = " {} that did not fit were left out."


def cut_for_inbox(blocks: tuple[Content, ...], limits: Limits) -> tuple[Content, ...]:
    """A person's or a child's result may be as large as a prompt until the hooks have seen it."""
    return cut(blocks, max(limits.max_prompt_bytes, limits.max_tool_result_bytes))


def cut(blocks: tuple[Content, ...], limit_bytes: int, advice: str = "") -> tuple[Content, ...]:
    """The result, within the limit unless the note alone is over it. `advice` may name the `offset`."""
    if len(blocks) == 1 and type(blocks[0]) is Text and len(blocks[0].text) * _LONGEST_ESCAPE <= limit_bytes:
        return blocks
    if _fits(blocks, limit_bytes):
        return blocks
    size, media = _content_bytes(blocks), len(_media(blocks))
    left_out = _LEFT_OUT.format("Files or images" if File in map(type, blocks) else "Images")
    room = limit_bytes - len(
        _NOTE.format(size, size, (left_out if media else "") + advice.format(offset=size))
    )
    kept, room = _without_excess_media(blocks, room)
    start, end = kept, []
    if not _fits([each for each in kept if isinstance(each, Text)], room - _BLOCK_BYTES):
        # Where there are several blocks, the note may have to be one of its own.
        half = (room - (2 * _BLOCK_BYTES if len(blocks) > 1 else 0)) // 2
        start, end = _edge(kept, half, 1), _edge(reversed(kept), half, -1)[::-1]
        start += _media(kept)[len(_media(start)) : len(_media(kept)) - len(_media(end))]
    missing = size - _content_bytes(start + end)
    advice = advice.format(offset=_utf8_size(text_of(start)))
    note = _NOTE.format(missing, size, (left_out if len(_media(kept)) < media else "") + advice)
    if start and isinstance(last := start[-1], Text):
        start, note = start[:-1], last.text + note
    if end and isinstance(first := end[0], Text):
        end, note = end[1:], note + first.text
    return (*start, Text(note), *end)


def _without_excess_media(blocks: Sequence[Content], room: int) -> tuple[list[Content], int]:
    """The text with the images and files that fit, and the room that those leave."""
    for_text = sum(_size(each, _utf8_size) + _BLOCK_BYTES for each in blocks if isinstance(each, Text))
    reserved = min(for_text, room // _TEXT_SHARE)
    kept = []
    for block in blocks:
        if isinstance(block, Media):
            if (needed := _size(block, _stored_size) + _BLOCK_BYTES) > room - reserved:
                continue
            room -= needed
        kept.append(block)
    return kept, room


def _edge(blocks: Iterable[Content], room: int, step: int) -> list[Content]:
    """The blocks up to where the room for text ends. With a `step` of -1, a text is kept from its end."""
    kept: list[Content] = []
    for block in blocks:
        if isinstance(block, Text):
            if not _fits([block], room):
                room = max(room, 0)
                side = block.text[:room] if step == 1 else block.text[: -room - 1 : -1]
                part = start_of(side, room)[::step]
                return [*kept, Text(part)] if part else kept
            room -= _stored_size(block.text) + _BLOCK_BYTES
        kept.append(block)
    return kept


def start_of(text: str, room: int) -> str:
    start = text.encode()[:room].decode(errors="ignore")
    if _stored_size(start) <= room:
        return start
    return start[: bisect.bisect(range(len(start)), room, key=lambda last: _stored_size(start[: last + 1]))]


def _media(blocks: Iterable[Content]) -> list[Content]:
    return [each for each in blocks if isinstance(each, Media)]


def _fits(blocks: Sequence[Content], room: int) -> bool:
    room -= _BLOCK_BYTES * (len(blocks) - 1)
    # Counting characters first spares a huge text from being encoded.
    return all(sum(_size(each, size_of) for each in blocks) <= room for size_of in (len, _stored_size))


def _content_bytes(blocks: Iterable[Content]) -> int:
    return sum(_size(each, _utf8_size) for each in blocks)


def _size(block: Content, size_of: Callable[[str], int]) -> int:
    if isinstance(block, Text):
        return size_of(block.text)
    excess = max(len(block.media_type or "") - _LONGEST_MEDIA_TYPE, 0)
    name = block.name if isinstance(block, File) else ""
    return excess + len(block.data or b"") + size_of(block.url or "") + size_of(name)


def _utf8_size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode())


def _stored_size(text: str) -> int:
    """Its size in UTF-8, or half of its size as JSON if that is more. So ordinary escapes are free."""
    escaped = len(msgspec.json.encode(text)) - len('""')
    return max(_utf8_size(text), math.ceil(escaped / _ORDINARY_ESCAPE))
