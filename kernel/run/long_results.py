"""With an archive, a result past its limit is kept whole as a file, and the model can read the rest."""

from wakeline.kernel.log.stored_files import name_of
from wakeline.kernel.requests.call_config import READ_RESULT
from wakeline.kernel.run.result_size import cut, start_of
from wakeline.kernel.types.limits import Limits
from wakeline.kernel.types.messages import Content, Media, StoredFile, Text, text_of

_MIB = 1 << 20
_KEPT_LIMITS = 64
"""Text is kept up to this many times the result's limit, or this many MiB."""
_TEXT = "text/plain"
_READ_ON = ' To read them, call `{}` with name="{}" and offset={{offset}}.'
_PART = "\n[That was from offset {} to {}, of {} bytes.]"
_LONGEST_CHARACTER = 4
_TOO_LARGE = "\n[Too large to show: {:.100}, {:,} bytes. It is kept as the file {}.]"


def shortened(
    content: tuple[Content, ...], limits: Limits
) -> tuple[tuple[Content, ...], dict[StoredFile, bytes]]:
    """What the model is shown, and the files that have the rest.

    Images and files have a prompt's room to themselves, since they will not stay in Redis.
    """
    limit, files = limits.max_tool_result_bytes, dict[StoredFile, bytes]()
    room = max(limits.max_prompt_bytes, limit)
    most = _KEPT_LIMITS * max(limit, _MIB)

    def keep(data: bytes, media_type: str) -> str:
        files[file := StoredFile(name_of(data), len(data), media_type)] = data
        return file.name

    media: list[Content] = []
    words: list[Content] = []
    for block in content:
        if not (isinstance(block, Media) and block.data):
            words.append(block)
        elif len(block.data) <= room and len(media) < limits.max_prompt_blocks:
            media.append(block)
            room -= len(block.data)
        elif len(block.data) <= most and len(files) < limits.max_calls_per_reply:
            most -= len(block.data)
            name = keep(block.data, block.media_type or "")
            words.append(Text(_TOO_LARGE.format(block.media_type or "", len(block.data), name)))
        else:
            return cut(content, limit), {}
    shown = tuple(words)
    if cut(shown, limit) is not shown:
        shown = cut(shown, _KEPT_LIMITS * max(limit, _MIB))
        name = keep(text_of(shown).encode(), _TEXT)
        shown = cut(shown, limit, _READ_ON.format(READ_RESULT.name, name))
    return (*shown, *media) if files else content, files


def part_of(whole: bytes, offset: int, length: int, limit_bytes: int) -> str:
    """A stretch of a kept text, with a note on where it ends, that is not itself over the limit."""
    room = max(min(length, limit_bytes - len(_PART.format(*[len(whole)] * 3))), _LONGEST_CHARACTER)
    while offset and whole[offset] & 0xC0 == 0x80:  # It is in the middle of a character.
        offset -= 1
    text = start_of(whole[offset : offset + room].decode(errors="ignore"), room)
    return text + _PART.format(offset, offset + len(text.encode()), len(whole))
