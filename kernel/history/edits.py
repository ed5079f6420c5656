"""What hooks changed in a request, logged as a difference from the last request's changes.

A hook that redacts every message, or adds the same note to each request, then costs the log only what
is new, and any request can still be rebuilt exactly.
"""

from collections.abc import Sequence
from typing import Literal, TypeAlias

import msgspec
from msgspec import UNSET, UnsetType

from wakeline.kernel.types.definition import ToolSpec
from wakeline.kernel.types.messages import Message, Value

Source: TypeAlias = Literal["previous", "history"]
Span: TypeAlias = tuple[Source, int, int]


class Edited(Value, frozen=True):
    """The parts of a request that differ from the agent's own; a string in `tools` names one of its tools."""

    instructions: str | None = None
    tools: tuple[ToolSpec | str, ...] | None = None
    messages: tuple[Message, ...] | None = None


class Rewrite(Value, frozen=True):
    """The first `keep` characters of the last edited instructions, then `text`, then their last `tail`."""

    keep: int
    text: str
    tail: int = 0


class Changes(Value, frozen=True):
    """`instructions` and `tools`: absent means as in the last request, null means the agent's own.

    `messages`: absent means the history. Each item is a message, or `[source, start, stop]`, a slice of
    the history or of the last request's edited messages.
    """

    instructions: Rewrite | UnsetType | None = UNSET
    tools: tuple[ToolSpec | str, ...] | UnsetType | None = UNSET
    messages: tuple[Span | Message, ...] | None = None


def difference(previous: Edited, edited: Edited, history: Sequence[Message]) -> Changes | None:
    changes = Changes()
    if edited.instructions != previous.instructions:
        changes = changes.replace(instructions=_rewrite(previous.instructions or "", edited.instructions))
    if edited.tools != previous.tools:
        changes = changes.replace(tools=edited.tools)
    if edited.messages is not None:
        sources: dict[Source, Sequence[Message]] = {"previous": previous.messages or (), "history": history}
        changes = changes.replace(messages=_pieces(edited.messages, sources))
    return None if changes == Changes() else changes


def patched(previous: Edited, changes: Changes | None, history: Sequence[Message]) -> Edited:
    if changes is None:
        return previous if previous.messages is None else previous.replace(messages=None)
    instructions = previous.instructions
    if isinstance(changes.instructions, Rewrite):
        before, rewrite = instructions or "", changes.instructions
        instructions = before[: rewrite.keep] + rewrite.text + before[len(before) - rewrite.tail :]
    elif changes.instructions is None:
        instructions = None
    tools = previous.tools if changes.tools is UNSET else changes.tools
    if changes.messages is None:
        return Edited(instructions, tools)
    messages: list[Message] = []
    for piece in changes.messages:
        if isinstance(piece, Message):
            messages.append(piece)
        else:
            source, start, stop = piece
            messages += (history if source == "history" else previous.messages or ())[start:stop]
    return Edited(instructions, tools, tuple(messages))


def _rewrite(before: str, after: str | None) -> Rewrite | None:
    if after is None:
        return None
    keep = shared_start(before, after)
    tail = shared_start(before[keep:][::-1], after[keep:][::-1])
    return Rewrite(keep, after[keep : len(after) - tail], tail)


def shared_start(one: str, other: str) -> int:
    differences = (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differences, min(len(one), len(other)))


def _pieces(
    messages: Sequence[Message], sources: dict[Source, Sequence[Message]]
) -> tuple[Span | Message, ...]:
    places: dict[bytes, list[tuple[Source, int]]] = {}
    for source, known in sources.items():
        for position, message in enumerate(known):
            places.setdefault(msgspec.json.encode(message), []).append((source, position))

    def span_from(at: int, source: Source, start: int) -> Span:
        known, length = sources[source], 0
        room = min(len(known) - start, len(messages) - at)
        while length < room and known[start + length] == messages[at + length]:
            length += 1
        return source, start, start + length

    pieces: list[Span | Message] = []
    at = 0
    while at < len(messages):
        found = places.get(msgspec.json.encode(messages[at]), [])
        # A message that repeats often is tried at its first and last few places only.
        spans = [span_from(at, *place) for place in found[:4] + found[4:][-4:]]
        longest = max(spans, key=_length, default=None)
        if longest is None or not _length(longest):
            pieces.append(messages[at])
            at += 1
        else:
            pieces.append(longest)
            at += _length(longest)
    return tuple(pieces)


def _length(span: Span) -> int:
    return span[2] - span[1]
