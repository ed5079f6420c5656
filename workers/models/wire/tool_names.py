"""Tool names that every provider accepts. One illegal name would fail the whole request."""

import hashlib
import re
from collections.abc import Sequence

from wakeline.kernel.types.definition import ToolSpec
from wakeline.kernel.types.messages import Reply, ToolUse

# OpenAI sets the length, and Gemini the first character.
LEGAL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")


def legal_name(name: str) -> str:
    """A legal name that depends on `name` alone, so it stays the same when other tools come and go."""
    if LEGAL_NAME.fullmatch(name):
        return name
    stem = re.sub(r"[^A-Za-z0-9_-]|^(?=[0-9-])", "_", name)
    return f"{stem[:55]}_{hashlib.sha256(name.encode(errors='surrogatepass')).hexdigest()[:8]}"


def with_declared_names(reply: Reply, tools: Sequence[ToolSpec]) -> Reply:
    declared = {legal_name(tool.name): tool.name for tool in tools if not LEGAL_NAME.fullmatch(tool.name)}
    if not declared:
        return reply
    blocks = [
        block.replace(tool=declared.get(block.tool, block.tool)) if isinstance(block, ToolUse) else block
        for block in reply.blocks
    ]
    return reply.replace(blocks=tuple(blocks))
