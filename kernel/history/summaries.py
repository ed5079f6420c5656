"""The request for a summary, and the history in which a summary replaces the oldest messages."""

from collections.abc import Sequence

import msgspec

from wakeline.kernel.history.history import History
from wakeline.kernel.history.router_answers import without_thinking
from wakeline.kernel.history.token_estimates import BYTES_PER_TOKEN, text_tokens
from wakeline.kernel.types import files
from wakeline.kernel.types.messages import (
    Artifact,
    Block,
    File,
    Image,
    Message,
    Text,
    ToolResult,
    ToolUse,
    Value,
)
from wakeline.kernel.types.request import ModelRequest

_HEADING = "[A summary of the conversation so far. What it says was done is done. Go on from there.]\n"
_ROLE = "You summarise a conversation, so that an assistant can go on from the summary. You never answer it."
_ASK = (
    "Summarise the conversation above in at most {words} words. Keep what the user wants and has decided, "
    "names, numbers and ids, which actions were taken and how each ended, and what is still to do. "
    "If it begins with a summary, carry that over. Write only the summary."
)
_FEWEST_WORDS, _MOST_WORDS = 60, 1500
_SHORTEST_CLIP = 80


class Part(Value, frozen=True):
    """What one call summarises: the history up to message `stop`, in about `tokens` at most."""

    stop: int
    tokens: int


class Progress(Value, frozen=True):
    """`summary` covers the first `stop` messages. `part_tokens` is set once a part has proved too long."""

    stop: int = 0
    summary: str = ""
    part_tokens: int | None = None

    @property
    def text(self) -> str:
        return without_thinking(self.summary).strip()


def as_message(summary: str) -> Message:
    return Message("user", (Text(_HEADING + summary),))


def is_summary(message: Message) -> bool:
    return message.role == "user" and message.text.startswith(_HEADING)


def to_summarise(history: History, progress: Progress, part: Part) -> History:
    earlier = [as_message(progress.summary)] if progress.stop else []
    return History(earlier + history[progress.stop : part.stop])


def compacted(history: History, summary: str, stop: int, prompt: int | None) -> History:
    # The kept prompt goes first. After the summary, it would read as a request to do it all again.
    return History([*([] if prompt is None else [history[prompt]]), as_message(summary), *history[stop:]])


def request_for(request: ModelRequest, part: Part) -> ModelRequest:
    """The request for a summary. It quotes the messages as text, so it needs no tools or native blocks."""
    quoted = _as_text(request.messages, part.tokens * BYTES_PER_TOKEN)
    text = f"<conversation>\n{quoted}</conversation>\n\n{_ASK.format(words=_words_for(part))}"
    return request.replace(messages=(Message("user", (Text(text),)),), instructions=_ROLE, tools=())


def is_stub(summary: str, part: Part) -> bool:
    return text_tokens(summary) < _words_for(part)


def _words_for(part: Part) -> int:
    return min(max(part.tokens // 8, _FEWEST_WORDS), _MOST_WORDS)


def _as_text(messages: Sequence[Message], room: int) -> str:
    """The messages as text of about `room` bytes. To fit, the longest blocks lose their middle."""
    earlier = [messages[0].text] if messages and is_summary(messages[0]) else []
    lines = [
        (message.role, text.encode())
        for message in messages[len(earlier) :]
        for block in message.blocks
        if (text := _block_text(block))
    ]
    longest = _longest_that_fits(sorted(len(text) for _, text in lines), room)
    clipped = [f"{role}: {_clipped(text, longest)}" for role, text in lines]
    return "".join(f"{line}\n" for line in earlier + clipped)


def _block_text(block: Block) -> str:
    match block:
        case Text():
            return block.text
        case ToolUse():
            return f"[calls {block.tool}] {block.unparsed or msgspec.json.encode(block.arguments).decode()}"
        case ToolResult():
            return f"[{block.outcome}] {' '.join(map(_block_text, block.content))}"
        case File():
            return f"[a {files.label(block)}] {files.text_in(block) or ''}".rstrip()
        case Image() | Artifact():
            return f"[an {block.__struct_config__.tag}]"
    return ""


def _longest_that_fits(sizes: list[int], room: int) -> int:
    for place, size in enumerate(sizes):
        if size * (len(sizes) - place) > room:
            return max(room // (len(sizes) - place), _SHORTEST_CLIP)
        room -= size
    return sizes[-1] if sizes else 0


def _clipped(text: bytes, longest: int) -> str:
    if len(text) > longest:
        text = text[: longest // 2] + b" [...] " + text[-longest // 2 :]
    return text.decode(errors="ignore")
