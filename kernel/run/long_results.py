"""With an archive, a result past its limit is kept whole as a file, and the model can read the rest."""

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
_SHOWN_BYTES = 50_000
"""The limit itself may be more than a model's context holds, and the rest can be read."""
_READ_ON = ' To read them, call `{}` with name="{}" and offset={{offset}}.'
_PART = "\n[That was from offset {} to {}, of {} bytes.]"
_LONGEST_CHARACTER = 4


def shortened(
    content: tuple[Content, ...], limits: Limits
) -> tuple[tuple[Content, ...], dict[StoredFile, bytes]]:
    """What the model is shown, and the files that have the rest."""
    limit, kept = limits.max_tool_result_bytes, dict[StoredFile, bytes]()
    most = _KEPT_LIMITS * max(limit, _MIB)

    def keep(data: bytes, media_type: str | None) -> str:
        kept[file := StoredFile(name_of(data), len(data), media_type or "")] = data
        return file.name

    # Media have room of their own, since they will not stay in Redis. But a text file fills a context.
    rooms, notes = {False: max(limits.max_prompt_bytes, limit), True: limit}, list[Content]()
    shown: list[Content] = []
    for block in content:
        if isinstance(block, Text) or not block.data:
            shown.append(block)
        elif len(block.data) <= rooms[is_text := files.is_text(block.media_type)]:
            rooms[is_text] -= len(block.data)
            shown.append(block)
        elif len(kept) < _MOST_FILES and sum(each.size for each in kept) + len(block.data) <= most:
            way = f"`{READ_RESULT.name}` reads it" if is_text else "It is kept"
            notes.append(_too_large(block, f'{way} under the name "{keep(block.data, block.media_type)}"'))
        elif len(notes) <= _MOST_FILES:
            notes.append(_too_large(block, "It is left out, as are any further ones that are not named"))

    # While the text is cut, a link holds each one's place.
    media = {f"#{at}": each for at, each in enumerate(shown) if not isinstance(each, Text) and each.data}
    words = tuple(Image(url=f"#{at}") if f"#{at}" in media else each for at, each in enumerate(shown))
    if cut(words, limit) is not words:
        words = cut(words, most)
        advice = (
            _READ_ON.format(READ_RESULT.name, keep(text_of(words).encode(), "text/plain"))
            if text_of(words)
            else ""
        )
        words = cut(words, min(limit, _SHOWN_BYTES), advice)
    return (
        *(each if isinstance(each, Text) else media.get(each.url or "", each) for each in words),
        *notes,
    ), kept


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
