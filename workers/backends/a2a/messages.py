"""Builds a turn's A2A message from the part of the history that the remote has not seen."""

from collections.abc import Iterable, Iterator, Sequence

import msgspec
from a2a import types as a2a

from wakeline.kernel.types import files
from wakeline.kernel.types.messages import (
    Artifact,
    Block,
    File,
    Image,
    Media,
    Message,
    Text,
    ToolResult,
    ToolUse,
)
from wakeline.workers.backends.base import RemoteTurn

ASK_USER = "ask_user"
_EARLIER = "Earlier in this conversation:"
_CONTINUE = "Go on from here."


def question_answered(turn: RemoteTurn, provider: str) -> ToolUse | None:
    """The open task's question, if this turn answers one."""
    seen = _seen(turn, provider)
    if not turn.task or not seen:
        return None
    return next((block for block in turn.request.messages[seen - 1].blocks if type(block) is ToolUse), None)


def message_for(turn: RemoteTurn, provider: str) -> a2a.Message:
    new = list(turn.request.messages[_seen(turn, provider) :])
    if question_answered(turn, provider):
        blocks: Iterable[Block] = [block for message in new for block in _content(message)]
    else:
        blocks = _prompt(new)
    return a2a.Message(
        message_id=turn.message_id,
        role=a2a.Role.ROLE_USER,
        task_id=turn.task,
        context_id=turn.context or turn.own_context,
        parts=[part for block in blocks if (part := _part(block)) is not None] or [a2a.Part(text="")],
    )


def _seen(turn: RemoteTurn, provider: str) -> int:
    """How many messages the remote has seen. A new context has seen none, even in a forked session."""
    messages = turn.request.messages
    if turn.context:
        for count in range(len(messages), 0, -1):
            if messages[count - 1].role == "assistant" and messages[count - 1].provider == provider:
                return count
    return 0


def _prompt(new: Sequence[Message]) -> list[Block]:
    """Only the last prompt is sent as such. Earlier ones have ended, and are quoted as a transcript."""
    if new and new[-1].role == "user":
        return [*_as_transcript(new[:-1]), *new[-1].blocks]
    asked = next((message.blocks for message in reversed(new) if message.role == "user"), ())
    return [*_as_transcript(new), Text(_CONTINUE), *(block for block in asked if isinstance(block, Media))]


def _as_transcript(messages: Sequence[Message]) -> list[Block]:
    lines = [
        f"{message.role}: {words}"
        for message in messages
        if (words := " ".join(filter(None, map(_as_text, _content(message)))))
    ]
    return [Text("\n".join([_EARLIER, *lines]) + "\n\n")] if lines else []


def _content(message: Message) -> Iterator[Block]:
    for block in message.blocks:
        yield from block.content if isinstance(block, ToolResult) else (block,)


def _as_text(block: Block) -> str:
    match block:
        case Text():
            return block.text
        case Image():
            return "(an image)"
        case File():
            return f"(a {files.label(block)})"
        case ToolUse():
            return f"(calls {block.tool} with {msgspec.json.encode(block.arguments).decode()})"
        case Artifact():
            return f"(an artifact {block.name!r})"
    return ""


def _part(block: Block) -> a2a.Part | None:
    if isinstance(block, Media):
        name = block.name if isinstance(block, File) else None
        return a2a.Part(
            raw=block.data or None, url=block.url or None, media_type=block.media_type, filename=name
        )
    return a2a.Part(text=block.text) if isinstance(block, Text) else None
