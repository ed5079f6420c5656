"""With an archive, a result past its limit is kept whole as a file, and the model can read the rest."""

from typing import TypeAlias

from wakeline.kernel.log.stored_files import name_of
from wakeline.kernel.requests.call_config import READ_RESULT
from wakeline.kernel.run.result_size import cut, start_of
from wakeline.kernel.types import files
from wakeline.kernel.types.limits import Limits
from wakeline.kernel.types.messages import Content, File, Image, Media, StoredFile, Text, text_of

_MIB = 1 << 20
_KEPT_LIMITS = 64
"""Text is kept up to this many times the result's limit, or this many MiB."""
_MOST_FILES = 100
_SHOWN_BYTES = 20_000
"""The limit itself may be more than a model's context holds, and the rest can be read."""
_READ_ON = ' To read them, call `{}` with name="{}" and offset={{offset}}.'
_PART = "\n[That was from offset {} to {}, of {} bytes.]"
_LONGEST_CHARACTER = 4


Kept: TypeAlias = dict[StoredFile, bytes]


def shortened(content: tuple[Content, ...], limits: Limits) -> tuple[tuple[Content, ...], Kept]:
    """What the model is shown, and the files that have the rest."""
    kept: Kept = {}
    shown, notes = _without_large_media(content, limits, kept)
    # While the text is cut, a link holds the place of each image and file.
    media = {f"#{at}": each for at, each in enumerate(shown) if not isinstance(each, Text) and each.data}
    blocks = tuple(Image(url=f"#{at}") if f"#{at}" in media else each for at, each in enumerate(shown))
    if cut(blocks, limit := limits.max_tool_result_bytes) is not blocks:
        blocks = cut(blocks, _most_kept(limits))
        whole = text_of(blocks).encode()
        advice = _READ_ON.format(READ_RESULT.name, _keep(kept, whole, "text/plain")) if whole else ""
        blocks = cut(blocks, min(limit, _SHOWN_BYTES), advice)
    shown = [each if isinstance(each, Text) else media.get(each.url or "", each) for each in blocks]
    return (*shown, *notes), kept


def _without_large_media(
    content: tuple[Content, ...], limits: Limits, kept: Kept
) -> tuple[list[Content], list[Text]]:
    """Media have room of their own, since they will not stay in Redis. But a text file fills a context."""
    limit, left = limits.max_tool_result_bytes, _most_kept(limits)
    rooms = {False: max(limits.max_prompt_bytes, limit), True: limit}
    shown, notes = list[Content](), list[Text]()
    for block in content:
        if isinstance(block, Text) or not block.data:
            shown.append(block)
        elif len(block.data) <= rooms[is_text := files.is_text(block.media_type)]:
            rooms[is_text] -= len(block.data)
            shown.append(block)
        elif len(block.data) <= left and len(notes) < _MOST_FILES:
            left -= len(block.data)
            way = f"`{READ_RESULT.name}` reads it" if is_text else "It is kept"
            notes.append(
                _too_large(block, f'{way} under the name "{_keep(kept, block.data, block.media_type)}"')
            )
        elif len(notes) <= _MOST_FILES:
            notes.append(_too_large(block, "It is left out, as are any further ones that are not named"))
    return shown, notes


def _most_kept(limits: Limits) -> int:
    return _KEPT_LIMITS * max(limits.max_tool_result_bytes, _MIB)


def _keep(kept: Kept, data: bytes, media_type: str | None) -> str:
    kept[file := StoredFile(name_of(data), len(data), media_type or "")] = data
    return file.name


def _too_large(block: Media, fate: str) -> Text:
    label = files.label(block if isinstance(block, File) else File(block.data, block.media_type or ""))
    return Text(f"\n[The {label} is too large to show. {fate}.]")


def part_of(whole: bytes, offset: int, length: int, limit_bytes: int) -> str:
    """A stretch of a kept text, with a note on where it ends, that leaves hooks room to add to it."""
    room = max(min(length, limit_bytes // 2 - len(_PART.format(*[len(whole)] * 3))), _LONGEST_CHARACTER)
    while offset and whole[offset] & 0xC0 == 0x80:  # It is in the middle of a character.
        offset -= 1
    text = start_of(whole[offset : offset + room].decode(errors="ignore"), room)
    return text + _PART.format(offset, offset + len(text.encode()), len(whole))
