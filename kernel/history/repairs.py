"""A repair removes settings or history from a refused request, so that the provider may accept it."""

import re
from collections.abc import Container, Iterable, Iterator
from itertools import count
from typing import Any

from wakeline.kernel.history.history import History
from wakeline.kernel.types import files
from wakeline.kernel.types.messages import (
    Block,
    File,
    Image,
    Media,
    Message,
    Native,
    Text,
    Thinking,
    ToolResult,
    ToolUse,
    Value,
)

_IMAGE_NOTE = Text("[An image was here. The model's provider refused it, so it is left out.]")
_FILE_NOTE = "[The {} was here. The model could not take it, so it is left out.]"
_NUMBERS = re.compile(r"\S*\d\S*")
_RESULT_NOTE = "[This call ended as `{}`. The model's provider refused its result, so that is left out.]"
_MESSAGE_NOTE = Text("[The model's provider refused what was here, so it is left out.]")


class Repair(Value, frozen=True):
    """What a request goes without. Messages and images count from 0, in the history that requests have.

    `settings` are by name, each with the value that was refused. The first `native` messages lose their
    thinking and all else that only their provider reads. A note replaces each of `images` and `messages`.
    A summary stands for the first `summary` messages, but for the one at `kept_prompt`.
    Files count as images.
    """

    settings: dict[str, Any] = {}
    native: int = 0
    images: tuple[int, ...] = ()
    messages: tuple[int, ...] = ()
    summary: int = 0
    kept_prompt: int | None = None

    def __or__(self, other: "Repair") -> "Repair":
        longer = other if other.summary > self.summary else self
        return Repair(
            self.settings | other.settings,
            max(self.native, other.native),
            tuple(sorted({*self.images, *other.images})),
            tuple(sorted({*self.messages, *other.messages})),
            longer.summary,
            longer.kept_prompt,
        )


class Refusal(Value, frozen=True):
    """What may have made a provider refuse a request: first what its error points to, then the `others`.

    A suspect is one of `HISTORY_SUSPECTS` in `model_calls/refusals.py`, or else the name of a setting.
    """

    named: tuple[str, ...] = ()
    others: tuple[str, ...] = ()


class Trial(Value, frozen=True):
    """The repairs of the model call in progress. They last only if the provider accepts the request."""

    repair: Repair
    suspect: str
    refusals: tuple[str, ...]
    """The provider's error messages so far, without their numbers and ids."""
    base: Repair = Repair()
    """The part of `repair` that has already changed the provider's error message."""
    tried: tuple[Repair, ...] = ()
    may_summarise: bool = True
    """False once a summary has failed, if the provider's error did not name the length."""


def error_pattern(message: str) -> str:
    """The message without its counts and ids, which differ between two refusals with one cause."""
    return _NUMBERS.sub("", message)


def described(repair: Repair) -> str:
    """The repair in words, to follow "sent again": for example, "without `temperature`"."""
    parts = {
        ", ".join(f"`{name}`" for name in repair.settings): repair.settings,
        "earlier thinking": repair.native,
        f"{len(repair.images)} of its images or files": repair.images,
        "the turns that failed": repair.messages,
    }
    without = " and ".join(words for words, applies in parts.items() if applies)
    summary = f"with a summary of its first {repair.summary} messages" if repair.summary else ""
    return ", and ".join(filter(None, (without and f"without {without}", summary)))


def images_in(messages: Iterable[Message]) -> Iterator[tuple[int, Media]]:
    """Each image and file, with the index of its message."""
    for at, message in enumerate(messages):
        for block in message.blocks:
            for part in block.content if type(block) is ToolResult else (block,):
                if type(part) is Image or type(part) is File:
                    yield at, part


def repaired(history: History, repair: Repair) -> History:
    """The history with the repair applied, except for its summary. Every message keeps its index."""
    messages = list(_without_images(history, set(repair.images)) if repair.images else history)
    messages[: repair.native] = map(without_native, messages[: repair.native])
    for at in repair.messages:
        messages[at] = _noted(messages[at])
    return History(messages)


def _without_images(messages: Iterable[Message], numbers: Container[int]) -> Iterator[Message]:
    counter = count()

    def noted(block: Block) -> Block:
        if type(block) is ToolResult:
            return block.replace(content=tuple(map(noted, block.content)))
        if type(block) is File and next(counter) in numbers:
            return Text(_FILE_NOTE.format(files.label(block)))
        return _IMAGE_NOTE if type(block) is Image and next(counter) in numbers else block

    return (message.replace(blocks=tuple(map(noted, message.blocks))) for message in messages)


def without_native(message: Message) -> Message:
    blocks = [
        block.replace(native=None) if isinstance(block, Text | ToolUse) else block
        for block in message.blocks
        if not isinstance(block, Thinking | Native)
    ]
    return message.replace(blocks=tuple(blocks))


def _noted(message: Message) -> Message:
    if message.role == "tool":
        # The outcome stays, or the model might make a payment again.
        results = (block for block in message.blocks if type(block) is ToolResult)
        noted = [each.replace(content=(Text(_RESULT_NOTE.format(each.outcome)),)) for each in results]
        return message.replace(blocks=tuple(noted))
    return message.replace(blocks=(_MESSAGE_NOTE,) if message.role == "user" else ())
