"""History for server-side tools, which need their calls and results paired, and their container's id."""

from collections.abc import Sequence
from typing import TypeGuard

from wakeline.kernel.types.messages import Block, Message, Native
from wakeline.workers.models.wire.lenient_json import as_text

# The one field of the native block that holds a reply's container. It is never sent as content.
CONTAINER = "container"


def last_container(messages: Sequence[Message], provider: str) -> str | None:
    blocks = (block for each in reversed(messages) if each.provider == provider for block in each.blocks)
    return next((as_text(block.native[CONTAINER]) for block in blocks if _is_container(block)), None)


def _is_container(block: Block) -> TypeGuard[Native]:
    return isinstance(block, Native) and block.native.keys() == {CONTAINER}


def without_broken_pairs(messages: Sequence[Message], *, paused: bool) -> list[Message]:
    """Drop server-side calls with no result and results with no call, which would fail every request."""
    natives = [block.native for message in messages for block in message.blocks if isinstance(block, Native)]
    if not natives:
        return list(messages)
    called = {as_text(native.get("id")) for native in natives}
    answered = {as_text(native.get("tool_use_id")) for native in natives}
    # The server still runs the calls of a reply that it paused, or that waited for our tools' results.
    spoken = [position for position, message in enumerate(messages) if message.blocks]
    last = spoken[-1]
    still_open = last if paused else last - 1 if messages[last].role == "tool" else None

    def keep(block: Block, position: int) -> bool:
        if not isinstance(block, Native):
            return True
        if _is_container(block):
            return False
        if "tool_use_id" in block.native:
            return as_text(block.native["tool_use_id"]) in called
        is_call = as_text(block.native.get("type")).endswith("tool_use")
        return not is_call or position == still_open or as_text(block.native.get("id")) in answered

    return [
        Message(message.role, tuple([block for block in message.blocks if keep(block, position)]))
        for position, message in enumerate(messages)
    ]
