"""Encodes a history's finished turns once. Otherwise each call would cost more than the one before."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVarTuple

from wakeline.kernel.history.history import History
from wakeline.kernel.types.messages import JsonObject, Message, Text, ToolUse
from wakeline.workers.common.memory import memory_of
from wakeline.workers.models.wire.history import CONTINUE

_Settings = TypeVarTuple("_Settings")


class _Prefix(NamedTuple):
    """The first `length` messages, which end in `last`, as the encoder in `encoding` gave them."""

    encoding: object = None
    length: int = 0
    last: Message | None = None
    items: Sequence[JsonObject] = ()
    ids: frozenset[str] = frozenset()
    size: int = 0


def encode_history(
    messages: Sequence[Message],
    encode: Callable[[Sequence[Message], set[str], *_Settings], list[JsonObject]],
    *settings: *_Settings,
) -> list[JsonObject]:
    """The same as `encode(messages, set(), ...)`. Later requests share its items, so do not change them.

    `encode` takes whole turns, and the set of ids that earlier turns have used, to which it adds its own.
    """
    if type(messages) is not History:
        return encode(messages, set(), *settings)
    encoding, prefix = (encode, settings), messages.memo.get("prefix", _Prefix())
    if prefix.encoding != encoding or prefix.length >= len(messages) or not _goes_on(messages, prefix):
        prefix = _Prefix(encoding)
    ids, ends = set(prefix.ids), range(len(messages) - 1, prefix.length, -1)
    if end := next((at for at in ends if _starts_a_turn(messages, at)), 0):
        # The user's message shows `encode` that the last reply is not the end of the request.
        *items, _ = encode([*messages[prefix.length : end], CONTINUE], ids, *settings)
        size = prefix.size + memory_of(items) + memory_of(list(ids - prefix.ids))
        prefix = _Prefix(encoding, end, messages[end - 1], [*prefix.items, *items], frozenset(ids), size)
        messages.memo.update(prefix=prefix, bytes=size)
    return [*prefix.items, *encode(messages[prefix.length :], ids, *settings)]


def _goes_on(messages: History, prefix: _Prefix) -> bool:
    """A branch's history shares the memo, and may have gone another way."""
    return messages[prefix.length - 1] is prefix.last and _starts_a_turn(messages, prefix.length)


def _starts_a_turn(messages: History, at: int) -> bool:
    """Whether a prompt follows a whole answer there. No protocol drops either, or joins the two."""
    if (prompt := messages[at]).role != "user":
        return False
    answer = messages[at - 1]
    is_whole = answer.role == "assistant" and not answer.incomplete
    return is_whole and ToolUse not in map(type, answer.blocks) and _has_text(answer) and _has_text(prompt)


def _has_text(message: Message) -> bool:
    return any(type(block) is Text and block.text.strip() for block in message.blocks)
